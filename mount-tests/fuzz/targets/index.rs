//! A cache entry with any edits must give what no cache gives.
#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use tarview::{OpenOptions, Snapshot};
use tarview_fuzz::archive::{Tar, text};

struct Sample {
    _directory: tempfile::TempDir,
    archive: PathBuf,
    options: OpenOptions,
    entry: (PathBuf, Vec<u8>),
    truth: Vec<u8>,
}

fn seen(archive: &PathBuf, options: &OpenOptions) -> Vec<u8> {
    tarview_fuzz::packed(&Snapshot::open(archive, options).unwrap()).unwrap()
}

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let (directory, mut tar, mut options) = (tempfile::tempdir().unwrap(), Tar::default(), tarview_fuzz::options());
    // The zeros make it worth caching.
    tar.file("zeros", vec![0; 9 << 20]).pax(&[("SCHILY.xattr.user.k", "v")]).file("/d/text", text(1, 5000));
    tar.symlink("d/link", "/etc").hard_link("d/hard", "d/text").sparse(2, "d/sparse", 9000, &[(512, text(2, 512))]);
    let archive = directory.path().join("s.tar");
    std::fs::write(&archive, tar.end()).unwrap();
    assert!(std::process::Command::new("gzip").arg(&archive).status().unwrap().success());
    (options.cache, options.paths) = (Some(directory.path().join("cache")), vec![b"d".to_vec()]);
    let archive = archive.with_extension("tar.gz");
    let truth = seen(&archive, &options);
    let entry = std::fs::read_dir(directory.path().join("cache")).unwrap().next().unwrap().unwrap().path();
    Sample { entry: (entry.clone(), std::fs::read(entry).unwrap()), _directory: directory, archive, options, truth }
});

libfuzzer_sys::fuzz_target!(|edits: &[u8]| {
    let mut entry = SAMPLE.entry.1.clone();
    for &[low, high, kind, value] in edits.as_chunks().0 {
        let at = usize::from(u16::from_le_bytes([low, high])) % entry.len();
        match kind % 8 {
            0 => entry.truncate(at + 1),
            1 => entry.insert(at, value),
            _ => entry[at] ^= value,
        }
    }
    std::fs::write(&SAMPLE.entry.0, entry).unwrap();
    assert!(seen(&SAMPLE.archive, &SAMPLE.options) == SAMPLE.truth);
});
