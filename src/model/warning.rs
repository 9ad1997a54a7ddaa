//! Warnings: what a job changed, left out or found changing, before it went on.

use super::acl;
use super::code::variant_name;
use super::hint::Hint;
use super::path::Escaped;
use serde::Serialize;
use std::{fmt, io};

/// What a [`Warning`] is about. Its `Display` gives the stable name that JSON has, such as `special-file`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum WarningCode {
    /// An ACL was dropped.
    Acl,
    /// A file's capabilities were dropped.
    Capability,
    /// A file changed between being listed and being opened.
    Changed,
    /// The directory that was replaced holds the current directory.
    CurrentDirectory,
    /// An absolute link ends at no member.
    DanglingLink,
    /// A file grew while it was read.
    Grew,
    /// A hard link became a copy.
    HardLink,
    /// Holes were written as zeros.
    Holes,
    /// A directory that has to stay has the member's name.
    InTheWay,
    /// The snapshot is a chain of incremental dumps that lacks files.
    IncompleteDump,
    /// A file changed each time that it was read.
    KeptChanging,
    /// A mode could not be restored.
    Mode,
    /// Something is mounted where the member belongs.
    MountPoint,
    /// A mode was narrowed, so that nobody gains access.
    Narrowed,
    /// The destination keeps something else in place of the member's directory.
    NotADirectory,
    /// The path was left out when the snapshot was packed.
    NotInSnapshot,
    /// The destination cannot hold a member of this kind.
    NotPermitted,
    /// An entry that the snapshot lacks could not be removed.
    NotRemoved,
    /// The tree that was replaced could not be deleted.
    OldTree,
    /// A link leads outside.
    OutsideLink,
    /// The snapshot is read from this path, so it was left alone.
    OwnSource,
    /// An owner could not be restored.
    Owner,
    /// A link got a relative text in place of its stored one.
    Rebased,
    /// The archive is damaged, so members may be missing.
    Salvaged,
    /// Setuid and setgid bits were cleared.
    SetId,
    /// A file was left out because it kept changing.
    Skipped,
    /// A device, a FIFO or a socket was left out.
    SpecialFile,
    /// A time could not be restored.
    Time,
    /// A file or a directory could not be read.
    Unreadable,
    /// A file was deleted before it could be read.
    Vanished,
    /// An xattr was dropped.
    Xattr,
}

impl fmt::Display for WarningCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&variant_name(self))
    }
}

/// Something that a job left out, changed, or found changing, before it went on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// The member, or `.` for the top.
    pub path: Vec<u8>,
    /// What happened.
    pub code: WarningCode,
    /// The same in a sentence.
    pub message: String,
    /// Whether the result lacks something that the caller asked for.
    pub is_exception: bool,
    /// What would have avoided it, if anything.
    pub hint: Option<Hint>,
}

impl Warning {
    /// A warning about something that the caller asked for, or had to expect.
    pub(crate) fn note(path: &[u8], code: WarningCode, message: impl Into<String>) -> Self {
        let path = if path.is_empty() { b"." } else { path };
        Warning { path: path.to_vec(), code, message: message.into(), is_exception: false, hint: None }
    }

    /// A warning that the result is incomplete.
    pub(crate) fn exception(path: &[u8], code: WarningCode, message: impl Into<String>) -> Self {
        Warning { is_exception: true, ..Warning::note(path, code, message) }
    }

    pub(crate) fn with_hint(self, hint: impl Into<Option<Hint>>) -> Self {
        Warning { hint: hint.into(), ..self }
    }

    pub(crate) fn rebased(path: &[u8], stored: &[u8], text: &[u8]) -> Self {
        let message = format!("the link to {} now says {}", Escaped(stored), Escaped(text));
        Warning::note(path, WarningCode::Rebased, message)
    }

    /// Says that the xattr `name` is not kept. Every file on an SELinux system has a label, so that goes unsaid.
    pub(crate) fn dropped_xattr(path: &[u8], name: &[u8]) -> Option<Self> {
        let (code, what) = match name {
            b"security.selinux" => return None,
            b"security.capability" => (WarningCode::Capability, "its capabilities are".into()),
            _ if acl::is_acl(name) => (WarningCode::Acl, "its ACL is".into()),
            _ => (WarningCode::Xattr, format!("its xattr {} is", Escaped(name))),
        };
        Some(Warning::note(path, code, format!("{what} dropped")).with_hint(Hint::PreserveXattrs))
    }

    pub(crate) fn set_id(path: &[u8]) -> Self {
        Warning::note(path, WarningCode::SetId, "its setuid and setgid bits are cleared")
    }

    pub(crate) fn narrowed(path: &[u8], from: u32, to: u32) -> Self {
        let cause = "so that nobody gains by the loss of its owner, group or ACL";
        Warning::note(path, WarningCode::Narrowed, format!("its mode is narrowed from {from:o} to {to:o}, {cause}"))
    }

    /// Says that a member is left out because the host would not give it.
    pub(crate) fn unreadable(path: &[u8], error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Warning::exception(path, WarningCode::Vanished, "left out: it vanished"),
            _ => Warning::exception(path, WarningCode::Unreadable, format!("left out: {error}")),
        }
    }
}
