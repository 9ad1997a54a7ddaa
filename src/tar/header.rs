//! The fields of one header block, in every dialect.

use super::block::{SIZE, parse_number};
use super::parse_error::ParseError;
use crate::model::code::Code;
use bstr::ByteSlice;
use std::ops::Range;

pub struct Header(pub [u8; SIZE]);

/// `field` up to its first NUL.
pub fn text(field: &[u8]) -> &[u8] {
    &field[..field.find_byte(0).unwrap_or(field.len())]
}

/// A numeric field that must fit `T`.
pub fn number<T: TryFrom<i64>>(field: &[u8], name: &str) -> Result<T, ParseError> {
    let value = parse_number(field).and_then(|value| T::try_from(value).ok());
    value.ok_or_else(|| ParseError::new(Code::BadHeader, format!("the header's {name} is not a number in range")))
}

impl Header {
    fn number<T: TryFrom<i64>>(&self, field: Range<usize>, name: &str) -> Result<T, ParseError> {
        number(&self.0[field], name)
    }

    pub fn type_flag(&self) -> u8 {
        self.0[156]
    }

    /// Only under this magic are the bytes from 345 on a prefix of the name. GNU keeps times and a sparse map there.
    pub fn is_ustar(&self) -> bool {
        &self.0[257..263] == b"ustar\0"
    }

    pub fn name_into(&self, name: &mut Vec<u8>) {
        let prefix = if self.is_ustar() { text(&self.0[345..500]) } else { b"" };
        name.extend_from_slice(prefix);
        if !prefix.is_empty() {
            name.push(b'/');
        }
        name.extend_from_slice(text(&self.0[..100]));
    }

    pub fn link(&self) -> &[u8] {
        text(&self.0[157..257])
    }

    /// Whether the name or the link looks as writers make it when the real one is in an extended header.
    pub fn may_be_stand_in(&self) -> bool {
        text(&self.0[..100]).len() >= 99 || self.link().len() >= 99 || self.0.contains_str("GNUSparseFile")
    }

    pub fn mode(&self) -> Result<u32, ParseError> {
        Ok((self.number::<i64>(100..108, "mode")? & 0o7777) as u32)
    }

    pub fn uid(&self) -> Result<u32, ParseError> {
        id(self.number(108..116, "owner")?)
    }

    pub fn gid(&self) -> Result<u32, ParseError> {
        id(self.number(116..124, "group")?)
    }

    /// Whether it has the name of a user or a group. The oldest format has no fields for them.
    pub fn names_owner(&self) -> bool {
        self.0[257..].starts_with(b"ustar") && (self.0[265] != 0 || self.0[297] != 0)
    }

    pub fn size(&self) -> Result<u64, ParseError> {
        self.number(124..136, "size")
    }

    pub fn mtime(&self) -> Result<i64, ParseError> {
        self.number(136..148, "time")
    }

    pub fn device(&self) -> Result<(u32, u32), ParseError> {
        Ok((self.number(329..337, "major number")?, self.number(337..345, "minor number")?))
    }

    /// An old GNU sparse header's own part of the map, and whether a block with more follows.
    pub fn sparse_map(&self) -> (&[u8], bool) {
        (&self.0[386..482], self.0[482] != 0)
    }

    pub fn sparse_size(&self) -> Result<u64, ParseError> {
        self.number(483..495, "sparse size")
    }
}

/// An owner or group. Systems whose `nobody` is -2 store it so.
pub fn id(value: i64) -> Result<u32, ParseError> {
    let id = u32::try_from(value).ok().or_else(|| i32::try_from(value).ok().map(i32::cast_unsigned));
    id.ok_or_else(|| ParseError::new(Code::BadHeader, format!("the owner or group {value} does not fit 32 bits")))
}

/// A number as pax records and sparse maps write it.
pub fn decimal<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    std::str::from_utf8(text).ok()?.parse().ok()
}
