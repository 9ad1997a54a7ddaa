//! Whatever a server does, a reader gets the archive's bytes or an error, in bounded time.

use crate::support::sh_with_servers;

/// A tree in `ws`, its pack with an index and its plain tar without one, behind a relay that commits faults.
fn with_relay(script: &str) {
    let set_up = r#"
        start_nginx
        start_relay "$NGINX_PORT"
        wide_tree ws 8
        tarview pack -q ws a.tar.gz
        tarview pack -q ws a.tar
        publish a.tar.gz a.tar
        export TARVIEW_NETWORK_TIMEOUT=3s
    "#;
    sh_with_servers(&[set_up, script].concat());
}

#[test]
fn passing_faults_are_outlasted() {
    with_relay(
        r#"
        TARVIEW_NETWORK_TIMEOUT=6s
        for kind in 503 500 429 reset cut wrong-range whole stall stall-within; do
            fault $kind 3
            for archive in a.tar.gz a.tar; do
                rm -rf out
                tarview restore -q --no-cache "$RELAY/$archive" out
                diff -r ws out
            done
        done
    "#,
    );
}

#[test]
fn a_server_that_is_always_slow_gets_the_whole_timeout() {
    with_relay(
        r#"
        fault slow
        tarview cat "$RELAY/a.tar.gz" 3/3 | cmp - ws/3/3
    "#,
    );
}

#[test]
fn a_page_that_a_server_gives_for_any_name_is_not_taken_for_an_index() {
    with_relay(
        r#"
        fault page 1 tvi
        exits 0 tarview check "$RELAY/a.tar"
        unsaid index
    "#,
    );
}

#[test]
fn a_plain_tar_that_is_replaced_with_its_time_and_length_kept_gives_no_other_file_s_bytes() {
    with_relay(
        r#"
        tar -cf a.tar -C ws 0/0 0/1 1
        publish a.tar
        tarview ls "$HTTP/a.tar" > /dev/null
        tar -cf a.tar -C ws 0/1 0/0 1
        touch -r www/a.tar a.tar
        cp -p a.tar www

        exits 2 tarview cat "$HTTP/a.tar" 0/0
        said 'is not the one that was indexed' --no-cache
        test ! -s "$OUT"
    "#,
    );
}

#[test]
fn lasting_faults_give_an_error_in_bounded_time_and_the_mount_reads_again_afterwards() {
    with_relay(
        r#"
        TARVIEW_NETWORK_TIMEOUT=1s
        for kind in 503 403 reset wrong-range whole flip stall; do
            tarview mount "$RELAY/a.tar.gz" m 2> /dev/null
            fault $kind
            exits 1 timeout 20 cat m/3/3
            said 'Input/output error'
            test ! -s "$OUT"
            test -d m/7

            fault
            soon cmp m/3/3 ws/3/3
            diff -r m ws
            tarview unmount m
        done
        log=$XDG_STATE_HOME/tarview/servers.log
        for cause in '503 Service' 'access is denied' 'another range' 'whole object' 'its hash' 'stopped answering'; do
            grep -q "$cause" "$log"
        done
    "#,
    );
}

#[test]
fn a_lost_server_ends_a_job_and_is_not_taken_for_unreadable_files() {
    with_relay(
        r#"
        TARVIEW_NETWORK_TIMEOUT=1s
        tarview ls "$RELAY/a.tar" > /dev/null
        echo earlier > out.tar
        for kind in 403 503; do
            fault $kind-later
            exits 2 tarview restore "$RELAY/a.tar" out
            unsaid INCOMPLETE
            exits 2 tarview diff "$RELAY/a.tar" ws
            test ! -s "$OUT"
            exits 2 tarview pack --force "$RELAY/a.tar" out.tar
            same "$(cat out.tar)" earlier
            exits 2 tarview check "$RELAY/a.tar"
            rm -rf out
        done
    "#,
    );
}

#[test]
fn a_mount_reads_again_once_its_server_is_back() {
    with_relay(
        r#"
        tarview mount "$HTTP/a.tar" m
        tarview unmount m
        tarview mount --network-timeout 1s "$HTTP/a.tar" m
        stop nginx
        exits 1 timeout 20 cat m/3/3
        grep -q 'cannot be reached' "$XDG_STATE_HOME/tarview/servers.log"

        restart_nginx

        soon cmp m/3/3 ws/3/3
        diff -r m ws
        tarview unmount m
    "#,
    );
}

#[test]
fn an_object_that_is_replaced_or_deleted_under_a_mount_gives_errors_and_never_a_mix() {
    with_relay(
        r#"
        start_minio
        cp -a ws other
        for file in other/[2-5]/3; do
            noise "$file" 100000
        done
        tarview pack -q other other.tar
        same "$(stat -c %s other.tar)" "$(stat -c %s a.tar)"

        # never_a_mix URL COMMAND...: the command changes the object while it is mounted from the cache.
        never_a_mix() {
            publish a.tar
            upload a.tar
            tarview ls "$1" > /dev/null
            tarview mount "$1" m
            "${@:2}"
            exits 2 diff -rq m ws
            said 'Input/output error'
            unsaid differ
            tarview unmount m
        }
        replace_file() {
            cp other.tar www/a.tar
        }
        never_a_mix "$HTTP/a.tar" replace_file
        same "$(tarview diff "$HTTP/a.tar" other)" ''
        never_a_mix "$HTTP/a.tar" rm www/a.tar
        never_a_mix s3://bucket/a.tar s3 PUT bucket/a.tar --upload-file other.tar
        never_a_mix s3://bucket/a.tar s3 DELETE bucket/a.tar
        for kind in no-conditions no-etag; do
            fault $kind
            never_a_mix "$RELAY/a.tar" replace_file
        done
        grep -q 'replaced or deleted after it was opened' "$XDG_STATE_HOME/tarview/servers.log"

        # nginx gives two versions of one second the same tag.
        for _ in 1 2 3; do
            cp a.tar www/a.tar
            tarview ls "$HTTP/a.tar" > /dev/null
            tarview mount "$HTTP/a.tar" m
            replace_file
            exits 1 cat m/3/3
            tarview unmount m
        done
    "#,
    );
}

#[test]
fn a_server_that_lacks_ranges_or_versions_is_read_once_like_a_pipe() {
    with_relay(
        r#"
        for kind in no-ranges no-version; do
            fault $kind
            tarview mount "$RELAY/a.tar.gz" m 2> /dev/null
            counted diff -r m ws
            same "$REQUESTS" 0
            tarview unmount m
        done
        fault no-ranges
        counted tarview ls "$RELAY/a.tar.gz" > /dev/null
        same "$REQUESTS" 1
        exits 2 tarview ls --max-size 1M --max-members 10 "$RELAY/a.tar"
        said 'longer than the size quota'

        fault no-suffix
        counted tarview with "$RELAY/a.tar.gz" -- cmp {}/3/3 ws/3/3 2> /dev/null
        same "$(grep -vc range:bytes "$SERVERS/relay/log")" 0

        : > empty.tar
        publish empty.tar
        exits 1 tarview check "$HTTP/empty.tar"
        said 'not-tar'
    "#,
    );
}

#[test]
fn redirects_are_followed_once_and_anew_when_their_target_has_expired() {
    with_relay(
        r#"
        front=$RELAY
        start_relay "$NGINX_PORT" back
        fault "$RELAY"
        counted tarview mount "$front/a.tar.gz" m 2> /dev/null
        same "$REQUESTS" 1

        echo 403 > "$SERVERS/back/fault"
        fault "$HTTP"
        diff -r m ws
        tarview unmount m

        exits 2 tarview ls "$HTTP/loop/"
        said 'redirects more than 10 times'
        SSL_CERT_FILE=$AUTHORITY exits 2 tarview ls "$HTTPS/down/"
        said 'redirects to a URL that is not https://'
    "#,
    );
}

#[test]
fn a_signal_ends_any_wait_and_a_mount_that_waits_can_be_listed_and_unmounted() {
    with_relay(
        r#"
        TARVIEW_NETWORK_TIMEOUT=10m
        tarview ls "$RELAY/a.tar" > /dev/null
        # interrupt SIGNAL COMMAND...: it must end of that signal soon after the relay has stalled a request.
        interrupt() {
            local pid status=0
            : > "$SERVERS/relay/log"
            env --default-signal "${@:2}" > /dev/null 2>&1 &
            pid=$!
            soon grep -q '^0 ' "$SERVERS/relay/log"
            kill "-$1" $pid
            SECONDS=0
            wait $pid || status=$?
            below $SECONDS 5
            same $status $((128 + $(kill -l "$1")))
        }
        for kind in stall stall-later; do
            fault $kind
            interrupt INT tarview restore "$RELAY/a.tar" out
            interrupt TERM tarview pack "$RELAY/a.tar" out.tar
            interrupt INT tarview index "$RELAY/a.tar" out.tvi
            interrupt TERM tarview mount --no-cache "$RELAY/a.tar" m
            test ! -e out.tar -a ! -e out.tvi
        done

        for unmount in 'tarview unmount' 'fusermount3 -u'; do
            fault
            tarview mount "$RELAY/a.tar" m
            fault stall
            readers=()
            for file in m/[0-5]/[0-4]; do
                cat "$file" > /dev/null &
                readers+=($!)
            done
            soon grep -q '^0 ' "$SERVERS/relay/log"
            same "$(timeout 5 ls m/7 | wc -l)" 10
            kill -9 "${readers[@]}"
            wait "${readers[@]}" 2> /dev/null || true
            pid=$(server m)
            soon $unmount m
            soon gone "$pid"
        done
    "#,
    );
}
