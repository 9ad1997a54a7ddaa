//! What a scan saw: facts with a place in the archive. How serious each one is belongs to `findings`.

use super::limits::{self, Quotas};
use super::path::Escaped;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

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
}

impl Finding {
    pub(crate) fn new(code: Code, cause: impl Into<String>) -> Self {
        Finding { code, member: None, offset: None, layer: None, cause: cause.into() }
    }

    pub(crate) fn at(self, offset: u64) -> Self {
        Finding { offset: Some(offset), ..self }
    }

    pub(crate) fn of(self, member: &[u8]) -> Self {
        // A name can be refused for its length, and is then too long to print as well.
        let shortened = &member[..member.len().min(limits::PATH)];
        Finding { member: Some(shortened.to_vec()), ..self }
    }
}

impl Quotas {
    pub(crate) fn members_passed(self) -> Finding {
        Finding::new(
            Code::QuotaPassed,
            format!("there are more than {} members; raise the quota with --max-members", self.members),
        )
    }

    pub(crate) fn size_passed(self) -> Finding {
        Finding::new(
            Code::QuotaPassed,
            format!("the members hold more than {} bytes; raise the quota with --max-size", self.size),
        )
    }
}

/// Findings in the order seen. Only the first few of each code are kept, but all are counted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Findings {
    keep: u64,
    pub list: Vec<Finding>,
    pub counts: BTreeMap<Code, u64>,
}

impl Findings {
    /// Keeps at most `keep` of each code.
    pub fn keeping(keep: u64) -> Self {
        Findings { keep, list: Vec::new(), counts: BTreeMap::new() }
    }

    pub fn push(&mut self, finding: Finding) {
        let count = self.counts.entry(finding.code).or_default();
        *count += 1;
        if *count <= self.keep {
            self.list.push(finding);
        }
    }

    /// Takes over what was seen in one layer, or in the one archive.
    pub fn absorb(&mut self, other: Findings, layer: Option<usize>) {
        self.list.extend(other.list.into_iter().map(|finding| Finding { layer, ..finding }));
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
        self.list.retain(|finding| finding.code != code);
    }
}

/// How serious a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Ordinary, but strict restorers refuse it.
    Note,
    /// The archive is accepted, but the user should know.
    Warning,
    /// The archive is refused.
    Error,
}

impl Severity {
    /// The word for it in messages and JSON.
    pub fn name(self) -> &'static str {
        ["note", "warning", "error"][self as usize]
    }
}

impl Code {
    /// How serious it is, outside `check --strict`.
    pub fn severity(self) -> Severity {
        use Code::*;
        match self {
            AbsoluteName | DuplicateName | TrailingBytes | BeneathSymlink | IncompleteDump | UnusableAcl
            | KeptChanging | OutsideLink => Severity::Warning,
            HardLink | SpecialFile | VolumeLabel | DumpDirectory | VendorHeader | SetId | UnportableLink
            | UnportableName => Severity::Note,
            _ => Severity::Error,
        }
    }

    /// Its stable name, such as `no-end-marker`.
    pub fn name(self) -> String {
        serde_json::to_value(self).ok().and_then(|name| name.as_str().map(String::from)).unwrap_or_default()
    }

    /// Whether an archive with this finding is refused.
    pub(crate) fn refuses(self, salvage: bool) -> bool {
        self.severity() == Severity::Error && !(salvage && self.is_salvageable())
    }

    /// Whether `--salvage` has anything to serve despite it.
    fn is_salvageable(self) -> bool {
        !matches!(self, Code::NotTar | Code::QuotaPassed | Code::WindowTooLarge | Code::BadImage)
    }

    /// What the user can do about an error.
    pub fn hint(self) -> Option<&'static str> {
        match self {
            Code::NoEndMarker => Some("if it is whole, or for the members that are there, use --salvage"),
            Code::MembersAfterEnd => {
                Some("--ignore-zeros reads on, and --salvage serves the members before the marker")
            }
            Code::WindowTooLarge | Code::NeedsDictionary => Some("decompress it with its own tool and pipe that in"),
            _ if self.severity() == Severity::Error && self.is_salvageable() => {
                Some("--salvage serves the sound members")
            }
            _ => None,
        }
    }
}

impl Findings {
    /// Whether any of them refuses the archive, but for salvage.
    pub fn has_errors(&self) -> bool {
        self.counts.keys().any(|code| code.severity() == Severity::Error)
    }
}

impl fmt::Display for Finding {
    /// The place and the cause, on one line.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = [
            self.layer.map(|layer| format!("layer {layer}")),
            self.member.as_ref().map(|member| format!("member {}", Escaped(member))),
            self.offset.map(|offset| format!("byte {offset}")),
        ];
        let place = places.into_iter().flatten().collect::<Vec<_>>().join(", ");
        if place.is_empty() { f.write_str(&self.cause) } else { write!(f, "{place}: {}", self.cause) }
    }
}
