//! Opens an archive from a store of one's own, and counts the lines of each file.
//!
//! The store here is a list of files that hold one archive between them, as `split` writes them.
//!
//! ```sh
//! cargo run --no-default-features --example own_blob -- snapshot.tar.gz.aa snapshot.tar.gz.ab
//! ```

use std::error::Error;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::FileExt;
use tarview::{Blob, Kind, OpenOptions, Snapshot, Source};

#[derive(Default)]
struct Parts {
    /// Each part, after the offset at which it starts.
    parts: Vec<(u64, File)>,
    size: u64,
}

impl Blob for Parts {
    fn name(&self) -> &[u8] {
        b"the parts"
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let number = self.parts.partition_point(|&(start, _)| start <= offset) - 1;
        let (start, file) = &self.parts[number];
        // A read may stop short, so it is enough to give what this part has.
        file.read_at(buffer, offset - start)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut blob = Parts::default();
    for path in std::env::args_os().skip(1) {
        let file = File::open(path)?;
        let len = file.metadata()?.len();
        blob.parts.push((blob.size, file));
        blob.size += len;
    }

    let snapshot = Snapshot::open(Source::blob(blob), &OpenOptions::default())?;
    let files: Vec<_> = snapshot.walk().filter(|entry| entry.meta().kind == Kind::File).collect();
    let counts = snapshot.read_many(&files, |_, file| {
        BufReader::new(file).split(b'\n').try_fold(0, |count, line| line.map(|_| count + 1))
    })?;
    for (entry, count) in files.iter().zip(counts) {
        println!("{count:>8} {}", entry.path().escape_ascii());
    }
    Ok(())
}
