//! What the scanner remembers between blocks, and its smallest steps: reading, skipping and counting.

use crate::blob::stream::Stream;
use crate::host::accounts::Accounts;
use crate::model::code::Code;
use crate::model::finding::{Finding, Findings};
use crate::model::limits::{self, Quotas};
use crate::model::member::Member;
use crate::model::record::PackRecord;
use crate::tar::block::{RECORD, SIZE};
use crate::tar::header::Header;
use crate::tar::not_tar::OtherFormat;
use crate::tar::parse_error::ParseError;
use crate::tar::pax::Pax;
use std::io;
use std::ops::Range;

pub const BLOCK: u64 = SIZE as u64;

/// How to scan.
#[derive(Clone, Copy)]
pub struct ScanOptions {
    pub ignore_zeros: bool,
    /// Look for the next sound header after a bad one.
    pub salvage: bool,
    /// A digest shows the stream to be whole, so it needs no end marker, nor padding after its last member.
    /// If it has an end marker, nothing after that is looked at.
    pub has_digest: bool,
    /// The stream is a block device, which goes on after the archive for any length.
    pub is_device: bool,
    pub quotas: Quotas,
}

/// What a scan has learned, besides the members and the findings.
#[derive(Default)]
pub struct Scanned {
    /// The names in ACLs that were looked up.
    pub accounts: Accounts,
    /// The data of each member that too many zeros follow, which may have begun within it.
    pub before_zeros: Vec<Range<u64>>,
    /// What the archive says of itself, and whether its members have owners.
    pub record: PackRecord,
    /// What the stream is, if it is no tar at all.
    pub other_format: Option<OtherFormat>,
    /// Where the stream ended too soon. The caller records this, unless the codec knows the real cause.
    pub early_end: Option<Finding>,
}

/// Why the scanner did not get a member.
pub enum ScanError {
    Parse(ParseError),
    NotTar(OtherFormat),
    Io(io::Error),
}

impl From<ParseError> for ScanError {
    fn from(error: ParseError) -> Self {
        ScanError::Parse(error)
    }
}

impl From<Finding> for ScanError {
    fn from(finding: Finding) -> Self {
        let hint = finding.hint.map(|hint| *hint);
        ScanError::Parse(ParseError { code: finding.code, cause: finding.cause, hint })
    }
}

impl From<io::Error> for ScanError {
    fn from(error: io::Error) -> Self {
        ScanError::Io(error)
    }
}

pub fn fail<T>(code: Code, cause: impl Into<String>) -> Result<T, ScanError> {
    Err(ParseError::new(code, cause).into())
}

/// How much has been read, as the quotas count it.
#[derive(Default)]
pub struct Totals {
    pub members: u64,
    size: u64,
    metadata: u64,
}

/// What the headers before a member's own said about it.
#[derive(Default)]
pub struct Pending {
    /// Where the first of them starts.
    pub offset: Option<u64>,
    pub pax: Option<Box<Pax>>,
    /// Their bytes in all, which the limit is on.
    pub len: u64,
    pub name: Option<Vec<u8>>,
    pub link: Option<Vec<u8>>,
    /// Whether the member is the first after damage, which may have been in a header that extends it.
    pub follows_damage: bool,
    /// Whether the damage surely was in such a header.
    pub is_orphaned: bool,
}

/// An end marker, and what has come since.
#[derive(Default)]
pub struct EndMarker {
    pub offset: u64,
    /// The first bytes after it that are not zeros.
    pub junk: Option<u64>,
    /// The first of those that are not a stale copy of earlier bytes either.
    pub fresh_junk: Option<u64>,
    /// How many bytes of zeros have come after its first block.
    pub zeros: u64,
}

/// Takes a member, and returns whether the scan is to go on.
pub type OnMember<'a> = &'a mut dyn FnMut(&mut Member, &mut Findings) -> bool;

pub struct Scanner<'a> {
    pub stream: &'a mut dyn Stream,
    pub options: ScanOptions,
    pub findings: &'a mut Findings,
    pub on_member: OnMember<'a>,
    pub scanned: Scanned,
    /// The block that was read last.
    pub header: Header,
    /// The member being read. Its name is empty until it is known.
    pub member: Member,
    pub global: Option<Box<Pax>>,
    pub pending: Pending,
    pub totals: Totals,
    /// Sound headers so far, of any type.
    pub headers: u64,
    /// Whether the last of them was a global one.
    pub is_after_global: bool,
    pub end_marker: Option<EndMarker>,
    /// Whether we are past damage, looking for the next header.
    pub is_resyncing: bool,
    /// The name of the last whole member.
    pub previous_path: Vec<u8>,
    /// Where its data lies.
    pub previous_data: Range<u64>,
    /// The parts so far of a record after the end marker.
    pub late_record: Vec<u8>,
}

impl<'a> Scanner<'a> {
    pub fn new(
        stream: &'a mut dyn Stream,
        options: ScanOptions,
        findings: &'a mut Findings,
        on_member: OnMember<'a>,
    ) -> Self {
        Scanner {
            stream,
            options,
            findings,
            on_member,
            scanned: Scanned::default(),
            header: Header([0; SIZE]),
            member: Member::default(),
            global: None,
            pending: Pending::default(),
            totals: Totals::default(),
            headers: 0,
            is_after_global: false,
            end_marker: None,
            is_resyncing: false,
            previous_path: Vec::new(),
            previous_data: 0..0,
            late_record: Vec::new(),
        }
    }

    /// Records a finding that concerns no member.
    pub fn note(&mut self, code: Code, cause: &str, offset: u64) {
        self.findings.push(Finding::new(code, cause).with_offset(offset));
    }

    /// Counts `size` bytes against the quota.
    pub fn count_size(&mut self, size: u64) -> Result<(), ScanError> {
        self.totals.size = self.totals.size.saturating_add(size);
        if self.totals.size > self.options.quotas.size {
            return Err(Finding::too_large(self.options.quotas.size).into());
        }
        Ok(())
    }

    /// Counts `bytes` that a member needs in memory beyond what any member does.
    pub fn count_metadata(&mut self, bytes: u64) -> Result<(), ScanError> {
        self.require_room_for_metadata(bytes)?;
        self.totals.metadata += bytes;
        Ok(())
    }

    pub fn require_room_for_metadata(&self, bytes: u64) -> Result<(), ScanError> {
        if bytes > limits::METADATA - self.totals.metadata {
            let cause =
                format!("long names, xattrs, sparse maps and listings take more than {} bytes", limits::METADATA);
            return fail(Code::QuotaPassed, cause);
        }
        Ok(())
    }

    /// Reads the data of a header that extends another.
    pub fn read_extension(&mut self) -> Result<Vec<u8>, ScanError> {
        let size = self.header.size()?;
        self.pending.len = self.pending.len.saturating_add(size);
        if self.pending.len > limits::PAX {
            let cause = format!("a member's extended headers hold more than {} bytes", limits::PAX);
            return fail(Code::LimitPassed, cause);
        }
        // A long one takes as long to read as a file does.
        self.count_size(size.saturating_sub(RECORD))?;
        let mut bytes = vec![0; size.next_multiple_of(BLOCK) as usize];
        self.read_exact(&mut bytes)?;
        bytes.truncate(size as usize);
        Ok(bytes)
    }

    pub fn read_exact(&mut self, bytes: &mut [u8]) -> Result<(), ScanError> {
        if self.stream.read(bytes)? < bytes.len() {
            return fail(Code::Truncated, "the archive is cut short within a header");
        }
        Ok(())
    }

    /// Passes over `size` bytes of data, and their padding.
    pub fn skip_data(&mut self, size: u64) -> Result<(), ScanError> {
        let padded = size.next_multiple_of(BLOCK);
        let missing = padded - self.stream.skip(padded)?;
        let lacks_only_padding = missing <= padded - size;
        if missing == 0 || (self.options.has_digest && lacks_only_padding) {
            return Ok(());
        }
        let end = self.stream.position();
        let cause = format!("the archive is cut short: it ends at byte {end}, {missing} bytes before this member does");
        fail(Code::Truncated, cause)
    }
}
