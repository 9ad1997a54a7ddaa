//! Restoring to filesystems and places that are not as usual, and `--replace` where it cannot go on.

use crate::support::archive::Tar;
use crate::support::{Scratch, sh};

#[test]
fn a_filesystem_with_no_links_gets_copies_and_the_rest() {
    sh(r#"
        mkdir ws
        echo a > ws/a
        ln ws/a ws/hard
        ln -s a ws/soft
        echo z > ws/z
        tar cf s.tar --sort=name -C ws .

        exits 1 strace -fo /dev/null -e inject=symlinkat:error=EOPNOTSUPP tarview restore s.tar soft
        said 'soft: left out'
        same "$(cat soft/z)" z

        for error in EOPNOTSUPP EMLINK; do
            exits 0 strace -fo /dev/null -e inject=linkat:error=$error tarview restore --replace s.tar $error
            said 'is now a copy'
            diff -r ws $error
        done
    "#);
}

#[test]
fn a_directory_that_cannot_be_synced_is_no_failure() {
    sh(r#"
        mkdir ws dest
        touch ws/file

        strace -fo /dev/null -e inject=fsync:error=EINVAL:when=2 tarview pack ws s.tar
        strace -fo /dev/null -e inject=fsync:error=EINVAL tarview restore --replace s.tar dest

        test -e dest/file
    "#);
}

#[test]
fn a_filesystem_that_states_no_limit_on_names_takes_them() {
    sh(r#"
        mkdir ws
        touch ws/file
        tarview pack ws s.tar

        # The call then fills in nothing, which reads as a limit of 0.
        strace -fo /dev/null -e "inject=statfs:poke_exit=@arg2=$(printf '%0240d' 0)" tarview restore s.tar dest

        test -e dest/file
    "#);
}

#[test]
fn an_xattr_from_macos_is_dropped_and_stops_nothing() {
    let scratch = Scratch::new();
    scratch.write("s.tar", Tar::default().pax(&[("SCHILY.xattr.com.apple.provenance", "1")]).file("f", "").end());
    scratch.sh(r#"
        exits 0 tarview restore --preserve xattrs --replace s.tar dest
        said com.apple.provenance
    "#);
}

#[test]
fn preserve_gives_every_link_as_stored_and_a_link_that_is_there_stays() {
    sh(r#"
        mkdir ws
        ln -s /usr/bin/python3 ws/python
        ln -s $PWD/ws/python ws/py
        tar cf s.tar -C ws .

        tarview restore --preserve links s.tar model
        diff -r --no-dereference ws model

        for how in --overwrite --replace --delete; do
            tarview restore $how s.tar ws
            diff -r --no-dereference ws model
        done

        rm -r ws
        tarview restore --root $PWD/ws s.tar ws
        diff -r --no-dereference ws model
    "#);
}

#[test]
fn a_failure_midway_leaves_no_directory_opened_up() {
    sh(r#"
        mkdir -p ws/{a,b} dest/{a,b}
        touch ws/{a,b}/file
        tarview pack ws s.tar
        chmod 555 dest/a dest/b

        exits 2 strace -fo /dev/null -e inject=linkat:error=EIO tarview restore s.tar dest

        same "$(stat -c %a dest/* | xargs)" '555 555'
    "#);
}

#[test]
fn a_second_replace_is_refused_until_the_first_has_cleared_up() {
    sh(r#"
        mkdir ws dest
        touch ws/new dest/old
        tarview pack ws s.tar

        # The first pauses just after its swap.
        strace -fo /dev/null -e inject=fsync:signal=STOP tarview restore --replace s.tar dest &
        tracer=$!
        soon test -e dest/new
        first=$(pgrep -P $tracer)
        trap 'kill -CONT $first 2> /dev/null || true' EXIT
        soon grep -qi '^State:.t' /proc/$first/status

        exits 2 tarview restore --replace s.tar dest
        said 'another restore'

        # The first may pause again, so it is woken until it has ended.
        soon fails kill -CONT $first
        wait $tracer

        same "$(ls -A . dest | xargs)" '.: dest s.tar ws dest: new'
    "#);
}

#[test]
fn replace_and_delete_spare_their_archive_under_any_name() {
    Scratch::new().sh_isolated(
        r#"
        mkdir ws dest alias
        touch {ws,dest}/file
        tar cf dest/backup.tar -C ws .
        mount --bind dest alias

        exits 2 tarview restore --replace alias/backup.tar dest
        said 'holds the source'
        tarview restore --delete alias/backup.tar dest
        test -e dest/backup.tar
        "#,
    );
    sh(r#"
        mkdir ws dest
        touch {ws,dest}/file
        tar cf dest/backup.tar -C ws .

        exits 2 tarview with dest/backup.tar -- tarview restore --replace '{}' dest
        tarview with dest/backup.tar -- tarview restore --delete '{}' dest
        test -e dest/backup.tar
    "#);
}

mod as_root {
    use super::*;

    #[test]
    fn an_error_at_close_keeps_the_file_that_was_there() {
        sh(r#"
            mkdir ws dest
            echo new > ws/file
            echo precious > dest/file
            tarview pack ws s.tar
            mkfifo pipe

            for how in --overwrite --delete --replace; do
                # The loader needs `close` to work, so the fault begins once the archive is being waited for.
                tarview restore $how pipe dest 2> complaint &
                restore=$!
                exec 7> pipe
                strace -fo /dev/null -e inject=close:error=EDQUOT -p $restore 7>&- &
                soon grep -q '^TracerPid:.[1-9]' /proc/$restore/status

                cat s.tar >&7
                exec 7>&-
                fails wait $restore

                grep -i quota complaint
                same "$(cat dest/file)" precious
            done
        "#);
    }

    #[test]
    fn a_directory_of_an_overlay_s_lower_layer_is_rolled_back_in_place() {
        Scratch::new().sh_isolated(
            r#"
            mkdir -p ws lower/app/old upper work merged
            echo new > ws/file
            tarview pack ws s.tar
            mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work,redirect_dir=off merged

            for how in --dry-run ''; do
                exits 2 tarview restore --replace $how s.tar merged/app
                said --delete
            done
            tarview restore --delete s.tar merged/app

            diff -r ws merged/app
            same "$(ls -A merged)" app
            "#,
        );
    }

    #[test]
    fn a_btrfs_subvolume_stays_one() {
        Scratch::new().sh_isolated(
            r#"
            mkdir ws disk
            touch ws/file
            tarview pack ws s.tar
            truncate -s 120M image
            mkfs.btrfs -q image
            mount -o loop image disk
            btrfs subvolume create disk/dest

            exits 2 tarview restore --replace s.tar disk/dest
            said subvolume --delete
            tarview restore --delete s.tar disk/dest

            btrfs subvolume show disk/dest
            test -e disk/dest/file
            "#,
        );
    }
}
