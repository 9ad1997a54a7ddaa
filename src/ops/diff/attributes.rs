//! Saying in which ways two members differ.

use super::change::Aspect;
use super::options::DiffOptions;
use crate::model::error::{Result, WithPath};
use crate::model::member::{Kind, Time};
use crate::snapshot::Snapshot;
use crate::snapshot::content::Opener;
use crate::snapshot::entry::Entry;
use crate::tree::links::Verdict;
use std::io::{self, ErrorKind};

pub struct Judge<'a> {
    options: DiffOptions,
    of_old: Opener<'a>,
    of_new: Opener<'a>,
}

impl<'a> Judge<'a> {
    pub fn new(a: &'a Snapshot, b: &'a Snapshot, options: DiffOptions) -> Self {
        Judge { options, of_old: a.opener(), of_new: b.opener() }
    }

    /// How two members differ, given what reading their bytes has shown.
    pub fn aspects(&mut self, old: &Entry<'_>, new: &Entry<'_>, of_bytes: Option<Aspect>) -> Result<Vec<Aspect>> {
        let options = self.options;
        let one = old.meta();
        let other = new.meta();
        if of_bytes == Some(Aspect::Unreadable) {
            return Ok(vec![Aspect::Unreadable]);
        }
        if one.kind != other.kind {
            return Ok(vec![Aspect::Type]);
        }
        let has_attributes = !old.is_implied() && !new.is_implied();
        let has_modes = has_attributes && one.kind != Kind::Symlink;
        let xattrs_differ = if has_attributes && options.xattrs { self.xattrs_differ(old, new) } else { Ok(false) };
        let xattrs_differ = match xattrs_differ {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(vec![Aspect::Unreadable]),
            Err(error) => return Err(error).with_path(new.path()),
            Ok(differ) => differ,
        };
        let aspects = [
            (Aspect::Content, of_bytes.is_some() || one.size != other.size || one.device != other.device),
            (Aspect::Link, old.target() != new.target() && !have_one_meaning(old, new)),
            (Aspect::Mode, has_modes && !options.ignore_modes && one.mode != other.mode),
            (Aspect::Owner, has_attributes && options.owners && (one.uid, one.gid) != (other.uid, other.gid)),
            (Aspect::Time, has_attributes && options.times && times_differ(one.mtime, other.mtime)),
            (Aspect::Xattrs, xattrs_differ),
        ];
        Ok(aspects.into_iter().filter_map(|(aspect, differs)| differs.then_some(aspect)).collect())
    }

    fn xattrs_differ(&mut self, old: &Entry<'_>, new: &Entry<'_>) -> io::Result<bool> {
        Ok(self.of_old.xattrs(old.id())? != self.of_new.xattrs(new.id())?)
    }
}

/// A fraction of a second counts only if both sides have one.
fn times_differ(one: Time, other: Time) -> bool {
    one.secs != other.secs || (one.nanos != other.nanos && one.nanos != 0 && other.nanos != 0)
}

/// Whether two symlinks have a text in common, counting the rebased form of each.
fn have_one_meaning(one: &Entry<'_>, other: &Entry<'_>) -> bool {
    let texts = |link: &Entry<'_>| match link.verdict() {
        Verdict::Rebased(text) => vec![link.target().to_vec(), text],
        _ => vec![link.target().to_vec()],
    };
    let of_other = texts(other);
    texts(one).iter().any(|text| of_other.contains(text))
}
