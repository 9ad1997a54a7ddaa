//! Images as particular builders and releases write them, and those whose documents disagree.

use crate::support::archive::Tar;
use crate::support::image::{LAYER, Layout, blob_path};
use crate::support::{Scratch, sh};
use serde_json::{Value, json};

fn tar_of(name: &str, contents: &str) -> Vec<u8> {
    Tar::default().file(name, contents).end()
}

/// `bytes` as one gzip member.
fn gzip(scratch: &Scratch, bytes: &[u8]) -> Vec<u8> {
    scratch.write("uncompressed", bytes);
    scratch.sh("gzip -f uncompressed");
    scratch.read("uncompressed.gz")
}

fn tagged(mut manifest: Value, tag: &str) -> Value {
    manifest["annotations"] = json!({"org.opencontainers.image.ref.name": tag});
    manifest
}

#[test]
fn the_diff_ids_say_which_layers_there_are_and_in_what_order() {
    let lower = Tar::default().file("conf", "old").file("secret", "s").end();
    let upper = Tar::default().file("conf", "new").file(".wh.secret", "").end();
    for is_compressed in [false, true] {
        for listed in [Some(&[1, 0][..]), Some(&[0]), Some(&[0, 0]), None] {
            let scratch = Scratch::new();
            let layout = Layout::new(scratch.path("image"));
            let stored = |tar: &Vec<u8>| if is_compressed { gzip(&scratch, tar) } else { tar.clone() };
            let layers = [&lower, &upper].map(|tar| layout.blob(LAYER, &stored(tar)));
            let config = layout.config("amd64", &[&lower, &upper]);
            let manifest = |numbers: &[usize]| {
                let listed: Vec<_> = numbers.iter().map(|&number| layers[number].clone()).collect();
                [layout.manifest(&config, &listed)]
            };
            layout.index(json!(listed.map(manifest)));
            layout.write(
                "manifest.json",
                &json!([{"Config": blob_path(&config), "Layers": layers.each_ref().map(blob_path)}]),
            );
            scratch.sh(r#"
                tarview check --image image
                same "$(tarview ls --image image) $(tarview cat --image image conf)" 'conf new'

                rm image/manifest.json
                exits 2 tarview ls --image image
                exits 2 tarview ls --salvage --image image
            "#);
            if listed.is_some() {
                scratch.sh(r#"
                    exits 1 tarview check --image image
                    said diff_ids
                "#);
            }
        }
    }
}

#[test]
fn a_layer_ends_at_its_first_end_marker() {
    let scratch = Scratch::new();
    let layout = Layout::new(scratch.path("image"));
    let tars = [tar_of("hello", "hi"), tar_of("stargz.index.json", "{}"), Vec::new()];
    let layer = layout.blob(&format!("{LAYER}+gzip"), &tars.each_ref().map(|tar| gzip(&scratch, tar)).concat());
    layout.index(json!([layout.manifest(&layout.config("amd64", &[&tars.concat()]), &[layer])]));
    scratch.sh(r#"
        tarview check --strict --image image
        same "$(tarview ls --image image)" hello
    "#);
}

#[test]
fn the_platform_is_the_newest_that_would_run() {
    let scratch = Scratch::new();
    let layout = Layout::new(scratch.path("image"));
    let image = |platform: &str| layout.image(platform, &[&tar_of("platform", platform)]);
    layout.index(json!(["amd64/v2", "amd64", "arm64", "arm/v6"].map(image)));
    scratch.sh(r#"
        chosen() {
            tarview cat --image --platform $1 image platform
        }

        same "$(chosen linux/amd64)" amd64
        same "$(chosen linux/amd64/v3)" amd64/v2
        same "$(chosen linux/aarch64/v8)" arm64
        same "$(chosen linux/arm)" arm/v6
        exits 2 chosen linux/arm/v5
    "#);
}

#[test]
fn signatures_sboms_and_absent_platforms_are_not_choices() {
    let scratch = Scratch::new();
    let layout = Layout::new(scratch.path("image"));
    let signature = layout.blob("application/vnd.dev.cosign.simplesigning.v1+json", b"{}");
    let sbom = layout.blob("application/spdx+json", b"[]");
    let absent_tar = tar_of("absent", "");
    let manifests = [
        tagged(layout.image("amd64", &[&tar_of("f", "image")]), "v1"),
        tagged(layout.image("arm64", &[&absent_tar]), "v1"),
        tagged(layout.manifest(&layout.config("", &[b"{}"]), &[signature]), "sha256-0.sig"),
        layout.manifest(&layout.blob("application/vnd.oci.empty.v1+json", b"{ }"), &[sbom]),
    ];
    layout.index(json!(manifests));
    let other_tag = tagged(layout.image("amd64", &[&absent_tar]), "v2");
    layout.remove(&layout.blob(LAYER, &absent_tar));
    scratch.sh(r#"
        same "$(tarview cat --image image f)" image
        exits 2 tarview ls --image --platform linux/arm64 image
        said lacks
    "#);

    // A broken image for the same platform may be the one that was meant.
    layout.index(json!([manifests[0], other_tag]));
    scratch.sh(r#"
        exits 2 tarview ls --image image
        said several
    "#);
}

#[test]
fn aufs_hard_links_name_files_that_are_not_shown() {
    let scratch = Scratch::new();
    let layout = Layout::new(scratch.path("image"));
    let mut tar = Tar::default();
    tar.file(".wh..wh.aufs", "").dir(".wh..wh.plnk").file(".wh..wh.plnk/12.34", "perl");
    tar.hard_link("perl", ".wh..wh.plnk/12.34").hard_link("perl5", "./.wh..wh.plnk/12.34");
    layout.index(json!([layout.image("amd64", &[&tar.end()])]));
    scratch.sh(r#"
        tarview mount --image image m

        same "$(ls -A m | xargs) $(cat m/perl5)" 'perl perl5 perl'
        same "$(stat -c %i.%h m/perl)" "$(stat -c %i.2 m/perl5)"
    "#);
}

#[test]
fn another_program_s_manifest_json_does_not_make_an_image() {
    sh(r#"
        mkdir -p app/blobs
        echo '{"manifest_version": 3}' > app/manifest.json
        tar cf base.tar -C app .
        tar cf empty.tar -T /dev/null

        tarview diff base.tar --layer empty.tar app
        exits 0 tarview ls base.tar
        unsaid image
        for source in base.tar app; do
            exits 2 tarview ls --image $source
            said 'not a container image'
        done

        umoci init --layout oci
        umoci new --image oci:v1
        umoci raw add-layer --image oci:v1 base.tar
        tarview diff --image oci app
    "#);
}
