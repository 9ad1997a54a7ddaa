//! A change as a unified diff that `git apply` takes.

use super::{Aspect, Change, Side};
use crate::model::error::{Result, WithPath};
use crate::model::member::Kind;
use crate::model::{limits, path};
use crate::snapshot::Snapshot;
use bstr::ByteSlice;
use gix_index::validate::path::component;
use similar::{ChangeTag, TextDiff};
use std::io::Write;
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
struct Blob {
    mode: &'static str,
    /// `None` if it is binary, or too long to show.
    text: Option<Vec<u8>>,
}

fn blob(
    snapshot: &Snapshot,
    side: Option<&Side>,
    path: &[u8],
    wants_text: bool,
    in_the_way: bool,
) -> Result<Option<Blob>> {
    let Some(side) = side else { return Ok(None) };
    let read = || {
        let content = snapshot.opener().open(side.id)?;
        let mut bytes = vec![0; content.meta.size.min(limits::PATCH_FILE) as usize];
        content
            .read_exact_at(&mut bytes, 0)
            .map(|()| Some(bytes).filter(|bytes| in_the_way || bytes.find_byte(0).is_none()))
    };
    let mode = if side.meta.mode & 0o100 != 0 { "100755" } else { "100644" };
    Ok(match side.meta.kind {
        Kind::Symlink => {
            Some(Blob { mode: "120000", text: Some(if wants_text { side.target.clone() } else { Vec::new() }) })
        }
        Kind::File if !wants_text => Some(Blob { mode, text: Some(Vec::new()) }),
        Kind::File if side.meta.size > limits::PATCH_FILE => Some(Blob { mode, text: None }),
        Kind::File => Some(Blob { mode, text: read().with_path(path)? }),
        _ => None,
    })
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
    change.path.split(|byte| b"/\\".contains(byte)).filter(|name| !matches!(*name, b"" | b"." | b"..")).any(is_refused)
}

/// Whether no patch can remove what A has at this path.
fn stays(a: &Snapshot, change: &Change) -> bool {
    let is_empty_dir = |old: &Side| old.meta.kind == Kind::Dir && a.tree.sorted(old.id).next().is_none();
    let stays = |old: &Side| {
        old.meta.kind.is_special() || old.meta.size > limits::PATCH_FILE || (is_empty_dir(old) && change.new.is_none())
    };
    change.old.as_ref().is_some_and(|old| stays(old) || is_refused_by_git(change))
}

/// The patch for each of the `changes` that [`diff`](super::diff) found between `a` and `b`.
pub fn patches<'a>(
    a: &'a Snapshot,
    b: &'a Snapshot,
    changes: &'a [Change],
) -> impl Iterator<Item = Result<FilePatch>> + 'a {
    // A change of type and what is below it: the old must all go before the new can come.
    let (mut group_end, mut is_blocked) = (0, false);
    changes.iter().enumerate().map(move |(number, change)| {
        if number >= group_end && change.aspects[0] == Aspect::Type {
            let group =
                changes[number..].iter().take_while(|other| path::strip_prefix(&other.path, &change.path).is_some());
            (group_end, is_blocked) = (number + group.clone().count(), group.into_iter().any(|other| stays(a, other)));
        }
        patch(a, b, change, number < group_end, number < group_end && is_blocked)
    })
}

fn patch(a: &Snapshot, b: &Snapshot, change: &Change, in_the_way: bool, is_blocked: bool) -> Result<FilePatch> {
    if change.aspects == [Aspect::Unreadable] {
        let text = format!("# unreadable: {}\n", quoted("", &change.path)).into_bytes();
        return Ok(FilePatch { text, ..FilePatch::default() });
    }
    let (path, wants_text) = (&change.path, change.aspects[0] < Aspect::Mode);
    let old = blob(a, change.old.as_ref(), path, wants_text, in_the_way)?;
    let new = blob(b, change.new.as_ref(), path, wants_text, false)?;
    let is_binary = [&old, &new].into_iter().flatten().any(|blob| blob.text.is_none());
    let is_omitted = (old.is_some() || new.is_some()) && (is_binary || is_blocked || is_refused_by_git(change));
    let mut patch = FilePatch { is_omitted, ..FilePatch::default() };
    match (&old, &new) {
        _ if is_omitted => Ok(()),
        (Some(_), Some(_)) if change.aspects[0] == Aspect::Type => {
            patch.add(path, old.as_ref(), None).and_then(|()| patch.add(path, None, new.as_ref()))
        }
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
    fn add(&mut self, path: &[u8], old: Option<&Blob>, new: Option<&Blob>) -> std::io::Result<()> {
        fn text(blob: Option<&Blob>) -> &[u8] {
            blob.and_then(|blob| blob.text.as_deref()).unwrap_or_default()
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
        let lines = |blob| text(blob).split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>();
        let (old, new) = (lines(old), lines(new));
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
