//! Python's virtual environments, whose scripts and editable installs name their place by its absolute path.
//!
//! In a view that is anywhere else, they would run the code at that place, and a broken snapshot would pass its tests.

use super::{place, shell};
use crate::cli::failure::{Failure, Result};
use crate::cli::report;
use crate::model::member::Kind;
use crate::model::path::{self, Escaped, escaped};
use crate::snapshot::Snapshot;
use crate::snapshot::entry::Entry;
use bstr::ByteSlice;
use std::io::Read;
use std::path::{Path, PathBuf};

/// How much of a script is read. The lines that matter are near its start.
const HEAD: u64 = 8192;
/// How many bytes may be decoded for the sake of a warning.
const QUICK_TO_DECODE: u64 = 16 << 20;
const RUNS_LIVE_CODE: &str = "it would run the code that is there now, and not the snapshot's";

/// A venv in a snapshot, and where that was made.
struct Venv {
    member: Vec<u8>,
    former_path: PathBuf,
}

/// Fails if a venv in `snapshot` would run this machine's code, and warns if it would find none.
///
/// If the view is `at` some place, it only warns, and only of what is quick to find out.
pub fn require_no_live_code(snapshot: &Snapshot, at: Option<&Path>) -> Result<()> {
    let markers = snapshot.ids().map(|id| snapshot.entry(id)).filter(|entry| entry.name() == b"pyvenv.cfg");
    let markers = markers.filter(|marker| at.is_none() || marker.location().seek_cost <= QUICK_TO_DECODE);
    let venvs = markers.filter_map(|marker| Venv::of(&snapshot.entry(marker.parent_id())));
    let misplaced: Vec<Venv> = venvs.filter(|venv| !at.is_some_and(|at| venv.is_below(at))).collect();
    match (misplaced.iter().find(|venv| venv.place().exists()), misplaced.first()) {
        (Some(venv), _) if at.is_none() => return Err(Failure::unmet(venv.explain(RUNS_LIVE_CODE))),
        (Some(venv), _) => report::say(format_args!("warning: {}", venv.explain(RUNS_LIVE_CODE))),
        (None, Some(venv)) => report::say(format_args!("warning: {}", venv.explain("its scripts work only there"))),
        (None, None) => {}
    }
    Ok(())
}

impl Venv {
    fn of(dir: &Entry<'_>) -> Option<Venv> {
        let bin = dir.child(b"bin")?;
        let from_activate = bin.child(b"activate").and_then(|script| path_in_activate(&head(&script)?));
        let former_path = from_activate.or_else(|| bin.children().find_map(|script| path_in_shebang(&head(&script)?)));
        Some(Venv { member: dir.path().to_vec(), former_path: former_path? })
    }

    /// Where the top of the snapshot was, if the venv has its place below that, and a view can be there.
    fn former_top(&self) -> Option<&Path> {
        let member = path::host(&self.member);
        let top = self.former_path.ancestors().nth(member.components().count())?;
        (self.former_path.ends_with(member) && top.parent().is_some()).then_some(top)
    }

    /// Whether its place is hidden by a view at the real path `at`.
    fn is_below(&self, at: &Path) -> bool {
        place::resolve(self.place()).is_ok_and(|real| real.starts_with(at))
    }

    /// Says where it was made, what `follows` from that, and which options put it there.
    fn explain(&self, follows: &str) -> String {
        let name = if self.member.is_empty() { b"." } else { &self.member[..] };
        let mut options = vec![b"--at".to_vec(), path::bytes(self.place()).to_vec()];
        if self.former_top().is_none() && !self.member.is_empty() {
            options.extend([b"--from".to_vec(), self.member.clone()]);
        }
        let (name, place, options) = (Escaped(name), escaped(self.place()), shell::join(&options));
        format!("the venv {name} was made in {place}, so {follows}; {options} puts the snapshot there")
    }

    /// The directory whose code it would run.
    fn place(&self) -> &Path {
        self.former_top().unwrap_or(&self.former_path)
    }
}

fn head(script: &Entry<'_>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = Some(script).filter(|script| script.kind() == Kind::File)?.read().ok()?;
    file.take(HEAD).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// The absolute path that an `activate` script gives to `VIRTUAL_ENV`.
fn path_in_activate(script: &[u8]) -> Option<PathBuf> {
    let values = script.lines().filter_map(|line| Some(line.split_once_str("VIRTUAL_ENV=")?.1));
    let mut words = values.filter_map(|value| shlex::bytes::Shlex::new(value).next());
    words.find(|word| word.starts_with(b"/")).map(|word| path::host(&word).into())
}

/// The venv whose Python runs `script`.
fn path_in_shebang(script: &[u8]) -> Option<PathBuf> {
    let line = script.strip_prefix(b"#!")?.lines().next()?;
    let (venv, _) = line.trim_start().rsplit_once_str("/bin/python")?;
    // The system's own Python is in no venv.
    let is_system = matches!(venv, b"" | b"/usr" | b"/usr/local");
    (venv.starts_with(b"/") && !is_system).then(|| path::host(venv).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_is_found_in_the_scripts_of_venv_virtualenv_and_uv() {
        let scripts = [
            "unset VIRTUAL_ENV\nVIRTUAL_ENV=\"/my app/.venv\"\nexport VIRTUAL_ENV\n",
            "    export VIRTUAL_ENV=$(cygpath '/my app/.venv')\nelse\n    export VIRTUAL_ENV='/my app/.venv'\n",
            "VIRTUAL_ENV=/my\\ app/.venv\r\n",
        ];
        for script in scripts {
            assert_eq!(path_in_activate(script.as_bytes()).unwrap(), Path::new("/my app/.venv"));
        }
        assert_eq!(path_in_activate(b"VIRTUAL_ENV=''\"$(dirname -- \"$SCRIPT_PATH\")\"''\n"), None);
        assert_eq!(path_in_shebang(b"#!/app/.venv/bin/python3 -I\n").unwrap(), Path::new("/app/.venv"));
        assert_eq!(path_in_shebang(b"#!/usr/bin/python3\n"), None);
    }
}
