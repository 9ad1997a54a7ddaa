//! Findings: what is wrong with an input, and where. A finding does not change once it has been recorded.

use super::code::{Code, Severity};
use super::hint::Hint;
use super::limits;
use super::path::Escaped;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

/// One thing that is wrong with an archive, or unusual about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What kind of thing it is.
    pub code: Code,
    /// The member that it concerns, if any.
    pub member: Option<Vec<u8>>,
    /// Where it is in the decompressed stream, if it has a place there.
    pub offset: Option<u64>,
    /// The layer that it is in, counting from 0, where there are layers.
    pub layer: Option<usize>,
    /// The cause, in words.
    pub cause: String,
    /// What would remove the cause, if that is known. [`Code::hint`] says how to open the archive despite it.
    pub hint: Option<Box<Hint>>,
}

impl Finding {
    pub(crate) fn new(code: Code, cause: impl Into<String>) -> Self {
        Finding { code, member: None, offset: None, layer: None, cause: cause.into(), hint: None }
    }

    pub(crate) fn with_offset(self, offset: u64) -> Self {
        Finding { offset: Some(offset), ..self }
    }

    pub(crate) fn with_member(self, member: &[u8]) -> Self {
        // A name can be refused for its length, and is then too long to print as well.
        let shortened = &member[..member.len().min(limits::PATH)];
        Finding { member: Some(shortened.to_vec()), ..self }
    }

    pub(crate) fn with_hint(self, hint: impl Into<Option<Hint>>) -> Self {
        Finding { hint: hint.into().map(Box::new), ..self }
    }

    pub(crate) fn too_many_members(quota: u64) -> Self {
        Finding::new(Code::QuotaPassed, format!("there are more than {quota} members"))
            .with_hint(Hint::RaiseMemberQuota)
    }

    pub(crate) fn too_large(quota: u64) -> Self {
        let cause = format!("the members hold more than {quota} bytes");
        Finding::new(Code::QuotaPassed, cause).with_hint(Hint::RaiseSizeQuota)
    }
}

impl fmt::Display for Finding {
    /// Writes the place and the cause on one line.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut place = Vec::new();
        place.extend(self.layer.map(|layer| format!("layer {layer}")));
        place.extend(self.member.as_ref().map(|member| format!("member {}", Escaped(member))));
        place.extend(self.offset.map(|offset| format!("byte {offset}")));
        if place.is_empty() { f.write_str(&self.cause) } else { write!(f, "{}: {}", place.join(", "), self.cause) }
    }
}

/// What is known of an archive before it is read, and holds for every finding about it.
#[derive(Clone, Debug, Default)]
pub struct Subject {
    /// Which layer the archive is, where there are layers.
    pub layer: Option<usize>,
    /// The likely cause of any error that has no hint of its own.
    pub hint_for_errors: Option<Hint>,
}

/// Findings in the order in which they were made. All are counted, but only the first few of each code are kept.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    most_of_a_code: u64,
    #[serde(skip)]
    subject: Subject,
    list: Vec<Finding>,
    counts: BTreeMap<Code, u64>,
}

impl Findings {
    /// An empty list that will keep at most `most_of_a_code` findings of each code.
    pub fn new(most_of_a_code: u64, subject: Subject) -> Self {
        Findings { most_of_a_code, subject, ..Findings::default() }
    }

    /// An empty list with the same limit and the same subject.
    pub fn empty_copy(&self) -> Self {
        Findings::new(self.most_of_a_code, self.subject.clone())
    }

    /// Records `finding`, along with what is known of the subject.
    pub fn push(&mut self, finding: Finding) {
        let count = self.counts.entry(finding.code).or_default();
        *count += 1;
        if *count > self.most_of_a_code {
            return;
        }
        let is_error = finding.code.severity() == Severity::Error;
        let likely_cause = self.subject.hint_for_errors.clone().filter(|_| is_error);
        let hint = finding.hint.or(likely_cause.map(Box::new));
        self.list.push(Finding { layer: finding.layer.or(self.subject.layer), hint, ..finding });
    }

    /// Adds the findings of `other` after these.
    pub fn append(&mut self, other: Findings) {
        self.list.extend(other.list);
        for (code, count) in other.counts {
            *self.counts.entry(code).or_default() += count;
        }
    }

    /// The same findings, but for those of one `code`.
    pub fn without(mut self, code: Code) -> Self {
        self.counts.remove(&code);
        self.list.retain(|finding| finding.code != code);
        self
    }

    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.list.iter()
    }

    /// How many there are of each code, including those that were not kept.
    pub fn counts(&self) -> &BTreeMap<Code, u64> {
        &self.counts
    }

    pub fn has(&self, code: Code) -> bool {
        self.counts.contains_key(&code)
    }

    /// Whether the archive would be refused without salvage.
    pub fn has_errors(&self) -> bool {
        self.counts.keys().any(|code| code.severity() == Severity::Error)
    }
}
