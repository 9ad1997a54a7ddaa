//! What can be held against a member or a link, in words.

use super::Id;
use super::links::{Graph, Resolver, Verdict};
use crate::model::finding::{Code, Finding};
use crate::model::member::{Kind, Member, SET_ID};
use crate::model::path::{self, Escaped};

/// What strict restorers hold against one member, but for its link's target.
pub fn strict_objections(member: &Member) -> impl Iterator<Item = Finding> + '_ {
    let meta = &member.meta;
    let special = meta.kind.is_special() && !member.hard_link;
    let set_id = meta.kind == Kind::File && meta.mode & SET_ID != 0;
    let objections = [
        member.hard_link.then_some((Code::HardLink, "a hard link")),
        special.then_some((Code::SpecialFile, "a device or a FIFO")),
        set_id.then_some((Code::SetId, "a setuid or setgid file")),
        unportable_name(&member.path).map(|cause| (Code::UnportableName, cause)),
    ];
    objections.into_iter().flatten().map(|(code, cause)| Finding::new(code, cause).of(&member.path))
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
    root.map(|root| format!("; --root {} would resolve absolute links", Escaped(root))).unwrap_or_default()
}

/// What is held against a link that leads outside.
pub fn outside_link(graph: &impl Graph, link: Id) -> String {
    let target = graph.target(link);
    // A text that neither starts at the top nor climbs would look harmless.
    let is_indirect =
        target.first().is_some_and(|&first| first != b'/') && !path::components(&target).any(|name| name == b"..");
    format!(
        "the link to {}{} leads outside",
        Escaped(&target),
        if is_indirect { ", through another link," } else { "" }
    )
}

/// What is held against a link that has to be rebased.
pub fn unportable_link(target: &[u8]) -> String {
    format!("the link to {} is absolute, or climbs out when folded as text", Escaped(target))
}

/// What there is to say about the symlink `link`, with no place filled in.
pub fn judge_link(resolver: &mut Resolver, graph: &impl Graph, link: Id) -> Option<Finding> {
    let target = graph.target(link);
    match resolver.verdict(graph, link) {
        Verdict::Inside => None,
        Verdict::Rebased(_) => Some(Finding::new(Code::UnportableLink, unportable_link(&target))),
        Verdict::Outside(_) => Some(Finding::new(Code::OutsideLink, outside_link(graph, link))),
    }
}
