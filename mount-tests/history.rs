//! Looking at many snapshots: `log`, `mount --each`, and the options of `diff` that go with them.

use crate::support::{Scratch, sh};
use tarview::{MountOptions, Series};

/// Five steps, in which `src/main` comes, stays, changes twice and goes.
const STEPS: &str = r#"
    step=0
    checkpoint() {
        tarview pack -q --base step-$step.tar.zst ws step-$((step + 1)).tar.zst
        step=$((step + 1))
    }
    mkdir -p ws/src
    echo one > ws/src/main
    ln -s src/main ws/link
    ln -s ../step-0/src/main ws/sibling
    tarview pack -q ws step-0.tar.zst
    touch ws/src/main ws/other
    checkpoint
    echo two > ws/src/main
    checkpoint
    chmod +x ws/src/main
    checkpoint
    rm ws/src/main
    checkpoint
"#;

#[test]
fn log_gives_a_line_for_each_archive_in_which_a_path_differs() {
    sh(&format!(
        r#"
        {STEPS}
        exits 0 tarview log src/main step-*.tar.zst
        same_lines "$(cat "$OUT")" 'added    step-0.tar.zst' 'changed  step-2.tar.zst (content)' \
            'changed  step-3.tar.zst (mode)' 'removed  step-4.tar.zst'
        same_lines "$(tarview log src/main step-4.tar.zst step-2.tar.zst ws)" 'added    step-2.tar.zst' 'removed  ws'
        exits 0 tarview log src step-[34].tar.zst
        said 'changed  step-4.tar.zst (0 added, 1 removed, 0 changed)'

        exits 0 tarview log -p src/main step-[012].tar.zst
        said 'new file mode' -one +two
        exits 0 tarview log --json -p '**/main' step-*.tar.zst
        same "$(jq -r '.[] | .event + ":" + .changes[0].path' "$OUT" | xargs)" \
            'added:src/main changed:src/main changed:src/main removed:src/main'
        jq -j '.[:3][].patch' "$OUT" | git apply
        same "$(cat src/main)" two

        exits 1 tarview log nothing step-*.tar.zst
        said 'none of the archives has it'
        exits 2 tarview log src/main step-0.tar.zst missing.tar
        "#
    ));
}

#[test]
fn mount_each_shows_every_archive_from_one_server_and_links_stay_in_their_own() {
    sh(&format!(
        r#"
        {STEPS}
        mkdir other
        tar cf other/step-0.tar -C ws other
        tarview mount --each step-*.tar.zst other/step-0.tar m

        same "$(ls m | xargs)" 'step-0 step-0-2 step-1 step-2 step-3 step-4'
        same "$(tarview mounts --json | jq --arg dir "$PWD/m" '[.[] | select(.mountpoint == $dir)] | length')" 1
        same "$(cat m/step-[0-3]/link | xargs)" 'one one two two'
        fails cat m/step-4/link
        fails cat m/step-4/sibling
        same "$(find m -printf '%i\n' | sort | uniq -d)" ''
        same "$(realpath m/step-1/src/../..)" "$PWD/m"
        tarview pack -q m/step-3 - | cmp - <(tarview pack -q step-3.tar.zst -)
        same "$(tarview ls m step-0-2 | xargs)" 'step-0-2 step-0-2/other'
        tarview unmount m

        exits 2 tarview mount --each step-*.tar.zst
        said 'the directory comes last'
        rm step-1.tar.zst
        exits 2 tarview mount --each step-*.tar.zst m
        said step-1.tar.zst
        test ! -e m
        "#
    ));
}

#[test]
fn the_library_mounts_each_snapshot_of_a_series() {
    let scratch = Scratch::new();
    scratch.sh(STEPS);
    let mut series = Series::default();
    let mut open = |step: u32| series.open(scratch.path(format!("step-{step}.tar.zst")), &scratch.options()).unwrap();
    let options = MountOptions::default();

    let twice = tarview::mount_each([("x", open(0)), ("x", open(2))], scratch.path("m"), &options);
    let mount = tarview::mount_each([("old", open(0)), ("new", open(2))], scratch.path("m"), &options).unwrap();

    assert!(matches!(twice, Err(tarview::Error::InvalidOption(_))));
    assert_eq!(scratch.sh("cat m/old/link m/new/link"), "one\ntwo\n");
    mount.unmount().unwrap();
}

#[test]
fn renames_pair_files_with_the_same_bytes_and_their_patch_applies() {
    sh(r#"
        mkdir -p a/old b/new
        echo same | tee a/old/x a/old/y b/new/y > b/new/x
        printf '\0binary' | tee 'a/odd name' > b/program
        chmod +x b/program
        echo gone > a/gone
        echo come > b/come
        touch a/empty b/blank
        truncate -s 100G a/sparse b/holes

        exits 1 tarview diff --renames a b
        same_lines "$(cat "$OUT")" 'added    blank' 'added    come' 'removed  empty' 'removed  gone' \
            'renamed  sparse => holes' 'added    new' 'renamed  old/x => new/x' 'renamed  old/y => new/y' \
            'removed  old' 'renamed,mode odd name => program (644 => 755)'
        exits 1 tarview diff --renames --json a b
        same "$(jq -r '.[] | select(.path == "program") | .renamed_from' "$OUT")" 'odd name'

        rm a/sparse b/holes
        exits 1 tarview diff --renames --patch a b
        inside a git apply "$OUT"
        tarview diff a b
        "#);
}

#[test]
fn xattrs_quiet_and_stat_with_json() {
    sh(r#"
        mkdir a
        echo one | tee a/acl a/tagged > a/text
        cp -a a b
        setfattr -n user.tag -v 1 b/tagged
        setfacl -m u:12345:r b/acl
        tarview pack -q --preserve xattrs b b.tar
        exits 0 tarview diff -q a b.tar

        exits 1 tarview diff --xattrs a b.tar
        same_lines "$(cat "$OUT")" 'xattrs   acl' 'xattrs   tagged'
        exits 0 tarview diff --xattrs b b.tar

        printf 'two\nthree\n' > b/text
        exits 1 tarview diff -q a b
        same "$(cat "$OUT" "$ERR")" ''
        exits 1 tarview diff --stat --json a b
        same "$(jq -c '.[] | [.path, .insertions, .deletions]' "$OUT")" '["text",2,1]'
        "#);
}
