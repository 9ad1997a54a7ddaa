//! Every codec and layout, from the real tools: read in place, at any offset, and refused when damaged.

use crate::support::archive::{Tar, noise, text};
use crate::support::{Scratch, contents, property, sh};
use proptest::collection::vec;
use std::os::unix::fs::FileExt;
use tarview::{Code, Error, Snapshot};

pub const WRITERS: [&str; 20] = [
    "cat",
    "gzip -1",
    "gzip",
    "pigz",
    "pigz -0",
    "bgzip",
    "split -b 3000001 --filter='gzip -1'",
    "zstd -q",
    "zstd -q --long",
    "pzstd -q -1",
    "split -b 100001 --filter='zstd -q'",
    "xz -0 -T1",
    "xz -0 -T2 --block-size=700KiB --check=sha256",
    "bzip2 -1",
    "lbzip2 -2",
    "lz4 -q",
    "lz4 -q -B4 -BD -BX",
    "lz4 -q -l",
    "tarview pack --compress gzip - - 2>/dev/null",
    "tarview pack --compress zstd - - 2>/dev/null",
];

/// The writers that leave no seek point within the first 10 MiB.
const ONE_SEGMENT: [&str; 3] = ["zstd -q", "zstd -q --long", "xz -0 -T1"];

/// Text, noise and zeros, so that a compressor uses each kind of block.
fn mixed() -> Vec<u8> {
    [text(1, 3 << 20), noise(2, 1 << 20), vec![0; 3 << 20], text(3, 1 << 20), noise(4, 100_000), text(5, 1 << 20)]
        .concat()
}

#[test]
fn random_ranges_read_right_in_every_layout_from_a_scan_and_from_the_cache() {
    let (scratch, bytes) = (Scratch::new(), mixed());
    let mut tar = Tar::default();
    scratch.write("plain", tar.file("before", "x").file("f", &bytes).end());
    // With nothing to decode, an archive is worth caching only if it has many members.
    for number in 0..20_000 {
        tar.file(format!("padding/{number}"), "");
    }
    scratch.write("padded", tar.end());
    scratch.write("f", &bytes);
    for writer in WRITERS {
        let input = if writer == "cat" { "padded" } else { "plain" };
        scratch.sh(&format!(
            r#"
            rm -rf $XDG_CACHE_HOME
            {writer} < {input} > s
            settle
            "#
        ));
        for pass in ["fresh", "cached"] {
            // With no room to cache and no readahead, each read enters the stream anew.
            let check = if pass == "cached" { "cached" } else { "" };
            scratch.sh(&format!("{check} tarview mount --cache-size 1M s m"));
            // A gzip that is decoded from its start each time reads right too, so the cost shows that it is entered.
            if writer.contains("gz") {
                scratch.sh(r#"
                    half=$(($(stat -c %s s) / 2))
                    last_page=$(($(stat -c %s f) - 4096))
                    reads_less_than $half "$(server m)" same_at $last_page f m/f
                "#);
            }
            let file = std::fs::File::open(scratch.path("m/f")).unwrap();
            rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Random).unwrap();
            property(2, vec((0..bytes.len(), 0..70_000usize), 10), |ranges| {
                for (offset, len) in ranges {
                    let mut buffer = vec![0; len.min(bytes.len() - offset)];
                    file.read_exact_at(&mut buffer, offset as u64).unwrap();
                    assert!(buffer == bytes[offset..offset + buffer.len()], "{writer}, {pass}, at {offset}");
                }
            });
            drop(file);
            assert!(scratch.read("m/f") == bytes, "{writer}, {pass}");
            // Where it is all one segment, twenty reads at random decode so much that the spill file is worth using.
            if !ONE_SEGMENT.contains(&writer) {
                scratch.sh(r#"same "$(spilled "$(server m)")" 0"#);
            }
            scratch.sh("tarview unmount m");
        }
    }
}

#[test]
fn a_flipped_bit_a_cut_or_a_wrong_trailer_is_refused_in_every_codec() {
    let scratch = Scratch::new();
    scratch.write("plain", Tar::default().file("f", text(1, 20_000)).end());
    // A plain tar and legacy lz4 have no checksum.
    for writer in WRITERS.into_iter().filter(|writer| !["cat", "lz4 -q -l"].contains(writer)) {
        // A local archive is opened whatever has become of its index. `portable_index` has the tests for that.
        let writer = &*writer.replace("tarview pack", "tarview pack --no-index");
        scratch.sh(&format!("{writer} < plain > s"));
        let whole = scratch.read("s");
        scratch.write("s", &whole);
        let open = |bytes: &[u8]| {
            std::fs::write(scratch.path("damaged"), bytes).unwrap();
            Snapshot::open(scratch.path("damaged"), &scratch.options())
                .inspect_err(|error| assert!(matches!(error, Error::Refused { .. }), "{writer}: {error}"))
        };
        // bgzip ends with an empty member, which is no part of the tar's stream.
        let end = whole.len() - if writer == "bgzip" { 28 } else { 0 };
        for at in (0..end).filter(|at| at % 97 == 0 || *at < 30 || end - at < 40) {
            assert!(open(&whole[..at]).is_err(), "{writer} cut at {at}");
            let mut flipped = whole.clone();
            flipped[at] ^= 1 << (at % 8);
            // Some bits, such as a gzip header's time, mean nothing.
            if let Ok(snapshot) = open(&flipped) {
                assert!(contents(&snapshot, "f") == text(1, 20_000), "{writer} flipped at {at}");
            }
        }
        for at in [whole.len() / 2, end - 3] {
            let mut flipped = whole.clone();
            flipped[at] ^= 0x10;
            assert!(open(&flipped).is_err(), "{writer} flipped at {at}");
        }
    }
}

#[test]
fn a_huge_window_or_dictionary_is_refused_without_allocating_it() {
    let scratch = Scratch::new();
    scratch.write("plain", Tar::default().file("f", "x").end());
    scratch.sh(r#"
        zstd -q --no-content-size < plain > s.zst
        xz -T1 < plain > s.xz
    "#);
    let (mut zstd, mut xz) = (scratch.read("s.zst"), scratch.read("s.xz"));
    zstd[5] = 21 << 3;
    xz[16] = 40;
    let sum = crc32fast::hash(&xz[12..20]);
    xz[20..24].copy_from_slice(&sum.to_le_bytes());
    for bytes in [zstd, xz] {
        scratch.write("s", bytes);
        scratch.sh(r#"
            ulimit -d 200000
            exits 1 tarview check s
            said window-too-large 'past the limit'
        "#);
    }
}

#[test]
fn bytes_after_the_stream_are_a_warning_and_zero_padding_is_not() {
    sh(r#"
        touch f
        tar cf plain f

        for writer in gzip 'zstd -q' xz bzip2 'lz4 -q'; do
            $writer < plain > s
            head -c 5000 /dev/zero >> s
            exits 0 tarview check --strict s

            echo junk junk >> s
            exits 0 tarview check s
            said trailing-bytes
        done
    "#);
}

#[test]
fn salvage_gives_no_byte_that_a_failed_checksum_covers() {
    let (scratch, mut tar) = (Scratch::new(), Tar::default());
    (0..6).for_each(|number| _ = tar.file(number.to_string(), text(number, 1 << 20)));
    scratch.write("plain", tar.end());
    scratch.sh(r#"
        tarview pack plain pieces.tar.gz
        gzip -1 < plain > one.tar.gz
    "#);
    for (name, from_end, sound) in [("pieces.tar.gz", None, 5), ("one.tar.gz", Some(8), 0)] {
        let mut bytes = scratch.read(name);
        let at = from_end.map_or(bytes.len() * 5 / 12, |back| bytes.len() - back);
        bytes[at] ^= 1;
        scratch.write(name, bytes);
        let mut options = scratch.options();
        options.salvage = true;
        let snapshot = Snapshot::open(scratch.path(name), &options).unwrap();
        assert_eq!(snapshot.count(Code::BadCompression), 1);
        let read = |number: u64| {
            std::io::read_to_string(snapshot.read(number.to_string()).ok()?)
                .ok()
                .inspect(|found| assert!(found.as_bytes() == text(number, 1 << 20)))
        };
        assert_eq!((0..6).filter_map(read).count(), sound, "{name}");
    }
}

#[test]
fn salvage_serves_nothing_whose_checksum_lies_beyond_the_quota() {
    let scratch = Scratch::new();
    scratch.write("one.tar", Tar::default().file("f", "sound").end());
    scratch.write("two.tar", Tar::default().file("g", vec![1; 30 << 20]).end());
    scratch.sh(r#"
        cat one.tar two.tar | gzip -1 > s
        same "$(tarview cat --salvage s f)" sound

        checksum_at=$(($(stat -c %s s) - 8))
        printf XXXX | dd of=s bs=1 seek=$checksum_at conv=notrunc status=none

        for quota in 1M 1G; do
            exits 2 tarview cat --salvage --max-size $quota s f
            test ! -s $OUT
        done
    "#);
}

#[test]
fn a_bzip2_block_may_hold_the_magic_that_starts_one() {
    // A block lists the bytes that it uses as 16-bit maps, and these three spell the magic.
    let used = [0x3141u16, 0x5926, 0x5359]
        .into_iter()
        .zip([0x80u8, 0x90, 0xa0])
        .flat_map(|(map, base)| (0..16).filter(move |bit| map & (0x8000 >> bit) != 0).map(move |bit| base + bit));
    let (scratch, bytes) = (Scratch::new(), used.collect::<Vec<u8>>());
    scratch.write("plain", Tar::default().file("f", &bytes).end());
    scratch.sh("bzip2 < plain > s");
    assert_eq!(contents(&scratch.open("s"), "f"), bytes);
}

#[test]
fn a_tar_gz_larger_than_the_temporary_directory_reads_whole_and_a_spill_that_does_not_fit_says_so() {
    let scratch = Scratch::new();
    scratch.write("part", text(1, 4 << 20));
    scratch.sh_isolated(
        r#"
        for _ in $(seq 12); do
            cat part
        done > f
        tar c f | pigz -1 > s.tgz
        tar c f | zstd -q -1 > s.tzst
        settle
        tarview ls s.tzst
        mount -t tmpfs -o size=2m none $TMPDIR

        cached exits 2 tarview mount s.tzst n
        said 'No space left' TMPDIR
        test ! -e n

        tarview mount s.tgz m
        cmp f m/f

        exits 2 tarview ls - < <(cat s.tgz)
        said 'No space left'

        tarview cat s.tzst f | cmp - f
        exits 2 tarview cat s.tzst f f
        said 'No space left'
        same "$(ls -A $TMPDIR)" ''
        "#,
    );
}

#[test]
fn one_long_zstd_frame_is_spilled_to_a_private_unlinked_file_and_reads_backwards() {
    let scratch = Scratch::new();
    scratch.write("part", text(1, 1 << 20));
    scratch.sh(r#"
        mkdir d
        for n in $(seq 40); do
            echo $n | cat - part > d/$n
        done
        tar c -C d . | zstd -q -1 > s
        settle

        for pass in command cached; do
            $pass tarview mount --cache-size 1M s m
            last_to_first=$(ls -U m | tac)
            for n in $last_to_first; do
                cmp d/$n m/$n
            done

            spill=$(find "/proc/$(server m)/fd" -lname "$TMPDIR/*")
            same "$(stat -Lc '%h %a' $spill)" '0 600'
            tarview unmount m
        done
    "#);
}

#[test]
fn one_long_zstd_frame_restores_with_room_for_a_spill_and_without() {
    let scratch = Scratch::new();
    scratch.write("part", text(1, 12 << 20));
    scratch.sh_isolated(
        r#"
        mkdir d
        for n in 1 2 3 4; do
            echo $n | cat - part > d/$n
        done
        tar c -C d . | zstd -q -1 > s
        settle

        tarview restore s kept
        diff -r d kept
        tarview diff --no-cache s d

        # A limit on the size of files leaves no room for the spill.
        (
            ulimit -f 20000
            tarview restore --no-cache s limited
            diff -r d limited
        )
        (
            ulimit -f 0
            XDG_CACHE_HOME=$PWD/other tarview diff s d
        )

        # Neither does a small temporary directory.
        mount -t tmpfs -o size=2m none $TMPDIR
        cached tarview restore s from-cache
        diff -r d from-cache
        tarview restore --no-cache s fresh
        diff -r d fresh
        cached tarview diff s d
        "#,
    );
}

#[test]
fn a_sound_stream_that_ends_deep_in_a_long_member_is_refused_with_the_byte() {
    let scratch = Scratch::new();
    scratch.write("s.tar", Tar::default().file("long", vec![7; 40 << 20]).end());
    scratch.sh(r#"
        for codec in 'gzip -1' 'zstd -q' 'lz4 -q'; do
            head -c 30000000 s.tar | $codec > short

            exits 1 tarview check short
            said truncated 'ends at byte 30000000'
        done
    "#);
}

#[test]
fn deflate_blocks_of_every_kind_and_length_are_entered_at_the_right_offset() {
    let scratch = Scratch::new();
    scratch.write("deflate_blocks.py", include_str!("support/deflate_blocks.py"));
    scratch.sh(r#"
        python3 deflate_blocks.py
        settle
        last_to_first=$(seq 0 250000 "$(stat -c %s f)" | tac)

        for archive in default fixed rle; do
            tarview cat $archive f | cmp - f

            # With no room to cache, each step back enters the stream anew, and must do so near the offset.
            cached tarview mount --cache-size 1M $archive m
            pid=$(server m)
            third=$(($(stat -c %s $archive) / 3))
            for offset in $last_to_first; do
                reads_less_than $third $pid same_at $offset f m/f
            done

            # This shows that the count includes what the server reads of the archive.
            fails reads_less_than $third $pid cmp f m/f
            said "process $pid read"
            tarview unmount m
        done
    "#);
}

#[test]
fn check_says_whenever_no_checksum_covered_the_contents() {
    sh(r#"
        seq 9999 > f
        tar cf plain f

        for writer in cat 'zstd -q --no-check' 'xz -C none' 'lz4 -q --no-frame-crc' 'lz4 -q -l'; do
            $writer < plain > s
            exits 0 tarview check s
            said 'no checksum'
            same "$(tarview check --json s | jq .checksummed)" false
        done

        for writer in gzip 'zstd -q' xz bzip2 'lz4 -q' 'lz4 -q --no-frame-crc -BX'; do
            $writer < plain > s
            exits 0 tarview check s
            unsaid 'no checksum'
        done

        head -c 5120 plain | zstd -q > mixed
        tail -c +5121 plain | zstd -q --no-check >> mixed
        for arguments in mixed '--layer plain s'; do
            exits 0 tarview check $arguments
            said 'no checksum'
        done
    "#);
}

#[test]
fn a_stream_that_needs_a_dictionary_is_not_called_damaged() {
    let scratch = Scratch::new();
    scratch.write("text", text(1, 1 << 20));
    scratch.sh(r#"
        tar cf plain text
        zstd -q --train -B4096 text -o dictionary
        zstd -q -D dictionary plain -o s

        exits 1 tarview check s
        said needs-dictionary 'its own tool'
        unsaid damaged
    "#);
}

#[test]
fn a_mount_spills_although_its_temporary_directory_was_relative_and_is_gone() {
    let scratch = Scratch::new();
    scratch.write("part", text(1, 12 << 20));
    scratch.sh(r#"
        mkdir d
        for n in 1 2 3 4; do
            echo $n | cat - part > d/$n
        done
        tar c -C d 1 2 3 4 | zstd -q -1 > s
        tar cf layer.tar -C d 1 2 3 4
        printf '{"rootfs": {"diff_ids": ["sha256:%s"]}}' "$(sha256 layer.tar)" > config.json
        echo '[{"Config": "config.json", "Layers": ["layer.tar"]}]' > manifest.json
        tar c manifest.json config.json layer.tar | zstd -q -1 > image
        settle

        for source in s '--image image'; do
            tarview ls $source
            mkdir relative
            TMPDIR=relative cached tarview mount --cache-size 1M $source m
            rmdir relative

            for n in 4 1 3 2; do
                cmp d/$n m/$n
            done
            tarview unmount m
        done
    "#);
}
