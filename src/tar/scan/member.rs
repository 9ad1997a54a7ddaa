//! Putting one member together from its header, the headers that extend it, and its sparse map.

use super::state::{ScanError, Scanner};
use crate::model::code::Code;
use crate::model::finding::Finding;
use crate::model::limits;
use crate::model::member::{Kind, Meta, Time};
use crate::model::path::Escaped;
use crate::tar::block::SIZE;
use crate::tar::pax::Pax;

impl Scanner<'_> {
    /// Reads the member whose own header is at `offset`. Returns whether to go on.
    pub(super) fn read_member(&mut self, offset: u64) -> Result<bool, ScanError> {
        let pending = std::mem::take(&mut self.pending);
        // Most members have no records, and then none are copied.
        let mut records = pending.pax.or_else(|| self.global.clone());
        let mut none = Pax::default();
        let has_records = records.is_some();
        let pax = records.as_deref_mut().unwrap_or(&mut none);
        let header = &self.header;
        let member = &mut self.member;
        match pax.sparse.name.take().or(pax.path.take()).or(pending.name) {
            Some(path) => member.path = path,
            None => header.name_into(&mut member.path),
        }
        let flag = header.type_flag();
        let is_orphaned =
            pending.is_orphaned || (pending.follows_damage && pending.offset.is_none() && header.may_be_stand_in());
        let is_odd = pax.has_empty_name || (matches!(flag, b'0' | b'7') && member.path.ends_with(b"/"));
        let kind = kind_of(flag, &member.path);
        member.hard_link = flag == b'1';
        member.link.clear();
        if member.hard_link || kind == Kind::Symlink {
            member.link.extend_from_slice(pax.link.as_deref().or(pending.link.as_deref()).unwrap_or(header.link()));
        }
        // Links, directories and devices may give a size, but have no data.
        let has_data = flag == b'D' || (kind == Kind::File && !member.hard_link);
        let mut stored = if has_data { pax.size.map_or_else(|| header.size(), Ok)? } else { 0 };
        let device = if matches!(kind, Kind::Char | Kind::Block) { header.device()? } else { (0, 0) };
        member.meta = Meta {
            kind,
            mode: header.mode()?,
            uid: pax.uid.map_or_else(|| header.uid(), Ok)?,
            gid: pax.gid.map_or_else(|| header.gid(), Ok)?,
            mtime: pax.mtime.map_or_else(|| header.mtime().map(|secs| Time { secs, nanos: 0 }), Ok)?,
            size: if kind == Kind::File { stored } else { 0 },
            device: (pax.device.0.unwrap_or(device.0), pax.device.1.unwrap_or(device.1)),
        };
        let has_owner = (member.meta.uid, member.meta.gid) != (0, 0) || pax.names_owner || header.names_owner();
        self.scanned.record.has_owners |= has_owner;
        member.offset = pending.offset.unwrap_or(offset);
        member.xattrs.clear();
        if has_records && let Some(entry) = std::mem::take(&mut pax.xattrs).apply(member, &mut self.scanned.accounts)? {
            let entry = Escaped(&entry[..entry.len().min(limits::NAME)]);
            let cause = format!("the ACL entry {entry} is left out: it is malformed, or this machine has no such name");
            self.findings.push(Finding::new(Code::UnusableAcl, cause).with_member(&member.path).with_offset(offset));
        }
        member.listing = pax.listing.take().filter(|_| kind == Kind::Dir);
        member.extents = None;
        if let Some(text) = pax.record.take() {
            self.count_metadata(text.len() as u64)?;
            self.take_record(&text);
        }
        if has_data
            && kind == Kind::File
            && (flag == b'S' || pax.sparse.size.is_some() || pax.sparse.major.is_some() || !pax.sparse.map.is_empty())
        {
            stored = self.read_sparse_map(std::mem::take(&mut pax.sparse), stored)?;
        }
        self.member.data = self.stream.position();

        self.totals.members += 1;
        if self.totals.members > self.options.quotas.members {
            return Err(Finding::too_many_members(self.options.quotas.members).into());
        }
        self.count_size(self.member.meta.size.max(stored))?;
        if flag == b'D' {
            self.read_listing(std::mem::take(&mut stored))?;
        }
        self.count_metadata(self.member.heap_size().saturating_sub(SIZE) as u64)?;
        let oddity = match flag {
            _ if is_orphaned => {
                Some((Code::BadHeader, "left out: its real name or size may have been in the damaged header"))
            }
            _ if is_odd => Some((Code::VendorHeader, "a header that readers disagree on")),
            _ => oddity_of(flag),
        };
        if let Some((code, cause)) = oddity {
            self.findings.push(Finding::new(code, cause).with_member(&self.member.path).with_offset(offset));
        }
        // The member is taken first, so that salvage has what there is of one that is cut short.
        if flag != b'M' && !is_orphaned && !(self.on_member)(&mut self.member, self.findings) {
            return Ok(false);
        }
        self.skip_data(stored)?;
        self.previous_data = self.member.data..self.member.data + stored;
        std::mem::swap(&mut self.previous_path, &mut self.member.path);
        Ok(true)
    }

    /// Reads the `len` bytes of a dump directory's data. Memory is taken as they come, and not on the header's word.
    fn read_listing(&mut self, len: u64) -> Result<(), ScanError> {
        self.require_room_for_metadata(len)?;
        let mut listing = Vec::new();
        let mut block = [0; SIZE];
        while (listing.len() as u64) < len {
            self.read_exact(&mut block)?;
            listing.extend_from_slice(&block);
        }
        listing.truncate(len as usize);
        self.member.listing = Some(listing);
        Ok(())
    }
}

/// The kind of a member with this type `flag` and this `path`. An unknown type is a file, as POSIX says.
fn kind_of(flag: u8, path: &[u8]) -> Kind {
    match flag {
        b'2' => Kind::Symlink,
        b'3' => Kind::Char,
        b'4' => Kind::Block,
        b'5' | b'D' => Kind::Dir,
        b'6' => Kind::Fifo,
        b'0' | b'\0' | b'7' if path.ends_with(b"/") => Kind::Dir,
        _ => Kind::File,
    }
}

/// What there is to say about a member of an unusual type.
fn oddity_of(flag: u8) -> Option<(Code, &'static str)> {
    match flag {
        b'0'..=b'7' | b'\0' | b'S' => None,
        b'D' => Some((Code::DumpDirectory, "a directory of an incremental dump")),
        b'M' => Some((Code::ContinuedVolume, "the member starts in an earlier volume")),
        _ => Some((Code::VendorHeader, "a member of unknown type, taken as a file")),
    }
}
