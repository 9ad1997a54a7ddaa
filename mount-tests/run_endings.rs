//! However `run` ends, it leaves no process and no mount, and loses nothing that was to be saved.

use crate::support::{Scratch, sh};

/// `s.tar`, and a program that changes the view, detaches a process that ignores SIGTERM, and waits.
const BUSY: &str = r#"
    echo old > file
    tar cf s.tar file
    busy() {
        echo new > file
        setsid sh -c "trap '' TERM; echo \$\$ > $1/detached; exec sleep 600" &
        until [ -s "$1/detached" ]; do
            sleep 0.01
        done
        echo $$ > "$1/command"
        exec sleep 600
    }
    as_program busy
"#;

#[test]
fn it_exits_as_the_command_did_and_saves_only_if_that_started() {
    sh(r#"
        echo text > file
        tar cf s.tar file

        exits 7 tarview run s.tar --save out.tar -- sh -c 'touch made; exit 7'
        same "$(tarview ls out.tar | xargs)" 'file made'
        same "$(cat "$OUT")" ''
        exits 139 tarview run s.tar -- sh -c 'kill -SEGV $$'
        exits 126 tarview run s.tar --save out.tar -- ./file
        exits 127 tarview run s.tar --save out.tar -- no-such-program

        same "$(tarview ls out.tar | xargs)" 'file made'
        same "$(echo piped | tarview run s.tar -- cat)" piped
        same "$(ls -A "$TMPDIR")" ''
    "#);
}

#[test]
fn a_signal_goes_to_the_command_and_what_it_left_is_ended_and_saved() {
    sh(&format!(
        r#"
        {BUSY}
        tarview run s.tar --save out.tar -- "$PWD/busy" "$PWD" &
        run=$!
        soon test -s command
        kill -TERM $run

        exits 143 wait $run
        gone "$(cat detached)"
        same "$(tarview cat out.tar file)" new
        same "$(ls -A "$TMPDIR")" ''
        "#
    ));
}

#[test]
fn a_server_under_a_wrapper_gets_to_shut_down_before_the_save() {
    sh(r#"
        cat > server << 'END'
trap 'echo clean > shutdown; exit' TERM
touch ready
sleep 600 & wait
END
        echo 'trap : TERM; sh server' > wrapper
        tar cf s.tar server wrapper

        tarview run s.tar --save out.tar -- sh -c 'sh wrapper & until [ -e ready ]; do sleep 0.01; done'

        same "$(tarview cat out.tar shutdown)" clean
    "#);
}

#[test]
fn after_kill_9_no_process_is_left_and_prune_spares_only_what_was_to_be_saved() {
    sh(&format!(
        r#"
        {BUSY}
        start() {{
            rm -f command detached
            setsid tarview run s.tar "$@" -- "$PWD/busy" "$PWD" &
            run=$!
            soon test -s command
        }}
        pruned() {{
            tarview prune | grep -F "$1 $TMPDIR/"
        }}

        start --at missing
        fails pruned cleared
        kill -9 $run
        soon gone "$(cat command)"
        soon gone "$(cat detached)"
        soon pruned cleared
        same "$(ls -A "$TMPDIR")" ''
        test ! -e missing

        start
        pkill -9 --parent $run --exact tarview-keeper
        exits 137 wait $run
        gone "$(cat detached)"

        start --save out.tar
        kill -9 -- -$run
        soon gone "$(cat detached)"
        soon pruned kept
        tar cf other.tar busy
        exits 2 tarview run other.tar --resume "$TMPDIR"/* --save out.tar
        said 'another snapshot'
        tarview run s.tar --resume "$TMPDIR"/* --save out.tar
        same "$(tarview cat out.tar file)" new
        same "$(ls -A "$TMPDIR")" ''
        "#
    ));
}

#[test]
fn a_signal_at_any_moment_leaves_the_earlier_output_or_the_new_one() {
    sh(r#"
        mkdir ws
        head -c 20M /dev/urandom > ws/large
        echo old > ws/file
        tarview pack -q ws s.tar
        before=$(sha256 s.tar)
        forget() {
            tarview prune
            rm -rf "${TMPDIR:?}"/*
        }

        for signal in TERM KILL; do
            for delay in 0.002 0.005 0.01 0.015 0.02 0.03 0.04 0.06 0.08 0.12 0.2 0.4; do
                cp s.tar out.tar
                wrote=$PWD/wrote-$signal-$delay
                tarview run s.tar --save out.tar -q -- sh -c "echo new > file && touch $wrote" &
                sleep $delay
                kill -$signal $! 2> /dev/null || true
                wait $! || true

                tarview check out.tar
                if [ -e $wrote ] && [ "$(tarview cat out.tar file)" = old ]; then
                    soon tarview run s.tar --resume "$TMPDIR"/* --save out.tar
                    same "$(tarview cat out.tar file)" new
                fi
                soon forget
            done
        done
        same "$(sha256 s.tar)" "$before"
    "#);
}

#[test]
fn a_full_disk_loses_neither_an_earlier_output_nor_the_changes() {
    Scratch::new().sh_isolated(
        r#"
        echo old > file
        tar cf s.tar file
        mkdir small
        mount -t tmpfs -o size=1m none small
        cp s.tar small/out.tar

        exits 2 tarview run s.tar --save small/out.tar --exclude secret -- \
            sh -c 'touch secret; head -c 2M /dev/urandom > large'
        said 'No space left' 'the changes are kept'
        cmp s.tar small/out.tar
        tarview prune
        resume=$(sed -n 's/.*OUTPUT too: //p' "$ERR")
        fails sh -c "$resume --save $(echo "$TMPDIR"/*)/out.tar"
        inside / sh -c "$resume --save roomy.tar"
        same "$(tarview ls roomy.tar | xargs)" 'file large'
        same "$(tarview cat roomy.tar large | wc -c)" 2097152

        TMPDIR=$PWD/small exits 1 tarview run s.tar --save out.tar -- \
            sh -c 'echo new > file; head -c 2M /dev/zero > large'
        same "$(tarview cat out.tar file)" new
        same "$(ls small)" out.tar
        "#,
    );
}

#[test]
fn an_interactive_shell_has_job_control_and_outlasts_control_c() {
    sh(r#"
        touch file
        tar cf s.tar file
        type_in() {
            echo "touch $PWD/ready"
            soon test -e ready
            echo "sh -c 'touch $PWD/sleeping; exec sleep 600'"
            soon test -e sleeping
            printf '\003'
            echo "echo \$? \$- > status; touch $PWD/written"
            soon test -e written
            echo 'exit 5'
        }

        exits 5 script -qec 'tarview run s.tar --save out.tar -- bash --norc' /dev/null < <(type_in)

        tarview cat out.tar status | grep '^130 .*m'
    "#);
}
