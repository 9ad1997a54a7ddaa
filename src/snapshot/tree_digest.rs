//! The digest of a tree, by which a consolidated checkpoint shows that it still holds what the checkpoint did.
//!
//! This is part of a stored format, which `docs/formats.md` describes.

use super::announce::announce;
use super::content::{Content, Opener};
use super::entry::Entry;
use super::members::Members;
use super::read_many;
use crate::model::bytes::{self, sha256_text};
use crate::model::error::{Result, WithPath};
use crate::model::member::{Kind, Meta};
use crate::tree::walk::Walk;
use crate::tree::{Id, TOP};
use crate::work::monitor::Monitor;
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::io;

const BUFFER: usize = 256 * 1024;

/// The digest of `members`, which are those of an archive, as `sha256:HEX`.
pub fn of(members: &Members, monitor: &Monitor) -> Result<String> {
    let entries: Vec<_> = Walk::new(&members.tree, TOP).map(|id| Entry::new(members, id)).collect();
    // For each member, the place in the walk of the first name of its file.
    let mut first_places: HashMap<Id, usize> = HashMap::new();
    let place_of_first = |(place, entry): (usize, &Entry<'_>)| {
        if entry.is_hard_linked() { *first_places.entry(entry.inode()).or_insert(place) } else { place }
    };
    let firsts: Vec<usize> = entries.iter().enumerate().map(place_of_first).collect();

    monitor.expect("hashing", members.tree.summary.size);
    let locations: Vec<_> = entries.iter().map(Entry::location).collect();
    let digest_member = |(opener, buffer): &mut (Opener<'_>, Vec<u8>), place: usize| {
        let entry = entries[place].clone();
        let mut fields = Fields::default();
        fields.add_attributes(&entry, firsts[place]);
        if entry.kind() == Kind::File && firsts[place] == place {
            let content = opener.open(entry.id());
            content.and_then(|content| fields.add_data(&content, buffer, monitor)).with_path(entry.path())?;
        }
        Ok(fields.0.finalize())
    };
    let _announced = announce(members, entries.iter().map(Entry::id));
    let digests = read_many::in_best_order(&locations, || (Opener::new(members), vec![0; BUFFER]), digest_member)?;
    let whole = digests.into_iter().fold(Sha256::new(), Sha256::chain_update);
    Ok(sha256_text(whole.finalize()))
}

/// Hashes fields so that no two lists of them give the same bytes.
#[derive(Default)]
struct Fields(Sha256);

impl Fields {
    fn add_number(&mut self, number: u64) {
        self.0.update(number.to_le_bytes());
    }

    fn add_text(&mut self, text: &[u8]) {
        self.add_number(text.len() as u64);
        self.0.update(text);
    }

    fn add_attributes(&mut self, entry: &Entry<'_>, first_place: usize) {
        let Meta { kind, mode, uid, gid, mtime, size, device } = entry.meta();
        let xattrs = entry.archived_xattrs();
        for text in [entry.path(), kind.name().as_bytes(), entry.target()] {
            self.add_text(text);
        }
        for number in [mode, uid, gid, device.0, device.1, mtime.nanos] {
            self.add_number(number.into());
        }
        for number in [mtime.secs as u64, size, first_place as u64, xattrs.len() as u64] {
            self.add_number(number);
        }
        for (name, value) in xattrs {
            self.add_text(&name);
            self.add_text(&value);
        }
    }

    fn add_data(&mut self, content: &Content<'_>, buffer: &mut [u8], monitor: &Monitor) -> io::Result<()> {
        for range in content.data_ranges()?.into_iter().filter(|range| !range.is_empty()) {
            self.add_number(range.start);
            self.add_number(range.end - range.start);
            for (offset, len) in bytes::chunks(range, buffer.len()) {
                content.read_exact_at(&mut buffer[..len], offset)?;
                self.0.update(&buffer[..len]);
                monitor.advance(len as u64)?;
            }
        }
        Ok(())
    }
}
