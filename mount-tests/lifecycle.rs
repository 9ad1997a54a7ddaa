//! Mounts come and go, and leave nothing behind.

use crate::support::Scratch;

/// `s.tar.gz`, with `hello` in the file `f`.
pub fn sample() -> Scratch {
    let scratch = Scratch::new();
    scratch.sh(r#"
        mkdir ws
        echo hello > ws/f
        tar czf s.tar.gz -C ws .
        rm -r ws
    "#);
    scratch
}

#[test]
fn a_directory_that_we_made_is_removed_and_no_other() {
    sample().sh(r#"
        same "$(tarview mount s.tar.gz)" $PWD/s
        same "$(tarview mount s.tar.gz)" $PWD/s-2
        tarview unmount s s-2/
        same "$(ls)" s.tar.gz

        tarview mount s.tar.gz m
        pid=$(server m)
        fusermount3 -u m
        soon gone $pid
        test ! -e m

        mkdir mine
        tarview mount s.tar.gz mine
        exits 2 tarview mount s.tar.gz mine
        said already
        tarview unmount mine
        test -d mine

        touch mine/f
        exits 2 tarview mount s.tar.gz mine
        said entries
        exits 2 tarview unmount mine
        said 'no tarview mount'

        exits 2 tarview mount s.tar.gz s.tar.gz
        exits 2 tarview mount s.tar.gz no/such/dir
        exits 2 tarview mount mine m
        said directory

        same "$(ls | xargs)" 'mine s.tar.gz'
        fails pgrep -f "tarview mount.*$PWD/(m|no/such/dir|s.tar.gz)$"
    "#);
}

#[test]
fn the_server_holds_no_pipe_of_the_caller_and_keeps_a_log() {
    sample().sh(r#"
        # cat would wait for ever if the server kept the pipe.
        tarview mount s.tar.gz m 2>&1 7>&1 | cat
        pid=$(server m)

        same "$(cat /proc/$pid/comm) $(readlink /proc/$pid/cwd)" 'tarview /'
        tr '\0' ' ' < /proc/$pid/cmdline | grep -F "s.tar.gz $PWD/m"
        log=$(tarview mounts --json | jq -r ".[] | select(.pid == $pid) | .log")
        grep "$PWD/m: mounted" "$log"
    "#);
}

#[test]
fn a_signal_or_the_timeout_unmounts() {
    sample().sh(r#"
        for signal in TERM INT HUP; do
            tarview mount -f s.tar.gz m &
            foreground=$!
            soon test -e m/f
            kill -$signal $foreground
            wait $foreground
            test ! -e m

            tarview mount s.tar.gz m
            kill -$signal "$(server m)"
            soon test ! -e m
        done

        tarview mount --timeout 2s s.tar.gz m
        exec 5< m/f
        soon test ! -e m
    "#);
}

#[test]
fn a_caller_that_dies_while_the_archive_is_read_leaves_nothing() {
    sample().sh(r#"
        mkfifo pipe
        exec 5<> pipe
        tarview mount pipe m 5>&- &
        caller=$!
        soon pgrep -P $caller
        pid=$(pgrep -P $caller)
        soon has_open $pid $PWD/pipe

        kill -9 $caller

        soon gone $pid
        test ! -e m
    "#);
}

#[test]
fn a_busy_mount_is_reported_and_an_old_server_leaves_a_newer_mount_alone() {
    sample().sh(r#"
        tarview mount s.tar.gz m
        old=$(server m)
        exec 5< m/f

        exits 2 tarview unmount m
        said busy --lazy
        tarview unmount --lazy m
        test ! -e m

        tarview mount s.tar.gz m
        same "$(cat <&5)" hello
        kill $old
        soon gone $old
        same "$(cat m/f)" hello

        for _ in $(seq 20); do
            fusermount3 -u m
            tarview mount s.tar.gz m
            test -e m/f
        done
    "#);
}

#[test]
fn labels_and_odd_names_survive_the_mount_table() {
    sample().sh(r#"
        name=$'a,allow_other b\n\\".tar'
        label="ci, $$"
        mv s.tar.gz "$name"

        tarview mount --label "$label" "$name" 'm 1'
        tarview mount "$name" other

        exits 0 tarview mounts --json
        ours=$(jq --arg wanted "$label" '.[] | select(.label == $wanted)' $OUT)
        same "$(jq -r '"\(.alive) \(.mountpoint) \(.archive)"' <<< "$ours")" "true $PWD/m 1 $PWD/$name"
        exits 0 tarview mounts
        said 'a,allow_other b\n\\".tar' alive
        fails grep "$PWD.*user_id.*allow_other" /proc/self/mountinfo

        tarview unmount --label "$label"
        test ! -e 'm 1'
        test -e other/f
    "#);
}

#[test]
fn with_runs_the_command_on_its_mounts_and_always_unmounts() {
    sample().sh(r#"
        nothing_is_left() {
            same "$(ls -A $TMPDIR)" ''
        }

        same "$(tarview with s.tar.gz s.tar.gz -- cat '{1}/f' '{2}/f' '{}/f' | xargs)" 'hello hello hello'
        nothing_is_left

        show_input_and_arguments() {
            cat - "${1#dir=}/f"
            echo $2
        }
        as_program show_input_and_arguments
        same "$(echo in | tarview with s.tar.gz -- ./show_input_and_arguments 'dir={}' '{{}}' | xargs)" 'in hello {}'

        exits 7 tarview with s.tar.gz -- sh -c 'exit 7'
        exits 127 tarview with s.tar.gz -- no-such-program
        exits 2 tarview with s.tar.gz -- cat '{2}'
        nothing_is_left

        exits 2 tarview with s.tar.gz missing.tar -- touch ran
        test ! -e ran
        nothing_is_left

        leave_a_process_in() {
            cd $1
            sleep 5 > /dev/null 2>&1 &
        }
        as_program leave_a_process_in
        tarview with s.tar.gz -- ./leave_a_process_in '{}'
        nothing_is_left

        # A signal is passed on to the command.
        exit_9_on_term() {
            trap 'exit 9' TERM
            touch up
            while true; do
                sleep 0.05
            done
        }
        as_program exit_9_on_term
        tarview with s.tar.gz -- ./exit_9_on_term &
        with=$!
        soon test -e up
        kill $with
        exits 9 wait $with
        nothing_is_left

        # The mount goes even if `with` itself is killed.
        sleep_long() {
            echo $$ > pid
            exec sleep 60
        }
        as_program sleep_long
        tarview with s.tar.gz -- ./sleep_long > /dev/null 2>&1 &
        with=$!
        soon test -s pid
        fails nothing_is_left
        kill -9 $with
        soon nothing_is_left
        kill "$(cat pid)"
    "#);
}

#[test]
fn with_warns_of_a_command_that_names_no_mount() {
    sample().sh(r#"
        exits 0 tarview with s.tar.gz -- sh -c 'echo {}'
        said 'no argument names a mount'
    "#);
}

#[test]
fn prune_clears_a_dead_mount_and_leaves_a_live_one() {
    sample().sh(r#"
        for point in dead live stopped by-name; do
            tarview mount s.tar.gz $point
        done

        kill_and_wait "$(server by-name)"
        tarview unmount by-name
        test ! -e by-name

        dead=$(server dead)
        kill_and_wait $dead
        exits 2 tarview mount s.tar.gz dead
        said 'tarview prune'
        same "$(tarview mounts --json | jq ".[] | select(.pid == $dead) | .alive")" false

        stopped=$(server stopped)
        kill -STOP $stopped
        exits 0 tarview prune
        kill -CONT $stopped

        said "$PWD/dead"
        same "$(ls | xargs)" 'live s.tar.gz stopped'
        same "$(cat live/f stopped/f | xargs)" 'hello hello'
    "#);
}

#[test]
fn a_server_follows_its_mount_when_a_directory_above_is_renamed() {
    sample().sh(r#"
        mkdir p
        tarview mount s.tar.gz p/m
        old=$(server p/m)
        mv p q
        mkdir p
        tarview mount s.tar.gz p/m

        kill $old
        soon gone $old

        same "$(ls q)" ''
        same "$(cat p/m/f)" hello
    "#);
}

/// `1/s.tar` to `6/s.tar`, each with its number in the file `who`.
fn six_archives() -> Scratch {
    let scratch = Scratch::new();
    scratch.sh(r#"
        for number in $(seq 6); do
            mkdir $number
            echo $number > ./who
            tar cf $number/s.tar who
        done
    "#);
    scratch
}

#[test]
fn mounts_that_race_for_a_name_of_their_own_choosing_each_get_another() {
    six_archives().sh(r#"
        for _ in $(seq 15); do
            for number in $(seq 6); do
                tarview mount $number/s.tar > $number/point &
            done
            wait

            for number in $(seq 6); do
                point=$(cat $number/point)
                same "$(cat $point/who)" $number
            done
            cat ./?/point | xargs tarview unmount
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
                tarview mount $number/s.tar $dir > /dev/null && echo $number &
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
        trap 'kill -CONT $pid 2> /dev/null || true' EXIT
        tarview unmount m
        gone $pid
    "#);
}

#[test]
fn with_ends_although_its_server_is_stopped() {
    sample().sh(r#"
        stop_server() {
            kill -STOP "$(server $1)"
        }
        export -f server
        as_program stop_server

        timeout -s KILL 60 tarview with s.tar.gz -- ./stop_server '{}'

        same "$(ls -A $TMPDIR)" ''
    "#);
}

#[test]
fn mounts_names_the_log_that_each_server_writes() {
    sample().sh(r#"
        log_of() {
            tarview mounts --json | jq -r ".[] | select(.pid == $(server $1)) | .log"
        }

        XDG_STATE_HOME=$PWD/elsewhere tarview mount s.tar.gz m
        same "$(log_of m)" $PWD/elsewhere/tarview/servers.log

        tarview mount --foreground s.tar.gz front &
        soon test -e front/f
        same "$(log_of front)" null
        tarview unmount front
        wait $!
    "#);
}

#[test]
fn open_and_opendir_are_answered_on_a_kernel_that_cannot_do_without_them() {
    sample().sh(r#"
        TARVIEW_ANSWER_OPEN=1 TARVIEW_LOG=debug tarview mount s.tar.gz m

        for _ in 1 2 3; do
            same "$(ls m) $(cat m/f)" 'f hello'
        done

        # After ENOSYS this kernel would not have asked again.
        test "$(requests OPENDIR)" -ge 3
        test "$(requests OPEN)" -ge 3
        test "$(requests FLUSH)" -ge 3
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
            same "$(cat m/f)" hello

            mount --bind m mine
            tarview unmount m
            test ! -e m
            same "$(cat mine/f)" hello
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
            same "$(cat m/f)" hello

            hold_namespace() {
                touch copied
                exec sleep 60
            }
            as_program hold_namespace
            unshare --mount ./hold_namespace > /dev/null 2>&1 &
            soon test -e copied
            tarview unmount m
            gone $pid
            kill $!
            "#,
        );
    }

    #[test]
    fn unmount_all_and_prune_never_touch_a_foreign_mount() {
        sample().sh_isolated(
            r#"
            mkdir foreign
            archivemount -f -o readonly s.tar.gz foreign &
            soon test -e foreign/f
            kill_and_wait $!

            tarview mount s.tar.gz covered
            pid=$(server covered)
            mount -t tmpfs none covered
            touch covered/theirs
            kill_and_wait $pid

            exits 2 tarview prune
            said covers
            test -e covered/theirs
            exits 2 tarview unmount foreign

            umount covered
            tarview mount s.tar.gz a
            tarview unmount --all
            mounted foreign
            same "$(tarview mounts)" ''
            same "$(ls | xargs)" 'foreign s.tar.gz'
            "#,
        );
    }
}
