//! What the fuzz targets share. `scripts/fuzz` runs them.

#[allow(dead_code)]
#[path = "../support/archive.rs"]
pub mod archive;
#[path = "../support/portable_index.rs"]
pub mod portable_index;

use std::io::Read;
use tarview::{OpenOptions, Output, PackOptions, Snapshot};

/// No cache, and quotas that keep one run short.
pub fn options() -> OpenOptions {
    let mut options = OpenOptions::default();
    (options.cache, options.quotas.size, options.quotas.members) = (None, 16 << 20, 20_000);
    options
}

pub fn open(bytes: &[u8], options: &OpenOptions) -> tarview::Result<Snapshot> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Snapshot::open(&file, options)
}

/// Opens `bytes` as they are and, if that is refused, with salvage. What is accepted must read whole.
pub fn exercise(bytes: &[u8]) -> Option<Snapshot> {
    let mut options = options();
    let accepted = open(bytes, &options).ok();
    (options.salvage, options.ignore_zeros) = (true, bytes.len() % 2 == 1);
    let salvaged = accepted.is_none().then(|| open(bytes, &options).ok()).flatten();
    for entry in accepted.iter().chain(&salvaged).flat_map(Snapshot::walk) {
        entry.link();
        let read = entry.read().map(|mut file| file.read_to_end(&mut Vec::new()));
        assert!(accepted.is_none() || read.is_err() || read.unwrap().unwrap() as u64 == entry.meta().size);
    }
    accepted
}

/// All that there is to `snapshot`, as bytes.
pub fn packed(snapshot: &Snapshot) -> tarview::Result<Vec<u8>> {
    let (mut bytes, mut options) = (Vec::new(), PackOptions::default());
    (options.preserve, options.threads) = (tarview::Preserve::ALL, Some(1));
    tarview::pack(snapshot, Output::Stream(&mut bytes), &options).map(|_| bytes)
}
