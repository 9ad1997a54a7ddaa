//! Archives that were cut short or never finished: what is refused, what salvage serves, and what it owns up to.

use crate::codecs::WRITERS;
use crate::support::archive::{Tar, noise, text};
use crate::support::{Scratch, sh};
use std::io::Read;
use tarview::Snapshot;

const FILES: u64 = 12;
const FILE_LEN: usize = 100_000;

/// A tar of text files that are named by their seeds.
fn numbered_files() -> Vec<u8> {
    let mut tar = Tar::default();
    for number in 0..FILES {
        tar.file(number.to_string(), text(number, FILE_LEN));
    }
    tar.end()
}

/// How many of the numbered files salvage serves whole from `bytes`. No byte that it serves may be wrong.
fn whole_files(scratch: &Scratch, bytes: &[u8]) -> usize {
    scratch.write("damaged", bytes);
    let mut options = scratch.options();
    options.salvage = true;
    let snapshot = Snapshot::open(scratch.path("damaged"), &options).unwrap();
    let is_whole = |number: &u64| {
        let mut served = Vec::new();
        let is_whole = snapshot.read(number.to_string()).is_ok_and(|mut file| file.read_to_end(&mut served).is_ok());
        assert!(text(*number, FILE_LEN).starts_with(&served), "wrong bytes in {number}");
        is_whole
    };
    (0..FILES).filter(is_whole).count()
}

#[test]
fn a_cut_within_a_trailer_loses_no_member() {
    let scratch = Scratch::new();
    scratch.write("plain", numbered_files());
    let trailers =
        [("gzip", 8), ("pigz -0", 8), ("bgzip", 36), ("zstd -q", 4), ("xz -0", 32), ("bzip2", 10), ("lz4 -q", 8)];
    for (writer, trailer) in trailers {
        scratch.sh(&format!("{writer} < plain > s"));
        let whole = scratch.read("s");
        for cut in [1, trailer / 2, trailer - 1, trailer] {
            assert_eq!(whole_files(&scratch, &whole[..whole.len() - cut]), FILES as usize, "{writer}, less {cut}");
        }
    }
}

#[test]
fn a_gzip_that_is_cut_within_its_trailer_is_still_entered_near_its_last_member() {
    let scratch = Scratch::new();
    scratch.write("last", text(2, 100_000));
    scratch.write("plain", Tar::default().file("first", text(1, 8 << 20)).file("last", scratch.read("last")).end());
    scratch.sh(r#"
        for writer in gzip 'pigz -0'; do
            $writer < plain > whole
            half=$(($(stat -c %s whole) / 2))

            for cut in 1 4 7 8; do
                head -c -$cut whole > damaged
                tarview mount --salvage --cache-size 1M damaged m

                reads_less_than $half "$(server m)" cmp last m/last
                tarview unmount m
            done
        done
    "#);
}

#[test]
fn zeros_in_place_of_the_rest_of_a_download_give_what_a_cut_there_does() {
    let scratch = Scratch::new();
    scratch.write("plain", numbered_files());
    for writer in WRITERS {
        scratch.sh(&format!("{writer} < plain > s"));
        let mut bytes = scratch.read("s");
        bytes.truncate(bytes.len() * 7 / 10);
        let after_cut = whole_files(&scratch, &bytes);
        bytes.resize(bytes.len() + (17 << 20), 0);
        assert_eq!(whole_files(&scratch, &bytes), after_cut, "{writer}");
        scratch.sh("exits 1 tarview check damaged");
    }
}

#[test]
fn the_padding_in_a_block_that_lz4_stores_is_no_stopped_download() {
    sh(r#"
        for number in {1..8}; do
            head -c 300000 /dev/urandom > $number
        done
        tar cf s.tar {1..8}
        lz4 -q --no-frame-crc s.tar whole.lz4
        lz4 -qc s.tar | head -c -6 > cut.lz4

        exits 0 tarview ls --salvage whole.lz4
        unsaid cut
        for archive in whole.lz4 cut.lz4; do
            tarview cat --salvage $archive 8 | cmp - 8
        done
    "#);
}

#[test]
fn the_refusal_of_a_compressed_download_that_stopped_names_the_zeros() {
    sh(r#"
        seq 500000 > numbers
        for program in gzip zstd xz; do
            tar c numbers | $program -1 > stopped
            size=$(stat -c %s stopped)
            truncate -s 20000 stopped
            truncate -s $size stopped

            exits 1 tarview check stopped
            said 'ends in zeros'
        done
    "#);
}

#[test]
fn padding_after_a_stream_does_not_hide_that_its_checksum_failed() {
    let scratch = Scratch::new();
    scratch.write("plain", numbered_files());
    scratch.sh("pigz -0 < plain > s");
    let mut bytes = scratch.read("s");
    bytes[1000] ^= 1;
    bytes.extend([0; 10240]);
    assert_eq!(whole_files(&scratch, &bytes), 0);
}

#[test]
fn more_than_16_mib_of_zeros_after_the_end_marker_are_refused() {
    let scratch = Scratch::new();
    scratch.write("s.tar", Tar::default().file("first", "whole").file("last", noise(1, 512)).end());
    scratch.sh(r#"
        truncate -s +16M s.tar
        tarview check --strict s.tar

        truncate -s +512 s.tar
        exits 1 tarview check s.tar
        said trailing-zeros download --salvage
        exits 1 tarview restore --salvage s.tar back
        same "$(ls back | xargs)" 'first last'

        truncate -s 100M never-begun.tar.gz
        exits 1 tarview check never-begun.tar.gz
    "#);
}

#[test]
fn restore_and_pack_exit_1_whenever_members_may_be_missing() {
    let scratch = Scratch::new();
    let whole = Tar::default().file("src/a", "a").file("src/b", "b").file("src/c", "c").end();
    scratch.write("cut.tar", &whole[..1024]);
    scratch.write("flipped.tar", [&whole[..1030], b"!", &whole[1031..]].concat());
    scratch.write("zeroed.tar", [&whole[..1024], &[0; 512], &whole[1536..]].concat());
    scratch.sh(r#"
        mkdir -p mine/src
        echo precious > mine/src/b

        for archive in cut.tar flipped.tar zeroed.tar; do
            for paths in '' src; do
                exits 1 tarview restore --salvage --overwrite $archive back $paths
                said 'may be missing'
                exits 1 tarview pack --salvage $archive p.tar $paths
            done
            exits 2 tarview restore --salvage --replace $archive mine
            test -e mine/src/b
        done
    "#);
}

#[test]
fn the_first_part_of_a_split_archive_is_named_as_that() {
    sh(r#"
        head -c 100K /dev/urandom > f
        tar cz f | split -b 30K - s.tgz.
        tar c f | split -d -b 30K - s.tar.

        for first in s.tgz.aa s.tar.00; do
            exits 2 tarview ls $first
            said 'split archive' cat
        done

        cp s.tgz.aa cut.tgz
        exits 2 tarview ls cut.tgz
        unsaid split
    "#);
}

mod as_root {
    use super::*;

    #[test]
    fn a_block_device_may_have_any_number_of_zeros_after_the_archive() {
        sh(r#"
            echo x > f
            tar cf disk f
            truncate -s 40M disk
            device=$(losetup --find --show disk)
            trap 'losetup --detach $device' EXIT

            tarview check --strict $device
            exits 1 tarview check disk
        "#);
    }
}
