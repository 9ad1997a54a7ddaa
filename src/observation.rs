//! What a scan saw: facts with a place in the archive. How serious each one is belongs to `findings`.

use crate::limits::Quotas;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What kind of thing was found. `docs/semantics.md` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Code {
    NotTar,
    WindowTooLarge,
    NeedsDictionary,
    BadCompression,
    BadHeader,
    BadPax,
    BadSparseMap,
    Truncated,
    NoEndMarker,
    MembersAfterEnd,
    TrailingZeros,
    ParentInName,
    BeneathNonDirectory,
    ReplacesDirectory,
    BadHardLink,
    ContinuedVolume,
    LimitPassed,
    QuotaPassed,
    BadImage,
    BadDigest,
    AbsoluteName,
    DuplicateName,
    TrailingBytes,
    BeneathSymlink,
    IncompleteDump,
    UnusableAcl,
    KeptChanging,
    OutsideLink,
    HardLink,
    SpecialFile,
    VolumeLabel,
    DumpDirectory,
    VendorHeader,
    SetId,
    UnportableLink,
    UnportableName,
}

/// One thing seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observation {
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
}

impl Observation {
    pub(crate) fn new(code: Code, cause: impl Into<String>) -> Self {
        Observation { code, member: None, offset: None, layer: None, cause: cause.into() }
    }

    pub(crate) fn at(self, offset: u64) -> Self {
        Observation { offset: Some(offset), ..self }
    }

    pub(crate) fn of(self, member: &[u8]) -> Self {
        // A name can be refused for its length, and is then too long to print as well.
        let shortened = &member[..member.len().min(crate::limits::PATH)];
        Observation { member: Some(shortened.to_vec()), ..self }
    }
}

impl Quotas {
    pub(crate) fn members_passed(self) -> Observation {
        Observation::new(
            Code::QuotaPassed,
            format!("there are more than {} members; raise the quota with --max-members", self.members),
        )
    }

    pub(crate) fn size_passed(self) -> Observation {
        Observation::new(
            Code::QuotaPassed,
            format!("the members hold more than {} bytes; raise the quota with --max-size", self.size),
        )
    }
}

/// Observations in the order seen. Only the first few of each code are kept, but all are counted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Observations {
    keep: u64,
    pub list: Vec<Observation>,
    pub counts: BTreeMap<Code, u64>,
}

impl Observations {
    /// Keeps at most `keep` of each code.
    pub fn keeping(keep: u64) -> Self {
        Observations { keep, list: Vec::new(), counts: BTreeMap::new() }
    }

    pub fn push(&mut self, seen: Observation) {
        let count = self.counts.entry(seen.code).or_default();
        *count += 1;
        if *count <= self.keep {
            self.list.push(seen);
        }
    }

    /// Takes over what was seen in one layer, or in the one archive.
    pub fn absorb(&mut self, other: Observations, layer: Option<usize>) {
        self.list.extend(other.list.into_iter().map(|seen| Observation { layer, ..seen }));
        for (code, count) in other.counts {
            *self.counts.entry(code).or_default() += count;
        }
    }

    pub fn has(&self, code: Code) -> bool {
        self.counts.contains_key(&code)
    }

    /// Takes back what a later fact explains.
    pub fn forget(&mut self, code: Code) {
        self.counts.remove(&code);
        self.list.retain(|seen| seen.code != code);
    }
}
