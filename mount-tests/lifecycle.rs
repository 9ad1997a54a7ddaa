//! Mounts come and go, and leave nothing behind.

use crate::support::Scratch;

fn sample() -> Scratch {
    let scratch = Scratch::new();
    scratch.sh("mkdir ws; echo hello > ws/f; tar czf s.tar.gz -C ws .; rm -r ws");
    scratch
}

#[test]
fn a_directory_that_we_made_is_removed_and_no_other() {
    sample().sh(r#"
        same "$(tarview mount s.tar.gz) $(tarview mount s.tar.gz)" "$PWD/s $PWD/s-2"; tarview unmount s s-2/; same "$(ls)" s.tar.gz
        tarview mount s.tar.gz m; pid=$(server m); fusermount3 -u m; soon gone $pid; test ! -e m
        mkdir mine; tarview mount s.tar.gz mine; exits 2 tarview mount s.tar.gz mine; said already; tarview unmount mine; test -d mine
        touch mine/f; exits 2 tarview mount s.tar.gz mine; said entries; exits 2 tarview unmount mine; said 'no tarview mount'
        exits 2 tarview mount s.tar.gz s.tar.gz; exits 2 tarview mount s.tar.gz no/such/dir; exits 2 tarview mount mine m; said directory
        same "$(ls | xargs)" 'mine s.tar.gz'; fails pgrep -f "tarview mount.*$PWD/(m|no/such/dir|s.tar.gz)$"
    "#);
}

#[test]
fn the_server_holds_no_pipe_of_the_caller_and_keeps_a_log() {
    sample().sh(r#"
        { tarview mount s.tar.gz m 2>&1 7>&1; } | cat; pid=$(server m)
        same "$(cat /proc/$pid/comm) $(readlink /proc/$pid/cwd)" 'tarview /'; tr '\0' ' ' < /proc/$pid/cmdline | grep -F "s.tar.gz $PWD/m"
        grep "$PWD/m: mounted" "$(tarview mounts --json | jq -r ".[] | select(.pid == $pid) | .log")"
    "#);
}

#[test]
fn a_signal_or_the_timeout_unmounts() {
    sample().sh(r#"
        for signal in TERM INT HUP; do
            tarview mount -f s.tar.gz m & soon test -e m/f; kill -$signal $!; wait $!; test ! -e m
            tarview mount s.tar.gz m; kill -$signal $(server m); soon test ! -e m
        done
        tarview mount --timeout 2s s.tar.gz m; exec 5< m/f; soon test ! -e m
    "#);
}

#[test]
fn a_caller_that_dies_while_the_archive_is_read_leaves_nothing() {
    sample().sh(r#"
        mkfifo pipe; exec 5<> pipe; tarview mount pipe m 5>&- & soon pgrep -P $!; pid=$(pgrep -P $!); soon bash -c "ls -l /proc/$pid/fd | grep -q $PWD/pipe"
        kill -9 $!; soon gone $pid; test ! -e m
    "#);
}

#[test]
fn a_busy_mount_is_reported_and_an_old_server_leaves_a_newer_mount_alone() {
    sample().sh(r#"
        tarview mount s.tar.gz m; old=$(server m); exec 5< m/f
        exits 2 tarview unmount m; said busy --lazy; tarview unmount --lazy m; test ! -e m
        tarview mount s.tar.gz m; same "$(cat <&5)" hello; kill $old; soon gone $old; same "$(cat m/f)" hello
        for _ in $(seq 20); do fusermount3 -u m; tarview mount s.tar.gz m; test -e m/f; done
    "#);
}

#[test]
fn labels_and_odd_names_survive_the_mount_table() {
    sample().sh(r#"
        name=$'a,allow_other b\n\\".tar'; label="ci, $$"; mv s.tar.gz "$name"; tarview mount --label "$label" "$name" 'm 1'; tarview mount "$name" other
        same "$(tarview mounts --json | jq -r --arg l "$label" '.[] | select(.label == $l) | "\(.alive) \(.mountpoint) \(.archive)"')" "true $PWD/m 1 $PWD/$name"
        exits 0 tarview mounts; said 'a,allow_other b\n\\".tar' alive; fails grep "$PWD.*user_id.*allow_other" /proc/self/mountinfo
        tarview unmount --label "$label"; test ! -e 'm 1'; test -e other/f
    "#);
}

#[test]
fn with_runs_the_command_on_its_mounts_and_always_unmounts() {
    sample().sh(r#"
        clean() { same "$(ls -A $TMPDIR)" ''; }
        same "$(tarview with s.tar.gz s.tar.gz -- cat {1}/f {2}/f {}/f | xargs)" 'hello hello hello'; clean
        same "$(echo in | tarview with s.tar.gz -- sh -c 'cat - "${0#dir=}/f"; echo $1' dir={} '{{}}' | xargs)" 'in hello {}'
        exits 7 tarview with s.tar.gz -- sh -c 'exit 7'; exits 127 tarview with s.tar.gz -- no-such-program; exits 2 tarview with s.tar.gz -- cat {2}; clean
        exits 2 tarview with s.tar.gz missing.tar -- touch ran; test ! -e ran; clean
        tarview with s.tar.gz -- sh -c 'cd $0; sleep 5 > /dev/null 2>&1 &' {}; clean
        tarview with s.tar.gz -- sh -c 'trap "exit 9" TERM; touch up; while :; do sleep 0.05; done' & soon test -e up; kill $!; code=0; wait $! || code=$?; same $code 9; clean
        tarview with s.tar.gz -- sh -c 'echo $$ > pid; exec sleep 60' > /dev/null 2>&1 & soon test -s pid; kill -9 $!; soon clean; kill $(cat pid)
    "#);
}

#[test]
fn with_warns_of_a_command_that_names_no_mount() {
    sample().sh("exits 0 tarview with s.tar.gz -- sh -c 'echo {}'; said 'no argument names a mount'");
}

#[test]
fn prune_clears_a_dead_mount_and_leaves_a_live_one() {
    sample().sh(r#"
        tarview mount s.tar.gz dead; tarview mount s.tar.gz live; tarview mount s.tar.gz stopped; tarview mount s.tar.gz by-name
        pid=$(server by-name); kill -9 $pid; soon gone $pid; tarview unmount by-name; test ! -e by-name
        pid=$(server dead); kill -9 $pid; soon gone $pid; exits 2 tarview mount s.tar.gz dead; said 'tarview prune'
        same "$(tarview mounts --json | jq ".[] | select(.pid == $pid) | .alive")" false
        pid=$(server stopped); kill -STOP $pid; exits 0 tarview prune; kill -CONT $pid; said "$PWD/dead"
        same "$(ls | xargs) $(cat live/f stopped/f | xargs)" 'live s.tar.gz stopped hello hello'
    "#);
}

#[test]
fn a_server_follows_its_mount_when_a_directory_above_is_renamed() {
    sample().sh(r#"
        mkdir p; tarview mount s.tar.gz p/m; old=$(server p/m); mv p q; mkdir p; tarview mount s.tar.gz p/m
        kill $old; soon gone $old; same "$(ls q)$(cat p/m/f)" hello
    "#);
}

/// `1/s.tar` to `6/s.tar`, each with its number in the file `who`.
fn six_archives() -> Scratch {
    let scratch = Scratch::new();
    scratch.sh(r#"
        for number in $(seq 6); do
            mkdir $number
            echo $number > who
            tar cf $number/s.tar who
        done
    "#);
    scratch
}

#[test]
fn mounts_that_race_for_a_name_of_their_own_choosing_each_get_another() {
    six_archives().sh(r#"
        for _ in $(seq 15); do
            for number in $(seq 6); do tarview mount $number/s.tar > $number/point & done
            wait
            for number in $(seq 6); do same $(cat $(cat $number/point)/who) $number; done
            tarview unmount $(cat ?/point)
        done
        same "$(ls | xargs)" '1 2 3 4 5 6 who'
    "#);
}

#[test]
fn of_mounts_that_race_for_one_directory_one_gets_it() {
    six_archives().sh(r#"
        mkdir existing
        for dir in $(yes 'existing new' | head -10); do
            for number in $(seq 6); do
                { tarview mount $number/s.tar $dir > /dev/null && echo $number; } &
            done > winners
            wait
            same "$(cat winners)" "$(cat $dir/who)"
            tarview unmount $dir
            fails mounted $dir
            test ! -e new
        done
    "#);
}

#[test]
fn when_unmount_returns_the_server_has_let_go_of_the_archive() {
    sample().sh(r#"
        tar cf outer.tar s.tar.gz
        for order in $(yes 'inner,outer outer,inner' | head -8); do
            tarview mount outer.tar outer
            tarview mount outer/s.tar.gz inner
            tarview unmount ${order/,/ }
        done

        tarview mount s.tar.gz m
        pid=$(server m)
        kill -STOP $pid
        trap "kill -CONT $pid 2> /dev/null || true" EXIT
        tarview unmount m
        gone $pid
    "#);
}

#[test]
fn with_ends_although_its_server_is_stopped() {
    sample().sh(r#"
        export -f server
        timeout -s KILL 60 tarview with s.tar.gz -- bash -c 'kill -STOP $(server $0)' {}
        same "$(ls -A $TMPDIR)" ''
    "#);
}

#[test]
fn mounts_names_the_log_that_each_server_writes() {
    sample().sh(r#"
        log_of() { tarview mounts --json | jq -r ".[] | select(.pid == $(server $1)) | .log"; }
        XDG_STATE_HOME=$PWD/elsewhere tarview mount s.tar.gz m
        same $(log_of m) $PWD/elsewhere/tarview/servers.log

        tarview mount --foreground s.tar.gz front &
        soon test -e front/f
        same $(log_of front) null
        tarview unmount front
        wait $!
    "#);
}

#[test]
fn open_and_opendir_are_answered_on_a_kernel_that_cannot_do_without_them() {
    sample().sh(r#"
        requests() { grep -c " $1 " $XDG_STATE_HOME/tarview/servers.log || true; }
        TARVIEW_ANSWER_OPEN=1 TARVIEW_LOG=debug tarview mount s.tar.gz m
        for _ in 1 2 3; do same "$(ls m) $(cat m/f)" 'f hello'; done
        # After ENOSYS this kernel would not have asked again.
        test $(requests OPENDIR) -ge 3
        test $(requests OPEN) -ge 3
        test $(requests FLUSH) -ge 3
    "#);
}

mod as_root {
    use super::sample;

    #[test]
    fn unmounting_a_bind_leaves_its_directory_and_the_first_mount() {
        sample().sh_isolated(
            r#"
            mkdir mine
            tarview mount s.tar.gz m
            mount --bind m mine
            tarview unmount mine
            test -d mine
            same $(cat m/f) hello

            mount --bind m mine
            tarview unmount m
            test ! -e m
            same $(cat mine/f) hello
            tarview unmount mine
            test -d mine
            "#,
        );
    }

    #[test]
    fn a_copy_in_another_mount_namespace_neither_keeps_a_server_nor_ends_it() {
        sample().sh_isolated(
            r#"
            mkdir m
            tarview mount s.tar.gz m
            pid=$(server m)
            unshare --mount tarview unmount m
            same $(cat m/f) hello

            unshare --mount bash -c 'touch copied; exec sleep 60' > /dev/null 2>&1 &
            soon test -e copied
            tarview unmount m
            gone $pid
            kill $!
            "#,
        );
    }

    #[test]
    fn mount_calls_a_link_to_us_as_its_helper_with_every_generic_option() {
        sample().sh_isolated(
            r#"
            mkdir m upper work
            mount -t overlay -o lowerdir=/usr/sbin,upperdir=upper,workdir=work overlay /usr/sbin
            ln -s "$(command -v tarview)" /usr/sbin/mount.fuse.tarview

            for options in '' '-v -o nosymfollow,dirsync,noiversion,comment=x' '-s -o bogus'; do
                mount -t fuse.tarview $options $PWD/s.tar.gz m
                same $(cat m/f) hello
                [[ $options != *nosymfollow* ]] || grep -q " $PWD/m .*nosymfollow" /proc/self/mountinfo
                umount m
            done
            mount --fake -t fuse.tarview $PWD/s.tar.gz m
            fails mounted m
            "#,
        );
    }

    #[test]
    fn unmount_all_and_prune_never_touch_a_foreign_mount() {
        sample().sh_isolated(r#"
            mkdir foreign; archivemount -f -o readonly s.tar.gz foreign & soon test -e foreign/f; kill -9 $!
            tarview mount s.tar.gz covered; pid=$(server covered); mount -t tmpfs none covered; touch covered/theirs; kill -9 $pid; soon gone $pid
            exits 2 tarview prune; said covers; test -e covered/theirs; exits 2 tarview unmount foreign
            umount covered; tarview mount s.tar.gz a; tarview unmount --all; mounted foreign; same "$(tarview mounts) $(ls | xargs)" ' foreign s.tar.gz'
        "#);
    }

    #[test]
    fn mount_dash_t_and_fstab_work() {
        sample().sh_isolated(r#"
            mount -t tmpfs none /usr/local/sbin; cp "$(command -v tarview)" /usr/local/sbin; mkdir m
            mount -t fuse.tarview $PWD/s.tar.gz m -o ro,label=x,owner=me,no_cache; same "$(cat m/f)" hello; grep -q " $PWD/m ro,nosuid,nodev" /proc/self/mountinfo; umount m
            echo "$PWD/s.tar.gz $PWD/m fuse.tarview ro,nofail,allow_other,strip_components=0,x-note 0 0" > fstab
            mount -aT fstab; mount -aT fstab; same "$(cat m/f) $(tarview mounts --json | jq length)" 'hello 1'; umount m
            fails mount -t fuse.tarview $PWD/s.tar.gz m -o bogus; said bogus
        "#);
    }
}
