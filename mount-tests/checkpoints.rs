//! `pack --base` and `consolidate`: what a checkpoint holds, how it opens, and what is refused.

use crate::support::{Scratch, contents, sh};

/// A chain of three archives in `store`, the last of which has the tree of `ws`.
const CHAIN: &str = r#"
    mkdir -p ws/src store
    seq 5000 > ws/src/kept
    echo one | tee ws/edited > ws/removed
    tarview pack -q ws store/0.tar
    echo two > ws/edited
    tarview pack -q --base store/0.tar ws store/1.tar
    rm ws/removed
    echo new > ws/src/added
    tarview pack -q --base store/1.tar ws store/2.tar
"#;

fn with_chain(script: &str) {
    sh(&format!("{CHAIN}{script}"));
}

#[test]
fn a_checkpoint_is_a_tar_of_what_changed_and_every_command_opens_it_whole() {
    with_chain(
        r#"
        same_lines "$(tar tf store/1.tar)" edited
        same_lines "$(bsdtar tf store/2.tar)" .wh.removed src/ src/added
        grep -qa "sha256:$(sha256 store/1.tar)" store/2.tar

        same_lines "$(tarview ls store/2.tar)" edited src src/added src/kept
        same_lines "$(tarview ls --strip-components 1 store/2.tar)" added kept
        same_lines "$(tarview ls --strip-components 1 --from kept store/2.tar)" kept
        same_lines "$(tarview ls --from src store/2.tar kept)" kept
        tarview with store/2.tar -- diff -r {} ws
        tarview restore -q store/2.tar out
        diff -r out ws
        exits 0 tarview check store/2.tar
        said '4 members'
        exits 1 tarview check --strict store/2.tar
        said '[checkpoint]'
        ln -s store/2.tar latest
        same "$(tarview cat latest edited)" two

        exits 0 tarview pack --json --base store/2.tar ws store/3.tar
        same "$(jq -c '[.members, .removed, .base]' "$OUT")" '[0,0,"2.tar"]'
        tarview diff store/3.tar ws
        tarview pack -q --base store/2.tar ws store/3.tar
        "#,
    );
}

#[test]
fn a_base_that_is_missing_replaced_damaged_or_circular_is_refused_by_name() {
    with_chain(
        r#"
        refused() {
            exits 2 tarview ls --json store/2.tar
            said "$@"
            exits 1 tarview check store/2.tar
            cp 0.tar 1.tar store
        }
        cp store/[01].tar .
        settle
        tarview ls store/2.tar > /dev/null

        rm store/0.tar
        refused missing-base '0.tar, the base of 1.tar, is missing'
        tar cf store/0.tar ws
        refused bad-base '0.tar, the base of 1.tar, is not the archive'
        printf X | dd of=store/0.tar bs=1 seek=10000 conv=notrunc status=none
        refused bad-base 0.tar
        truncate -s 3000 store/0.tar
        refused bad-base '0.tar, the base of 1.tar, is refused'
        cp store/2.tar store/1.tar
        exits 2 tarview ls store/1.tar
        said 'its base 1.tar leads in a circle'
        refused bad-base 1.tar

        exits 2 tarview ls - < <(cat store/2.tar)
        said 'its base 1.tar is missing'
        "#,
    );
}

#[test]
fn a_checkpoint_cannot_lead_out_of_its_directory() {
    with_chain(
        r#"
        mkdir store/deep
        sed 's,"0\.tar","../ab",' store/1.tar > store/deep/1.tar
        cp store/0.tar store/ab
        exits 2 tarview ls store/deep/1.tar
        said '../ab is not a bare file name'

        mv store/0.tar .
        ln -s ../0.tar store/0.tar
        exits 2 tarview ls store/1.tar
        said 'its base 0.tar is missing'
        rm store/0.tar
        mkfifo store/0.tar
        exits 2 tarview ls store/1.tar
        "#,
    );
}

#[test]
fn a_checkpoint_that_lost_its_end_is_never_taken_for_a_whole_tree() {
    with_chain(
        r#"
        end=$(grep -abo TarviewRecord store/2.tar | cut -d: -f1)
        truncate -s $end store/2.tar
        exits 2 tarview ls store/2.tar
        said 'lacks the record that ends it'
        "#,
    );
}

#[test]
fn salvage_serves_what_is_left_of_a_chain() {
    with_chain(
        r#"
        rm store/0.tar
        same_lines "$(tarview ls --salvage store/2.tar 2> /dev/null)" edited src src/added
        exits 2 tarview restore --salvage --delete store/2.tar ws
        test -f ws/src/kept
        "#,
    );
}

#[test]
fn the_base_must_be_beside_the_output_and_is_never_overwritten() {
    with_chain(
        r#"
        before=$(sha256sum store/*)
        for output in elsewhere.tar - /dev/null; do
            exits 2 tarview pack --base store/2.tar ws $output
            said 'in the same directory as its base'
        done
        for output in 0 1 2; do
            exits 2 tarview pack --force --base store/2.tar ws store/$output.tar
            said 'is not overwritten'
        done
        exits 2 tarview pack store/2.tar store/0.tar
        said 'is not overwritten'
        exits 2 tarview ls store/1.tar --layer store/2.tar
        said 'cannot be stacked'
        same "$(sha256sum store/*)" "$before"
        "#,
    );
}

#[test]
fn real_files_that_are_named_like_whiteouts_survive() {
    sh(r#"
        mkdir ws
        touch ws/x ws/y ws/.wh.y ws/.wh..opq ws/stays
        tarview pack -q ws 0.tar
        rm ws/x ws/y ws/.wh..opq
        echo real | tee ws/.wh.x ws/.wh.stays > ws/.wh..wh..opq
        tarview pack -q --base 0.tar ws 1.tar

        same_lines "$(tarview ls 1.tar)" .wh..wh..opq .wh.stays .wh.x .wh.y stays
        same "$(tarview cat 1.tar .wh.x)" real
        "#);
}

#[test]
fn any_archive_can_be_a_base() {
    sh(r#"
        mkdir -p ws/dir
        seq 1000 > ws/dir/file
        ln ws/dir/file ws/link
        echo same > ws/same
        touch -d @1000 ws/same
        tar cJf 0.tar.xz --owner 0 --group 0 -C ws .

        tarview pack -q --base 0.tar.xz ws 1.tar

        same_lines "$(tar tf 1.tar)" dir/ dir/file link
        cmp <(tarview pack -q 1.tar -) <(tarview pack -q ws -)
        same_lines "$(tarview ls --strip-components 1 1.tar)" file
        "#);
}

#[test]
fn consolidating_frees_the_earlier_archives_and_keeps_the_later_ones() {
    with_chain(
        r#"
        tarview pack -q store/1.tar before.tar
        setfacl -m u:12345:r store/1.tar
        access=$(getfacl store/1.tar)

        exits 0 tarview consolidate store/1.tar
        said 'is whole now'
        rm store/0.tar

        same "$(getfacl store/1.tar)" "$access"
        same_lines "$(tar tf store/1.tar)" edited removed src/ src/kept
        tarview check --strict store/1.tar
        tarview pack -q store/1.tar - | cmp - before.tar
        tarview diff store/2.tar ws
        tarview pack -q --base store/1.tar ws store/fork.tar
        tarview diff store/fork.tar ws
        exits 0 tarview consolidate store/1.tar
        said 'is whole already'

        # It keeps its identity only for as long as it holds the same tree.
        printf X | dd of=store/1.tar bs=1 seek=10000 conv=notrunc status=none
        exits 2 tarview ls store/2.tar
        said 'its base 1.tar is not the archive'
        "#,
    );
}

#[test]
fn a_kill_in_the_middle_leaves_every_earlier_checkpoint_whole() {
    with_chain(
        r#"
        # Kills the command when it is about to sync the archive that it has written.
        killed() {
            exits 137 strace -f -o /dev/null -e inject=fsync:signal=KILL "$@"
        }
        before=$(sha256sum store/*)
        echo more > ws/more

        killed tarview pack --base store/2.tar ws store/3.tar
        killed tarview consolidate store/1.tar

        same "$(sha256sum store/*)" "$before"
        same "$(ls -A store | xargs)" '0.tar 1.tar 2.tar'
        "#,
    );
}

#[test]
fn a_file_that_has_become_unreadable_is_left_out_as_in_a_full_pack() {
    with_chain(
        r#"
        without_privilege=()
        if [ "$(id -u)" = 0 ]; then
            without_privilege=(setpriv --bounding-set "-dac_override,-dac_read_search")
        fi
        chmod 0 ws/edited
        exits 1 "${without_privilege[@]}" tarview pack --base store/2.tar ws store/3.tar
        said 'INCOMPLETE: edited'

        same_lines "$(tarview ls store/3.tar)" src src/added src/kept
        tarview restore -q --delete store/3.tar ws
        test -f ws/edited
        "#,
    );
}

#[test]
fn the_chain_that_a_release_wrote_opens_whole() {
    let scratch = Scratch::new();
    scratch.write("1.tar.zst", include_bytes!("fixtures/0.2-chain/1.tar.zst"));
    scratch.write("2.tar.gz", include_bytes!("fixtures/0.2-chain/2.tar.gz"));
    scratch.write("3.tar", include_bytes!("fixtures/0.2-chain/3.tar"));

    let snapshot = scratch.open("3.tar");

    let paths: Vec<_> = snapshot.walk().map(|entry| String::from_utf8(entry.path().to_vec()).unwrap()).collect();
    assert_eq!(paths, [".wh.x", "dir", "dir/file", "edited", "hard", "link", "sparse"]);
    for (path, expected) in [(".wh.x", "real\n"), ("edited", "third\n"), ("hard", "kept\n"), ("link", "kept\n")] {
        assert_eq!(contents(&snapshot, path), expected.as_bytes());
    }
    assert_eq!(snapshot.get("hard").unwrap().links(), 2);
}

#[test]
fn a_rollback_spares_the_whole_chain_that_it_reads_also_through_a_mount() {
    with_chain(
        r#"
        mv store ws
        tarview restore -q --delete ws/store/2.tar ws
        tarview with ws/store/2.tar -- tarview restore -q --delete {} ws
        tarview mount --each ws/store/2.tar ws/store/0.tar m
        tarview restore -q --delete m/2 ws
        tarview unmount m

        same "$(ls ws/store | xargs)" '0.tar 1.tar 2.tar'
        "#,
    );
}

#[test]
fn a_rollback_spares_the_later_checkpoints_that_are_kept_in_the_workspace() {
    sh(r#"
        mkdir -p ws/steps
        echo 0 > ws/file
        tarview pack -q ws ws/steps/0.tar.zst
        for step in 1 2; do
            echo $step > ws/file
            tarview pack -q --base ws/steps/$((step - 1)).tar.zst ws ws/steps/$step.tar.zst
        done
        tar cf ws/steps/other.tar -C ws file

        tarview restore -q --delete ws/steps/0.tar.zst ws

        same "$(cat ws/file) $(ls ws/steps | xargs)" '0 0.tar.zst 1.tar.zst 2.tar.zst'
        same "$(tarview cat ws/steps/2.tar.zst file)" 2
        "#);
}
