//! Whatever happens to a workspace, each checkpoint stands for the very tree of a full pack.

use crate::support::image::Layout;
use crate::support::{Scratch, host_tree, property, sh};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

const FUNCTIONS: &str = concat!(include_str!("support/damage.sh"), include_str!("support/history.sh"));

/// The lines of shell for each step of a history, over paths that are made of `names`.
fn history(names: &'static [&'static str]) -> impl Strategy<Value = Vec<Vec<String>>> {
    let verbs = vec![
        "write_unless_fifo",
        "write_unless_fifo",
        "append",
        "edit_keeping_size_and_time",
        "edit_at_once",
        "edit_through_mapping",
        "remove",
        "replace_with_directory",
        "replace_with_file",
        "replace_with_fifo",
        "rename",
        "swap",
        "link_to",
        "link_to",
        "absolute_link_to",
        "make_sparse",
        "toggle_xattr",
        "backdate",
    ];
    let path = move || vec(select(names), 1..3).prop_map(|names| names.join("/"));
    let change = (select(verbs), path(), path()).prop_map(|(verb, one, other)| format!("try {verb} {one} {other}"));
    let before_pack = select(vec!["settle", "settle", "settle", "true", "true", "drop_cache", "damage_cache"]);
    let step = (vec(change, 0..8), before_pack).prop_map(|(mut lines, last)| {
        lines.push(format!("{last} 2> /dev/null || true"));
        lines
    });
    vec(step, 5)
}

/// A script that goes through `steps`, and after each runs `checkpoint` with the step's number in `$step`.
fn script(steps: &[Vec<String>], checkpoint: &str) -> String {
    let mut script = format!("{FUNCTIONS}\nmkdir -p ws/a ws/b\necho one | tee ws/a/a ws/b/b ws/c > ws/b/a\nsettle\n");
    for (number, lines) in steps.iter().enumerate() {
        script += &format!("(\ncd ws\n{}\n)\nstep={number}\n{checkpoint}\n", lines.join("\n"));
    }
    script
}

#[test]
fn every_checkpoint_packs_to_the_bytes_of_a_full_pack_of_its_moment() {
    property(24, history(&["a", "b", "c", ".wh.a"]), |steps| {
        let take_both = "checkpoint $step default\ncheckpoint $step all --preserve all";
        sh(&format!(
            r#"
            {}
            tarview consolidate -q all/2.tar.zst
            rm all/[01].tar.zst
            for step in 2 3 4; do
                repacks_as_full $step all --preserve all
                same "$(tarview ls --json all/$step.tar.zst)" "$(tarview ls --json all/full-$step.tar)"
                same "$(tarview check --json all/$step.tar.zst | jq -c '[.members, .size]')" \
                    "$(tarview check --json all/full-$step.tar | jq -c '[.members, .size]')"
            done

            tarview restore -q --delete --force --preserve all all/3.tar.zst ws
            tarview diff --no-cache all/full-3.tar ws
            "#,
            script(&steps, take_both)
        ));
    });
}

#[test]
fn umoci_applies_a_chain_to_the_same_tree() {
    property(8, history(&["a", "b", "c"]), |steps| {
        let scratch = Scratch::new();
        let pack = r#"
            base=()
            if [ $step != 0 ]; then
                base=(--base "$((step - 1)).tar.gz")
            fi
            tarview pack -q --preserve hardlinks "${base[@]}" ws $step.tar.gz
            gzip -dk $step.tar.gz"#;
        scratch.sh(&script(&steps, pack));
        let layout = Layout::new(scratch.path("image"));
        let read_all = |suffix| (0..steps.len()).map(|step| scratch.read(&format!("{step}.{suffix}"))).collect();
        let (tars, compressed): (Vec<_>, Vec<_>) = (read_all("tar"), read_all("tar.gz"));
        let config = layout.config("linux/amd64", &tars.iter().map(Vec::as_slice).collect::<Vec<_>>());
        let layers: Vec<_> =
            compressed.iter().map(|bytes| layout.blob("application/vnd.oci.image.layer.v1.tar+gzip", bytes)).collect();
        let mut manifest = layout.manifest(&config, &layers);
        manifest["annotations"] = serde_json::json!({"org.opencontainers.image.ref.name": "last"});
        layout.index(serde_json::json!([manifest]));

        scratch.sh(r#"
            umoci unpack --rootless --image image:last bundle
            tarview restore -q --preserve links 4.tar.gz ours
            "#);

        assert_eq!(host_tree::read(&scratch.path("bundle/rootfs")), host_tree::read(&scratch.path("ours")));
    });
}

#[test]
fn a_chain_of_any_length_works_and_is_broken_by_a_whole_snapshot_when_that_is_due() {
    sh(r#"
        mkdir ws
        echo kept > ws/kept
        tarview pack -q ws 0.tar
        for step in $(seq 130); do
            echo $step > ws/step
            tarview pack --base $((step - 1)).tar ws $step.tar > $step.said
        done

        same "$(grep -l 'as a whole snapshot' ./*.said)" ./128.said
        same "$(tarview cat 127.tar step kept | xargs)" '127 kept'
        rm 0.tar
        same "$(tarview cat 130.tar step kept | xargs)" '130 kept'
        "#);
}
