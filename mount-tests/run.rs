//! The view that `run` gives its command, and the parts of `with` that work the same way.

use crate::support::archive::Tar;
use crate::support::image::Layout;
use crate::support::{Scratch, sh, sh_with_servers};

#[test]
fn the_command_writes_as_itself_in_a_view_that_nobody_else_sees_and_that_is_thrown_away() {
    sh(r#"
        mkdir -p ws/locked
        echo old > ws/locked/file
        chmod 444 ws/locked/file
        ln -s /bin/sh ws/shell
        tarview pack -q ws s.tar.zst
        before=$(sha256 s.tar.zst)
        work() {
            test "$(id -u).$(id -g)" = "$1"
            test "$(stat -c %u.%g locked/file)" = "$1"
            test "$(pwd -P)" = "$PWD"
            chmod u+w locked/file
            echo new >> locked/file
            ./shell -c 'cat locked/file'
            test ! -w ..
            test "$(ls ..)" = s
            findmnt -no VFS-OPTIONS . | grep -q nosuid,nodev
            test -z "$(grep -F "$PWD" "/proc/$2/mountinfo")"
        }
        as_program work

        same_lines "$(tarview run s.tar.zst -- "$PWD/work" "$(id -u).$(id -g)" $$)" old new

        same "$(tarview run s.tar.zst -- cat locked/file)" old
        same "$(sha256 s.tar.zst)" "$before"
        same "$(ls -A "$TMPDIR")" ''
        same "$(tarview run s.tar.zst -- grep -E '^Cap(Inh|Eff|Amb)' /proc/self/status)" \
            "$(grep -E '^Cap(Inh|Eff|Amb)' /proc/self/status)"
    "#);
}

#[test]
fn at_hides_the_live_tree_even_if_the_archive_the_output_and_the_changes_are_in_it() {
    sh(r#"
        mkdir -p 'my app,1/tmp'
        cd 'my app,1'
        echo snapshot > file
        tarview pack -q . 0.tar
        echo live > file

        TMPDIR=$PWD/tmp tarview run 0.tar --at . --save 1.tar --base -q -- \
            sh -c "cat '$PWD/file' > copy; test ! -e 0.tar; ln -s '$PWD/file' link"

        same "$(tarview cat 1.tar copy link | xargs)" 'snapshot snapshot'
        same "$(cat file)" live
        same "$(find . -mindepth 1 | sort | xargs)" './0.tar ./1.tar ./file ./tmp'
    "#);
}

#[test]
fn at_takes_a_path_that_does_not_exist_and_leaves_none() {
    sh(r#"
        echo here > file
        tar cf s.tar file
        mkdir closed
        echo beside > closed/other
        chmod 555 closed

        for place in "$PWD/gone/deep" "$PWD/closed/gone" "/proc/fs/tarview-$$/deep"; do
            same "$(tarview run s.tar --at $place -- cat $place/file "$PWD/closed/other" | xargs)" 'here beside'
            test ! -e $place
        done
        test ! -e gone

        exits 2 tarview run s.tar --at / -- true
        said 'whole machine'
        exits 2 tarview run s.tar --at file/below -- true
        said 'no directory'
    "#);
}

#[test]
fn runs_at_one_missing_path_do_not_unmount_each_other() {
    sh(r#"
        echo here > file
        tar cf s.tar file
        hold() {
            touch "$1/$2.ready"
            until [ -e "$1/$2.go" ]; do
                sleep 0.01
            done
            cat "$1/gone/file"
        }
        as_program hold

        tarview run s.tar --at gone -- "$PWD/hold" "$PWD" first &
        first=$!
        soon test -e first.ready
        tarview run s.tar --at gone -- "$PWD/hold" "$PWD" second &
        second=$!
        soon test -e second.ready
        touch first.go
        wait $first
        touch second.go
        wait $second
    "#);
}

#[test]
fn every_kind_of_snapshot_runs_and_saves() {
    let scratch = Scratch::new();
    let layer = Tar::default().file("file", "one\n").end();
    let layout = Layout::new(scratch.path("image"));
    let config = layout.config("linux/amd64", &[&layer]);
    let manifest = layout.manifest(&config, &[layout.blob("application/vnd.oci.image.layer.v1.tar", &layer)]);
    layout.index(serde_json::json!([manifest]));
    scratch.sh(r#"
        mkdir ws
        echo zero > ws/file
        tarview pack -q ws 0.tar.gz
        echo one > ws/file
        tarview pack -q --base 0.tar.gz ws 1.tar.gz
        tar cJf nested.tar.xz ws
        tar cf layer.tar -C ws file

        for source in 1.tar.gz 'nested.tar.xz --from ws' '0.tar.gz --layer layer.tar' 'image --image' -; do
            tarview run $source --save out.tar -q -- sh -c 'cat file > copy' < <(cat layer.tar)
            same "$(tarview cat out.tar file copy | xargs)" 'one one'
        done
    "#);
}

#[test]
fn a_remote_snapshot_runs_and_its_checkpoint_goes_to_the_bucket() {
    sh_with_servers(
        r#"
        start_minio
        mkdir ws
        echo one > ws/file
        tarview pack -q ws s3://bucket/0.tar.zst

        tarview run s3://bucket/0.tar.zst --save s3://bucket/1.tar.zst --base -q -- sh -c 'cat file > copy'

        same "$(tarview cat s3://bucket/1.tar.zst file copy | xargs)" 'one one'
        exits 2 tarview run s3://bucket/0.tar.zst --save s3://missing/1.tar.zst -- touch "$PWD/ran"
        exits 2 tarview run s3://bucket/0.tar.zst --save s3://bucket/0.tar.zst -- touch "$PWD/ran"
        test ! -e ran
        "#,
    );
}

#[test]
fn an_archive_s_xattrs_cannot_steer_the_overlay() {
    sh(r#"
        mkdir -p ws/dir
        echo bytes > ws/dir/file
        setfattr -n user.note -v kept ws/dir/file
        tar cf s.tar -C ws --xattrs \
            --pax-option 'SCHILY.xattr.user.overlay.metacopy:=y,SCHILY.xattr.trusted.overlay.metacopy:=y' dir

        tarview run s.tar --save out.tar --preserve xattrs -q -- sh -c 'echo more >> dir/file'

        same "$(tarview cat out.tar dir/file | xargs)" 'bytes more'
        same "$(grep -ao 'SCHILY.xattr.[a-z.]*' out.tar | sort -u | cut -d. -f3- | xargs)" \
            'trusted.overlay.metacopy user.note user.overlay.metacopy'
    "#);
}

#[test]
fn with_runs_in_the_mount_and_gives_exact_links_to_any_user() {
    sh(r#"
        mkdir ws
        echo x > ws/file
        ln -s /etc/passwd ws/link
        tar cf s.tar -C ws .

        exits 0 tarview with --cd s.tar -- cat file
        same "$(cat "$OUT")" x
        unsaid 'no argument names'

        tarview with --links exact s.tar -- cp -a {}/. copy
        same "$(readlink copy/link)" /etc/passwd
        same "$(tarview with --links exact s.tar -- id -u)" "$(id -u)"
        fails tarview with --links exact --cd s.tar -- cat link
        said 'Too many levels'
        same "$(ls -A "$TMPDIR")" ''
    "#);
}

mod as_root {
    use super::*;

    #[test]
    fn root_sees_and_saves_the_stored_owners_and_a_user_s_save_keeps_them_too() {
        Scratch::new().sh_isolated(
            r#"
            open_to_others 666
            mkdir ws
            echo x > ws/file
            tar cf s.tar --owner=501 --group=20 -C ws .
            change='stat -c %u file; echo y >> file'

            same "$(tarview run s.tar --save root.tar --preserve owners -q -- sh -c "$change")" 501
            same "$(nobody tarview run s.tar --save user.tar --preserve owners -q -- sh -c "$change")" 65534

            for saved in root.tar user.tar; do
                same "$(tarview ls --json $saved | jq -c '.[] | [.uid, .gid, .size]')" '[501,20,4]'
            done
            same "$(nobody tarview run s.tar --at /tarview-missing -- cat /tarview-missing/file)" x
            "#,
        );
    }

    #[test]
    fn without_user_namespaces_or_overlayfs_the_message_says_which_and_gives_commands_that_work() {
        Scratch::new().sh_isolated(
            r#"
            open_to_others 666
            mkdir ws
            echo x > "ws/it's"
            tar cf 'my s.tar' ws
            failing() {
                exits 2 strace -f -o /dev/null -u nobody "$@" tarview run 'my s.tar' --from ws -- cat "it's"
            }

            failing -e inject=unshare:error=EPERM
            said 'user namespace'
            same "$(sh -c "$(sed 's/.*in a copy: //' "$ERR")" | tail -1)" x

            mkdir place
            exits 2 strace -f -o /dev/null -P "$PWD/place" -e inject=mount:error=ENODEV \
                tarview run 'my s.tar' --at place -- true
            said 'no overlayfs' 'tarview restore'
            same "$(ls -A "$TMPDIR")" ''
            "#,
        );
    }
}
