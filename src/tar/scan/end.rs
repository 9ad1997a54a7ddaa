//! What follows an end marker: padding, a stale record, another archive, or the zeros of a download that stopped.

use super::{BLOCK, Scanner, Stop, stop};
use crate::model::finding::{Code, Finding};
use crate::model::limits;
use crate::model::tar_block::{RECORD, SIZE};

/// An end marker, and what has come since.
pub struct End {
    offset: u64,
    /// The first bytes after it that are not zeros.
    junk: Option<u64>,
    /// The first of those that are not a stale copy either.
    fresh_junk: Option<u64>,
    /// How many bytes of zeros have come after its first block.
    zeros: u64,
}

impl End {
    pub fn at(offset: u64) -> End {
        End { offset, junk: None, fresh_junk: None, zeros: 0 }
    }
}

impl Scanner<'_> {
    /// Looks at a block after an end marker. Returns whether to read it as a member.
    pub(super) fn after_end(
        &mut self,
        offset: u64,
        count: usize,
        is_header: bool,
        is_zero: bool,
    ) -> Result<bool, Stop> {
        if is_header && self.is_at_late_record() {
            return self.read_late_record().map(|()| false);
        }
        let Some(end) = &mut self.end else { return Ok(true) };
        // Old writers fill out the last record with what their buffer held before.
        let in_last_record = offset < (end.offset + 2 * BLOCK).next_multiple_of(RECORD);
        if is_zero {
            end.zeros += count as u64;
        } else {
            let stale = in_last_record && count == SIZE && self.stream.repeats_last_record(&self.header.0)?;
            if is_header && !stale {
                return self.header_after_end().map(|()| true);
            }
            end.junk.get_or_insert(offset);
            end.fresh_junk = end.fresh_junk.or((!stale).then_some(offset));
        }
        // The marker's own second block does not count.
        let has_too_many_zeros = end.zeros > BLOCK + limits::ZEROS && !self.options.is_device;
        match end.junk {
            Some(_) if (count < SIZE || has_too_many_zeros) && self.headers == 0 => {
                return stop(Code::NotTar, "data that starts with zeros, such as a disk image");
            }
            _ if has_too_many_zeros => {
                let cause = format!(
                    "more than {} MiB of zeros follow byte {}, as where a download or a copy stopped",
                    limits::ZEROS >> 20,
                    end.offset
                );
                self.before_zeros.push(std::mem::take(&mut self.previous_data));
                return stop(Code::TrailingZeros, cause);
            }
            Some(junk) if count < SIZE => {
                self.findings.push(Finding::new(Code::TrailingBytes, "other bytes follow the end marker").at(junk))
            }
            _ if !in_last_record => self.count_size(count as u64)?,
            _ => {}
        }
        Ok(false)
    }

    /// Decides whether the scan goes on with a header that follows an end marker.
    fn header_after_end(&mut self) -> Result<(), Stop> {
        let Some(End { offset, fresh_junk, .. }) = self.end.take() else { return Ok(()) };
        if !self.options.ignore_zeros {
            self.header.name_into(&mut self.member.path);
            let cause =
                format!("members follow the end marker at byte {offset}: archives were joined, or a header was zeroed");
            return stop(Code::MembersAfterEnd, cause);
        }
        if let Some(junk) = fresh_junk {
            self.findings.push(Finding::new(Code::BadHeader, "bytes that are no header lie between members").at(junk));
        }
        Ok(())
    }
}
