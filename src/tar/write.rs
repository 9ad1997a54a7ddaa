//! Writing headers: POSIX ustar, with pax records only for what does not fit. `docs/formats.md` states the result.

use super::block::{CHECKSUM, SIZE};
use super::pax::{LATE_RECORD_NAME, RECORD_PREFIX};
use crate::model::member::{Kind, Member};
use crate::model::path;
use bstr::ByteSlice;
use std::io::Write;

/// The end of an archive.
pub const END: [u8; 2 * SIZE] = [0; 2 * SIZE];
/// The most of a pack's record that goes in one header. Go and libarchive refuse a pax header of more than 1 MiB.
pub const LONGEST_RECORD: usize = 512 * 1024;
/// The largest numbers that seven and eleven octal digits hold.
const SHORT: u64 = 0o7_777_777;
const LONG: u64 = 0o77_777_777_777;

/// The zeros that follow `len` bytes of data.
pub fn padding(len: u64) -> usize {
    (len.next_multiple_of(SIZE as u64) - len) as usize
}

#[derive(Default)]
struct Records(Vec<u8>);

impl Records {
    fn push(&mut self, key: &[u8], value: &[u8]) {
        // The length counts its own digits.
        let rest = key.len() + value.len() + 3;
        let digits = |number: usize| number.ilog10() as usize + 1;
        let _ = write!(self.0, "{} ", rest + digits(rest + digits(rest)));
        self.0.extend([key, b"=", value, b"\n"].concat());
    }

    /// Appends them as a header of their own.
    fn write(&self, name: &[u8], type_flag: u8, out: &mut Vec<u8>) {
        let size = self.0.len() as u64;
        Fields { name, mode: 0o644, size, ..Fields::default() }.write(type_flag, out);
        out.extend_from_slice(&self.0);
        out.extend_from_slice(&END[..padding(size)]);
    }

    /// Adds a record if `value` is above `most`. Returns what the header's field should hold.
    fn number(&mut self, key: &[u8], value: u64, most: u64) -> u64 {
        if value <= most {
            return value;
        }
        self.push(key, value.to_string().as_bytes());
        0
    }
}

/// Splits a name between ustar's prefix and name fields, with the shortest prefix that will do.
fn split_name(name: &[u8]) -> Option<(&[u8], &[u8])> {
    let Some(earliest) = name.len().checked_sub(101) else { return Some((b"", name)) };
    let slash = earliest + name[earliest..name.len() - 1].find_byte(b'/')?;
    (slash <= 155).then(|| (&name[..slash], &name[slash + 1..]))
}

fn fill(field: &mut [u8], text: &[u8]) {
    let len = text.len().min(field.len());
    field[..len].copy_from_slice(&text[..len]);
}

/// What goes in the fields of one header block.
#[derive(Default)]
struct Fields<'a> {
    prefix: &'a [u8],
    name: &'a [u8],
    link: &'a [u8],
    mode: u32,
    uid: u64,
    gid: u64,
    size: u64,
    mtime: u64,
    device: (u32, u32),
}

/// Writes `value` in octal, with leading zeros, and a NUL in the field's last byte.
fn fill_octal(field: &mut [u8], mut value: u64) {
    let digits = field.len() - 1;
    for digit in field[..digits].iter_mut().rev() {
        *digit = b'0' + (value % 8) as u8;
        value /= 8;
    }
    field[digits] = 0;
}

impl Fields<'_> {
    /// Appends the header block, at the offsets that POSIX gives.
    fn write(&self, type_flag: u8, out: &mut Vec<u8>) {
        let mut block = [0; SIZE];
        fill(&mut block[..100], self.name);
        fill_octal(&mut block[100..108], self.mode.into());
        fill_octal(&mut block[108..116], self.uid);
        fill_octal(&mut block[116..124], self.gid);
        fill_octal(&mut block[124..136], self.size);
        fill_octal(&mut block[136..148], self.mtime);
        block[156] = type_flag;
        fill(&mut block[157..257], self.link);
        fill(&mut block[257..265], b"ustar\x0000");
        fill_octal(&mut block[329..337], self.device.0.into());
        fill_octal(&mut block[337..345], self.device.1.into());
        fill(&mut block[345..500], self.prefix);
        // The checksum counts its own field as spaces.
        block[CHECKSUM].fill(b' ');
        let checksum: u32 = block.iter().copied().map(u32::from).sum();
        fill_octal(&mut block[CHECKSUM], checksum.into());
        out.extend_from_slice(&block);
    }
}

/// The map of GNU's sparse format 1.0, which goes ahead of the data.
fn sparse_map(member: &Member) -> Option<(Vec<u8>, u64)> {
    let extents = member.extents.as_ref()?;
    // GNU tar takes a file's length from the last extent, so one that ends in a hole needs an empty one there.
    let ends_in_hole = extents.last().is_none_or(|last| last.start + last.len < member.meta.size);
    let pairs =
        extents.iter().map(|extent| (extent.start, extent.len)).chain(ends_in_hole.then_some((member.meta.size, 0)));
    let mut map = format!("{}\n", pairs.clone().count()).into_bytes();
    map.extend(pairs.flat_map(|(start, len)| format!("{start}\n{len}\n").into_bytes()));
    map.resize(map.len().next_multiple_of(SIZE), 0);
    Some((map, extents.iter().map(|extent| extent.len).sum()))
}

/// Appends the record of a pack as it goes after the end marker: global headers, and then another end marker.
pub fn late_record(record: &[u8], out: &mut Vec<u8>) {
    for part in record.chunks(LONGEST_RECORD) {
        let mut records = Records::default();
        records.push(b"comment", &[RECORD_PREFIX, part].concat());
        records.write(LATE_RECORD_NAME, b'g', out);
    }
    out.extend(END);
}

/// Appends all that comes before `member`'s data, with a pack's `record` if one is given. The path is normalized, and
/// the member is not a socket.
pub fn header(member: &Member, record: Option<&[u8]>, out: &mut Vec<u8>) {
    let meta = &member.meta;
    let map = sparse_map(member);
    let mut records = Records::default();
    let stand_in;
    let name = if map.is_some() {
        records.push(b"GNU.sparse.major", b"1");
        records.push(b"GNU.sparse.minor", b"0");
        records.push(b"GNU.sparse.name", &member.path);
        records.push(b"GNU.sparse.realsize", meta.size.to_string().as_bytes());
        // A reader that does not know the format must not take the map and the data for the file.
        let (_, base) = path::split(&member.path);
        stand_in = [b"GNUSparseFile.0/", &base[..base.len().min(80)]].concat();
        &stand_in
    } else if meta.kind == Kind::Dir {
        stand_in = [&member.path[..], b"/"].concat();
        &stand_in
    } else {
        &member.path
    };
    let (prefix, short_name) = split_name(name).unwrap_or_else(|| {
        records.push(b"path", name);
        // Cut so that it does not end in a slash, which some readers take for a directory.
        (b"", name[..100].strip_suffix(b"/").unwrap_or(&name[..100]))
    });
    if member.link.len() > 100 {
        records.push(b"linkpath", &member.link);
    }
    // libarchive complains of other bytes than UTF-8 in these records unless it is told.
    if std::str::from_utf8(&records.0).is_err() {
        let names = std::mem::take(&mut records.0);
        records.push(b"hdrcharset", b"BINARY");
        records.0.extend(names);
    }
    let stored =
        if member.hard_link { 0 } else { map.as_ref().map_or(meta.size, |(map, data)| map.len() as u64 + data) };
    let whole_secs = u64::try_from(meta.mtime.secs).ok().filter(|&secs| secs <= LONG);
    let fields = Fields {
        prefix,
        name: short_name,
        link: &member.link,
        mode: meta.mode,
        size: records.number(b"size", stored, LONG),
        uid: records.number(b"uid", meta.uid.into(), SHORT),
        gid: records.number(b"gid", meta.gid.into(), SHORT),
        mtime: whole_secs.unwrap_or(0),
        device: meta.device,
    };
    match (meta.mtime.secs, meta.mtime.nanos) {
        (_, 0) if whole_secs.is_some() => {}
        (secs, 0) => records.push(b"mtime", secs.to_string().as_bytes()),
        (secs @ 0.., nanos) => records.push(b"mtime", format!("{secs}.{nanos:09}").as_bytes()),
        (secs, nanos) => records.push(b"mtime", format!("-{}.{:09}", -(secs + 1), 1_000_000_000 - nanos).as_bytes()),
    }
    for (name, value) in &member.xattrs {
        let escaped = name.iter().flat_map(|byte| match byte {
            b'%' => b"%25",
            b'=' => b"%3D",
            _ => std::slice::from_ref(byte),
        });
        records.push(&b"SCHILY.xattr.".iter().chain(escaped).copied().collect::<Vec<u8>>(), value);
    }
    if let Some(record) = record {
        records.push(b"comment", &[RECORD_PREFIX, record].concat());
    }
    if !records.0.is_empty() {
        records.write(b"PaxHeader", b'x', out);
    }
    let type_flag = match meta.kind {
        _ if member.hard_link => b'1',
        Kind::File => b'0',
        Kind::Dir => b'5',
        Kind::Symlink => b'2',
        Kind::Char => b'3',
        Kind::Block => b'4',
        Kind::Fifo | Kind::Socket => b'6',
    };
    fields.write(type_flag, out);
    out.extend(map.into_iter().flat_map(|(map, _)| map));
}
