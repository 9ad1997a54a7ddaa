//! Fetching suits the job: little for one file, much at once for a walk, and nothing that is not needed.

use crate::support::sh_with_servers;

/// A tree of 40 MB in `ws`, behind a relay that counts.
fn with_tree(script: &str) {
    let set_up = r#"
        start_nginx
        start_relay "$NGINX_PORT"
        wide_tree ws 40
    "#;
    sh_with_servers(&[set_up, script].concat());
}

#[test]
fn one_file_takes_a_few_requests_and_its_own_piece() {
    with_tree(
        r#"
        tarview pack -q ws pack.tar.gz
        tar -cf plain.tar -C ws .
        pigz -1 < plain.tar > foreign.tar.gz
        tarview index -q plain.tar
        tarview index -q foreign.tar.gz
        publish ./*.tar*

        for archive in pack.tar.gz plain.tar foreign.tar.gz; do
            counted tarview with "$RELAY/$archive" -- cmp {}/20/5 ws/20/5
            below "$FETCHED" 2000000
            below "$REQUESTS" 13
        done
        counted tarview ls "$RELAY/pack.tar.gz" > /dev/null
        below "$REQUESTS" 3
    "#,
    );
}

#[test]
fn a_walk_has_many_requests_in_flight_and_fetches_each_byte_about_once() {
    with_tree(
        r#"
        tarview pack -q ws a.tar.zst
        publish a.tar.zst
        fault delay
        for job in 'with {url} -- diff -r {} ws' 'restore -q {url} out' 'check {url}' 'pack -q {url} copy.tar'; do
            # shellcheck disable=SC2086
            counted tarview ${job/'{url}'/$RELAY/a.tar.zst}
            below 3 "$MOST_IN_FLIGHT"
            below "$REQUESTS" 60
            below "$FETCHED" 44000000
        done
    "#,
    );
}

#[test]
fn an_archive_with_no_index_is_read_once_with_no_copy_and_opens_at_once_the_next_time() {
    with_tree(
        r#"
        # More than is kept in memory, so that a second pass would show.
        wide_tree ws 60
        tar -cf a.cat -C ws .
        pigz -1 < a.cat > a.gzip
        zstd -q < a.cat > a.zstd
        lz4 -q < a.cat > a.lz4
        publish a.*
        for archive in a.*; do
            TMPDIR=/nowhere counted exits 0 tarview ls "$RELAY/$archive"
            below "$FETCHED" 62000000
            counted cached exits 0 tarview ls "$RELAY/$archive"
            said 59/9
            below "$REQUESTS" 3
        done
        below "$(du -sb "$XDG_CACHE_HOME" | cut -f1)" 6000000

        counted tarview index -q "$RELAY/a.zstd" a.tvi
        below "$FETCHED" 62000000
    "#,
    );
}

#[test]
fn one_long_xz_block_is_fetched_once_and_judged_as_it_is_here() {
    sh_with_servers(
        r#"
        start_nginx
        start_relay "$NGINX_PORT"
        wide_tree ws 18
        tar -c -C ws . | xz -0 -T1 > whole.tar.xz
        head -c 17500000 whole.tar.xz > cut.tar.xz
        head -c -30 whole.tar.xz > cut-at-end.tar.xz
        cp whole.tar.xz damaged.tar.xz
        printf XXXX | dd of=damaged.tar.xz bs=1 seek=17000000 conv=notrunc status=none
        publish ./*.xz

        # With so little memory, the cache holds less than the block.
        counted prlimit --data=200000000 tarview index -q "$RELAY/whole.tar.xz" remote.tvi
        below "$FETCHED" 19000000
        tarview index whole.tar.xz - | cmp - remote.tvi
        for archive in cut cut-at-end damaged; do
            exits 1 tarview check --json $archive.tar.xz
            expected=$(jq .findings "$OUT")
            exits 1 tarview check --json "$RELAY/$archive.tar.xz"
            same "$(jq .findings "$OUT")" "$expected"
        done
    "#,
    );
}

#[test]
fn comparing_and_rolling_back_fetch_only_the_pieces_of_files_that_differ() {
    with_tree(
        r#"
        tarview pack -q ws a.tar.gz
        cp -a ws original
        # This keeps its length and its time.
        noise ws/20/5 100000
        touch -r original/20/5 ws/20/5
        echo new > ws/new
        tarview pack -q ws b.tar.zst
        publish a.tar.gz b.tar.zst

        for other in ws "$RELAY/b.tar.zst" b.tar.zst; do
            counted exits 1 tarview diff --no-cache "$RELAY/a.tar.gz" "$other"
            same "$(awk '{ print $NF }' "$OUT" | xargs)" '20/5 new'
            below "$FETCHED" 600000
        done

        counted tarview restore -q --no-cache --delete "$RELAY/a.tar.gz" ws
        diff -r ws original
        below "$FETCHED" 1600000

        counted tarview restore -q "$RELAY/a.tar.gz" out 3 30/1
        diff -r out/3 original/3
        below "$FETCHED" 3700000
    "#,
    );
}

#[test]
fn with_no_digests_a_rollback_fetches_only_what_the_cache_of_unchanged_files_does_not_know() {
    with_tree(
        r#"
        tar -c -C ws . | pigz -1 > a.tar.gz
        publish a.tar.gz
        settle
        tarview diff "$RELAY/a.tar.gz" ws
        cp ws/20/5 kept
        noise ws/20/5 100000

        counted tarview restore -q --delete "$RELAY/a.tar.gz" ws

        cmp kept ws/20/5
        below "$FETCHED" 1600000
    "#,
    );
}

#[test]
fn a_terminal_shows_a_bar_while_the_server_is_waited_for() {
    with_tree(
        r#"
        tar -cf a.tar -C ws .
        publish a.tar
        fault stall
        script -qfec "tarview check $RELAY/a.tar" screen > /dev/null &
        checker=$!
        soon grep -qE 'connecting|validating' screen
        fault
        wait $checker
    "#,
    );
}
