//! A change as a unified diff that `git apply` takes.

use super::change::{Aspect, Change, Side};
use crate::model::error::{Error, Result, WithPath};
use crate::model::member::Kind;
use crate::model::{limits, path};
use crate::snapshot::Snapshot;
use gix_index::validate::path::component;
use similar::{ChangeTag, TextDiff};
use std::io::{self, Write};
use std::time::Duration;

/// After this long on one file, the diff is still right but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

/// One path's part of a patch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FilePatch {
    /// The text, in git's format. What that cannot express, such as a binary file, is a `#` line that git passes over.
    pub text: Vec<u8>,
    /// Lines added.
    pub insertions: usize,
    /// Lines removed.
    pub deletions: usize,
    /// Whether applying the patch leaves this path's contents as they are in A, although they differ.
    pub is_omitted: bool,
}

/// What git tracks of a member.
struct Version {
    mode: &'static str,
    /// `None` if it is binary, or too long to show.
    text: Option<Vec<u8>>,
}

/// How much of a file's text a patch needs.
#[derive(Clone, Copy, PartialEq)]
enum Text {
    None,
    UnlessBinary,
    EvenBinary,
}

/// What git would track of `side`, which is nothing unless it is a file or a symlink.
fn version(snapshot: &Snapshot, side: Option<&Side>, wanted: Text) -> io::Result<Option<Version>> {
    let Some(side) = side else { return Ok(None) };
    let mode = match side.meta.kind {
        Kind::Symlink => "120000",
        Kind::File if side.meta.mode & 0o100 != 0 => "100755",
        Kind::File => "100644",
        _ => return Ok(None),
    };
    let text = match side.meta.kind {
        _ if wanted == Text::None => Some(Vec::new()),
        Kind::Symlink => Some(side.target.clone()),
        _ if side.meta.size > limits::PATCH_FILE => None,
        _ => {
            let content = snapshot.opener().open(side.id)?;
            let mut bytes = vec![0; content.meta.size.min(limits::PATCH_FILE) as usize];
            content.read_exact_at(&mut bytes, 0)?;
            (wanted == Text::EvenBinary || !bytes.contains(&0)).then_some(bytes)
        }
    };
    Ok(Some(Version { mode, text }))
}

/// A name as git writes it: in C quotes unless it is plain ASCII with no space.
fn quoted(prefix: &str, path: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", byte as char),
        b' '..=b'~' => (byte as char).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let text: String = path.iter().map(escape).collect();
    if text.contains([' ', '\\']) { format!("\"{prefix}{text}\"") } else { format!("{prefix}{text}") }
}

/// Whether git refuses a whole patch that names what `change` is about: `.git` as any system may spell it, or a
/// `.gitmodules` that is a link.
fn is_refused_by_git(change: &Change) -> bool {
    let is_link = [&change.old, &change.new].into_iter().flatten().any(|side| side.meta.kind == Kind::Symlink);
    let mode = is_link.then_some(component::Mode::Symlink);
    let options = component::Options { protect_windows: false, protect_hfs: false, protect_ntfs: true };
    let is_refused = |name: &[u8]| gix_index::validate::path::component(name.into(), mode, options).is_err();
    // To git's guard for NTFS, a backslash parts names too.
    let paths = change.renamed_from.iter().chain([&change.path]);
    let names = paths.flat_map(|path| path.split(|byte| b"/\\".contains(byte)));
    names.filter(|name| !matches!(*name, b"" | b"." | b"..")).any(is_refused)
}

/// Whether no patch can remove what A has at this path.
fn stays(a: &Snapshot, change: &Change) -> bool {
    let is_empty_dir = |old: &Side| old.meta.kind == Kind::Dir && a.entry(old.id).child_count() == 0;
    let stays = |old: &Side| {
        old.meta.kind.is_special() || old.meta.size > limits::PATCH_FILE || (is_empty_dir(old) && change.new.is_none())
    };
    change.old.as_ref().is_some_and(|old| stays(old) || is_refused_by_git(change))
}

/// The patch for each of the `changes` that [`diff`](crate::diff) found from `a` to `b`.
///
/// A change that is from other snapshots, or from `b` to `a`, gives [`Error::ForeignChanges`].
pub fn patches<'a>(
    a: &'a Snapshot,
    b: &'a Snapshot,
    changes: &'a [Change],
) -> impl Iterator<Item = Result<FilePatch>> + 'a {
    let is_of =
        |snapshot: &Snapshot, side: &Option<Side>| side.as_ref().is_none_or(|side| side.snapshot == snapshot.serial());
    let are_theirs = changes.iter().all(|change| is_of(a, &change.old) && is_of(b, &change.new));
    let with_text = || changes.iter().filter(|change| are_theirs && shows_text(change));
    let old_ids = || with_text().filter_map(|change| Some(change.old.as_ref()?.id));
    let new_ids = || with_text().filter_map(|change| Some(change.new.as_ref()?.id));
    a.expect_reads(old_ids());
    b.expect_reads(new_ids());
    let announced = [a.announce(old_ids()), b.announce(new_ids())];
    // A change of type and the changes below it are a group, in which the old must all go before the new can come.
    let mut group_end = 0;
    let mut group = Group::None;
    changes.iter().enumerate().map(move |(number, change)| {
        // The plans last as long as the iterator.
        let _ = &announced;
        if !are_theirs {
            return Err(Error::ForeignChanges);
        }
        if number >= group_end {
            (group, group_end) = match change.aspects[0] {
                Aspect::Type => group_at(a, changes, number),
                _ => (Group::None, number),
            };
        }
        patch(a, b, change, group)
    })
}

/// Whether a change is, or is below, a change of type.
#[derive(Clone, Copy, PartialEq)]
enum Group {
    None,
    /// It is, and all that is old there can be removed. That takes the whole text, even of a binary file.
    Replaced,
    /// It is, but something old has to stay, so none of it can be applied.
    Blocked,
}

/// The group of the change of type at `start`, and where that ends among the `changes`.
fn group_at(a: &Snapshot, changes: &[Change], start: usize) -> (Group, usize) {
    let is_below = |other: &&Change| path::strip_prefix(&other.path, &changes[start].path).is_some();
    let end = start + changes[start..].iter().take_while(is_below).count();
    let is_blocked = changes[start..end].iter().any(|other| stays(a, other));
    (if is_blocked { Group::Blocked } else { Group::Replaced }, end)
}

/// Whether more than attributes have changed.
fn shows_text(change: &Change) -> bool {
    change.aspects[0] < Aspect::Mode
}

fn patch(a: &Snapshot, b: &Snapshot, change: &Change, group: Group) -> Result<FilePatch> {
    if change.aspects == [Aspect::Unreadable] {
        let text = format!("# unreadable: {}\n", quoted("", &change.path)).into_bytes();
        return Ok(FilePatch { text, ..FilePatch::default() });
    }
    let path = &change.path;
    let text_of_new = if shows_text(change) { Text::UnlessBinary } else { Text::None };
    let text_of_old = if shows_text(change) && group != Group::None { Text::EvenBinary } else { text_of_new };
    let old = version(a, change.old.as_ref(), text_of_old).with_path(path)?;
    let new = version(b, change.new.as_ref(), text_of_new).with_path(path)?;
    let is_blocked = group == Group::Blocked;
    let is_binary = [&old, &new].into_iter().flatten().any(|version| version.text.is_none());
    let is_omitted = (old.is_some() || new.is_some()) && (is_binary || is_blocked || is_refused_by_git(change));
    let mut patch = FilePatch { is_omitted, ..FilePatch::default() };
    match (&old, &new) {
        _ if is_omitted => Ok(()),
        (Some(_), Some(_)) if change.aspects[0] == Aspect::Type => {
            patch.add(path, old.as_ref(), None).and_then(|()| patch.add(path, None, new.as_ref()))
        }
        (Some(old), Some(new)) if let Some(from) = &change.renamed_from => patch.add_rename((from, old), (path, new)),
        _ => patch.add(path, old.as_ref(), new.as_ref()),
    }
    .with_path(path)?;
    if patch.text.is_empty() {
        let aspects: Vec<_> = change.aspects.iter().map(|aspect| aspect.name()).collect();
        let what = if is_binary {
            "binary"
        } else {
            change.new.as_ref().or(change.old.as_ref()).map_or("", |side| side.meta.kind.name())
        };
        patch.text = format!("# {} ({what}): {}\n", aspects.join(","), quoted("", path)).into_bytes();
    }
    Ok(patch)
}

impl FilePatch {
    /// Adds the move of a file whose bytes stay as they are.
    fn add_rename(&mut self, (from, old): (&[u8], &Version), (to, new): (&[u8], &Version)) -> io::Result<()> {
        writeln!(self.text, "diff --git {} {}", quoted("a/", from), quoted("b/", to))?;
        if old.mode != new.mode {
            writeln!(self.text, "old mode {}\nnew mode {}", old.mode, new.mode)?;
        }
        writeln!(self.text, "similarity index 100%\nrename from {}\nrename to {}", quoted("", from), quoted("", to))
    }

    fn add(&mut self, path: &[u8], old: Option<&Version>, new: Option<&Version>) -> std::io::Result<()> {
        fn text(version: Option<&Version>) -> &[u8] {
            version.and_then(|version| version.text.as_deref()).unwrap_or_default()
        }
        let modes = match (old, new) {
            (None, Some(new)) => format!("new file mode {}\n", new.mode),
            (Some(old), None) => format!("deleted file mode {}\n", old.mode),
            (Some(old), Some(new)) if old.mode != new.mode => format!("old mode {}\nnew mode {}\n", old.mode, new.mode),
            _ if text(old) == text(new) => return Ok(()),
            // Git learns from this line that a changed member is a link. It does not need the object names.
            (Some(old), _) if old.mode == "120000" => "index 0000001..0000002 120000\n".into(),
            _ => String::new(),
        };
        let names = (quoted("a/", path), quoted("b/", path));
        write!(self.text, "diff --git {} {}\n{modes}", names.0, names.1)?;
        if text(old) == text(new) {
            return Ok(());
        }
        writeln!(
            self.text,
            "--- {}\n+++ {}",
            old.map_or("/dev/null", |_| &names.0),
            new.map_or("/dev/null", |_| &names.1)
        )?;
        // Split here, since the library would also end a line at a lone carriage return, which git does not.
        let lines = |version| text(version).split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>();
        let old = lines(old);
        let new = lines(new);
        let diff = TextDiff::configure().timeout(PATIENCE).diff_slices(&old, &new);
        for hunk in diff.unified_diff().iter_hunks() {
            writeln!(self.text, "{}", hunk.header())?;
            for line in hunk.iter_changes() {
                self.insertions += usize::from(line.tag() == ChangeTag::Insert);
                self.deletions += usize::from(line.tag() == ChangeTag::Delete);
                write!(self.text, "{}", line.tag())?;
                self.text.extend_from_slice(line.value());
                if !line.value().ends_with(b"\n") {
                    self.text.extend_from_slice(b"\n\\ No newline at end of file\n");
                }
            }
        }
        Ok(())
    }
}
