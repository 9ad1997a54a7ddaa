//! Random real directories, with names from a tiny alphabet so that links and paths meet.

use super::archive::text;
use proptest::prelude::*;
use proptest::{collection::vec, sample::select};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

pub const NAMES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug)]
pub enum Made {
    File {
        seed: u64,
        len: usize,
        mode: u32,
    },
    Dir,
    /// `ROOT` at the start stands for the directory's own path.
    Symlink(String),
    /// To the file made so many files before.
    HardLink(usize),
}

pub type Recipe = Vec<(String, Made)>;

pub fn path() -> impl Strategy<Value = String> {
    vec(select(&NAMES[..]), 1..4).prop_map(|names| names.join("/"))
}

pub fn target() -> impl Strategy<Value = String> {
    let names = vec(select(&["a", "b", "c", "a", "b", "c", "..", "..", ".", "missing"][..]), 1..5);
    (select(&["", "", "", "", "ROOT/", "ROOT/", "/"][..]), names, select(&["", "", "", "", "/"][..]))
        .prop_map(|(start, names, end)| format!("{start}{}{end}", names.join("/")))
}

/// Trees with links of every kind.
pub fn tangled() -> impl Strategy<Value = Recipe> {
    recipe(path().boxed(), target().boxed(), 5)
}

/// Trees with awkward names, some too long for a ustar header, and few links.
pub fn awkward() -> impl Strategy<Value = Recipe> {
    let names = ["a", "b", "a b", "a.txt", "é\"q", "-n\nl", "tab\t\\"]
        .map(String::from)
        .into_iter()
        .chain([99, 120].map(|len| "x".repeat(len)));
    let paths = vec(select(names.collect::<Vec<_>>()), 1..4).prop_map(|names| names.join("/")).boxed();
    recipe(paths.clone(), prop_oneof![paths, target()].boxed(), 1)
}

fn recipe(paths: BoxedStrategy<String>, targets: BoxedStrategy<String>, links: u32) -> impl Strategy<Value = Recipe> {
    let file = (0..3u64, select(&[0, 1, 511, 512, 700, 3000][..]), select(&[0o644, 0o644, 0o755, 0o600][..]))
        .prop_map(|(seed, len, mode)| Made::File { seed, len, mode });
    let made = prop_oneof![
        4 => file,
        2 => Just(Made::Dir),
        links => targets.prop_map(Made::Symlink),
        1 => (0..4usize).prop_map(Made::HardLink),
    ];
    vec((paths, made), 0..24)
}

/// Makes what it can of `recipe` in a new directory, passing over names that are taken or lie beneath a non-directory.
pub fn make(top: &Path, recipe: &Recipe) {
    fs::create_dir_all(top).unwrap();
    let mut files = Vec::new();
    for (name, made) in recipe {
        let path = top.join(name);
        let is_blocked = Path::new(name)
            .ancestors()
            .skip(1)
            .any(|above| top.join(above).symlink_metadata().is_ok_and(|found| !found.is_dir()));
        if is_blocked || path.symlink_metadata().is_ok() {
            continue;
        }
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match made {
            Made::File { seed, len, mode } => {
                fs::write(&path, text(*seed, *len)).unwrap();
                fs::set_permissions(&path, fs::Permissions::from_mode(*mode)).unwrap();
                files.push(path);
            }
            Made::Symlink(target) => {
                symlink(target.replace("ROOT", top.to_str().unwrap()), &path).unwrap();
                files.push(path);
            }
            Made::HardLink(back) if *back < files.len() => {
                fs::hard_link(&files[files.len() - 1 - back], &path).unwrap()
            }
            _ => fs::create_dir(&path).unwrap(),
        }
    }
}
