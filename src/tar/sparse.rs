//! The four GNU formats for sparse files. Each gives offsets and lengths in turn.

use super::header;
use super::parse_error::ParseError;
use crate::model::code::Code;
use crate::model::limits;
use crate::model::member::Extent;

fn bad_map(cause: &str) -> ParseError {
    ParseError::new(Code::BadSparseMap, format!("the sparse map {cause}"))
}

fn check_count(extents: u64) -> Result<(), ParseError> {
    if extents > limits::EXTENTS as u64 {
        Err(ParseError::new(Code::LimitPassed, format!("the sparse map has more than {} extents", limits::EXTENTS)))
    } else {
        Ok(())
    }
}

/// Adds the pairs of an old GNU header, or of a block that continues it.
pub fn read_old(fields: &[u8], map: &mut Vec<u64>) -> Result<(), ParseError> {
    for pair in fields.chunks_exact(24).take_while(|pair| pair[12] != 0) {
        map.extend([
            header::number::<u64>(&pair[..12], "sparse offset")?,
            header::number(&pair[12..], "sparse length")?,
        ]);
    }
    check_count(map.len() as u64 / 2)
}

/// The map of format 1.0, which is lines of decimal numbers ahead of the data: a count, then the pairs.
#[derive(Default)]
pub struct Lines {
    count: Option<u64>,
    line: Vec<u8>,
    pub map: Vec<u64>,
}

impl Lines {
    /// Takes in one block. Returns whether the map is complete.
    pub fn read(&mut self, block: &[u8]) -> Result<bool, ParseError> {
        for &byte in block {
            if byte != b'\n' && self.line.len() <= 20 {
                self.line.push(byte);
                continue;
            }
            let number = header::decimal(&self.line)
                .filter(|_| byte == b'\n')
                .ok_or_else(|| bad_map("holds something that is not a number"))?;
            self.line.clear();
            match self.count {
                Some(_) => self.map.push(number),
                None => self.count = Some(check_count(number).map(|()| number)?),
            }
            if self.count.map(|count| count * 2) == Some(self.map.len() as u64) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The extents of a file of `size` bytes of which `stored` are in the archive, with none empty and no two touching.
pub fn extents(map: &[u64], size: u64, stored: u64) -> Result<Vec<Extent>, ParseError> {
    let (pairs, []) = map.as_chunks() else { return Err(bad_map("has an offset with no length")) };
    check_count(pairs.len() as u64)?;
    let mut extents: Vec<Extent> = Vec::new();
    let mut end = 0;
    let mut total = 0;
    for &[start, len] in pairs {
        if start < end {
            return Err(bad_map("is out of order"));
        }
        end = start
            .checked_add(len)
            .filter(|&end| end <= size)
            .ok_or_else(|| bad_map("goes past the end of the file"))?;
        match extents.last_mut() {
            _ if len == 0 => {}
            Some(last) if last.start + last.len == start => last.len += len,
            _ => extents.push(Extent { start, len, stored: total }),
        }
        total += len;
    }
    if total > stored { Err(bad_map("needs more data than is stored")) } else { Ok(extents) }
}
