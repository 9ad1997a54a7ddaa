//! Telling remote archives which files a job will read, so that they fetch those ahead of it, and no others.

use super::members::Members;
use crate::compress::decompressed::Decompressed;
use crate::tar::block;
use crate::tree::Id;

/// The plan of a job. Dropping it ends the plan.
#[must_use]
pub struct Announced<'a>(&'a [Decompressed]);

/// Says that the files `ids` among `members` are about to be read.
pub(super) fn announce(members: &Members, ids: impl Iterator<Item = Id>) -> Announced<'_> {
    let streams = members.streams();
    if !streams.iter().any(Decompressed::is_remote) {
        return Announced(&[]);
    }
    let tree = &members.tree;
    let mut plans = vec![Vec::new(); streams.len()];
    for id in ids.filter(|&id| members.origin(id).is_some() && tree.stored_len(id) > 0) {
        let node = tree.node(id);
        // Its own header is read too, if it has yet to be held against an index.
        let start = node.data.saturating_sub(block::SIZE as u64);
        plans[usize::from(node.source)].push(start..node.data + tree.stored_len(id));
    }
    for (stream, mut ranges) in streams.iter().zip(plans).filter(|(stream, _)| stream.is_remote()) {
        ranges.sort_unstable_by_key(|range| range.start);
        stream.plan(&ranges);
    }
    Announced(streams)
}

impl Drop for Announced<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|stream| stream.plan(&[]));
    }
}
