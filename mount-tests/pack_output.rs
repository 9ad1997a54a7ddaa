//! What `pack` writes to, what it leaves alone, and who can read its gzip.

use crate::support::archive::text;
use crate::support::{Scratch, contents, sh};

fn with_many_pieces() -> Scratch {
    let scratch = Scratch::new();
    scratch.sh("mkdir ws");
    for number in 0..6 {
        scratch.write(&format!("ws/{number}"), text(number, 900_000));
    }
    scratch.sh(r#"
        tarview pack --exclude none ws s.tar.gz
        tarview pack --exclude none ws s.tar
    "#);
    scratch
}

#[test]
fn streaming_readers_take_the_gzip_whole() {
    with_many_pieces().sh(r#"
        same "$(python3 -c 'import tarfile; print(len(list(tarfile.open("s.tar.gz", "r|*"))))')" 6
        for tar in tar bsdtar 'busybox tar'; do
            same "$($tar -tzf s.tar.gz 2>&1 | xargs)" '0 1 2 3 4 5'
        done
        gzip -dc s.tar.gz | cmp - s.tar
        node -e 'process.stdin.pipe(zlib.createGunzip()).pipe(process.stdout)' < s.tar.gz | cmp - s.tar

        cat s.tar.gz s.tar.gz > twice.tar.gz
        same "$(tarview ls --ignore-zeros twice.tar.gz | wc -l)" 6
    "#);
}

#[test]
fn damage_to_one_piece_costs_only_its_members_and_a_damaged_table_is_not_believed() {
    let scratch = with_many_pieces();
    let whole = scratch.read("s.tar.gz");
    let flipped = |offset: usize| {
        let mut bytes = whole.clone();
        bytes[offset] ^= 1;
        scratch.write("damaged", bytes);
    };

    flipped(whole.len() / 2);
    scratch.sh(r#"
        exits 1 tarview check damaged
        for n in 0 5; do
            tarview cat --salvage damaged $n | cmp - ws/$n
        done
    "#);

    // The last row's checksum, before the end of its member and the 46 bytes of the locator.
    flipped(whole.len() - 46 - 10 - 1);
    assert!(contents(&scratch.open("damaged"), "5") == text(5, 900_000));
}

#[test]
fn a_released_pack_of_many_pieces_opens_whole() {
    let scratch = Scratch::new();
    for bytes in [&include_bytes!("fixtures/0.1-pieces.tar.gz")[..], include_bytes!("fixtures/0.1-pieces.tar.zst")] {
        scratch.write("old", bytes);
        let snapshot = scratch.open("old");
        assert_eq!(snapshot.walk().count(), 3);
        for name in ["a", "b", "c"] {
            assert!(contents(&snapshot, name) == name.repeat(3_000_000).as_bytes());
        }
    }
}

#[test]
fn a_record_of_this_format_is_understood() {
    let scratch = Scratch::new();
    scratch.write("s.tar.gz", include_bytes!("fixtures/0.2-record.tar.gz"));
    scratch.sh(r#"
        mkdir -p dest/src
        touch dest/{elsewhere,src/{.env,a.log,secret,stray}}

        tarview restore --delete s.tar.gz dest

        same "$(inside dest find . -type f | sort | xargs)" \
            './elsewhere ./src/.env ./src/.gitignore ./src/a.log ./src/main ./src/secret'
    "#);
}

#[test]
fn a_slip_of_the_hand_overwrites_nothing() {
    sh(r#"
        mkdir -p ws/web
        cd ws
        echo source > a
        seq 10000 | gzip > data.gz

        exits 2 tarview pack . a web
        said --force
        exits 2 tarview pack . data.gz
        same "$(cat a)" source

        for name in s.tar.gz.gpg s.tar.age s.zip; do
            exits 2 tarview pack . ../$name
            test ! -e ../$name
        done

        tarview pack --force . a web
        tarview pack . a web
    "#);
}

#[test]
fn a_closed_standard_output_is_a_failure() {
    sh(r#"
        mkdir ws

        exits 2 bash -c 'tarview pack ws - >&-'
        said closed
        exits 0 bash -c 'tarview pack ws - 1<> /dev/null'
    "#);
}

#[test]
fn running_out_of_descriptors_never_gives_a_part_of_the_tree() {
    sh(r#"
        mkdir -p ws/{1..20}
        for file in ws/{1..20}/{1..5}; do
            head -c 400K /dev/zero > $file
        done
        tarview pack ws s.tar

        for limit in 6 7 8 9 10 12 14; do
            prlimit --nofile=$limit tarview pack ws s.tar || test $? = 2
            same "$(tar tf s.tar | wc -l)" 120
        done
    "#);
}

#[test]
fn having_no_proc_never_gives_a_part_of_the_tree() {
    Scratch::new().sh_isolated(
        r#"
        mkdir -p ws/dir
        touch ws/dir/file
        tarview pack ws s.tar
        mount -t tmpfs none /proc

        tarview pack --preserve all ws s.tar || test $? = 2
        ln -s dir ws/link
        exits 2 tarview pack --preserve all ws s.tar

        said /proc
        same "$(tar tf s.tar | xargs)" 'dir/ dir/file'
        "#,
    );
}
