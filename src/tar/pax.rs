//! pax extended headers: records of the form `LENGTH KEY=VALUE\n`, which override the header that follows.

use super::header::{self, decimal};
use super::parse_error::ParseError;
use super::xattr_records::XattrRecords;
use crate::model::bytes::is_zero;
use crate::model::code::Code;
use crate::model::member::Time;
use crate::model::path::Escaped;
use bstr::ByteSlice;

/// What starts a pax comment that holds a pack's record. Other readers pass over comments.
pub const RECORD_PREFIX: &[u8] = b"tarview:";
/// The name of a global header after the end marker. It holds what a pack learned too late for its first member.
pub const LATE_RECORD_NAME: &[u8] = b"TarviewRecord";

/// What the records that we know said.
#[derive(Clone, Default)]
pub struct Pax {
    pub path: Option<Vec<u8>>,
    pub link: Option<Vec<u8>>,
    pub size: Option<u64>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub mtime: Option<Time>,
    pub device: (Option<u32>, Option<u32>),
    pub xattrs: XattrRecords,
    /// What a directory of an incremental dump held.
    pub listing: Option<Vec<u8>>,
    /// What a pack says of itself.
    pub record: Option<Vec<u8>>,
    /// Whether it names a user or a group.
    pub names_owner: bool,
    pub sparse: SparseRecords,
    pub label: bool,
    /// To some readers an empty name is the name, and to others no record at all.
    pub has_empty_name: bool,
    /// Whether the archive goes on from an earlier volume.
    pub continued: bool,
}

#[derive(Clone, Default)]
pub struct SparseRecords {
    pub name: Option<Vec<u8>>,
    pub size: Option<u64>,
    pub major: Option<u64>,
    /// Offsets and lengths in turn, for formats 0.0 and 0.1.
    pub map: Vec<u64>,
}

/// A time with an exponent, as Python prints a very small or very large number.
fn time_with_exponent(text: &[u8]) -> Option<Time> {
    let nanos = decimal::<f64>(text).filter(|secs| secs.abs() < i64::MAX as f64)? * 1e9;
    let nanos = nanos.round() as i128;
    let secs = i64::try_from(nanos.div_euclid(1_000_000_000)).ok()?;
    Some(Time { secs, nanos: nanos.rem_euclid(1_000_000_000) as u32 })
}

fn time(text: &[u8]) -> Option<Time> {
    if text.contains(&b'e') || text.contains(&b'E') {
        return time_with_exponent(text);
    }
    let (whole, fraction) = text.find_byte(b'.').map_or((text, &[][..]), |dot| (&text[..dot], &text[dot + 1..]));
    if !fraction.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let secs: i64 = decimal(whole)?;
    let nanos =
        (0..9).fold(0, |nanos, place| nanos * 10 + fraction.get(place).map_or(0, |digit| u32::from(digit - b'0')));
    Some(if text.starts_with(b"-") && nanos > 0 {
        Time { secs: secs.checked_sub(1)?, nanos: 1_000_000_000 - nanos }
    } else {
        Time { secs, nanos }
    })
}

/// Splits off the first record: its key, its value, and the records after it.
fn record(records: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let space = records.find_byte(b' ')?;
    let (record, rest) = records.split_at_checked(decimal(&records[..space])?)?;
    let body = record.get(space + 1..)?.strip_suffix(b"\n")?;
    let equals = body.find_byte(b'=')?;
    Some((&body[..equals], &body[equals + 1..], rest))
}

impl Pax {
    pub fn read(&mut self, mut records: &[u8]) -> Result<(), ParseError> {
        // Some writers count the NULs that pad the block.
        while records.first().is_some_and(|&byte| byte != 0) {
            let (key, value, rest) =
                record(records).ok_or_else(|| ParseError::new(Code::BadPax, "a pax record is malformed"))?;
            self.apply(key, value).ok_or_else(|| {
                ParseError::new(
                    Code::BadPax,
                    format!("the pax record `{}` has a bad value", Escaped(&key[..key.len().min(100)])),
                )
            })?;
            records = rest;
        }
        if is_zero(records) { Ok(()) } else { Err(ParseError::new(Code::BadPax, "a pax record is malformed")) }
    }

    fn apply(&mut self, key: &[u8], value: &[u8]) -> Option<()> {
        /// An empty value takes back what a global header set.
        fn set<T>(field: &mut Option<T>, value: &[u8], parse: impl Fn(&[u8]) -> Option<T>) -> Option<()> {
            *field = if value.is_empty() { None } else { Some(parse(value)?) };
            Some(())
        }
        let name = |value: &[u8]| (!value.contains(&0)).then(|| value.to_vec());
        let id = |value: &[u8]| header::id(decimal(value)?).ok();
        let size = |value: &[u8]| u64::try_from(decimal::<i64>(value)?).ok();
        self.has_empty_name |= value.is_empty() && matches!(key, b"path" | b"linkpath" | b"GNU.sparse.name");
        let sparse = &mut self.sparse;
        match key {
            b"path" => set(&mut self.path, value, name)?,
            b"linkpath" => set(&mut self.link, value, name)?,
            b"size" => set(&mut self.size, value, size)?,
            b"uid" => set(&mut self.uid, value, id)?,
            b"gid" => set(&mut self.gid, value, id)?,
            b"mtime" => set(&mut self.mtime, value, time)?,
            b"SCHILY.devmajor" => set(&mut self.device.0, value, decimal)?,
            b"SCHILY.devminor" => set(&mut self.device.1, value, decimal)?,
            b"GNU.sparse.name" => set(&mut sparse.name, value, name)?,
            b"GNU.sparse.size" | b"GNU.sparse.realsize" => set(&mut sparse.size, value, size)?,
            b"GNU.sparse.major" => set(&mut sparse.major, value, size)?,
            b"GNU.sparse.offset" | b"GNU.sparse.numbytes" => {
                (sparse.map.len().is_multiple_of(2) == (key == b"GNU.sparse.offset")).then_some(())?;
                sparse.map.push(size(value)?);
            }
            b"GNU.sparse.map" if !value.is_empty() => {
                sparse.map = value.split(|&byte| byte == b',').map(size).collect::<Option<_>>()?
            }
            b"uname" | b"gname" => self.names_owner |= !value.is_empty(),
            b"comment" => self.record = value.strip_prefix(RECORD_PREFIX).map(<[u8]>::to_vec),
            b"GNU.volume.label" => self.label = true,
            b"GNU.volume.filename" => self.continued = true,
            b"GNU.dumpdir" => self.listing = Some(value.to_vec()),
            _ => self.xattrs.add(key, value)?,
        }
        Some(())
    }

    /// Drops what makes no sense for every member that follows a global header.
    pub fn keep_global(&mut self) {
        (self.xattrs, self.listing, self.record, self.sparse, self.label, self.continued) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_may_hold_newlines_and_equals_signs() {
        let mut pax = Pax::default();
        pax.read(b"14 path=a\nb=c\n12 uid=1000\n").unwrap();
        assert_eq!((pax.path.as_deref(), pax.uid), (Some(&b"a\nb=c"[..]), Some(1000)));
    }

    #[test]
    fn a_negative_time_counts_its_fraction_backwards() {
        assert_eq!(time(b"-0.25"), Some(Time { secs: -1, nanos: 750_000_000 }));
        assert_eq!(time(b"1.1234567899"), Some(Time { secs: 1, nanos: 123_456_789 }));
    }

    #[test]
    fn a_time_may_have_an_exponent() {
        assert_eq!(time(b"1e-09"), Some(Time { secs: 0, nanos: 1 }));
        assert_eq!(time(b"-2.5e-05"), Some(Time { secs: -1, nanos: 999_975_000 }));
        assert_eq!(time(b"1.7E+9"), Some(Time { secs: 1_700_000_000, nanos: 0 }));
        assert_eq!(time(b"1e400"), None);
    }

    #[test]
    fn malformed_records_are_refused() {
        for records in [
            &b"0 a=b\n"[..],
            b"7 a=b\n",
            b"5 a=b\n",
            b"6 abc\n",
            b"x a=b\n",
            b"11 size=-1\n",
            b"12 path=a\0b\n",
            b"6 a=b\n\0x",
        ] {
            assert!(Pax::default().read(records).is_err(), "{}", Escaped(records));
        }
    }
}
