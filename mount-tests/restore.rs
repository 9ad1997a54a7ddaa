//! `restore`: the same tree as a mount, and safe against whatever the destination holds.

use crate::support::archive::Tar;
use crate::support::{Scratch, sh};

const SAMPLE: &str = r#"
    mkdir -p ws/{d,ro,empty}
    echo one > ws/d/f
    echo two > ws/top
    ln ws/top ws/d/hard
    ln -s ../top ws/d/l
    echo x > ws/ro/f
    ln -s f ws/ro/l
    chmod 555 ws/ro
    tar czf s.tgz -C ws .
"#;

#[track_caller]
fn with_sample(script: &str) {
    sh(&format!("{SAMPLE}{script}"));
}

#[test]
fn modes_times_hard_links_holes_and_user_xattrs_come_back() {
    with_sample(
        r#"
        echo x | dd of=ws/sparse bs=1M seek=5 status=none
        truncate -s 9M ws/sparse
        setfattr -n user.k -v v ws/top
        chmod 444 ws/top
        mkfifo ws/fifo
        touch ws/suid
        chmod 4755 ws/suid
        tar cSf s.tar --format=pax --xattrs -C ws .
        umask 077

        exits 0 tarview restore s.tar new/back

        said fifo --preserve
        exits 1 tarview diff --times ws new/back
        same_lines "$(cat $OUT)" 'removed  fifo' 'mode     suid (4755 => 755)'
        cd new/back
        same "$(stat -c %i top)" "$(stat -c %i d/hard)"
        test "$(stat -c %b sparse)" -le 16
        same "$(getfattr --only-values -n user.k top)" v
        "#,
    );
}

#[test]
fn paths_and_globs_keep_their_full_paths_and_a_miss_changes_nothing() {
    with_sample(
        r#"
        tarview restore s.tgz a d/hard 'r*/f' empty
        same "$(inside a find . | sort | xargs)" '. ./d ./d/hard ./empty ./ro ./ro/f'
        same "$(cat a/d/hard)" two

        exits 2 tarview restore s.tgz b d missing
        said missing
        test ! -e b

        exits 0 tarview restore --dry-run s.tgz b d
        same "$(head -2 $OUT | xargs)" 'create d create d/f'
        test ! -e b

        same "$(tarview restore --json s.tgz b d | jq -c '[.members, .size]')" '[4,8]'
        "#,
    );
}

#[test]
fn a_name_that_is_taken_is_a_conflict_unless_told() {
    with_sample(
        r#"
        mkdir dest
        echo mine > dest/top
        echo extra > dest/extra

        exits 2 tarview restore s.tgz dest
        said dest/top --overwrite
        same "$(ls dest | xargs)" 'extra top'

        tarview restore --skip-existing s.tgz dest
        same "$(cat dest/top dest/d/hard | xargs)" 'mine two'

        tarview restore --overwrite s.tgz dest
        exits 1 tarview diff ws dest
        same "$(cat $OUT)" 'added    extra'

        rm dest/top
        mkdir -p dest/top/precious
        exits 2 tarview restore --overwrite s.tgz dest
        test -d dest/top/precious

        tarview restore --replace s.tgz dest
        tarview diff ws dest
        same "$(ls -A | xargs)" 'dest s.tgz ws'
        "#,
    );
}

#[test]
fn nothing_is_written_through_links_already_in_the_destination() {
    with_sample(
        r#"
        mkdir -p outside/d dest
        echo host > outside/top
        echo host > outside/d/f
        ln -s ../outside/d dest/d
        ln -s ../outside dest/ro
        ln outside/top dest/top
        state_outside() {
            find outside -printf '%p %m %T@\n'
            cat outside/top outside/d/f
        }
        before=$(state_outside)

        exits 2 tarview restore s.tgz dest
        exits 1 tarview restore --skip-existing s.tgz dest
        said d/f
        tarview restore --overwrite s.tgz dest

        tarview diff ws dest
        same "$(state_outside)" "$before"
        "#,
    );
}

#[test]
fn a_directory_swapped_for_a_link_during_the_restore_leads_nothing_outside() {
    let (scratch, mut tar) = (Scratch::new(), Tar::default());
    (0..20_000).for_each(|number| _ = tar.file(format!("d/{}/{number}", number / 20), "x"));
    scratch.write("s.tar", tar.end());
    scratch.sh(r#"
        mkdir -p outside/{0..999}
        tarview restore s.tar dest 2> /dev/null &
        restore=$!
        # This does not sleep between tries, so as to catch the restore early.
        until test -d dest/d/1; do
            continue
        done

        kill -STOP $restore
        mv dest/d dest/moved
        ln -s ../outside dest/d
        kill -CONT $restore

        exits 2 wait $restore
        same "$(find outside -type f | wc -l)" 0
    "#);
}

#[test]
fn a_link_is_judged_against_what_the_destination_holds() {
    let scratch = Scratch::new();
    scratch.write(
        "s.tar",
        Tar::default()
            .file("f", "")
            .symlink("through", "door/f")
            .symlink("out", "/etc")
            .symlink("abs", "/ws/f")
            .symlink("fine", "f")
            .end(),
    );
    scratch.sh(r#"
        for dest in a b c d; do
            mkdir $dest
            ln -s .. $dest/door
        done

        exits 1 tarview restore --root /ws s.tar a
        said through: out:
        same "$(ls a | xargs)" 'abs door f fine'
        same "$(readlink a/abs)" f

        exits 0 tarview restore --outside-links skip s.tar b
        same "$(ls b | xargs)" 'door f fine'

        exits 2 tarview restore --outside-links fail s.tar c
        same "$(ls c)" door

        exits 0 tarview restore --outside-links keep s.tar d
        same "$(readlink d/out d/through | xargs)" '/etc door/f'

        # An absolute link into the destination itself comes back.
        mkdir -p same/dir
        ln -s $PWD/same/dir same/l
        tar cf same.tar -C same .
        rm same/l
        tarview restore same.tar same
        test -d same/l
    "#);
}

#[test]
fn replace_says_what_it_deletes() {
    sh(r#"
        mkdir -p ws/src elsewhere
        touch ws/src/a ws/was-file elsewhere/f
        tar cf s.tar -C ws .
        rm ws/was-file
        mkdir -p ws/.git/refs ws/was-file
        touch ws/src/b ws/was-file/f
        ln -s ../elsewhere ws/link

        exits 0 tarview restore --replace --dry-run s.tar ws
        said 'deleting 5 others'
        same "$(grep ^delete $OUT | cut -c11- | xargs)" '.git .git/refs link src/b was-file/f'
        same "$(tarview restore --replace --dry-run --json s.tar ws | jq -r '.deletions[2].path')" link

        same "$(tarview restore --replace --json s.tar ws | jq .deleted)" 5
        tarview diff s.tar ws
        test -e elsewhere/f
    "#);
}

#[test]
fn replace_leaves_the_destination_as_it_was_when_it_cannot_finish() {
    let scratch = Scratch::new();
    scratch.write("long.tar", Tar::default().file("f", "").file("n".repeat(300), "").end());
    scratch.write("link.tar", Tar::default().symlink("l", "/etc").end());
    scratch.sh_isolated(
        r#"
        mkdir disk
        mount -t tmpfs -o size=2m none disk
        mkdir -p disk/dest/sub
        echo old > disk/dest/f
        echo small > a
        head -c 3M /dev/urandom > big
        tar cf full.tar a big
        tar cf s.tar a
        head -c 1024 s.tar > cut.tar

        # refused CAUSE ARGUMENT...: such a restore must fail, name the cause and leave the disk as it was.
        refused() {
            exits 2 tarview restore --replace "${@:2}"
            said "$1"
            same "$(inside disk find . | sort | xargs)" '. ./dest ./dest/f ./dest/sub'
            same "$(cat disk/dest/f)" old
        }
        refused 'No space' full.tar disk/dest
        refused 'end marker' cut.tar disk/dest
        refused 'too long' long.tar disk/dest
        refused 'leads outside' link.tar disk/dest
        refused --replace s.tar disk/dest a
        refused exclusions --exclude sub s.tar disk/dest
        refused 'mount point' s.tar disk

        mount -t tmpfs none disk/dest/sub
        refused 'mount point' s.tar disk/dest
        umount disk/dest/sub

        mkdir holder
        cp s.tar holder
        refused 'holds the source' holder/s.tar holder
        refused 'No such file' holder/s.tar missing/../holder

        touch b
        tar cf two.tar a b
        printf X | dd of=two.tar bs=1 seek=1030 conv=notrunc status=none
        refused damaged --salvage two.tar disk/dest

        # Without --replace, the files that fit stay, and no part of the one that does not.
        exits 2 tarview restore full.tar disk/plain
        same "$(ls -A disk/plain)" a
        "#,
    );
}

#[test]
fn kill_9_leaves_the_old_tree_or_the_new_and_never_half_a_file() {
    sh(r#"
        mkdir old new
        echo old > old/f
        head -c 2M /dev/urandom > part
        for n in $(seq 30); do
            cp part new/large-$n
        done
        # strace counts the calls of each thread apart. With this many files, some thread reaches each count below.
        for n in $(seq 400); do
            echo $n > new/small-$n
        done
        tar cf s.tar --sort=name -C new .

        # killed_at CALLS NUMBER ARGUMENT...: such a restore must get as far as that call, where it is killed.
        killed_at() {
            exits 137 strace -fo /dev/null -e "inject=$1:signal=KILL:when=$2" tarview restore --no-cache "${@:3}"
        }
        writes='write,writev,pwrite64,pwritev,copy_file_range,sendfile,splice'
        while_writing=("$writes 1" "$writes 2" "$writes 5")

        # A plain restore gives each finished file its name with linkat.
        for moment in "${while_writing[@]}" 'linkat 2' 'linkat 5'; do
            rm -rf plain
            killed_at $moment s.tar plain

            # The restore had begun, since it made the directory, and had not finished.
            files=$(ls -A plain)
            fails diff -r new plain
            for file in $files; do
                cmp new/$file plain/$file
            done
        done
        test -n "$files"

        # With --replace, syncfs comes just before the swap and fsync just after it.
        for moment in "${while_writing[@]}" 'syncfs 1' 'fsync 1'; do
            rm -rf dest
            cp -r old dest
            killed_at $moment --replace s.tar dest

            # The restore had begun and had not finished, since it left a tree with files beside the destination.
            test -n "$(find . -path './.tarview-*/*' -type f)"
            diff -r old dest > /dev/null || diff -r new dest

            tarview restore --replace s.tar dest
            same "$(ls -A | xargs)" 'dest new old part plain s.tar'
        done
    "#);
}
