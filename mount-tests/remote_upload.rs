//! An upload appears whole or not at all, and leaves no parts.

use crate::support::sh_with_servers;

/// MinIO behind a relay, with an earlier object `a.tar`, and a tree in `ws` that takes three parts.
fn with_bucket(script: &str) {
    let set_up = r#"
        start_minio
        start_relay "$MINIO_PORT"
        export AWS_ENDPOINT_URL=$RELAY AWS_REGION=eu-west-1
        wide_tree ws 20
        tarview pack -q ws earlier.tar 0/0
        s3 PUT bucket/a.tar --upload-file earlier.tar

        # nothing_changed: the earlier object must be there, and no part of another.
        nothing_changed() {
            s3 GET bucket/a.tar | cmp - earlier.tar
            same "$(unfinished_uploads)" 0
        }
    "#;
    sh_with_servers(&[set_up, script].concat());
}

#[test]
fn an_upload_streams_in_parts_and_is_the_very_file_that_pack_writes() {
    with_bucket(
        r#"
        for name in a.tar a.tar.gz a.tar.zst; do
            TMPDIR=/nowhere counted exits 0 tarview pack ws s3://bucket/$name
            said "into s3://bucket/$name"
            same "$(grep -c partNumber "$SERVERS/relay/log")" 3
            tarview pack -q ws $name
            s3 GET bucket/$name | cmp - $name
        done
        counted tarview pack -q ws s3://bucket/small.tar 0/0
        same "$(grep -c PUT "$SERVERS/relay/log")" 1
        same "$(unfinished_uploads)" 0
    "#,
    );
}

#[test]
fn an_upload_outlasts_passing_faults() {
    with_bucket(
        r#"
        tarview pack -q ws expected.tar
        for kind in 503 reset; do
            fault $kind 2
            tarview pack -q ws s3://bucket/$kind.tar
            s3 GET bucket/$kind.tar | cmp - expected.tar
        done
        fault lost 1 'POST.*uploadId'
        tarview pack -q ws s3://bucket/lost.tar
        s3 GET bucket/lost.tar | cmp - expected.tar
        same "$(unfinished_uploads)" 0
    "#,
    );
}

#[test]
fn a_failed_upload_leaves_the_earlier_object_and_no_parts() {
    with_bucket(
        r#"
        for failing in 'uploads=' partNumber=2 partNumber=3 'POST./bucket/a.tar.uploadId'; do
            for kind in 403 503; do
                fault $kind 1 "$failing"
                exits 2 tarview pack --network-timeout 1s ws s3://bucket/a.tar
                nothing_changed
            done
        done

        # A success proves nothing of a completion.
        fault 200 1 'POST.*uploadId'
        exits 2 tarview pack --network-timeout 1s ws s3://bucket/a.tar
        nothing_changed
        fault empty 1 'POST.*uploadId'
        exits 2 tarview pack --network-timeout 1s ws s3://bucket/a.tar
        nothing_changed

        # The source fails when two parts have gone.
        fault
        tarview pack -q ws source.tar.gz
        printf XXXX | dd of=source.tar.gz bs=1 seek=19000000 conv=notrunc status=none
        counted exits 2 tarview pack --validate index source.tar.gz s3://bucket/a.tar
        grep -q 'DELETE' "$SERVERS/relay/log"
        nothing_changed

        fault 503 1 uploadId
        exits 2 tarview pack --network-timeout 1s ws s3://bucket/a.tar
        said 'could not be removed' abort-multipart-upload
    "#,
    );
}

#[test]
fn an_interrupted_upload_leaves_the_earlier_object_and_no_parts() {
    with_bucket(
        r#"
        has_no_parts() {
            test "$(unfinished_uploads)" = 0
        }
        for signal in INT TERM HUP KILL; do
            fault stall 1 partNumber=3
            : > "$SERVERS/relay/log"
            env --default-signal tarview pack ws s3://bucket/a.tar &
            packer=$!
            soon grep -q partNumber=3 "$SERVERS/relay/log"
            same "$(unfinished_uploads)" 1

            kill -$signal $packer
            exits $((128 + $(kill -l $signal))) wait $packer

            soon has_no_parts
            nothing_changed
        done
    "#,
    );
}

#[test]
fn an_output_that_cannot_be_written_is_refused() {
    with_bucket(
        r#"
        exits 2 tarview pack ws "$RELAY/a.tar"
        said 'only an s3:// URL can be written to'
        exits 2 tarview pack ws s3://bucket/dir/
        said 'this names no object'
        exits 2 tarview pack ws s3://nowhere/a.tar
        said 'no such bucket'
        tarview pack -q ws s3://bucket/b.tar
        exits 2 tarview index s3://bucket/b.tar s3://bucket/a.tar
        said 'this file is no index'
        echo notes > notes.tar
        upload notes.tar
        exits 2 tarview pack ws s3://bucket/notes.tar
        said 'this file is no archive'
        s3 GET bucket/notes.tar | cmp - notes.tar
        exits 2 tarview restore s3://bucket/b.tar s3://bucket/out
        nothing_changed
    "#,
    );
}
