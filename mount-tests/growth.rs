//! Work and memory grow no faster than the job needs. Work is counted in bytes read, and never timed.

use crate::support::archive::{Tar, text};
use crate::support::blob::TestBlob;
use crate::support::{Scratch, sh};
use std::sync::Arc;
use tarview::{Aspect, DiffOptions, Existing, OpenOptions, Output, PackOptions, RestoreOptions, Snapshot};

/// A writer for each codec, and for each way in which one cuts its stream.
const WRITERS: [&str; 6] =
    ["gzip -1", "zstd -q -1", "split -b 2M --filter='zstd -q -1'", "xz -0 -T2 --block-size=2MiB", "lbzip2", "lz4 -q"];
const FILES: u64 = 2000;

/// 16 MB of files, whose names are in an order that has nothing to do with that of the archive.
fn shuffled_archive(scratch: &Scratch, writer: &str) -> Arc<TestBlob> {
    let mut tar = Tar::default();
    for place in 0..FILES {
        // This puts each name 773 places after the one before it.
        let number = place * 1837 % FILES;
        tar.file(format!("{number:04}"), text(number, 8000));
    }
    scratch.write("plain", tar.end());
    scratch.sh(&format!("{writer} < plain > s"));
    Arc::new(TestBlob::new(scratch.read("s")))
}

/// Opens `blob` with a cache that holds a small part of it, and does not count the scan.
fn open(blob: &Arc<TestBlob>) -> Snapshot {
    let mut options = OpenOptions::default();
    options.cache_size = Some(1 << 20);
    let snapshot = Snapshot::open(blob.source(), &options).unwrap();
    blob.take_passes();
    snapshot
}

#[test]
fn packing_and_patching_in_name_order_decode_an_archive_about_once() {
    let scratch = Scratch::new();
    scratch.sh("mkdir empty");
    for writer in WRITERS {
        let blob = shuffled_archive(&scratch, writer);

        let mut packed = Vec::new();
        tarview::pack(&open(&blob), Output::Stream(&mut packed), &PackOptions::default()).unwrap();
        let passes = blob.take_passes();
        assert!(passes < 3.0, "{writer}: pack took {passes} passes");
        let mut expected = Vec::new();
        tarview::pack(&scratch.open("plain"), Output::Stream(&mut expected), &PackOptions::default()).unwrap();
        assert!(packed == expected, "{writer}");

        let empty = scratch.open("empty");
        let full = open(&blob);
        let changes = tarview::diff(&empty, &full, DiffOptions::default()).unwrap();
        let patches = tarview::patches(&empty, &full, &changes).filter(|patch| patch.as_ref().unwrap().insertions > 0);
        assert_eq!(patches.count() as u64, FILES);
        let passes = blob.take_passes();
        assert!(passes < 3.0, "{writer}: the patch took {passes} passes");
    }
}

#[test]
fn reading_a_mount_in_name_order_decodes_an_archive_a_bounded_number_of_times() {
    let scratch = Scratch::new();
    for writer in WRITERS {
        let blob = shuffled_archive(&scratch, writer);
        let mount = tarview::mount(open(&blob), scratch.path("m"), &Default::default()).unwrap();

        scratch.sh("cat m/* > all");

        let expected: Vec<u8> = (0..FILES).flat_map(|number| text(number, 8000)).collect();
        assert!(scratch.read("all") == expected, "{writer}");
        // Decoding from a seek point for each file would take 60 passes or more.
        let passes = blob.take_passes();
        assert!(passes < 15.0, "{writer}: {passes} passes");
        drop(mount);
    }
}

#[test]
fn reading_a_mount_in_its_own_order_spills_nothing() {
    let scratch = Scratch::new();
    for writer in WRITERS {
        shuffled_archive(&scratch, writer);
        scratch.sh(r#"
            tarview mount s m
            tar c -C m . | wc -c
            same "$(spilled "$(server m)")" 0
            tarview unmount m
        "#);
    }
}

#[test]
fn two_archives_in_different_orders_are_each_decoded_once_by_a_diff() {
    let scratch = Scratch::new();
    let shuffled = shuffled_archive(&scratch, "gzip -1");
    let mut tar = Tar::default();
    for number in 0..FILES {
        let seed = if number == 1234 { 0 } else { number };
        tar.file(format!("{number:04}"), text(seed, 8000));
    }
    scratch.write("plain", tar.end());
    scratch.sh("gzip -1 < plain > s");
    let sorted = Arc::new(TestBlob::new(scratch.read("s")));

    let changes = tarview::diff(&open(&sorted), &open(&shuffled), DiffOptions::default()).unwrap();

    assert_eq!(changes.len(), 1);
    assert_eq!((&changes[0].path[..], &changes[0].aspects[..]), (&b"1234"[..], &[Aspect::Content][..]));
    assert!(sorted.take_passes() < 3.0);
    assert!(shuffled.take_passes() < 3.0);
}

#[test]
fn the_names_of_one_file_are_compared_once_by_a_diff_and_by_a_rollback() {
    let scratch = Scratch::new();
    let linked = |seed| {
        let mut tar = Tar::default();
        tar.file("f", [text(0, 4 << 20), text(seed, 100)].concat());
        for number in 0..500 {
            tar.hard_link(&format!("link{number}"), "f");
        }
        Arc::new(TestBlob::new(tar.end()))
    };
    let blob = linked(1);
    let snapshot = open(&blob);

    let changes = tarview::diff(&snapshot, &open(&linked(2)), DiffOptions::default()).unwrap();
    assert_eq!(changes.len(), 501);
    assert!(blob.take_passes() < 1.5);

    let mut options = RestoreOptions::default();
    tarview::restore(&snapshot, scratch.path("d"), &options).unwrap();
    blob.take_passes();
    options.existing = Existing::Delete;
    assert_eq!(tarview::restore(&snapshot, scratch.path("d"), &options).unwrap().members, 0);
    assert!(blob.take_passes() < 1.5);
}

#[test]
fn a_layer_that_repeats_one_name_a_million_times_takes_little_memory() {
    let scratch = Scratch::new();
    let base = Tar::default().file("f", "").end();
    scratch.write("headers", base[..512].repeat(20_000));
    scratch.write("base.tar", base);
    scratch.sh(r#"
        zstd -q headers
        for _ in $(seq 50); do
            cat headers.zst
        done > layer.zst
        head -c 1024 /dev/zero | zstd -q >> layer.zst

        exits 0 prlimit --data=120000000 tarview ls --layer layer.zst base.tar

        same "$(cat "$OUT")" f
    "#);
}

#[test]
fn idle_decoders_stay_within_the_budget() {
    sh(r#"
        head -c 64K /dev/urandom > block
        for _ in $(seq 1000); do
            cat block
        done > f
        for number in $(seq 12); do
            tar -c -b1 --transform "s/f/f$number/" f | head -c -1024 | zstd -q -1 --long=26
        done > s.zst
        head -c 1024 /dev/zero | zstd -q >> s.zst
        tarview mount s.zst m

        for number in $(seq 12); do
            cmp -n 55M f "m/f$number"
        done

        # Twelve decoders would have touched 660 MiB of their windows.
        peak=$(awk '/VmHWM/ { print $2 }' "/proc/$(server m)/status")
        [ "$peak" -lt $((450 * 1024)) ]
    "#);
}
