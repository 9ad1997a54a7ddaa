//! One pass over a tar stream: every header checked, every size held against the stream's length.

mod end;
mod member;
mod record;

use super::header::{self, Header};
use super::pax::Pax;
use super::{Flaw, not_tar};
use crate::compress::Stream;
use crate::host;
use crate::host::accounts::Accounts;
use crate::model::finding::{Code, Finding, Findings};
use crate::model::limits::{self, Quotas};
use crate::model::member::Member;
use crate::model::path;
use crate::model::record::PackRecord;
use crate::model::tar_block::{self, RECORD, SIZE};
use end::End;
use std::io;
use std::ops::Range;

const BLOCK: u64 = SIZE as u64;

#[derive(Clone, Copy)]
pub struct ScanOptions {
    pub ignore_zeros: bool,
    /// Look for the next sound header after a bad one.
    pub salvage: bool,
    /// A digest shows the stream to be whole, so it needs no end marker, nor padding after its last member.
    /// If it has an end marker, nothing after that is looked at.
    pub vouched_for: bool,
    /// The stream is a block device, which goes on after the archive for any length.
    pub is_device: bool,
    pub quotas: Quotas,
}

/// What a scan has learned, besides the members and the findings.
pub struct Scanned {
    /// The names in ACLs that were looked up.
    pub accounts: Accounts,
    /// The data of each member that too many zeros follow, which may have begun within it.
    pub before_zeros: Vec<Range<u64>>,
    /// What it says of itself, and whether its members have owners.
    pub record: PackRecord,
}

/// How much has been read, as the quotas count it.
#[derive(Default)]
struct Totals {
    members: u64,
    size: u64,
    kept: u64,
}

/// Why the scanner did not get a member.
enum Stop {
    Flaw(Flaw),
    Io(io::Error),
}

impl From<Flaw> for Stop {
    fn from(flaw: Flaw) -> Self {
        Stop::Flaw(flaw)
    }
}

impl From<Finding> for Stop {
    fn from(findings: Finding) -> Self {
        Stop::Flaw(Flaw(findings.code, findings.cause))
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Stop::Io(error)
    }
}

fn stop<T>(code: Code, cause: impl Into<String>) -> Result<T, Stop> {
    Err(Flaw::new(code, cause).into())
}

/// What headers before a member's own said about it.
#[derive(Default)]
struct Pending {
    /// Where the first of them starts.
    offset: Option<u64>,
    pax: Option<Box<Pax>>,
    /// Their bytes in all, which the limit is on.
    len: u64,
    name: Option<Vec<u8>>,
    link: Option<Vec<u8>>,
    /// Whether the member is the first after a flaw, which may have been in a header that extends it; or surely was.
    after_flaw: bool,
    is_orphaned: bool,
}

/// Hands each member of `stream` to `take`, which returns whether to go on. All else that is seen goes to `seen`.
pub fn scan(
    stream: &mut dyn Stream,
    options: ScanOptions,
    findings: &mut Findings,
    mut take: impl FnMut(&mut Member, &mut Findings) -> bool,
) -> io::Result<Scanned> {
    let mut scanner = Scanner {
        stream,
        options,
        findings,
        take: &mut take,
        header: Header([0; SIZE]),
        member: Member::default(),
        global: None,
        pending: Pending::default(),
        totals: Totals::default(),
        headers: 0,
        after_global: false,
        end: None,
        lost: false,
        previous: Vec::new(),
        previous_data: 0..0,
        accounts: Accounts::default(),
        before_zeros: Vec::new(),
        record: PackRecord::default(),
        late_record: Vec::new(),
    };
    scanner.run()?;
    scanner.finish_late_record();
    Ok(Scanned { accounts: scanner.accounts, before_zeros: scanner.before_zeros, record: scanner.record })
}

struct Scanner<'a> {
    stream: &'a mut dyn Stream,
    options: ScanOptions,
    findings: &'a mut Findings,
    take: &'a mut dyn FnMut(&mut Member, &mut Findings) -> bool,
    header: Header,
    /// The member being read. Its name is empty until it is known.
    member: Member,
    global: Option<Box<Pax>>,
    pending: Pending,
    totals: Totals,
    /// Sound headers so far, of any type.
    headers: u64,
    /// Whether the last of them was a global one.
    after_global: bool,
    end: Option<End>,
    /// Whether we are past a flaw, looking for the next header.
    lost: bool,
    /// The name of the last whole member.
    previous: Vec<u8>,
    /// Where its data lies.
    previous_data: Range<u64>,
    accounts: Accounts,
    before_zeros: Vec<Range<u64>>,
    record: PackRecord,
    /// The parts so far of a record after the end marker.
    late_record: Vec<u8>,
}

impl Scanner<'_> {
    fn run(&mut self) -> io::Result<()> {
        let mut first_flaw = None;
        loop {
            let offset = self.stream.position();
            let Flaw(code, mut cause) = match self.step(offset) {
                Ok(true) => continue,
                Ok(false) => break,
                Err(Stop::Io(error)) => return Err(error),
                Err(Stop::Flaw(flaw)) => flaw,
            };
            if self.member.path.is_empty() && !self.previous.is_empty() {
                cause += &format!(
                    " (the last {} is {})",
                    if code == Code::TrailingZeros { "member before them" } else { "sound member" },
                    path::Escaped(&self.previous[..self.previous.len().min(limits::NAME)])
                );
            }
            let findings = Finding::new(code, cause).at(offset);
            let findings = if self.member.path.is_empty() { findings } else { findings.of(&self.member.path) };
            // What starts with no header is not a tar, unless salvage finds one further in.
            if code == Code::NotTar {
                first_flaw = Some(findings)
            } else {
                self.findings.push(findings)
            }
            if code == Code::TrailingZeros && !(self.options.salvage && self.options.ignore_zeros) {
                self.skip_rest()?;
                break;
            }
            if !self.options.salvage || matches!(code, Code::QuotaPassed | Code::Truncated | Code::NoEndMarker) {
                break;
            }
            if code == Code::MembersAfterEnd {
                self.skip_rest()?;
                break;
            }
            let is_orphaned = self.pending.offset.is_some() && code != Code::BadHeader;
            (self.lost, self.end) = (true, None);
            self.pending = Pending { after_flaw: true, is_orphaned, ..Pending::default() };
        }
        if let Some(findings) = first_flaw {
            self.findings.push(if self.headers == 0 {
                findings
            } else {
                Finding::new(Code::BadHeader, "the first header is damaged").at(0)
            });
        }
        Ok(())
    }

    /// Goes to the end of the stream, where the compression's checksum over the members is.
    fn skip_rest(&mut self) -> io::Result<()> {
        let quotas = self.options.quotas;
        if self.stream.skip(quotas.size.saturating_add(1))? > quotas.size {
            self.findings.push(quotas.size_passed());
        }
        Ok(())
    }

    /// Reads one block and what belongs to it. Returns whether to go on.
    fn step(&mut self, offset: u64) -> Result<bool, Stop> {
        self.member.path.clear();
        let count = self.stream.read(&mut self.header.0)?;
        let block = &self.header.0[..count];
        let is_header = tar_block::is_header(block);
        let is_zero = !is_header && host::is_zero(block);
        let is_empty_layer = count == 0 && self.options.vouched_for;
        if offset == 0
            && !self.lost
            && !is_header
            && (count < SIZE || !is_zero)
            && !is_empty_layer
            && let Some(what) = not_tar::describe(block)
        {
            return stop(Code::NotTar, what);
        }
        if self.lost && !is_header {
            return self.count_size(BLOCK).map(|()| count == SIZE);
        }
        self.lost = false;
        // A container runtime stops at the second block of zeros. An eStargz layer has another tar after that.
        if self.end.is_some() && is_zero && self.options.vouched_for {
            return Ok(false);
        }
        if self.end.is_some() && !self.after_end(offset, count, is_header, is_zero)? {
            return Ok(count == SIZE);
        }
        match (count, self.pending.offset) {
            (SIZE, _) if is_header => self.entry(offset),
            (SIZE, _) if !is_zero => stop(Code::BadHeader, "the header's checksum does not match"),
            (SIZE, None) => {
                if std::mem::take(&mut self.after_global) {
                    self.note(Code::VendorHeader, "a global header with no member after it", offset);
                }
                self.end = Some(End::at(offset));
                Ok(true)
            }
            (0, None) if self.options.vouched_for => Ok(false),
            (0, None) => {
                stop(Code::NoEndMarker, "the archive has no end marker, so it may be cut short between members")
            }
            (SIZE, Some(_)) => stop(Code::BadHeader, "zeros stand where the member of an extended header should"),
            (0, Some(_)) => {
                stop(Code::Truncated, "the archive is cut short: an extended header has no member after it")
            }
            _ => stop(Code::Truncated, "the archive is cut short within a header"),
        }
    }

    fn count_size(&mut self, size: u64) -> Result<(), Stop> {
        self.totals.size = self.totals.size.saturating_add(size);
        if self.totals.size > self.options.quotas.size {
            return Err(self.options.quotas.size_passed().into());
        }
        Ok(())
    }

    fn note(&mut self, code: Code, cause: &str, offset: u64) {
        self.findings.push(Finding::new(code, cause).at(offset));
    }

    /// Reads what the sound header at `offset` starts.
    fn entry(&mut self, offset: u64) -> Result<bool, Stop> {
        self.headers += 1;
        // No member needs more than a few headers, so an endless run of them passes the quota too.
        if self.headers / 8 > self.options.quotas.members {
            return Err(self.options.quotas.members_passed().into());
        }
        let flag = self.header.type_flag();
        self.after_global = flag == b'g';
        match flag {
            b'x' | b'X' | b'L' | b'K' => {
                self.pending.offset.get_or_insert(offset);
                let bytes = self.extension()?;
                match flag {
                    b'L' => self.pending.name = Some(header::text(&bytes).to_vec()),
                    b'K' => self.pending.link = Some(header::text(&bytes).to_vec()),
                    _ => {
                        self.pending.pax.get_or_insert_with(|| self.global.clone().unwrap_or_default()).read(&bytes)?
                    }
                }
            }
            b'g' => self.global_header(offset)?,
            // Labels, old GNU renames, Solaris ACLs and attributes, and star's bare inodes.
            b'V' | b'N' | b'A' | b'E' | b'I' => {
                let (code, cause) = if flag == b'V' {
                    (Code::VolumeLabel, "a volume label")
                } else {
                    (Code::VendorHeader, "a vendor's own header")
                };
                self.note(code, cause, offset);
                let pending = if flag == b'A' { None } else { std::mem::take(&mut self.pending).pax };
                let size = pending.and_then(|pax| pax.size).map_or_else(|| self.header.size(), Ok)?;
                self.count_size(size)?;
                self.skip_data(size)?;
            }
            _ => return self.read_member(offset),
        }
        Ok(true)
    }

    fn global_header(&mut self, offset: u64) -> Result<(), Stop> {
        let before = self.pending.len;
        let bytes = self.extension()?;
        self.pending.len = before;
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
        if [&global.path, &global.link].into_iter().flatten().any(|name| name.len() > limits::PATH) {
            return stop(
                Code::LimitPassed,
                format!("a global header holds a name of more than {} bytes", limits::PATH),
            );
        }
        self.global = Some(global);
        Ok(())
    }

    /// The data of a header that extends another.
    fn extension(&mut self) -> Result<Vec<u8>, Stop> {
        let size = self.header.size()?;
        self.pending.len = self.pending.len.saturating_add(size);
        if self.pending.len > limits::PAX {
            return stop(
                Code::LimitPassed,
                format!("a member's extended headers hold more than {} bytes", limits::PAX),
            );
        }
        // A long one takes as long to read as a file does.
        self.count_size(size.saturating_sub(RECORD))?;
        let mut bytes = vec![0; size.next_multiple_of(BLOCK) as usize];
        self.read_exact(&mut bytes)?;
        bytes.truncate(size as usize);
        Ok(bytes)
    }

    fn read_exact(&mut self, bytes: &mut [u8]) -> Result<(), Stop> {
        if self.stream.read(bytes)? < bytes.len() {
            stop(Code::Truncated, "the archive is cut short within a header")
        } else {
            Ok(())
        }
    }

    fn skip_data(&mut self, size: u64) -> Result<(), Stop> {
        let padded = size.next_multiple_of(BLOCK);
        match padded - self.stream.skip(padded)? {
            0 => Ok(()),
            missing if self.options.vouched_for && missing <= padded - size => Ok(()),
            missing => stop(
                Code::Truncated,
                format!(
                    "the archive is cut short: it ends at byte {}, {missing} bytes before this member does",
                    self.stream.position()
                ),
            ),
        }
    }
}
