//! Container images, as `umoci` and `skopeo` write them.

use crate::support::{Scratch, host_tree};

/// An OCI layout `oci` with the tags `v1` and `v2`, and `v2` as `umoci` unpacks it, in `truth`.
fn image() -> Scratch {
    let scratch = Scratch::new();
    scratch.sh(r#"
        umoci init --layout oci
        umoci new --image oci:v1

        # The base layer is all of v1.
        umoci unpack --rootless --image oci:v1 bundle
        (
            cd bundle/rootfs
            mkdir -p etc usr/lib opaque/sub was-dir
            echo base | tee etc/{passwd,gone,edited} usr/lib/old opaque/sub/old was-dir/f was-file
            ln -s usr/lib lib
            ln -s /etc/passwd abs
        )
        umoci repack --image oci:v1 bundle
        rm -r bundle

        # The second layer removes files, edits one and changes types.
        umoci unpack --rootless --image oci:v1 bundle
        (
            cd bundle/rootfs
            rm -r etc/gone was-dir was-file
            echo upper | tee etc/edited was-dir
            mkdir was-file
            touch was-file/f
        )
        umoci repack --image oci:v2 bundle
        rm -r bundle

        # The third has an opaque directory, a file beneath a lower symlink, and a hard link to a lower file.
        mkdir -p third/{opaque,lib,etc}
        echo new | tee third/{opaque/new,lib/new,etc/passwd}
        touch third/opaque/.wh..wh..opq
        ln third/etc/passwd third/twin
        tar cf layer.tar -C third --owner=0 --group=0 --no-recursion \
            opaque opaque/new opaque/.wh..wh..opq lib/new etc/passwd twin
        tar --delete -f layer.tar etc/passwd
        umoci raw add-layer --image oci:v2 layer.tar
        rm -r third

        umoci raw unpack --rootless --image oci:v2 truth

        # These are the same image in its other forms.
        copy() {
            skopeo --insecure-policy --tmpdir $TMPDIR copy -q "$@"
        }
        copy oci:oci:v2 docker-archive:docker.tar:example/app:v2
        gzip -k docker.tar
        tar cf oci.tar -C oci .
        copy --dest-compress-format zstd docker-archive:docker.tar oci-archive:zstd.tar:v2
        copy --format v2s2 oci:oci:v2 oci:docker-types:v2
    "#);
    scratch
}

#[test]
fn every_form_of_an_image_equals_what_umoci_unpacks() {
    let scratch = image();
    for form in ["oci", "oci.tar", "docker.tar", "docker.tar.gz", "zstd.tar", "docker-types"] {
        scratch.sh(&format!(
            r#"
            tarview check --image --tag v2 {form}
            tarview diff --image --tag v2 {form} truth

            tarview mount --image --tag v2 {form} m

            same "$(cat m/abs)" base
            test ! -e m/etc/gone
            same "$(stat -c %i m/twin)" "$(stat -c %i m/etc/passwd)"
            diff -r --no-dereference -x abs truth m
            tarview diff truth m
            tarview unmount m
            "#
        ));
    }
    scratch.sh(r#"
        tarview pack --image --tag example/app:v2 --preserve all - flat.tar < <(cat docker.tar)
        mkdir flat
        tar xpf flat.tar -C flat
    "#);
    assert_eq!(host_tree::read_shape(&scratch.path("flat")), host_tree::read_shape(&scratch.path("truth")));
}

#[test]
fn diff_of_two_tags_lists_what_the_upper_layers_changed() {
    image().sh(r#"
        exits 1 tarview diff --image --tag v1 --tag v2 oci oci
        same_lines "$(cat $OUT)" \
            'content  etc/edited' \
            'removed  etc/gone' \
            'added    opaque/new' \
            'removed  opaque/sub' \
            'removed  opaque/sub/old' \
            'added    twin' \
            'added    usr/lib/new' \
            'type     was-dir (dir => file)' \
            'removed  was-dir/f' \
            'type     was-file (file => dir)' \
            'added    was-file/f'

        exits 0 tarview ls --json --image docker.tar etc/edited etc/passwd twin
        same "$(jq -c 'map(.layer)' $OUT)" '[1,0,2]'

        for plain in docker.tar oci.tar; do
            exits 0 tarview ls $plain
            said .json --image
        done
    "#);
}

#[test]
fn a_bad_image_is_refused_with_the_cause() {
    image().sh(r#"
        # refused CAUSE ARGUMENT...: mounting that image must fail, name the cause and leave nothing.
        refused() {
            exits 2 tarview mount --image "${@:2}" m
            said "$1"
            test ! -e m
        }
        blob() {
            echo bad/blobs/sha256/${1#sha256:}
        }
        copy_afresh() {
            rm -rf bad
            cp -r oci bad
        }

        refused '--tag v1 --platform linux/' oci
        refused 'no image matches' --tag v3 oci
        refused 'no image matches' --tag v1 --platform plan9/mips oci
        tar cf plain.tar truth
        refused 'not a container image' plain.tar

        # A layer is missing, or is a link out of the layout.
        copy_afresh
        manifest=$(blob "$(jq -r '.manifests[0].digest' bad/index.json)")
        layer=$(blob "$(jq -r '.layers[0].digest' $manifest)")
        rm $layer
        refused lacks --tag v1 bad
        ln -s $PWD/oci/${layer#bad/} $layer
        refused lacks --tag v1 bad

        # A layer does not match its digest.
        copy_afresh
        tar cz truth > $layer
        refused digest --tag v1 bad
        exits 1 tarview check --image --tag v1 bad
        said bad-digest

        # The manifest does not match its digest.
        copy_afresh
        echo >> $manifest
        refused digest --tag v1 bad

        # A layer is of an unknown type.
        copy_afresh
        jq '.layers[0].mediaType = "application/x-other"' $manifest > edited
        sum=$(sha256 edited)
        mv edited "$(blob $sum)"
        jq ".manifests[0].digest = \"sha256:$sum\"" oci/index.json > bad/index.json
        refused application/x-other --tag v1 bad

        # A saved image names a layer outside itself.
        mkdir saved
        tar xf docker.tar -C saved
        chmod -R u+w saved
        cp saved/manifest.json sound.json
        jq '.[0].Layers[0] = "../layer.tar"' sound.json > saved/manifest.json
        tar cf bad.tar -C saved .
        refused outside bad.tar

        # It has its layers in the wrong order.
        jq '.[0].Layers |= reverse' sound.json > saved/manifest.json
        tar cf bad.tar -C saved .
        refused digest bad.tar
    "#);
}

#[test]
fn a_layer_whose_digest_holds_needs_no_end_marker() {
    Scratch::new().sh(r#"
        echo x > f
        tar cf whole.tar f
        head -c 514 whole.tar > layer.tar
        umoci init --layout oci
        umoci new --image oci:v1
        umoci raw add-layer --image oci:v1 layer.tar

        same "$(tarview cat --image oci f)" x
        exits 2 tarview ls whole.tar --layer layer.tar
    "#);
}
