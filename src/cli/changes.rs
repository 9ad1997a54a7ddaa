//! The forms in which differences are printed: lines, patches, counts of lines, and JSON.

use super::failure::Result;
use super::json::{MetaJson, Name};
use super::output::Out;
use super::report;
use crate::model::member::Kind;
use crate::model::path::Escaped;
use crate::ops::diff::change::{Aspect, Change, Side};
use crate::ops::diff::patch::FilePatch;
use bstr::ByteSlice;
use clap::ColorChoice;
use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;
use std::io::{self, IsTerminal, Write};

/// Colours, or none.
#[derive(Clone, Copy)]
pub struct Palette {
    has_colours: bool,
}

impl Palette {
    pub fn new(choice: ColorChoice) -> Palette {
        let has_colours = match choice {
            ColorChoice::Always => true,
            ColorChoice::Never => false,
            ColorChoice::Auto => anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never,
        };
        Palette { has_colours }
    }

    pub fn style(self, colour: AnsiColor) -> Style {
        if self.has_colours { colour.on_default() } else { Style::new() }
    }
}

/// The path of `change`, or both if it is a rename.
fn shown_path(change: &Change) -> String {
    match &change.renamed_from {
        Some(from) => format!("{} => {}", Escaped(from), Escaped(&change.path)),
        None => Escaped(&change.path).to_string(),
    }
}

pub fn aspect_names(change: &Change) -> Vec<&'static str> {
    change.aspects.iter().map(|aspect| aspect.name()).collect()
}

#[derive(Serialize)]
pub struct ChangeJson<'a> {
    #[serde(flatten)]
    path: Name<'a>,
    changes: Vec<&'static str>,
    a: Option<SideJson<'a>>,
    b: Option<SideJson<'a>>,
    #[serde(flatten)]
    renamed_from: Option<Name<'a>>,
    #[serde(flatten)]
    lines: Option<LinesJson>,
}

#[derive(Serialize)]
struct LinesJson {
    insertions: usize,
    deletions: usize,
}

impl<'a> ChangeJson<'a> {
    /// The document for `change`, with the lines that its `patch` adds and removes.
    pub fn with_lines(change: &'a Change, patch: &FilePatch) -> Self {
        let lines = LinesJson { insertions: patch.insertions, deletions: patch.deletions };
        ChangeJson { lines: Some(lines), ..change.into() }
    }
}

#[derive(Serialize)]
struct SideJson<'a> {
    #[serde(flatten)]
    meta: MetaJson,
    #[serde(flatten)]
    target: Name<'a>,
}

impl<'a> From<&'a Change> for ChangeJson<'a> {
    fn from(change: &'a Change) -> Self {
        let side_to_json = |side: &'a Side| {
            let target = (side.meta.kind == Kind::Symlink).then_some(&side.target[..]);
            SideJson { meta: side.meta.into(), target: Name::optional("target", target) }
        };
        ChangeJson {
            path: Name::new("path", &change.path),
            changes: aspect_names(change),
            a: change.old.as_ref().map(side_to_json),
            b: change.new.as_ref().map(side_to_json),
            renamed_from: change.renamed_from.as_ref().map(|path| Name::new("renamed_from", path)),
            lines: None,
        }
    }
}

/// Writes a line such as `mode     bin/run (644 => 755)`.
pub fn write_line(out: &mut Out, change: &Change, palette: Palette) -> io::Result<()> {
    let style = palette.style(match change.aspects[0] {
        Aspect::Added => AnsiColor::Green,
        Aspect::Removed => AnsiColor::Red,
        _ => AnsiColor::Yellow,
    });
    write!(out, "{style}{:<8}{style:#} {}", aspect_names(change).join(","), shown_path(change))?;
    let detail = |&aspect: &Aspect| {
        let old = describe(change.old.as_ref()?, aspect)?;
        let new = describe(change.new.as_ref()?, aspect)?;
        Some(format!("{old} => {new}"))
    };
    let details: Vec<_> = change.aspects.iter().filter_map(detail).collect();
    if details.is_empty() { writeln!(out) } else { writeln!(out, " ({})", details.join(", ")) }
}

/// One aspect of `side`, if a few characters can show it.
fn describe(side: &Side, aspect: Aspect) -> Option<String> {
    match aspect {
        Aspect::Type => Some(side.meta.kind.name().to_string()),
        Aspect::Link => Some(Escaped(&side.target).to_string()),
        Aspect::Mode => Some(format!("{:o}", side.meta.mode)),
        Aspect::Owner => Some(format!("{}:{}", side.meta.uid, side.meta.gid)),
        _ => None,
    }
}

/// Writes `patches`, and says on standard error how many files they leave out.
pub fn write_patches(
    out: &mut Out,
    patches: impl Iterator<Item = crate::Result<FilePatch>>,
    palette: Palette,
) -> Result<()> {
    let is_terminal = io::stdout().is_terminal();
    let mut omitted = 0;
    for patch in patches {
        let patch = patch?;
        omitted += u64::from(patch.is_omitted);
        for line in patch.text.strip_suffix(b"\n").unwrap_or(&patch.text).split_str("\n") {
            let style = match line.first() {
                Some(b'+') => palette.style(AnsiColor::Green),
                Some(b'-') => palette.style(AnsiColor::Red),
                Some(b'@') => palette.style(AnsiColor::Cyan),
                _ => Style::new(),
            };
            write!(out, "{style}")?;
            if is_terminal {
                write_for_terminal(out, line)?
            } else {
                out.write_all(line)?
            }
            writeln!(out, "{style:#}")?;
        }
    }
    if omitted > 0 {
        let files = report::count(omitted, "file");
        report::say(format_args!("the patch has only a # line for {files}: binary, or beyond what git applies"));
    }
    Ok(())
}

/// Writes a line of a file so that it cannot drive the terminal. Tabs and backslashes stay as they are.
fn write_for_terminal(out: &mut Out, mut line: &[u8]) -> io::Result<()> {
    while let Some(kept) = line.find_byteset(b"\t\\") {
        write!(out, "{}{}", Escaped(&line[..kept]), char::from(line[kept]))?;
        line = &line[kept + 1..];
    }
    write!(out, "{}", Escaped(line))
}

/// Writes how many lines each of `changes` adds and removes, given their `patches`, and then the totals.
pub fn write_stat(
    out: &mut Out,
    changes: &[Change],
    patches: impl Iterator<Item = crate::Result<FilePatch>>,
    palette: Palette,
) -> Result<()> {
    let green = palette.style(AnsiColor::Green);
    let red = palette.style(AnsiColor::Red);
    let mut insertions = 0;
    let mut deletions = 0;
    for (change, patch) in changes.iter().zip(patches) {
        let patch = patch?;
        insertions += patch.insertions as u64;
        deletions += patch.deletions as u64;
        let plus = format!("+{}", patch.insertions);
        let minus = format!("-{}", patch.deletions);
        let aspects = aspect_names(change).join(",");
        writeln!(out, "{green}{plus:>7}{green:#} {red}{minus:>7}{red:#}  {aspects:<8} {}", shown_path(change))?;
    }
    let lines = format!("{}, {}", report::count(insertions, "insertion"), report::count(deletions, "deletion"));
    Ok(writeln!(out, "{}; {lines}", totals(changes))?)
}

/// A text such as `1 added, 0 removed, 2 changed`.
pub fn totals(changes: &[Change]) -> String {
    let count = |aspect| changes.iter().filter(|change| change.aspects[0] == aspect).count();
    let added = count(Aspect::Added);
    let removed = count(Aspect::Removed);
    format!("{added} added, {removed} removed, {} changed", changes.len() - added - removed)
}

/// Says on standard error if some of `changes` could not be compared, and returns whether that is so.
pub fn report_unreadable(changes: &[Change]) -> bool {
    let unreadable: Vec<_> = changes.iter().filter(|change| change.aspects.contains(&Aspect::Unreadable)).collect();
    let Some(first) = unreadable.first() else { return false };
    let count = report::count(unreadable.len() as u64, "path");
    let first = Escaped(&first.path);
    report::say(format_args!("{count} cannot be compared, such as {first}; --exclude passes over it"));
    true
}
