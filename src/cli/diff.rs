//! `tarview diff`.

use super::json::{self, Object};
use super::open::{self, Exclude, Open};
use super::{Out, Outcome, print, progress, report};
use crate::model::error::WithPath;
use crate::model::member::Kind;
use crate::model::path::{self, Escaped};
use crate::ops::diff::{Aspect, Change, DiffOptions, Side};
use crate::snapshot::{Snapshot, is_image_directory};
use crate::work::parallel;
use clap::ColorChoice;
use clap::builder::styling::{AnsiColor, Style};
use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

/// Compare two archives or directories
///
/// Prints a line for each path that was added or removed, or differs in content, type, link target or mode.
/// --from, --root, --tag, --platform and --strip-components, given twice, mean A and then B.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tarview diff monday.tar.zst tuesday.tar.zst
  tarview diff --patch snapshot.tar.gz . src/main.rs
  tarview diff --patch --exclude target/ snapshot.tar.gz . > changes.patch

Exit codes: 0 the same; 1 different; 2 could not compare.")]
pub struct Diff {
    /// The older side: an archive, a directory, or - for standard input
    a: PathBuf,
    /// The newer side
    b: PathBuf,
    /// Compare only these paths or globs, with what is below them
    #[arg(value_name = "PATH")]
    paths: Vec<OsString>,
    /// Print a unified diff that `git apply` takes
    #[arg(short, long, group = "form")]
    patch: bool,
    /// Print the lines added and removed for each path, and totals
    #[arg(long, group = "form")]
    stat: bool,
    /// Print an array of JSON objects
    #[arg(long, group = "form")]
    pub json: bool,
    /// Count modification times as differences
    #[arg(long)]
    times: bool,
    /// Count owners and groups as differences
    #[arg(long)]
    owners: bool,
    /// Do not count modes as differences
    #[arg(long)]
    ignore_modes: bool,
    /// When to colour the output; auto honours NO_COLOR
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,
    #[command(flatten)]
    exclude: Exclude,
    #[command(flatten)]
    open: Open,
}

impl Diff {
    pub fn run(self) -> anyhow::Result<Outcome> {
        open::require_one_stdin([&self.a, &self.b])?;
        let options = |number: usize, source: &PathBuf| {
            let mut options = self.exclude.apply(self.open.for_source(number, 2)?.options(&self.paths)?);
            (options.read_all, options.allow_unmatched) = (self.paths.is_empty(), true);
            // Beside an image or a stack of layers, any other directory stands for itself.
            let is_image = || is_image_directory(source).with_path(path::bytes(source));
            if source.is_dir() && !(options.image.is_some() && is_image()?) {
                (options.image, options.layers) = (None, Vec::new());
            }
            anyhow::Ok(options)
        };
        let (for_a, for_b) = (options(0, &self.a)?, options(1, &self.b)?);
        let (a, b) =
            progress::show(|| parallel::both(|| Snapshot::open(&self.a, &for_a), || Snapshot::open(&self.b, &for_b)));
        let (a, b) = (a?, b?);
        let not_in_b: HashSet<_> = b.unmatched().iter().collect();
        if let Some(path) = a.unmatched().iter().find(|path| not_in_b.contains(path)) {
            return Err(open::no_match(if a.near_match(path).is_some() { &a } else { &b }, path));
        }
        report::findings(&self.a, &a);
        report::findings(&self.b, &b);
        let changes = progress::show(|| {
            crate::diff(&a, &b, DiffOptions { times: self.times, owners: self.owners, ignore_modes: self.ignore_modes })
        })?;
        let terminal = io::stdout().is_terminal();
        let unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let palette =
            Palette(self.color == ColorChoice::Always || (self.color == ColorChoice::Auto && terminal && !unwanted));
        print(|out| match (self.json, self.patch, self.stat) {
            (true, ..) => json::print_array(out, changes.iter().map(object)),
            (_, true, _) => {
                let mut omitted = 0;
                for patch in crate::patches(&a, &b, &changes) {
                    let patch = patch?;
                    omitted += u64::from(patch.is_omitted);
                    write_patch(out, &patch.text, palette, terminal)?;
                }
                if omitted > 0 {
                    report::say(format_args!(
                        "the patch has only a # line for {}: binary, or beyond what git applies",
                        report::count(omitted, "file")
                    ));
                }
                Ok(())
            }
            (.., true) => write_stat(out, (&a, &b), &changes, palette),
            _ => Ok(changes.iter().try_for_each(|change| write_line(out, change, palette))?),
        })?;
        let unreadable: Vec<_> = changes.iter().filter(|change| change.aspects == [Aspect::Unreadable]).collect();
        if let Some(first) = unreadable.first() {
            let (count, first) = (report::count(unreadable.len() as u64, "path"), Escaped(&first.path));
            report::say(format_args!("{count} cannot be compared, such as {first}; --exclude passes over it"));
            return Ok(Outcome::Trouble);
        }
        Ok(Outcome::no_if(!changes.is_empty()))
    }
}

/// Colours, or none.
#[derive(Clone, Copy)]
struct Palette(bool);

impl Palette {
    fn of(self, color: AnsiColor) -> Style {
        if self.0 { color.on_default() } else { Style::new() }
    }
}

fn aspects(change: &Change) -> Vec<&'static str> {
    change.aspects.iter().map(|aspect| aspect.name()).collect()
}

fn object(change: &Change) -> Object {
    let side = |side: &Side| {
        Object::default().meta(&side.meta).name("target", (side.meta.kind == Kind::Symlink).then_some(&side.target[..]))
    };
    Object::default()
        .name("path", &change.path[..])
        .with("changes", aspects(change))
        .with("a", change.old.as_ref().map(side))
        .with("b", change.new.as_ref().map(side))
}

fn write_line(out: &mut Out, change: &Change, palette: Palette) -> io::Result<()> {
    let style = palette.of(match change.aspects[0] {
        Aspect::Added => AnsiColor::Green,
        Aspect::Removed => AnsiColor::Red,
        _ => AnsiColor::Yellow,
    });
    write!(out, "{style}{:<8}{style:#} {}", aspects(change).join(","), Escaped(&change.path))?;
    let detail = |aspect: &Aspect| {
        let describe = |side: &Side| match aspect {
            Aspect::Type => Some(side.meta.kind.name().to_string()),
            Aspect::Link => Some(Escaped(&side.target).to_string()),
            Aspect::Mode => Some(format!("{:o}", side.meta.mode)),
            Aspect::Owner => Some(format!("{}:{}", side.meta.uid, side.meta.gid)),
            _ => None,
        };
        Some(format!("{} => {}", describe(change.old.as_ref()?)?, describe(change.new.as_ref()?)?))
    };
    let details: Vec<_> = change.aspects.iter().filter_map(detail).collect();
    if details.is_empty() { writeln!(out) } else { writeln!(out, " ({})", details.join(", ")) }
}

fn write_patch(out: &mut Out, text: &[u8], palette: Palette, terminal: bool) -> io::Result<()> {
    for line in text.strip_suffix(b"\n").unwrap_or(text).split(|&byte| byte == b'\n') {
        let style = match line.first() {
            Some(b'+') => palette.of(AnsiColor::Green),
            Some(b'-') => palette.of(AnsiColor::Red),
            Some(b'@') => palette.of(AnsiColor::Cyan),
            _ => Style::new(),
        };
        write!(out, "{style}")?;
        // A file's text, or a link's, must not get to drive the terminal.
        for run in line.split_inclusive(|byte| b"\t\\".contains(byte)) {
            let (text, kept) = run.split_at(run.len() - usize::from(run.ends_with(b"\t") || run.ends_with(b"\\")));
            if terminal {
                write!(out, "{}", Escaped(text)).and_then(|()| out.write_all(kept))?
            } else {
                out.write_all(run)?
            }
        }
        writeln!(out, "{style:#}")?;
    }
    Ok(())
}

fn write_stat(
    out: &mut Out,
    (a, b): (&Snapshot, &Snapshot),
    changes: &[Change],
    palette: Palette,
) -> anyhow::Result<()> {
    let (green, red, mut totals) = (palette.of(AnsiColor::Green), palette.of(AnsiColor::Red), (0, 0));
    for (change, patch) in changes.iter().zip(crate::patches(a, b, changes)) {
        let patch = patch?;
        totals = (totals.0 + patch.insertions as u64, totals.1 + patch.deletions as u64);
        let (plus, minus) = (format!("+{}", patch.insertions), format!("-{}", patch.deletions));
        writeln!(
            out,
            "{green}{plus:>7}{green:#} {red}{minus:>7}{red:#}  {:<8} {}",
            aspects(change).join(","),
            Escaped(&change.path)
        )?;
    }
    let count = |aspect| changes.iter().filter(|change| change.aspects[0] == aspect).count();
    let (added, removed) = (count(Aspect::Added), count(Aspect::Removed));
    let lines = format!("{}, {}", report::count(totals.0, "insertion"), report::count(totals.1, "deletion"));
    Ok(writeln!(out, "{added} added, {removed} removed, {} changed; {lines}", changes.len() - added - removed)?)
}
