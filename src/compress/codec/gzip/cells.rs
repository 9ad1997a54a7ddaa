//! The checksums that the scan takes of its own output, against which searched seek points are held.

use crate::compress::seek_table::CELL;
use crc32fast::Hasher;
use std::mem;

/// Where a cell starts in the output, and its row among the checksums.
#[derive(Clone, Copy)]
pub struct CellPosition {
    pub start: u64,
    pub row: usize,
}

/// Cuts output into cells of [`CELL`] bytes, and takes the CRC-32 of each.
pub struct Cells {
    checksums: Vec<u32>,
    /// The cell that is being filled: its start, its length so far, and its checksum so far.
    start: u64,
    len: usize,
    hasher: Hasher,
}

impl Cells {
    pub fn starting_at(start: u64) -> Cells {
        Cells { checksums: Vec::new(), start, len: 0, hasher: Hasher::new() }
    }

    pub fn current(&self) -> CellPosition {
        CellPosition { start: self.start, row: self.checksums.len() }
    }

    pub fn update(&mut self, mut output: &[u8]) {
        while !output.is_empty() {
            let (part, rest) = output.split_at(output.len().min(CELL - self.len));
            self.hasher.update(part);
            self.len += part.len();
            if self.len == CELL {
                self.end_cell();
            }
            output = rest;
        }
    }

    /// Ends the current cell, even if it is not full. No cell may reach across a seek point.
    pub fn end_cell(&mut self) {
        self.checksums.push(mem::take(&mut self.hasher).finalize());
        self.start += mem::take(&mut self.len) as u64;
    }

    pub fn finish(mut self) -> Vec<u32> {
        self.end_cell();
        self.checksums
    }
}
