//! Putting one member together from its header, the headers that extend it, and its sparse map.

use super::{BLOCK, Scanner, Stop, stop};
use crate::model::finding::{Code, Finding};
use crate::model::limits;
use crate::model::member::{Kind, Meta, Time};
use crate::model::path::Escaped;
use crate::model::tar_block::SIZE;
use crate::tar::pax::Pax;
use crate::tar::{Flaw, sparse};

impl Scanner<'_> {
    /// Reads the member whose own header is at `offset`. Returns whether to go on.
    pub(super) fn read_member(&mut self, offset: u64) -> Result<bool, Stop> {
        let pending = std::mem::take(&mut self.pending);
        // Most members have no records, and then none are copied.
        let (mut records, mut none) = (pending.pax.or_else(|| self.global.clone()), Pax::default());
        let has_records = records.is_some();
        let pax = records.as_deref_mut().unwrap_or(&mut none);
        let (header, member) = (&self.header, &mut self.member);
        match pax.sparse.name.take().or(pax.path.take()).or(pending.name) {
            Some(path) => member.path = path,
            None => header.name_into(&mut member.path),
        }
        let flag = header.type_flag();
        let is_orphaned =
            pending.is_orphaned || (pending.after_flaw && pending.offset.is_none() && header.may_be_stand_in());
        let is_odd = pax.has_empty_name || (matches!(flag, b'0' | b'7') && member.path.ends_with(b"/"));
        let kind = match flag {
            b'2' => Kind::Symlink,
            b'3' => Kind::Char,
            b'4' => Kind::Block,
            b'5' | b'D' => Kind::Dir,
            b'6' => Kind::Fifo,
            b'0' | b'\0' | b'7' if member.path.ends_with(b"/") => Kind::Dir,
            _ => Kind::File,
        };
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
        self.record.has_owners |= has_owner;
        member.offset = pending.offset.unwrap_or(offset);
        member.xattrs.clear();
        if has_records && let Some(entry) = std::mem::take(&mut pax.xattrs).apply(member, &mut self.accounts)? {
            let entry = Escaped(&entry[..entry.len().min(limits::NAME)]);
            let cause = format!("the ACL entry {entry} is left out: it is malformed, or this machine has no such name");
            self.findings.push(Finding::new(Code::UnusableAcl, cause).of(&member.path).at(offset));
        }
        member.listing = pax.listing.take().filter(|_| kind == Kind::Dir);
        member.extents = None;
        if let Some(text) = pax.record.take() {
            self.count_kept(text.len() as u64)?;
            self.take_record(&text);
        }
        if has_data
            && kind == Kind::File
            && (flag == b'S' || pax.sparse.size.is_some() || pax.sparse.major.is_some() || !pax.sparse.map.is_empty())
        {
            stored = self.read_sparse_map(std::mem::take(pax), stored)?;
        }
        self.member.data = self.stream.position();

        self.totals.members += 1;
        if self.totals.members > self.options.quotas.members {
            return Err(self.options.quotas.members_passed().into());
        }
        self.count_size(self.member.meta.size.max(stored))?;
        if flag == b'D' {
            self.read_listing(std::mem::take(&mut stored))?;
        }
        self.count_kept(self.member.weight().saturating_sub(SIZE) as u64)?;
        let oddity = match flag {
            _ if is_orphaned => {
                Some((Code::BadHeader, "left out: its real name or size may have been in the damaged header"))
            }
            _ if is_odd => Some((Code::VendorHeader, "a header that readers disagree on")),
            b'0'..=b'7' | b'\0' | b'S' => None,
            b'D' => Some((Code::DumpDirectory, "a directory of an incremental dump")),
            b'M' => Some((Code::ContinuedVolume, "the member starts in an earlier volume")),
            _ => Some((Code::VendorHeader, "a member of unknown type, taken as a file")),
        };
        if let Some((code, cause)) = oddity {
            self.findings.push(Finding::new(code, cause).of(&self.member.path).at(offset));
        }
        // The member is taken first, so that salvage has what there is of one that is cut short.
        if flag != b'M' && !is_orphaned && !(self.take)(&mut self.member, self.findings) {
            return Ok(false);
        }
        self.skip_data(stored)?;
        self.previous_data = self.member.data..self.member.data + stored;
        std::mem::swap(&mut self.previous, &mut self.member.path);
        Ok(true)
    }

    /// Counts `bytes` that a member needs in memory beyond what any member does.
    pub(super) fn count_kept(&mut self, bytes: u64) -> Result<(), Stop> {
        self.require_room_to_keep(bytes)?;
        self.totals.kept += bytes;
        Ok(())
    }

    fn require_room_to_keep(&self, bytes: u64) -> Result<(), Stop> {
        if bytes > limits::METADATA - self.totals.kept {
            let cause =
                format!("long names, xattrs, sparse maps and listings take more than {} bytes", limits::METADATA);
            return stop(Code::QuotaPassed, cause);
        }
        Ok(())
    }

    /// Reads the `len` bytes of a dump directory's data. Memory is taken as they come, and not on the header's word.
    fn read_listing(&mut self, len: u64) -> Result<(), Stop> {
        self.require_room_to_keep(len)?;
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

    /// Gives the member its extents and its real size. Returns how much of the `stored` bytes is left to pass over.
    fn read_sparse_map(&mut self, pax: Pax, mut stored: u64) -> Result<u64, Stop> {
        let mut block = [0; SIZE];
        let (map, size) = match (self.header.type_flag(), pax.sparse.major, pax.sparse.size) {
            (b'S', ..) if self.header.is_ustar() => {
                return stop(Code::BadSparseMap, "the member is in star's own sparse format, which is not supported");
            }
            (b'S', ..) => {
                let (mut map, (fields, mut more)) = (Vec::new(), self.header.sparse_map());
                sparse::read_old(fields, &mut map)?;
                while more {
                    self.read_exact(&mut block)?;
                    sparse::read_old(&block[..504], &mut map)?;
                    more = block[504] != 0;
                    // A block that continues the map and adds nothing to it could do so for ever.
                    if more && block[12] == 0 {
                        return stop(Code::BadSparseMap, "the sparse map has an empty block");
                    }
                }
                (map, self.header.sparse_size()?)
            }
            (_, None | Some(0), Some(size)) => (pax.sparse.map, size),
            (_, Some(1), Some(size)) => {
                let mut lines = sparse::Lines::default();
                loop {
                    stored = stored
                        .checked_sub(BLOCK)
                        .ok_or_else(|| Flaw::new(Code::BadSparseMap, "the sparse map is longer than the member"))?;
                    self.read_exact(&mut block)?;
                    if lines.read(&block)? {
                        break (lines.map, size);
                    }
                }
            }
            _ => return stop(Code::BadSparseMap, "the sparse member has no size, or is in a format that is not known"),
        };
        self.member.extents = Some(sparse::extents(&map, size, stored)?);
        self.member.meta.size = size;
        Ok(stored)
    }
}
