//! Container images, as `umoci` and `skopeo` write them.

use crate::support::{Scratch, host_tree};

/// An OCI layout `oci` with the tags `v1` and `v2`, and `v2` as `umoci` unpacks it, in `truth`.
fn image() -> Scratch {
    let scratch = Scratch::new();
    scratch.sh(r#"
        umoci init --layout oci; umoci new --image oci:v1; umoci unpack --rootless --image oci:v1 b; cd b/rootfs
        mkdir -p etc usr/lib opaque/sub was-dir; echo base | tee etc/{passwd,gone,edited} usr/lib/old opaque/sub/old was-dir/f was-file; ln -s usr/lib lib; ln -s /etc/passwd abs
        cd ../..; umoci repack --image oci:v1 b; rm -r b; umoci unpack --rootless --image oci:v1 b; cd b/rootfs
        rm -r etc/gone was-dir was-file; echo upper | tee etc/edited was-dir; mkdir was-file; touch was-file/f
        cd ../..; umoci repack --image oci:v2 b
        mkdir -p l/{opaque,lib,etc}; echo new | tee l/opaque/new l/lib/new l/etc/passwd; touch l/opaque/.wh..wh..opq; ln l/etc/passwd l/twin
        tar cf layer.tar -C l --owner=0 --group=0 --no-recursion opaque opaque/new opaque/.wh..wh..opq lib/new etc/passwd twin; tar --delete -f layer.tar etc/passwd
        umoci raw add-layer --image oci:v2 layer.tar; umoci raw unpack --rootless --image oci:v2 truth; rm -r b l
        copy() { skopeo --insecure-policy --tmpdir $TMPDIR copy -q "$@"; }
        copy oci:oci:v2 docker-archive:docker.tar:example/app:v2; gzip -k docker.tar; tar cf oci.tar -C oci .
        copy --dest-compress-format zstd docker-archive:docker.tar oci-archive:zstd.tar:v2; copy --format v2s2 oci:oci:v2 oci:docker-types:v2
    "#);
    scratch
}

#[test]
fn every_form_of_an_image_equals_what_umoci_unpacks() {
    let scratch = image();
    for form in ["oci", "oci.tar", "docker.tar", "docker.tar.gz", "zstd.tar", "docker-types"] {
        scratch.sh(&format!(
            "tarview check --image --tag v2 {form}; tarview mount --image --tag v2 {form} m; same $(cat m/abs) base; test ! -e m/etc/gone
             same $(stat -c %i m/twin) $(stat -c %i m/etc/passwd); diff -r --no-dereference -x abs truth m; tarview diff truth m; tarview unmount m
             tarview diff --image --tag v2 {form} truth"
        ));
    }
    scratch.sh("tarview pack --image --tag example/app:v2 --preserve all - flat.tar < <(cat docker.tar); mkdir flat; tar xpf flat.tar -C flat");
    assert_eq!(host_tree::read_shape(&scratch.path("flat")), host_tree::read_shape(&scratch.path("truth")));
}

#[test]
fn diff_of_two_tags_lists_what_the_upper_layers_changed() {
    image().sh(r#"
        exits 1 tarview diff --image --tag v1 --tag v2 oci oci; same "$(cat $OUT)" 'content  etc/edited
removed  etc/gone
added    opaque/new
removed  opaque/sub
removed  opaque/sub/old
added    twin
added    usr/lib/new
type     was-dir (dir => file)
removed  was-dir/f
type     was-file (file => dir)
added    was-file/f'
        same "$(tarview ls --json --image docker.tar etc/edited etc/passwd twin | jq -c 'map(.layer)')" '[1,0,2]'
        for plain in docker.tar oci.tar; do exits 0 tarview ls $plain; said .json --image; done
    "#);
}

#[test]
fn a_bad_image_is_refused_with_the_cause() {
    image().sh(r#"
        refused() { why=$1; shift; exits 2 tarview mount --image "$@" m; said "$why"; test ! -e m; }
        refused '--tag v1 --platform linux/' oci; refused 'no image matches' --tag v3 oci; refused 'no image matches' --tag v1 --platform plan9/mips oci
        tar cf plain.tar truth; refused 'not a container image' plain.tar
        blob() { echo bad/blobs/sha256/${1#sha256:}; }; fresh() { rm -rf bad; cp -r oci bad; }; fresh
        manifest=$(blob $(jq -r '.manifests[0].digest' bad/index.json)); layer=$(blob $(jq -r '.layers[0].digest' $manifest))
        rm $layer; refused lacks --tag v1 bad; ln -s $PWD/oci/${layer#bad/} $layer; refused lacks --tag v1 bad
        fresh; tar cz truth > $layer; refused digest --tag v1 bad; exits 1 tarview check --image --tag v1 bad; said bad-digest
        fresh; echo >> $manifest; refused digest --tag v1 bad
        fresh; jq '.layers[0].mediaType = "application/x-other"' $manifest > edited; sum=$(sha256sum < edited | cut -c-64); mv edited $(blob $sum)
        jq ".manifests[0].digest = \"sha256:$sum\"" oci/index.json > bad/index.json; refused application/x-other --tag v1 bad
        mkdir d; tar xf docker.tar -C d; chmod -R u+w d; cp d/manifest.json sound.json
        jq '.[0].Layers[0] = "../layer.tar"' sound.json > d/manifest.json; tar cf bad.tar -C d .; refused outside bad.tar
        jq '.[0].Layers |= reverse' sound.json > d/manifest.json; tar cf bad.tar -C d .; refused digest bad.tar
    "#);
}

#[test]
fn a_layer_whose_digest_holds_needs_no_end_marker() {
    Scratch::new().sh(r#"
        echo x > f; tar cf whole.tar f; head -c 514 whole.tar > layer.tar
        umoci init --layout oci; umoci new --image oci:v1; umoci raw add-layer --image oci:v1 layer.tar
        same "$(tarview cat --image oci f)" x; exits 2 tarview ls whole.tar --layer layer.tar
    "#);
}
