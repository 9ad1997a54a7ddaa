//! What follows an end marker: padding, a stale record, another archive, or the zeros of a download that stopped.

use super::state::{BLOCK, EndMarker, ScanError, Scanner, fail};
use crate::blob::stream::{LOOK_BACK, Stream};
use crate::model::code::Code;
use crate::model::limits;
use crate::tar::block::{RECORD, SIZE};
use crate::tar::not_tar;
use std::io;

impl Scanner<'_> {
    /// Looks at a block after an end marker. Returns whether to read it as a member.
    pub(super) fn after_end(
        &mut self,
        offset: u64,
        count: usize,
        is_header: bool,
        is_zero: bool,
    ) -> Result<bool, ScanError> {
        if is_header && self.is_at_late_record() {
            return self.read_late_record().map(|()| false);
        }
        let Some(end) = &mut self.end_marker else { return Ok(true) };
        // Old writers fill out the last record with what their buffer held before.
        let in_last_record = offset < (end.offset + 2 * BLOCK).next_multiple_of(RECORD);
        if is_zero {
            end.zeros += count as u64;
        } else {
            let stale = in_last_record && count == SIZE && repeats_last_record(self.stream, &self.header.0)?;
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
                return Err(ScanError::NotTar(not_tar::STARTS_WITH_ZEROS));
            }
            _ if has_too_many_zeros => {
                let cause = format!(
                    "more than {} MiB of zeros follow byte {}, as where a download or a copy stopped",
                    limits::ZEROS >> 20,
                    end.offset
                );
                self.scanned.before_zeros.push(std::mem::take(&mut self.previous_data));
                return fail(Code::TrailingZeros, cause);
            }
            Some(junk) if count < SIZE => self.note(Code::TrailingBytes, "other bytes follow the end marker", junk),
            _ if !in_last_record => self.count_size(count as u64)?,
            _ => {}
        }
        Ok(false)
    }

    /// Decides whether the scan goes on with a header that follows an end marker.
    fn header_after_end(&mut self) -> Result<(), ScanError> {
        let Some(EndMarker { offset, fresh_junk, .. }) = self.end_marker.take() else { return Ok(()) };
        if !self.options.ignore_zeros {
            self.header.name_into(&mut self.member.path);
            let cause =
                format!("members follow the end marker at byte {offset}: archives were joined, or a header was zeroed");
            return fail(Code::MembersAfterEnd, cause);
        }
        if let Some(junk) = fresh_junk {
            self.note(Code::BadHeader, "bytes that are no header lie between members", junk);
        }
        Ok(())
    }
}

/// Whether `block`, which was the last read from `stream`, is a copy of the block one record before it.
fn repeats_last_record(stream: &mut dyn Stream, block: &[u8; SIZE]) -> io::Result<bool> {
    const DISTANCE: usize = RECORD as usize + SIZE;
    const { assert!(DISTANCE <= LOOK_BACK) };
    let earlier = stream.look_back(DISTANCE)?;
    Ok(earlier.len() == DISTANCE && earlier.starts_with(block))
}
