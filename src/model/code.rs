//! The kinds of finding, and how serious each is.

use super::hint::Hint;
use serde::{Deserialize, Serialize};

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

/// What kind of thing was found. `docs/validation.md` describes each.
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
    MissingBase,
    BadBase,
    BadCheckpoint,
    BadIndex,
    AbsoluteName,
    DuplicateName,
    TrailingBytes,
    BeneathSymlink,
    IncompleteDump,
    UnusableAcl,
    KeptChanging,
    UnusedIndex,
    OutsideLink,
    HardLink,
    SpecialFile,
    VolumeLabel,
    DumpDirectory,
    VendorHeader,
    SetId,
    UnportableLink,
    UnportableName,
    Checkpoint,
}

impl Code {
    /// How serious it is, unless the check is strict.
    pub fn severity(self) -> Severity {
        use Code::*;
        match self {
            AbsoluteName | DuplicateName | TrailingBytes | BeneathSymlink | IncompleteDump | UnusableAcl
            | KeptChanging | UnusedIndex | OutsideLink => Severity::Warning,
            HardLink | SpecialFile | VolumeLabel | DumpDirectory | VendorHeader | SetId | UnportableLink
            | UnportableName | Checkpoint => Severity::Note,
            _ => Severity::Error,
        }
    }

    /// Its stable name, such as `no-end-marker`.
    pub fn name(self) -> String {
        variant_name(self)
    }

    /// Whether an archive with this finding is refused.
    pub(crate) fn refuses(self, salvage: bool) -> bool {
        self.severity() == Severity::Error && !(salvage && self.is_salvageable())
    }

    /// Whether salvage has anything to serve despite it.
    fn is_salvageable(self) -> bool {
        use Code::*;
        !matches!(self, NotTar | QuotaPassed | WindowTooLarge | BadImage | BadCheckpoint | BadIndex)
    }

    /// How to open an archive despite a finding of this kind.
    pub fn hint(self) -> Option<Hint> {
        match self {
            Code::NoEndMarker => Some(Hint::SalvageUnterminated),
            Code::MembersAfterEnd => Some(Hint::IgnoreZeros),
            Code::MissingBase | Code::BadBase => Some(Hint::SalvageCheckpoint),
            Code::BadIndex => Some(Hint::ValidateInFull),
            Code::WindowTooLarge | Code::NeedsDictionary => Some(Hint::DecompressFirst),
            _ if self.severity() == Severity::Error && self.is_salvageable() => Some(Hint::Salvage),
            _ => None,
        }
    }
}

/// The name that serde gives to a variant with no fields.
pub fn variant_name(variant: impl Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        _ => unreachable!("a variant with no fields is serialized as its name"),
    }
}
