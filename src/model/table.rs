//! A flat array that is either in memory or read from the index cache a chunk at a time.
//!
//! Reading on first use is what lets a cached archive open in the same time whatever its size.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The most bytes in one chunk.
const CHUNK: usize = 64 * 1024;

/// Fills the buffer with the table's bytes from an offset, which is the start of a chunk.
pub type Loader = Box<dyn Fn(usize, &mut [u8]) + Send + Sync>;

/// What a table can hold: plain data, for which any bytes are a value.
pub trait Row: Copy + FromBytes + IntoBytes + Immutable {}
impl<T: Copy + FromBytes + IntoBytes + Immutable> Row for T {}

pub enum Table<T> {
    Owned(Vec<T>),
    Stored { len: usize, chunks: Box<[OnceLock<Box<[T]>>]>, load: Loader },
}

impl<T: Row> Table<T> {
    /// Rows in one chunk.
    const ROWS: usize = CHUNK / size_of::<T>();

    fn stored(len: usize, load: Loader) -> Self {
        Table::Stored { len, chunks: (0..len.div_ceil(Self::ROWS)).map(|_| OnceLock::new()).collect(), load }
    }

    pub fn len(&self) -> usize {
        match self {
            Table::Owned(rows) => rows.len(),
            Table::Stored { len, .. } => *len,
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> &T {
        &self.slice(index, 1)[0]
    }

    /// Rows that lie within one chunk, as those from [`push_within_chunk`] do.
    #[inline]
    pub fn slice(&self, start: usize, count: usize) -> &[T] {
        match self {
            Table::Owned(rows) => &rows[start..start + count],
            Table::Stored { .. } if count == 0 => &[],
            Table::Stored { len, chunks, load } => {
                let chunk = start / Self::ROWS;
                let within = start % Self::ROWS;
                let rows = chunks[chunk].get_or_init(|| {
                    let first = chunk * Self::ROWS;
                    let mut rows = vec![T::new_zeroed(); Self::ROWS.min(len - first)];
                    load(first * size_of::<T>(), rows.as_mut_bytes());
                    rows.into()
                });
                &rows[within..within + count]
            }
        }
    }

    /// The first of `rows` for which `is_before` fails, or their end. It must hold for some first part of them only.
    pub fn partition_point(&self, mut rows: Range<usize>, is_before: impl Fn(&T) -> bool) -> usize {
        while !rows.is_empty() {
            let middle = rows.start.midpoint(rows.end);
            if is_before(self.get(middle)) { rows.start = middle + 1 } else { rows.end = middle }
        }
        rows.start
    }

    /// Any run of rows, copied only if it lies in several chunks.
    pub fn rows(&self, start: usize, count: usize) -> Cow<'_, [T]> {
        let is_contiguous = matches!(self, Table::Owned(_)) || start % Self::ROWS + count <= Self::ROWS;
        if is_contiguous { self.slice(start, count).into() } else { self.copy(start, count).into() }
    }

    /// A copy of any run of rows.
    pub fn copy(&self, start: usize, count: usize) -> Vec<T> {
        let mut rows = Vec::with_capacity(count);
        while rows.len() < count {
            let at = start + rows.len();
            rows.extend_from_slice(self.slice(at, (count - rows.len()).min(Self::ROWS - at % Self::ROWS)));
        }
        rows
    }
}

/// A table whatever its rows: what the index cache writes, and puts back.
pub trait Column {
    /// The bytes of each chunk in turn.
    fn chunks(&self) -> Box<dyn Iterator<Item = &[u8]> + '_>;
    /// The chunk that starts `offset` bytes in.
    fn chunk_at(&self, offset: usize) -> &[u8];
    /// The bytes in a row, and in a full chunk.
    fn sizes(&self) -> (usize, usize);
    /// Becomes a table of `rows` rows that `load` reads.
    fn attach(&mut self, rows: usize, load: Loader);
}

impl<T: Row> Column for Table<T> {
    fn chunks(&self) -> Box<dyn Iterator<Item = &[u8]> + '_> {
        Box::new((0..self.len()).step_by(Self::ROWS).map(|row| self.chunk_at(row * size_of::<T>())))
    }

    fn chunk_at(&self, offset: usize) -> &[u8] {
        let row = offset / size_of::<T>();
        self.slice(row, Self::ROWS.min(self.len() - row)).as_bytes()
    }

    fn sizes(&self) -> (usize, usize) {
        (size_of::<T>(), Self::ROWS * size_of::<T>())
    }

    fn attach(&mut self, rows: usize, load: Loader) {
        *self = Table::stored(rows, load);
    }
}

impl<T: Row> Clone for Table<T> {
    fn clone(&self) -> Self {
        Table::Owned(self.copy(0, self.len()))
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table::Owned(Vec::new())
    }
}

/// Appends `text`, which must be shorter than a chunk, so that it does not cross into the next. Returns where it
/// starts.
pub fn push_within_chunk(arena: &mut Vec<u8>, text: &[u8]) -> usize {
    if arena.len() % CHUNK + text.len() > CHUNK {
        arena.resize(arena.len().next_multiple_of(CHUNK), 0);
    }
    arena.extend_from_slice(text);
    arena.len() - text.len()
}

#[cfg(test)]
mod tests {
    use super::*;
    use parking_lot::Mutex;
    use std::sync::Arc;

    #[test]
    fn a_stored_table_loads_only_the_chunks_that_are_used_and_each_once() {
        let loaded = Arc::new(Mutex::new(Vec::new()));
        let log = loaded.clone();
        let load = move |offset: usize, chunk: &mut [u8]| {
            log.lock().push(offset / CHUNK);
            chunk.fill((offset / CHUNK) as u8);
        };
        let table = Table::<u8>::stored(10 * CHUNK, Box::new(load));

        assert_eq!(*table.get(7 * CHUNK), 7);
        assert_eq!(table.copy(8 * CHUNK - 1, 2), [7, 8]);

        assert_eq!(*loaded.lock(), [7, 8]);
    }
}
