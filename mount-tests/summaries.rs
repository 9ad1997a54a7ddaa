//! What commands say of their work: short summaries, and failures as JSON.

use crate::support::sh;

#[test]
fn a_summary_counts_by_kind_and_ends_with_what_makes_the_exit_code_1() {
    sh(r#"
        mkdir ws
        mkfifo ws/fifo{10..59}
        for number in {10..59}; do
            ln -s ../outside ws/a-link$number
        done
        tar cf s.tar -C ws .

        exits 1 tarview restore s.tar short
        said '47 more of the kind special-file' '40 more of the kind outside-link'
        same "$(wc -l < $ERR) $(tail -n 11 $ERR | grep -c INCOMPLETE)" '15 11'

        exits 1 tarview restore -v s.tar all
        same "$(wc -l < $ERR)" 100

        exits 1 tarview restore -q s.tar quiet
        same "$(cat $OUT $ERR | grep -vc INCOMPLETE)" 0
    "#);
}

#[test]
fn pack_names_the_holes_xattrs_and_setuid_bits_that_it_drops() {
    sh(r#"
        mkdir ws
        truncate -s 1M ws/sparse
        install -m 4755 /dev/null ws/tool
        setfattr -n user.k -v v ws/tool

        same "$(tarview pack --json ws s.tar | jq -r '.remarks[].code' | xargs)" 'holes set-id xattr'
        same "$(tarview pack -q ws s.tar 2>&1)" ''
    "#);
}

#[test]
fn with_json_a_failure_is_a_document_with_a_code() {
    sh(r#"
        mkdir ws
        seq 1000 > ws/file
        tarview pack ws s.tar
        head -c 2000 s.tar > cut.tar
        code() {
            exits 2 tarview "$@" --json || return
            jq -r .error.code $OUT
        }

        for command in 'ls cut.tar' 'diff cut.tar ws' 'restore cut.tar d' 'pack cut.tar p.tar' 'mount cut.tar m'; do
            same "$(code $command)" truncated
        done
        same "$(code check missing.tar) $(code ls s.tar nothing)" 'not-found no-match'
        same "$(code restore s.tar ws) $(code pack ws ws/file)" 'unmet slip'
        same "$(tarview mount --json s.tar m | jq -r .mountpoint)" $PWD/m
    "#);
}
