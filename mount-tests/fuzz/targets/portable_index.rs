//! A portable index with any edits, sealed with hashes that hold, must not crash. If `check` accepts it, it must be
//! right.
#![no_main]

use std::io::Read;
use std::process::Command;
use std::sync::LazyLock;
use tarview::{Compression, Output, PackOptions, Snapshot, Source, Validation};
use tarview_fuzz::archive::{Tar, text};
use tarview_fuzz::portable_index::{Check, Index, join_zstd, split_zstd};

/// An archive, its index, and what it packs to.
struct Sample {
    archive: Vec<u8>,
    index: Index,
    is_appended: bool,
    truth: Vec<u8>,
}

fn tar(long: usize) -> Vec<u8> {
    let mut tar = Tar::default();
    tar.pax(&[("SCHILY.xattr.user.k", "v")]).file("d/text", text(1, 3000)).file("d/long", text(3, long));
    tar.symlink("d/link", "/etc").hard_link("d/hard", "d/text").sparse(2, "d/sparse", 9000, &[(512, text(2, 512))]);
    tar.end()
}

fn open(bytes: &[u8]) -> Snapshot {
    Snapshot::open(Source::blob(bytes.to_vec()), &tarview_fuzz::options()).unwrap()
}

/// A tar with a file of `long` bytes, after the shell command `compressor`, with an index of its own.
fn compressed(compressor: &str, long: usize) -> Sample {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, tar(long)).unwrap();
    let archive = Command::new("sh").args(["-c", compressor]).stdin(file.reopen().unwrap()).output().unwrap().stdout;
    let mut index = Vec::new();
    tarview::index(Source::blob(archive.clone()), Output::Stream(&mut index), &tarview_fuzz::options()).unwrap();
    let truth = tarview_fuzz::packed(&open(&archive)).unwrap();
    Sample { archive, index: Index::parse(&index), is_appended: false, truth }
}

fn pack() -> Sample {
    let mut options = PackOptions::default();
    options.compression = Compression::Zstd;
    let mut bytes = Vec::new();
    tarview::pack(&open(&tar(100)), Output::Stream(&mut bytes), &options).unwrap();
    let (archive, index) = split_zstd(&bytes);
    let truth = tarview_fuzz::packed(&open(archive)).unwrap();
    Sample { archive: archive.to_vec(), index: Index::parse(index), is_appended: true, truth }
}

static SAMPLES: LazyLock<Vec<Sample>> = LazyLock::new(|| {
    let short = ["cat", "gzip", "zstd", "xz -0 --block-size=4096", "bzip2 -1", "lz4 -B4", "lz4 -l"];
    // These are long enough to have seek points with windows.
    let long = ["gzip -1", "lz4 -BD -B4"];
    let samples = short.map(|command| compressed(command, 100)).into_iter();
    samples.chain(long.map(|command| compressed(command, 900_000))).chain([pack()]).collect()
});

fn change_byte(bytes: &mut [u8], place: usize, value: u8) {
    if !bytes.is_empty() {
        bytes[place % bytes.len()] = value;
    }
}

/// Makes one edit of this `kind` to the member or the seek point with this `number`.
fn edit(index: &mut Index, [kind, number, low, high, value]: [u8; 5]) {
    let place = usize::from(u16::from_le_bytes([low, high]));
    let wide = (place as u64).wrapping_shl(value.into());
    let run = usize::from(number) % index.runs.len();
    let point = usize::from(number) % index.summary.points.len().max(1);
    match (kind % 18, index.summary.points.get_mut(point)) {
        (0, _) => change_byte(&mut index.runs[run].bytes, place, value),
        (1, _) => index.runs[run].edit_header(|header| change_byte(header.as_mut_bytes(), place, value)),
        (2, _) => index.runs[run].gap = wide,
        (3, _) => {
            index.runs[run].gap = wide.checked_next_multiple_of(512).unwrap_or(0);
            index.runs[run].edit_header(|header| header.set_size(wide));
        }
        (4, _) => index.runs[run].bytes.resize(place % 4096, value),
        (5, _) if index.runs.len() > 1 => drop(index.runs.remove(run)),
        (6, _) => {
            let copy = index.runs[run].clone();
            index.runs.insert(place % index.runs.len(), copy);
        }
        (7, _) => change_byte(&mut index.sections[usize::from(number) % 4], place, value),
        (8, _) => index.sections[usize::from(number) % 4].resize(place, value),
        (9, _) => index.summary.codec = value % 7,
        (10, Some(point)) => point.start = wide,
        (11, Some(point)) => point.input_start = wide,
        (12, Some(point)) => point.input_len = wide,
        (13, Some(point)) => point.parameters = wide as u32,
        (14, Some(point)) => point.window = (value.into(), place as u32),
        (15, Some(point)) => {
            point.check = [Check::ByFormat, Check::Stated(wide as u32, 0), Check::Cells(wide as u32)][place % 3].clone()
        }
        (16, Some(point)) => {
            let mut added = point.clone();
            added.start = added.start.wrapping_add(wide);
            index.summary.points.push(added);
        }
        _ => {}
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, edits)) = input.split_first() else { return };
    let sample = &SAMPLES[usize::from(choice) % SAMPLES.len()];
    let edits = &edits.as_chunks().0[..(edits.len() / 5).min(40)];
    let mut index = sample.index.clone();
    edits.iter().for_each(|&one| edit(&mut index, one));
    let sealed = index.seal_after(|summary| {
        for &[_, _, low, high, value] in edits.iter().filter(|edit| edit[0] % 18 == 17) {
            change_byte(summary, u16::from_le_bytes([low, high]).into(), value);
        }
    });

    let mut options = tarview_fuzz::options();
    let file = tempfile::NamedTempFile::new().unwrap();
    let archive = if sample.is_appended {
        Source::blob(join_zstd(&sample.archive, &sealed))
    } else {
        std::fs::write(&file, sealed).unwrap();
        options.index = Some(file.path().into());
        Source::blob(sample.archive.clone())
    };
    let is_accepted = tarview::check(archive.clone(), &options, false).unwrap().accepted;
    options.validation = Validation::Index;
    let opened = Snapshot::open(archive, &options);
    if is_accepted {
        assert!(tarview_fuzz::packed(&opened.unwrap()).unwrap() == sample.truth);
    } else if let Ok(snapshot) = opened {
        for mut file in snapshot.walk().filter_map(|entry| entry.read().ok()) {
            let _ = file.read_to_end(&mut Vec::new());
        }
        let _ = tarview::diff(&snapshot, &snapshot, Default::default());
    }
});
