//! Writing tars block by block, with nothing checked, and contents that differ by offset.

use tar::{EntryType, Header};

pub const MTIME: u64 = 1_700_000_000;

fn numbers(seed: u64) -> impl Iterator<Item = u64> {
    let step = |x: &u64| Some(x.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407));
    std::iter::successors(Some(seed), step).skip(2).map(|x| x >> 32)
}

/// Bytes that do not compress.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    numbers(seed).flat_map(|x| (x as u32).to_le_bytes()).take(len).collect()
}

/// Lines that compress about as source code does.
pub fn text(seed: u64, len: usize) -> Vec<u8> {
    const WORDS: [&str; 8] = ["let", "struct", "return", "offset", "member", "{", "};", "// snapshot"];
    let mut bytes = Vec::with_capacity(len + 64);
    for x in numbers(seed) {
        if bytes.len() >= len {
            break;
        }
        bytes.extend(
            format!(
                "{} {}_{} {}\n",
                WORDS[x as usize % 8],
                WORDS[(x >> 3) as usize % 8],
                (x >> 9) % 5000,
                WORDS[(x >> 6) as usize % 8]
            )
            .bytes(),
        );
    }
    bytes.truncate(len);
    bytes
}

#[derive(Clone, Default)]
pub struct Tar(pub Vec<u8>);

impl Tar {
    /// One header and its data. `edit` may change the header before it gets its checksum.
    pub fn entry(
        &mut self,
        flag: u8,
        name: impl AsRef<[u8]>,
        data: &[u8],
        edit: impl FnOnce(&mut Header),
    ) -> &mut Self {
        let name = name.as_ref();
        if name.len() > 100 {
            self.long(b'L', name);
        }
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len().min(100)].copy_from_slice(&name[..name.len().min(100)]);
        header.set_entry_type(EntryType::new(flag));
        header.set_mode(if flag == b'5' { 0o755 } else { 0o644 });
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(MTIME);
        header.set_size(data.len() as u64);
        edit(&mut header);
        header.set_cksum();
        self.0.extend(header.as_bytes());
        self.0.extend(data);
        self.0.resize(self.0.len().next_multiple_of(512), 0);
        self
    }

    fn long(&mut self, flag: u8, text: &[u8]) {
        self.entry(flag, "././@LongLink", text, |_| {});
    }

    pub fn file(&mut self, name: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> &mut Self {
        self.entry(b'0', name, data.as_ref(), |_| {})
    }

    pub fn dir(&mut self, name: impl AsRef<[u8]>) -> &mut Self {
        self.entry(b'5', name, b"", |_| {})
    }

    fn link(&mut self, flag: u8, name: &str, target: &str) -> &mut Self {
        if target.len() > 100 {
            self.long(b'K', target.as_bytes());
        }
        let short = &target.as_bytes()[..target.len().min(100)];
        self.entry(flag, name, b"", |header| header.as_old_mut().linkname[..short.len()].copy_from_slice(short))
    }

    pub fn symlink(&mut self, name: &str, target: &str) -> &mut Self {
        self.link(b'2', name, target)
    }

    pub fn hard_link(&mut self, name: &str, target: &str) -> &mut Self {
        self.link(b'1', name, target)
    }

    /// A pax header for the next member.
    pub fn pax(&mut self, records: &[(&str, &str)]) -> &mut Self {
        self.records(b'x', records)
    }

    /// A pax header for all members that follow.
    pub fn global(&mut self, records: &[(&str, &str)]) -> &mut Self {
        self.records(b'g', records)
    }

    fn records(&mut self, flag: u8, records: &[(&str, &str)]) -> &mut Self {
        let record = |(key, value): &(&str, &str)| {
            let rest = format!(" {key}={value}\n");
            (rest.len()..)
                .map(|len| (len, format!("{len}{rest}")))
                .find(|(len, record)| record.len() == *len)
                .unwrap()
                .1
        };
        self.entry(flag, "PaxHeader", records.iter().map(record).collect::<String>().as_bytes(), |_| {})
    }

    /// A sparse file in one of GNU's pax formats: 0 for 0.0, 1 for 0.1, and 2 for 1.0.
    pub fn sparse(&mut self, format: u8, name: &str, size: u64, runs: &[(u64, Vec<u8>)]) -> &mut Self {
        let numbers: Vec<String> = runs
            .iter()
            .flat_map(|(at, data)| [*at, data.len() as u64])
            .chain([size, 0])
            .map(|number| number.to_string())
            .collect();
        let (size, mut data) = (size.to_string(), Vec::new());
        match format {
            0 => {
                let map = ["GNU.sparse.offset", "GNU.sparse.numbytes"]
                    .into_iter()
                    .cycle()
                    .zip(numbers.iter().map(String::as_str));
                self.pax(
                    &[("GNU.sparse.size", &*size), ("GNU.sparse.name", name)]
                        .into_iter()
                        .chain(map)
                        .collect::<Vec<_>>(),
                )
            }
            1 => self.pax(&[
                ("GNU.sparse.size", &size),
                ("GNU.sparse.name", name),
                ("GNU.sparse.map", &numbers.join(",")),
            ]),
            _ => {
                data = format!("{}\n{}\n", runs.len() + 1, numbers.join("\n")).into_bytes();
                data.resize(data.len().next_multiple_of(512), 0);
                self.pax(&[
                    ("GNU.sparse.major", "1"),
                    ("GNU.sparse.minor", "0"),
                    ("GNU.sparse.name", name),
                    ("GNU.sparse.realsize", &size),
                ])
            }
        };
        data.extend(runs.iter().flat_map(|(_, data)| data));
        self.file("GNUSparseFile.0/x", data)
    }

    /// The archive, with its end marker.
    pub fn end(&self) -> Vec<u8> {
        [&self.0[..], &[0; 1024]].concat()
    }
}
