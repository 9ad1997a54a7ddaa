//! Holding members that have no data against their archive, before a copy is made of them.
//!
//! An index that is kept apart from its archive may be stale. Reading a file shows that, but nothing ever reads a link
//! or a directory.

use super::members::Members;
use crate::compress::decompressed::Decompressed;
use crate::model::member::Kind;
use crate::tree::Id;
use hashbrown::HashSet;
use std::io;

/// Reads the headers of those members among `ids` that reading the files among them would not come near.
pub(super) fn confirm_headers(members: &Members, ids: impl Iterator<Item = Id>) -> io::Result<()> {
    let streams = members.streams();
    if !streams.iter().any(may_be_stale) {
        return Ok(());
    }
    let mut near_data = HashSet::new();
    let mut headers = Vec::new();
    for id in ids {
        let node = members.tree.node(id);
        let Some(stream) = members.stream_of(id).filter(|stream| may_be_stale(stream) && !node.is_implied()) else {
            continue;
        };
        if node.kind() == Kind::File && node.size() > 0 {
            near_data.insert((node.source, stream.checked_unit_at(node.data)));
        } else {
            headers.push((node.source, node.offset()));
        }
    }
    headers.retain(|&(source, offset)| {
        !near_data.contains(&(source, streams[usize::from(source)].checked_unit_at(offset)))
    });
    headers.sort_unstable();
    for of_one in headers.chunk_by(|one, other| one.0 == other.0) {
        let stream = &streams[usize::from(of_one[0].0)];
        stream.plan(&of_one.iter().map(|&(_, offset)| offset..offset + 1).collect::<Vec<_>>());
        let confirmed = of_one.iter().try_for_each(|&(_, offset)| stream.read_exact_at(&mut [0], offset));
        stream.plan(&[]);
        confirmed?;
    }
    Ok(())
}

/// Only the index at the end of a pack has digests.
fn may_be_stale(stream: &Decompressed) -> bool {
    stream.claims.as_ref().is_some_and(|claims| !claims.has_digests())
}
