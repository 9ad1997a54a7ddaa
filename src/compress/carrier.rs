//! Carriers: the parts of a compressed file that hold bytes of our own, and decode to nothing.

/// The header of a gzip member that has an extra field, and no name or time.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 4, 0, 0, 0, 0, 0, 255];
/// A last DEFLATE block that holds nothing, and the checksum and the length of nothing.
const GZIP_END: [u8; 10] = [3, 0, 0, 0, 0, 0, 0, 0, 0, 0];

#[derive(Clone, Copy)]
pub enum Carrier {
    /// An empty gzip member whose extra field has one subfield, of this name.
    Gzip([u8; 2]),
    /// A skippable zstd frame with this number, from 0 to 15.
    Zstd(u8),
}

impl Carrier {
    /// The most bytes that one holds. Some readers of gzip take no extra field of more than 16,000 bytes.
    pub fn capacity(self) -> usize {
        match self {
            Carrier::Gzip(_) => 15_996,
            Carrier::Zstd(_) => 1 << 30,
        }
    }

    /// What comes before `len` bytes of data.
    pub fn before(self, len: usize) -> Vec<u8> {
        match self {
            Carrier::Gzip(name) => {
                let len = len as u16;
                [&GZIP_HEADER[..], &(len + 4).to_le_bytes(), &name, &len.to_le_bytes()].concat()
            }
            Carrier::Zstd(number) => [[0x50 + number, 0x2a, 0x4d, 0x18], (len as u32).to_le_bytes()].concat(),
        }
    }

    /// What comes after the data.
    pub fn after(self) -> &'static [u8] {
        match self {
            Carrier::Gzip(_) => &GZIP_END,
            Carrier::Zstd(_) => &[],
        }
    }

    /// The bytes that it takes besides its data.
    pub fn overhead(self) -> usize {
        self.before(0).len() + self.after().len()
    }

    pub fn wrap(self, data: &[u8]) -> Vec<u8> {
        [&self.before(data.len()), data, self.after()].concat()
    }
}
