//! Reading what a pack says of itself: in a comment on its first member, and after its end marker.

use super::state::{BLOCK, ScanError, Scanner};
use crate::model::code::Code;
use crate::model::finding::Finding;
use crate::model::record::PackRecord;
use crate::tar::pax::{LATE_RECORD_NAME, Pax};

impl Scanner<'_> {
    pub(super) fn take_record(&mut self, text: &[u8]) {
        match PackRecord::decode(text) {
            Ok(record) => self.scanned.record.merge(record),
            Err(_) => self.findings.push(Finding::new(Code::BadPax, "the record of what the pack left out is damaged")),
        }
    }

    /// Whether the header that was just read starts a part of a record after the end marker.
    pub(super) fn is_at_late_record(&self) -> bool {
        let mut name = Vec::new();
        self.header.name_into(&mut name);
        self.header.type_flag() == b'g' && name == LATE_RECORD_NAME
    }

    pub(super) fn read_late_record(&mut self) -> Result<(), ScanError> {
        let mut pax = Pax::default();
        pax.read(&self.read_extension()?)?;
        self.pending.len = 0;
        let part = pax.record.unwrap_or_default();
        self.count_size(BLOCK)?;
        self.count_metadata(part.len() as u64)?;
        self.late_record.extend(part);
        Ok(())
    }

    pub(super) fn finish_late_record(&mut self) {
        let text = std::mem::take(&mut self.late_record);
        if !text.is_empty() {
            self.take_record(&text);
        }
        let lineage = &self.scanned.record.lineage;
        let is_cut_already = self.scanned.early_end.is_some() || self.findings.has_errors();
        if lineage.base.is_some() && lineage.whiteouts.is_none() && !is_cut_already {
            let cause = "the checkpoint lacks the record that ends it, so it was cut short or added to";
            self.scanned.early_end = Some(Finding::new(Code::Truncated, cause));
        }
    }
}
