//! The portable index: what writes it, who passes over it, and that no fault in it yields a wrong byte.

use crate::support::portable_index::{Index, Run, join_zstd, split_zstd};
use crate::support::{Scratch, contents, property, sh, sh_with_servers};
use proptest::prelude::*;
use std::io::Read;
use tarview::{Code, OpenOptions, Snapshot, Source, Validation};

const NAMES: [&str; 3] = ["a", "b", "c"];

fn by_index() -> OpenOptions {
    let mut options = OpenOptions::default();
    options.validation = Validation::Index;
    options
}

/// A scratch directory with a tree of three files in `ws`, its pack `ws.tar.zst`, and `ws.tar` with an index beside it.
fn sample() -> Scratch {
    let scratch = Scratch::new();
    scratch.sh(r#"
        mkdir ws
        for name in a b c; do
            seq -f "$name%g" 300 > ws/$name
        done
        touch -d @1700000000 ws/*
        tarview pack -q ws ws.tar.zst
        tarview pack -q ws ws.tar
        tarview index -q ws.tar
    "#);
    scratch
}

fn is_refused_for_its_index(archive: impl Into<Source>) -> bool {
    let report = tarview::check(archive, &OpenOptions::default(), false).unwrap();
    !report.accepted && report.counts.contains_key(&Code::BadIndex)
}

/// Whatever can be read of `archive` by its index must be the bytes of the tree. Returns how many files could be read.
fn count_readable(scratch: &Scratch, archive: impl Into<Source>) -> usize {
    let Ok(snapshot) = Snapshot::open(archive, &by_index()) else { return 0 };
    let is_readable = |entry: &tarview::Entry<'_>| {
        let mut bytes = Vec::new();
        let outcome = entry.read().unwrap().read_to_end(&mut bytes);
        let name = String::from_utf8_lossy(entry.path());
        assert!(bytes.is_empty() || scratch.read(&format!("ws/{name}")).starts_with(&bytes));
        outcome.is_ok()
    };
    snapshot.walk().filter(is_readable).count()
}

#[test]
fn stock_tools_read_an_indexed_pack_as_they_do_one_without() {
    sh(r#"
        mkdir ws
        # Enough members for the index to take several gzip members.
        seq 3000 | (cd ws && split -l 1 -a 4)
        seq 400000 > ws/long
        tarview pack -q ws plain.tar
        for suffix in gz zst; do
            tarview pack -q ws with.tar.$suffix
            tarview pack -q --no-index ws without.tar.$suffix
            size=$(stat -c %s without.tar.$suffix)
            cmp -n $size with.tar.$suffix without.tar.$suffix
            test "$(stat -c %s with.tar.$suffix)" -gt $((size + 50000))

            for reader in tar bsdtar; do
                rm -rf out && mkdir out
                exits 0 $reader -xf with.tar.$suffix -C out
                same "$(cat "$ERR")" ''
                diff -r ws out
            done
            bsdtar -tf - < with.tar.$suffix | cmp - <(tar -tf plain.tar)
            exits 0 tarview check --strict with.tar.$suffix
            exits 0 tarview diff --validate index with.tar.$suffix ws
            exits 2 tarview ls --validate index without.tar.$suffix
            said 'it has no index'
        done

        zstd -dc with.tar.zst | cmp - plain.tar
        gzip -dc with.tar.gz | cmp - plain.tar
        busybox gunzip -c with.tar.gz | cmp - plain.tar
        busybox tar -tzf with.tar.gz | cmp - <(tar -tf plain.tar)
        node -e 'fs.createReadStream("with.tar.gz").pipe(zlib.createGunzip()).pipe(process.stdout)' | cmp - plain.tar
        for mode in r:gz 'r|gz'; do
            rm -rf out
            python3 -W ignore -c "import tarfile; tarfile.open('with.tar.gz', '$mode').extractall('out')"
            diff -r ws out
        done
    "#);
}

#[test]
fn an_index_is_the_same_on_every_run_and_goes_to_a_stream_too() {
    sh(r#"
        mkdir ws
        seq 3000000 > ws/long
        seq 500 | (cd ws && split -l 1)
        tarview pack -q --threads 1 ws one.tar.zst
        tarview pack -q --threads 5 --no-cache --compress zstd ws - > other.tar.zst
        cmp one.tar.zst other.tar.zst

        # Joined packs end in the index of the last alone.
        cat one.tar.zst other.tar.zst > joined.tar.zst
        exits 0 tarview check --ignore-zeros joined.tar.zst
    "#);
}

#[test]
fn any_sound_archive_gets_an_index_by_which_it_reads_the_same() {
    sh(r#"
        mkdir -p ws/dir
        seq 700000 > ws/dir/long
        echo short > "ws/$(printf 'long-name%.0s' {1..20})"
        ln ws/dir/long ws/hard
        ln -s dir/long ws/link
        truncate -s 5M ws/holes
        echo end >> ws/holes
        for format in gnu posix; do
            tar -c --sparse --format $format -f $format.tar -C ws .
        done
        for codec in gzip bgzip zstd xz bzip2 'lz4 -BD' 'lz4 -l'; do
            $codec -c < gnu.tar > "${codec// /}.tar.any"
        done

        for archive in *.tar *.any; do
            exits 0 tarview index "$archive"
            said "indexed 6 members into $archive.tvi"
            exits 0 tarview check "$archive"
            # It is bound to content, and to no name.
            cp "$archive" moved
            tarview pack -q --preserve all --validate index --index "$archive.tvi" moved by-index.tar
            tarview pack -q --preserve all "$archive" - | cmp - by-index.tar
        done
    "#);
}

#[test]
fn index_refuses_a_bad_archive_and_overwrites_nothing_but_an_index() {
    sample().sh(r#"
        head -c 2000 ws.tar > cut.tar
        exits 2 tarview index cut.tar
        said 'cut short'
        test ! -e cut.tar.tvi

        cp ws.tar.zst kept
        exits 2 tarview index ws.tar ws.tar.zst
        said 'ws.tar.zst: this file is no index'
        cmp kept ws.tar.zst
        cp ws.tar named.tvi
        exits 2 tarview index named.tvi named.tvi
        cmp ws.tar named.tvi

        chmod 640 ws.tar
        exits 0 tarview index --json ws.tar
        said '"members":3,"output":"ws.tar.tvi"'
        same "$(stat -c %a ws.tar.tvi)" 640
        tarview index - - < ws.tar | cmp - ws.tar.tvi
    "#);
}

#[test]
fn a_local_archive_is_validated_in_full_whatever_index_it_has() {
    let scratch = sample();
    let mut index = Index::parse(&scratch.read("ws.tar.tvi"));
    index.runs[1].edit_header(|header| header.set_path("x").unwrap());
    scratch.write("ws.tar.tvi", index.seal());

    scratch.sh(r#"
        same_lines "$(tarview ls ws.tar)" a b c
        exits 0 tarview ls --index ws.tar.tvi ws.tar
        same_lines "$(cat "$OUT")" a b c
        said '--validate index uses --index'
        same_lines "$(tarview ls --validate index ws.tar)" a c x
    "#);
}

#[test]
fn any_flipped_bit_or_cut_in_an_index_is_refused_by_check_and_yields_no_wrong_byte() {
    let scratch = sample();
    let pack = scratch.read("ws.tar.zst");
    let index_start = split_zstd(&pack).0.len();
    let separate = scratch.read("ws.tar.tvi");

    property(150, (any::<prop::sample::Index>(), 0..9u8), |(place, bit)| {
        let spoil = |bytes: &[u8], from: usize| {
            let mut spoilt = bytes.to_vec();
            let at = from + place.index(bytes.len() - from);
            if bit == 8 {
                spoilt.truncate(at)
            } else {
                spoilt[at] ^= 1 << bit
            }
            spoilt
        };
        scratch.write("ws.tar.tvi", spoil(&separate, 0));
        assert!(is_refused_for_its_index(scratch.path("ws.tar")));
        assert_eq!(count_readable(&scratch, scratch.path("ws.tar")), 0);

        let spoilt = spoil(&pack, index_start);
        // A cut within the magic of a frame leaves a sound archive that has no index.
        let is_between_frames = [index_start, pack.len() - 24].iter().any(|&at| (at..at + 4).contains(&spoilt.len()));
        let report = tarview::check(Source::blob(spoilt.clone()), &OpenOptions::default(), false).unwrap();
        assert_eq!(report.accepted, is_between_frames);
        count_readable(&scratch, Source::blob(spoilt));
    });
}

type Forgery = fn(&mut Vec<Run>);

/// Makes `b` a part of the data of `a`.
fn hide(runs: &mut Vec<Run>) {
    let hidden = runs.remove(1);
    runs[0].gap += hidden.bytes.len() as u64 + hidden.gap;
    let size = runs[0].gap;
    runs[0].edit_header(|header| header.set_size(size));
}

/// Makes a new member of the last two blocks of the data of `a`.
fn add(runs: &mut Vec<Run>) {
    let mut added = Run { bytes: runs[0].bytes.clone(), gap: 512 };
    added.edit_header(|header| header.set_path("x").unwrap());
    added.edit_header(|header| header.set_size(512));
    runs[0].gap -= 1024;
    let size = runs[0].gap;
    runs[0].edit_header(|header| header.set_size(size));
    runs.insert(1, added);
}

fn rename(runs: &mut [Run]) {
    runs[0].edit_header(|header| header.set_path("x").unwrap());
}

#[test]
fn an_index_that_is_forged_to_hide_add_or_rename_a_member_is_refused_and_serves_none_of_it() {
    let scratch = sample();
    let pack = scratch.read("ws.tar.zst");
    let (archive, in_pack) = split_zstd(&pack);
    let separate = scratch.read("ws.tar.tvi");
    let forge = |index: &[u8], forgery: Forgery| {
        let mut index = Index::parse(index);
        forgery(&mut index.runs);
        index.sections[2].clear();
        index.seal()
    };
    // Sealing alone spoils nothing.
    scratch.write("ws.tar.tvi", forge(&separate, |_| {}));
    assert!(!is_refused_for_its_index(scratch.path("ws.tar")));

    // The last of each is how many members are as they were, and have no forged header after them.
    let forgeries: [(Forgery, usize); 3] = [(hide, 1), (add, 2), (|runs| rename(runs), 2)];
    for (forgery, untouched) in forgeries {
        scratch.write("ws.tar.tvi", forge(&separate, forgery));
        scratch.write("forged.tar.zst", join_zstd(archive, &forge(in_pack, forgery)));
        for forged in ["ws.tar", "forged.tar.zst"].map(|name| scratch.path(name)) {
            assert!(is_refused_for_its_index(&forged));
            assert_eq!(count_readable(&scratch, &forged), untouched);
        }
    }
}

#[test]
fn a_gap_that_is_not_the_size_in_its_header_is_refused_on_opening() {
    let scratch = sample();
    let mut index = Index::parse(&scratch.read("ws.tar.tvi"));
    let hidden = index.runs.remove(1);
    index.runs[0].gap += hidden.bytes.len() as u64 + hidden.gap;
    scratch.write("ws.tar.tvi", index.seal());

    let error = Snapshot::open(scratch.path("ws.tar"), &by_index()).err().unwrap();

    assert_eq!(error.code(), "bad-index");
}

#[test]
fn check_refuses_forged_digests_and_seek_points_but_not_other_sound_ones() {
    let scratch = sample();
    let pack = scratch.read("ws.tar.zst");
    let (archive, in_pack) = split_zstd(&pack);
    let mut index = Index::parse(in_pack);
    index.sections[2][0] ^= 1;
    assert!(is_refused_for_its_index(Source::blob(join_zstd(archive, &index.seal()))));

    scratch.sh("seq 900000 > ws/long && tar -czf ws.tar.gz ws && tarview index -q ws.tar.gz");
    let sound = Index::parse(&scratch.read("ws.tar.gz.tvi"));
    let mut with_fewer_points = sound.clone();
    with_fewer_points.summary.points.truncate(2);
    scratch.write("ws.tar.gz.tvi", with_fewer_points.seal());
    assert!(!is_refused_for_its_index(scratch.path("ws.tar.gz")));

    let mut with_wrong_window = sound.clone();
    with_wrong_window.summary.points[2].window = sound.summary.points[1].window;
    scratch.write("ws.tar.gz.tvi", with_wrong_window.seal());
    assert!(is_refused_for_its_index(scratch.path("ws.tar.gz")));
}

#[test]
fn an_index_of_a_later_version_is_passed_over() {
    let scratch = sample();
    scratch.write("ws.tar.tvi", Index { version: 2, ..Index::parse(&scratch.read("ws.tar.tvi")) }.seal());

    scratch.sh(r#"
        exits 0 tarview check ws.tar
        said 'warning [unused-index]' 'format 2'
    "#);
}

#[test]
fn an_index_of_another_archive_is_noticed_on_opening_and_a_stale_one_on_reading() {
    sh_with_servers(
        r#"
        start_nginx
        wide_tree ws 3
        tarview pack -q ws a.tar
        tarview index -q a.tar
        # These have the length of the first. One differs at its start, and one only in the middle.
        for name in 0/0 1/5; do
            cp -a ws changed
            noise changed/$name 100000
            touch -r ws/$name changed/$name
            tarview pack -q changed "at-${name%/*}.tar"
            rm -r changed
        done
        tarview pack -q ws short.tar 0
        for name in at-0 at-1 short; do
            cp a.tar.tvi $name.tar.tvi
            exits 1 tarview check $name.tar
            said '[bad-index]'
        done
        publish ./*.tar ./*.tvi

        for name in at-0 short; do
            exits 2 tarview ls --index a.tar.tvi "$HTTP/$name.tar"
            said 'another archive'
            # One that was only found is done without.
            exits 0 tarview diff "$HTTP/$name.tar" $name.tar
            said 'validated in full, without its index' 'another archive'
        done

        tarview cat "$HTTP/at-1.tar" 0/0 | cmp - ws/0/0
        exits 2 tarview cat "$HTTP/at-1.tar" 1/5
        said 'does not match its hash'
        test ! -s "$OUT"
        exits 2 tarview diff "$HTTP/at-1.tar" ws
        exits 1 tarview diff --validate full "$HTTP/at-1.tar" ws
    "#,
    );
}

#[test]
fn a_stale_index_gives_no_copy_of_a_link_that_has_changed() {
    sh(r#"
        mkdir ws
        seq 30000 | tee ws/a > ws/z
        ln -s a ws/link
        tarview pack -q --mtime @1 ws a.tar
        tarview index -q a.tar
        ln -sf z ws/link
        tarview pack -q --mtime @1 ws - > a.tar

        exits 2 tarview restore --validate index a.tar out link
        said 'does not match its hash'
        exits 2 tarview pack --validate index a.tar out.tar link
        test ! -e out -a ! -e out.tar

        # What pack replaces by itself gets a new index.
        tarview pack -q --mtime @1 ws a.tar
        tarview restore -q --validate index a.tar out link
        same "$(readlink out/link)" z
    "#);
}

#[test]
fn a_restore_that_deletes_takes_no_index_that_it_was_not_given() {
    let scratch = sample();
    let mut index = Index::parse(&scratch.read("ws.tar.tvi"));
    hide(&mut index.runs);
    scratch.write("ws.tar.tvi", index.seal());

    scratch.sh_with_servers(
        r#"
        start_nginx
        publish ws.tar ws.tar.tvi
        same_lines "$(tarview ls "$HTTP/ws.tar")" a c
        for how in --delete --replace; do
            exits 0 tarview restore $how "$HTTP/ws.tar" ws
            same_lines "$(ls ws)" a b c
        done
        exits 0 tarview restore --delete --dry-run --index "$HTTP/ws.tar.tvi" "$HTTP/ws.tar" ws
        said 'delete    b'
    "#,
    );

    let mut options = tarview::RestoreOptions::default();
    options.existing = tarview::Existing::Delete;
    let snapshot = Snapshot::open(scratch.path("ws.tar"), &by_index()).unwrap();
    let error = tarview::restore(&snapshot, scratch.path("ws"), &options).unwrap_err();
    assert!(matches!(error, tarview::Error::CannotRollBack { obstacle: tarview::Obstacle::FoundIndex, .. }));
}

#[test]
fn damage_in_the_archive_fails_only_the_reads_that_meet_it() {
    sh_with_servers(
        r#"
        wide_tree ws 12
        tarview pack -q ws a.tar.gz
        printf XXXX | dd of=a.tar.gz bs=1 seek=5000000 conv=notrunc status=none

        exits 0 tarview mount --validate index a.tar.gz m
        said 'a.tar.gz: validated by its index'
        same "$(wc -l < "$ERR")" 1
        exits 2 diff -r m ws
        said 'Input/output error'
        unsaid differ
        below "$(wc -l < "$ERR")" 12
        tarview unmount m
    "#,
    );
}

#[test]
fn the_indexes_of_format_1_still_open() {
    let scratch = Scratch::new();
    scratch.write("a.tar.zst", include_bytes!("fixtures/0.2-indexed/pack.tar.zst"));
    scratch.write("a.tar.gz", include_bytes!("fixtures/0.2-indexed/pack.tar.gz"));
    scratch.write("b.tar.gz", include_bytes!("fixtures/0.2-indexed/foreign.tar.gz"));
    scratch.write("b.tar.gz.tvi", include_bytes!("fixtures/0.2-indexed/foreign.tar.gz.tvi"));

    for archive in ["a.tar.zst", "a.tar.gz", "b.tar.gz"].map(|name| scratch.path(name)) {
        let snapshot = Snapshot::open(&archive, &by_index()).unwrap();
        for name in NAMES {
            let lines: String = (0..300_000).map(|number| format!("{name}{}\n", number % 997)).collect();
            assert!(contents(&snapshot, name) == lines.as_bytes());
        }
        assert!(tarview::check(&archive, &OpenOptions::default(), true).unwrap().accepted);
    }
}
