//! Reading the map of a sparse member, wherever its format keeps that.

use super::state::{BLOCK, ScanError, Scanner, fail};
use crate::model::code::Code;
use crate::tar::block::SIZE;
use crate::tar::pax::SparseRecords;
use crate::tar::sparse;

impl Scanner<'_> {
    /// Gives the member its extents and its real size. Returns how much of the `stored` bytes is left to pass over.
    pub(super) fn read_sparse_map(&mut self, records: SparseRecords, mut stored: u64) -> Result<u64, ScanError> {
        let (map, size) = match (self.header.type_flag(), records.major, records.size) {
            (b'S', ..) if self.header.is_ustar() => {
                return fail(Code::BadSparseMap, "the member is in star's own sparse format, which is not supported");
            }
            (b'S', ..) => (self.read_map_in_headers()?, self.header.sparse_size()?),
            (_, None | Some(0), Some(size)) => (records.map, size),
            (_, Some(1), Some(size)) => (self.read_map_in_data(&mut stored)?, size),
            _ => return fail(Code::BadSparseMap, "the sparse member has no size, or is in a format that is not known"),
        };
        self.member.extents = Some(sparse::extents(&map, size, stored)?);
        self.member.meta.size = size;
        Ok(stored)
    }

    /// Reads the old GNU format, in which the map starts in the header and goes on in blocks after that.
    fn read_map_in_headers(&mut self) -> Result<Vec<u64>, ScanError> {
        let mut map = Vec::new();
        let (fields, mut has_more) = self.header.sparse_map();
        sparse::read_old(fields, &mut map)?;
        let mut block = [0; SIZE];
        while has_more {
            self.read_exact(&mut block)?;
            sparse::read_old(&block[..504], &mut map)?;
            has_more = block[504] != 0;
            // A block that continues the map and adds nothing to it could do so for ever.
            if has_more && block[12] == 0 {
                return fail(Code::BadSparseMap, "the sparse map has an empty block");
            }
        }
        Ok(map)
    }

    /// Reads format 1.0, in which the map is the start of the `stored` data.
    fn read_map_in_data(&mut self, stored: &mut u64) -> Result<Vec<u64>, ScanError> {
        let mut lines = sparse::Lines::default();
        let mut block = [0; SIZE];
        loop {
            if *stored < BLOCK {
                return fail(Code::BadSparseMap, "the sparse map is longer than the member");
            }
            *stored -= BLOCK;
            self.read_exact(&mut block)?;
            if lines.read(&block)? {
                return Ok(lines.map);
            }
        }
    }
}
