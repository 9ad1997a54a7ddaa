//! The findings about symlinks.

use super::graph::Graph;
use super::resolve::Resolver;
use super::verdict::Verdict;
use crate::model::code::Code;
use crate::model::finding::Finding;
use crate::model::path::{self, Escaped};
use crate::tree::Id;

/// Says that `link` leads outside.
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

/// Says why a link to `target` has to be rebased.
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
