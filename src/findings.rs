//! Pure rules: how serious each thing seen is, and what the user can do about it.

use crate::links::{Graph, Resolver, Verdict};
use crate::member::{Kind, Member, SET_ID};
use crate::observation::{Code, Observation, Observations};
use crate::path::{self, Shown};
use crate::tree::Id;
use std::fmt;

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
    pub fn way_on(self) -> Option<&'static str> {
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

impl Observations {
    /// Whether any of them refuses the archive, but for salvage.
    pub fn has_errors(&self) -> bool {
        self.counts.keys().any(|code| code.severity() == Severity::Error)
    }
}

impl fmt::Display for Observation {
    /// The place and the cause, on one line.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = [
            self.layer.map(|layer| format!("layer {layer}")),
            self.member.as_ref().map(|member| format!("member {}", Shown(member))),
            self.offset.map(|offset| format!("byte {offset}")),
        ];
        let place = places.into_iter().flatten().collect::<Vec<_>>().join(", ");
        if place.is_empty() { f.write_str(&self.cause) } else { write!(f, "{place}: {}", self.cause) }
    }
}

/// What strict restorers hold against one member, but for its link's target.
pub fn strict_objections(member: &Member) -> impl Iterator<Item = Observation> + '_ {
    let meta = &member.meta;
    let special = meta.kind.is_special() && !member.hard_link;
    let set_id = meta.kind == Kind::File && meta.mode & SET_ID != 0;
    let objections = [
        member.hard_link.then_some((Code::HardLink, "a hard link")),
        special.then_some((Code::SpecialFile, "a device or a FIFO")),
        set_id.then_some((Code::SetId, "a setuid or setgid file")),
        unportable_name(&member.path).map(|cause| (Code::UnportableName, cause)),
    ];
    objections.into_iter().flatten().map(|(code, cause)| Observation::new(code, cause).of(&member.path))
}

fn unportable_name(name: &[u8]) -> Option<&'static str> {
    let Ok(text) = std::str::from_utf8(name) else { return Some("the name is not UTF-8") };
    let from_top = String::from_utf8_lossy(path::components(name).next().unwrap_or_default());
    if text.contains('\\') {
        Some("the name has a backslash")
    } else if text.contains(char::is_control) {
        Some("the name has a control character")
    } else if from_top.is_empty() && !matches!(text.trim_end_matches('/'), "" | ".") {
        Some("the name is an odd spelling of the top")
    } else if from_top.chars().nth(1) == Some(':') {
        Some("the name starts like a Windows drive")
    } else {
        path::components(name).any(|part| part.len() > 255).then_some("a part of the name is longer than 255 bytes")
    }
}

/// `; --root /ws would resolve absolute links`, if there is such a root.
pub fn root_hint(root: Option<&[u8]>) -> String {
    root.map(|root| format!("; --root {} would resolve absolute links", Shown(root))).unwrap_or_default()
}

/// What is held against a link that leads outside.
pub fn outside_link(graph: &impl Graph, link: Id) -> String {
    let target = graph.target(link);
    // A text that neither starts at the top nor climbs would look harmless.
    let is_indirect =
        target.first().is_some_and(|&first| first != b'/') && !path::components(&target).any(|name| name == b"..");
    format!("the link to {}{} leads outside", Shown(&target), if is_indirect { ", through another link," } else { "" })
}

/// What is held against a link that has to be rebased.
pub fn unportable_link(target: &[u8]) -> String {
    format!("the link to {} is absolute, or climbs out when folded as text", Shown(target))
}

/// What there is to say about the symlink `link`, with no place filled in.
pub fn judge_link(resolver: &mut Resolver, graph: &impl Graph, link: Id) -> Option<Observation> {
    let target = graph.target(link);
    match resolver.verdict(graph, link) {
        Verdict::Inside => None,
        Verdict::Rebased(_) => Some(Observation::new(Code::UnportableLink, unportable_link(&target))),
        Verdict::Outside(_) => Some(Observation::new(Code::OutsideLink, outside_link(graph, link))),
    }
}
