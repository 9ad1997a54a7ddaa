//! Every command gives the same from HTTP, HTTPS and S3 as from the file.

use crate::support::sh_with_servers;

const TREE_AND_COMMANDS: &str = r#"
    mkdir -p ws/dir ws/empty
    seq 200000 > ws/dir/long
    noise ws/noise 400000
    echo été > 'ws/a b+é'
    ln -s dir/long ws/link
    cp -a ws edited
    sed -i s/^777$/778/ edited/dir/long
    echo new > edited/new

    # results ARCHIVE: prints what each command makes of it, but for its name.
    results() {
        tarview ls -l "$1"
        tarview check --json "$1" | jq 'del(.archive)'
        tarview cat "$1" link 'a b+é' | sha256sum
        tarview diff --patch "$1" edited || echo "diff: $?"
        tarview log --json dir "$1" edited | jq 'map(del(.archive))'
        tarview pack -q --digest "$1" /dev/null
        tarview index "$1" - | sha256sum
        rm -rf out
        tarview restore -q "$1" out
        tarview diff --times "$1" out
        rm out/noise && echo more > out/dir/more
        tarview restore -q --delete "$1" out
        diff -r ws out
        tarview with "$1" -- diff -r {} ws 2> /dev/null
    }

    # same_everywhere FILE: it must give the same from each server as from here.
    same_everywhere() {
        local expected url
        expected=$(results "$1")
        for url in "$HTTP/$1" "$HTTPS/$1" "s3://bucket/$1"; do
            results "$url" > got
            same "$(cat got)" "$expected"
        done
    }

    start_nginx
    start_minio
    export SSL_CERT_FILE=$AUTHORITY
"#;

fn with_tree(script: &str) {
    sh_with_servers(&[TREE_AND_COMMANDS, script].concat());
}

#[test]
fn packs_give_the_same_with_an_index_and_without() {
    with_tree(
        r#"
        for suffix in gz zst; do
            tarview pack -q ws with.tar.$suffix
            tarview pack -q --no-index ws without.tar.$suffix
        done
        publish with*
        upload with*
        for archive in with*; do
            same_everywhere "$archive"
        done
    "#,
    );
}

#[test]
fn every_codec_gives_the_same_with_an_index_and_without() {
    with_tree(
        r#"
        tar -cf a.cat -C ws .
        for codec in gzip zstd xz bzip2 lz4; do
            $codec -c < a.cat > a.$codec
        done
        for archive in a.*; do
            publish "$archive"
            upload "$archive"
            same_everywhere "$archive"

            tarview index -q "s3://bucket/$archive"
            tarview index -q "$HTTP/$archive" "$archive.tvi"
            s3 GET "bucket/$archive.tvi" | cmp - "$archive.tvi"
            publish "$archive.tvi"
            exits 0 tarview with "$HTTP/$archive" -- test -d {}
            said 'validated by its index'
            same_everywhere "$archive"
        done
    "#,
    );
}

#[test]
fn a_key_may_have_spaces_plus_signs_and_accents() {
    with_tree(
        r#"
        name='un été+1 (b).tar'
        tarview pack -q ws "$name"
        tarview index -q "$name"
        publish "$name" "$name.tvi"
        upload "$name" "$name.tvi"
        same_everywhere "$name"

        for url in "$HTTP/un%20%C3%A9t%C3%A9%2B1%20(b).tar" "$HTTP/$name" "s3://bucket/$name"; do
            exits 0 tarview mount "$url"
            said "$PWD/un été+1 (b)" 'validated by its index'
            tarview unmount 'un été+1 (b)'
        done

        # In a bucket, nothing is decoded and nothing starts a query.
        tarview pack -q ws 's3://bucket/a dir/100%25?#.tar.zst'
        s3 GET 'bucket/a%20dir/100%2525%3F%23.tar.zst' > got.tar.zst
        tarview diff got.tar.zst 's3://bucket/a dir/100%25?#.tar.zst'
    "#,
    );
}

#[test]
fn a_file_whose_name_looks_like_a_url_is_reached_by_a_dot_and_a_slash() {
    sh_with_servers(
        r#"
        start_nginx
        mkdir -p here there "$HTTP"
        touch here/local there/remote
        tarview pack -q here "./$HTTP/a.tar"
        tarview pack -q there a.tar
        publish a.tar

        same "$(tarview ls "./$HTTP/a.tar")" local
        same "$(tarview ls "$HTTP/a.tar")" remote
    "#,
    );
}

#[test]
fn a_chain_of_checkpoints_lives_in_a_bucket_and_can_be_moved_out_of_it() {
    sh_with_servers(
        r#"
        start_nginx
        start_minio
        start_relay "$NGINX_PORT"
        wide_tree ws 2
        at=s3://bucket/steps
        tarview pack -q ws "$at/step 0.tar.zst"
        cp -a ws state0
        for step in 1 2 3; do
            echo $step >> ws/log
            rm ws/0/$step
            exits 0 tarview pack --base "$at/step $((step - 1)).tar.zst" ws "$at/step $step.tar.zst"
            said "as a checkpoint on step $((step - 1)).tar.zst"
            cp -a ws state$step
        done

        exits 0 tarview log log "$at/step "{0..3}.tar.zst
        said "added    $at/step 1.tar.zst" "changed  $at/step 3.tar.zst"
        exits 0 tarview mount --each "$at/step "{0..3}.tar.zst m
        said '4 of 4 archives validated by index'
        for step in 0 1 2 3; do
            diff -r "m/step $step" state$step
            s3 GET "bucket/steps/step%20$step.tar.zst" > "step $step.tar.zst"
        done
        tarview unmount m
        exits 0 tarview check "$at/step 3.tar.zst"

        # The bases are known by their contents, here, behind HTTP and behind a server that has no ranges.
        publish step*
        fault no-ranges
        for place in . "$HTTP" "$RELAY"; do
            tarview diff "$place/step 3.tar.zst" ws
        done

        exits 2 tarview pack --base "$at/step 3.tar.zst" ws s3://bucket/elsewhere/4.tar.zst
        said 'in the same directory as its base'
        exits 2 tarview pack --base "$at/step 3.tar.zst" ws "$at/step 1.tar.zst"
        said 'it is a base of the checkpoint'

        tarview consolidate -q "$at/step 2.tar.zst"
        s3 DELETE 'bucket/steps/step%200.tar.zst'
        tarview diff "$at/step 3.tar.zst" ws
        tarview diff --validate full "$at/step 3.tar.zst" ws
        exits 2 tarview ls "$at/step 1.tar.zst"
        said 'its base step 0.tar.zst is missing'
        tarview pack -q ws "$at/step 0.tar.zst"
        exits 2 tarview ls "$at/step 1.tar.zst"
        said 'changed or replaced'
    "#,
    );
}

#[test]
fn layers_and_images_may_be_remote() {
    sh_with_servers(
        r#"
        start_nginx
        mkdir lower upper
        echo old | tee lower/kept lower/gone > /dev/null
        touch upper/.wh.gone upper/new
        tarview pack -q lower lower.tar.zst
        tar -czf upper.tar.gz -C upper .
        umoci init --layout layout
        umoci new --image layout:one
        umoci raw add-layer --image layout:one <(zstd -dc lower.tar.zst)
        tar -cf image.tar -C layout .
        tarview index -q image.tar
        publish lower.tar.zst upper.tar.gz image.tar image.tar.tvi

        same_lines "$(tarview ls "$HTTP/lower.tar.zst" --layer "$HTTP/upper.tar.gz")" kept new
        same "$(tarview cat --image "$HTTP/image.tar" gone)" old
    "#,
    );
}

#[test]
fn twenty_mounts_of_one_object_at_once_all_read_right() {
    sh_with_servers(
        r#"
        start_minio
        wide_tree ws 5
        tarview pack -q ws s3://bucket/with.tar.zst
        tarview pack -q --no-index ws s3://bucket/without.tar.gz

        for archive in with.tar.zst without.tar.gz; do
            readers=()
            for _ in {1..20}; do
                tarview with s3://bucket/$archive -- diff -r {} ws 2> /dev/null &
                readers+=($!)
            done
            for reader in "${readers[@]}"; do
                wait "$reader"
            done
        done
    "#,
    );
}

#[test]
fn a_program_opens_urls_only_if_it_asks_to_and_can_match_on_what_went_wrong() {
    // Nothing listens here once the socket is dropped.
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let url = format!("http://me:password@{closed}/a.tar");
    let mut options = tarview::OpenOptions::default();
    assert_eq!(tarview::Snapshot::open(&url, &options).err().unwrap().code(), "not-found");

    let mut remote = tarview::RemoteOptions::default();
    remote.timeout = std::time::Duration::from_millis(300);
    options.remote = Some(tarview::Remote::new(remote));
    let error = tarview::Snapshot::open(&url, &options).err().unwrap();

    assert!(matches!(error.remote(), Some(tarview::RemoteError::Unreachable(_))), "{error}");
    assert!(!format!("{error} {error:?} {options:?}").contains("password"));
}
