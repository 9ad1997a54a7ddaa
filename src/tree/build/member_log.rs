//! The members of one layer, kept in little memory until the layers below it are in.

use crate::model::member::Member;
use std::io::{self, ErrorKind};

/// A chunk is compressed when it is this long, so a layer of ordinary size never is.
const CHUNK: usize = 1 << 20;

/// Members in the order in which they were pushed. They can be gone through any number of times.
#[derive(Default)]
pub struct MemberLog {
    /// Each full chunk, compressed, or the error with which that failed.
    compressed: Vec<Result<Vec<u8>, ErrorKind>>,
    last_chunk: Vec<u8>,
    has_listings: bool,
}

impl MemberLog {
    pub fn push(&mut self, member: &Member) {
        self.has_listings |= member.listing.is_some();
        postcard::to_io(member, &mut self.last_chunk).expect("a member can be serialized, and a vector written");
        if self.last_chunk.len() >= CHUNK {
            // The library fails only for lack of memory.
            let compressed = zstd::bulk::compress(&self.last_chunk, 1).map_err(|_| ErrorKind::OutOfMemory);
            self.compressed.push(compressed.map(|bytes| bytes.into_boxed_slice().into_vec()));
            self.last_chunk.clear();
        }
    }

    /// Whether any member has the listing of a GNU incremental dump.
    pub fn has_listings(&self) -> bool {
        self.has_listings
    }

    /// Runs `visit` on each member for as long as it returns true. Returns whether it always did.
    pub fn visit_while(&self, mut visit: impl FnMut(&Member) -> io::Result<bool>) -> io::Result<bool> {
        for compressed in &self.compressed {
            let compressed = compressed.as_deref().map_err(|&kind| kind)?;
            let chunk = zstd::stream::decode_all(compressed).map_err(|_| ErrorKind::OutOfMemory)?;
            if !visit_chunk(&chunk, &mut visit)? {
                return Ok(false);
            }
        }
        visit_chunk(&self.last_chunk, &mut visit)
    }

    pub fn visit_all(&self, mut visit: impl FnMut(&Member)) -> io::Result<()> {
        let visit_and_go_on = |member: &Member| {
            visit(member);
            Ok(true)
        };
        self.visit_while(visit_and_go_on).map(drop)
    }
}

fn visit_chunk(mut chunk: &[u8], visit: &mut impl FnMut(&Member) -> io::Result<bool>) -> io::Result<bool> {
    while !chunk.is_empty() {
        let (member, rest) = postcard::take_from_bytes(chunk).map_err(io::Error::other)?;
        if !visit(&member)? {
            return Ok(false);
        }
        chunk = rest;
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_come_back_in_order_and_take_little_room() {
        let mut log = MemberLog::default();
        for number in 0..50_000 {
            log.push(&Member { path: format!("{number:0100}").into(), offset: number, ..Member::default() });
        }

        let mut offsets = Vec::new();
        log.visit_all(|member| offsets.push(member.offset)).unwrap();

        assert_eq!(offsets, (0..50_000).collect::<Vec<_>>());
        assert!(log.compressed.len() >= 4);
        assert!(log.compressed.iter().flatten().all(|chunk| chunk.capacity() < CHUNK / 10));
    }
}
