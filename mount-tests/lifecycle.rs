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

mod as_root {
    use super::sample;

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
