//! One pass over a tar stream, in which every header is checked and every size is held against the stream's length.

mod end;
mod member;
mod record;
mod sparse_map;
pub mod state;

use super::block::{self, SIZE};
use super::parse_error::ParseError;
use super::pax::Pax;
use super::{header, not_tar};
use crate::blob::stream::Stream;
use crate::model::code::Code;
use crate::model::finding::{Finding, Findings};
use crate::model::member::Member;
use crate::model::path::Escaped;
use crate::model::{bytes, limits};
use state::{BLOCK, EndMarker, Pending, ScanError, ScanOptions, Scanned, Scanner, fail};
use std::{io, mem};

/// Hands each member of `stream` to `on_member`, which returns whether to go on. What is wrong goes to `findings`.
pub fn scan(
    stream: &mut dyn Stream,
    options: ScanOptions,
    findings: &mut Findings,
    mut on_member: impl FnMut(&mut Member, &mut Findings) -> bool,
) -> io::Result<Scanned> {
    let mut scanner = Scanner::new(stream, options, findings, &mut on_member);
    scanner.run()?;
    scanner.finish_late_record();
    Ok(scanner.scanned)
}

impl Scanner<'_> {
    fn run(&mut self) -> io::Result<()> {
        let mut other_format = None;
        loop {
            let offset = self.stream.position();
            let code = match self.step(offset) {
                Ok(true) => continue,
                Ok(false) => break,
                Err(ScanError::Io(error)) => return Err(error),
                Err(ScanError::Parse(error)) => self.report(error, offset),
                Err(ScanError::NotTar(format)) => {
                    other_format = Some(format);
                    Code::NotTar
                }
            };
            if !self.recover_from(code)? {
                break;
            }
        }
        // What starts with no header is not a tar, unless salvage has found one further in.
        if self.headers == 0 {
            self.scanned.other_format = other_format;
        } else if other_format.is_some() {
            self.note(Code::BadHeader, "the first header is damaged", 0);
        }
        Ok(())
    }

    /// Makes a finding of an `error` in the block at `offset`, and returns its code.
    fn report(&mut self, error: ParseError, offset: u64) -> Code {
        let ParseError { code, mut cause, hint } = error;
        let member = &self.member.path;
        if member.is_empty() && !self.previous_path.is_empty() {
            let role = if code == Code::TrailingZeros { "member before them" } else { "sound member" };
            let name = Escaped(&self.previous_path[..self.previous_path.len().min(limits::NAME)]);
            cause += &format!(" (the last {role} is {name})");
        }
        let finding = Finding::new(code, cause).with_offset(offset).with_hint(hint);
        let finding = if member.is_empty() { finding } else { finding.with_member(member) };
        match code {
            Code::Truncated | Code::NoEndMarker => self.scanned.early_end = Some(finding),
            _ => self.findings.push(finding),
        }
        code
    }

    /// Gets ready to look for the next header after an error, if the options allow that. Returns whether they do.
    fn recover_from(&mut self, code: Code) -> io::Result<bool> {
        let ScanOptions { salvage, ignore_zeros, .. } = self.options;
        let is_past_the_end = match code {
            Code::TrailingZeros => !(salvage && ignore_zeros),
            Code::MembersAfterEnd => salvage,
            _ => false,
        };
        if is_past_the_end {
            self.skip_rest()?;
            return Ok(false);
        }
        if !salvage || matches!(code, Code::QuotaPassed | Code::Truncated | Code::NoEndMarker) {
            return Ok(false);
        }
        let is_orphaned = self.pending.offset.is_some() && code != Code::BadHeader;
        self.pending = Pending { follows_damage: true, is_orphaned, ..Pending::default() };
        self.is_resyncing = true;
        self.end_marker = None;
        Ok(true)
    }

    /// Goes to the end of the stream, where the compression's checksum over the members is.
    fn skip_rest(&mut self) -> io::Result<()> {
        let quota = self.options.quotas.size;
        if self.stream.skip(quota.saturating_add(1))? > quota {
            self.findings.push(Finding::too_large(quota));
        }
        Ok(())
    }

    /// Reads one block and what belongs to it. Returns whether to go on.
    fn step(&mut self, offset: u64) -> Result<bool, ScanError> {
        self.member.path.clear();
        let count = self.stream.read(&mut self.header.0)?;
        let block = &self.header.0[..count];
        let is_header = block::is_header(block);
        let is_zero = !is_header && bytes::is_zero(block);
        if offset == 0 && !self.is_resyncing && !is_header {
            let is_empty_archive = (count == SIZE && is_zero) || (count == 0 && self.options.has_digest);
            if !is_empty_archive && let Some(format) = not_tar::describe(block) {
                return Err(ScanError::NotTar(format));
            }
        }
        if self.is_resyncing && !is_header {
            self.count_size(BLOCK)?;
            return Ok(count == SIZE);
        }
        self.is_resyncing = false;
        // A container runtime stops at the second block of zeros. An eStargz layer has another tar after that.
        if self.end_marker.is_some() && is_zero && self.options.has_digest {
            return Ok(false);
        }
        if self.end_marker.is_some() && !self.after_end(offset, count, is_header, is_zero)? {
            return Ok(count == SIZE);
        }
        match (count, self.pending.offset) {
            (SIZE, _) if is_header => self.read_entry(offset),
            (SIZE, _) if !is_zero => fail(Code::BadHeader, "the header's checksum does not match"),
            (SIZE, None) => {
                if mem::take(&mut self.is_after_global) {
                    self.note(Code::VendorHeader, "a global header with no member after it", offset);
                }
                self.end_marker = Some(EndMarker { offset, ..EndMarker::default() });
                Ok(true)
            }
            (0, None) if self.options.has_digest => Ok(false),
            (0, None) => {
                fail(Code::NoEndMarker, "the archive has no end marker, so it may be cut short between members")
            }
            (SIZE, Some(_)) => fail(Code::BadHeader, "zeros stand where the member of an extended header should"),
            (0, Some(_)) => {
                fail(Code::Truncated, "the archive is cut short: an extended header has no member after it")
            }
            _ => fail(Code::Truncated, "the archive is cut short within a header"),
        }
    }

    /// Reads what the sound header at `offset` starts. Returns whether to go on.
    fn read_entry(&mut self, offset: u64) -> Result<bool, ScanError> {
        self.headers += 1;
        // No member needs more than a few headers, so an endless run of them passes the quota too.
        if self.headers / 8 > self.options.quotas.members {
            return Err(Finding::too_many_members(self.options.quotas.members).into());
        }
        let flag = self.header.type_flag();
        self.is_after_global = flag == b'g';
        match flag {
            b'x' | b'X' | b'L' | b'K' => self.read_extended_header(offset)?,
            b'g' => self.read_global_header(offset)?,
            // Labels, old GNU renames, Solaris ACLs and attributes, and star's bare inodes.
            b'V' | b'N' | b'A' | b'E' | b'I' => self.skip_vendor_header(offset)?,
            _ => return self.read_member(offset),
        }
        Ok(true)
    }

    /// Reads a long name, a long link or pax records, which are about the member that follows.
    fn read_extended_header(&mut self, offset: u64) -> Result<(), ScanError> {
        self.pending.offset.get_or_insert(offset);
        let bytes = self.read_extension()?;
        match self.header.type_flag() {
            b'L' => self.pending.name = Some(header::text(&bytes).to_vec()),
            b'K' => self.pending.link = Some(header::text(&bytes).to_vec()),
            _ => {
                let pax = self.pending.pax.get_or_insert_with(|| self.global.clone().unwrap_or_default());
                pax.read(&bytes)?;
            }
        }
        Ok(())
    }

    fn skip_vendor_header(&mut self, offset: u64) -> Result<(), ScanError> {
        let flag = self.header.type_flag();
        if flag == b'V' {
            self.note(Code::VolumeLabel, "a volume label", offset);
        } else {
            self.note(Code::VendorHeader, "a vendor's own header", offset);
        }
        // A Solaris ACL is about the next member, as the pending headers are.
        let pax = if flag == b'A' { None } else { mem::take(&mut self.pending).pax };
        let size = match pax.and_then(|pax| pax.size) {
            Some(size) => size,
            None => self.header.size()?,
        };
        self.count_size(size)?;
        self.skip_data(size)
    }

    fn read_global_header(&mut self, offset: u64) -> Result<(), ScanError> {
        let pending_len = self.pending.len;
        let bytes = self.read_extension()?;
        self.pending.len = pending_len;
        // As in GNU tar, each global header takes the place of the one before it.
        let mut global = Box::<Pax>::default();
        global.read(&bytes)?;
        if global.label {
            self.note(Code::VolumeLabel, "a volume label", offset);
        }
        if global.continued {
            self.note(Code::ContinuedVolume, "the archive is a later volume of a set", offset);
        }
        global.keep_global();
        // These are copied for each member that follows.
        if global.path.iter().chain(&global.link).any(|name| name.len() > limits::PATH) {
            let cause = format!("a global header holds a name of more than {} bytes", limits::PATH);
            return fail(Code::LimitPassed, cause);
        }
        self.global = Some(global);
        Ok(())
    }
}
