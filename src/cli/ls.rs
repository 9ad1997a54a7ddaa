//! `tarview ls`.

use super::failure::Result;
use super::json::{self, MetaJson, Name};
use super::open::{self, Open};
use super::outcome::Outcome;
use super::output::print;
use super::report;
use crate::model::member::{Kind, Meta};
use crate::model::path::Escaped;
use crate::snapshot::entry::Entry;
use crate::tree::links::Verdict;
use jiff::tz::TimeZone;
use serde::Serialize;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

/// List members, depth first and sorted by name
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  tarview ls -l snapshot.tar.gz 'src/**/*.rs'

Exit codes: 0 listed; 2 could not, or a PATH matches nothing.")]
pub struct Ls {
    /// The archive, - for standard input, or a directory such as one in a mount
    archive: PathBuf,
    /// List only these paths or globs, with what is below them
    #[arg(value_name = "PATH")]
    paths: Vec<OsString>,
    /// Show mode, owner, size and time, each link's stored target and verdict, and the layer
    #[arg(short, long)]
    long: bool,
    /// Print an array of JSON objects
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    open: Open,
}

impl Ls {
    pub fn run(self) -> Result<Outcome> {
        let snapshot = open::snapshot(&self.archive, &self.open.options(&self.paths)?)?;
        if self.json {
            print(|out| json::write_array(out, snapshot.walk().map(|entry| EntryJson::from(&entry))))?;
        } else if self.long {
            let zone = TimeZone::system();
            print(|out| snapshot.walk().try_for_each(|entry| write_long(out, &entry, &zone)))?;
        } else {
            print(|out| snapshot.walk().try_for_each(|entry| writeln!(out, "{}", Escaped(entry.path()))))?;
        }
        for warning in snapshot.unreadable() {
            report::say(format_args!("{}: {}", Escaped(&warning.path), warning.message));
        }
        Ok(if snapshot.unreadable().is_empty() { Outcome::Done } else { Outcome::Trouble })
    }
}

#[derive(Serialize)]
struct EntryJson<'a> {
    #[serde(flatten)]
    path: Name<'a>,
    #[serde(flatten)]
    meta: MetaJson,
    links: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    layer: Option<usize>,
    #[serde(flatten)]
    details: Option<Details<'a>>,
}

/// The keys that only one kind of member has.
#[derive(Serialize)]
#[serde(untagged)]
enum Details<'a> {
    Symlink {
        #[serde(flatten)]
        target: Name<'a>,
        verdict: &'static str,
        #[serde(flatten)]
        readlink: Name<'a>,
    },
    Directory {
        implied: bool,
    },
    Device {
        major: u32,
        minor: u32,
    },
}

impl<'a> From<&Entry<'a>> for EntryJson<'a> {
    fn from(entry: &Entry<'a>) -> Self {
        let meta = entry.meta();
        let details = match meta.kind {
            Kind::Dir => Some(Details::Directory { implied: entry.is_implied() }),
            Kind::Char | Kind::Block => Some(Details::Device { major: meta.device.0, minor: meta.device.1 }),
            _ => entry.link().map(|(target, verdict)| Details::Symlink {
                target: Name::new("target", target),
                verdict: verdict.name(),
                readlink: Name::new("readlink", verdict.answer(target)),
            }),
        };
        let path = Name::new("path", entry.path().to_vec());
        EntryJson { path, meta: meta.into(), links: entry.links(), layer: entry.layer(), details }
    }
}

/// The type and the mode as `ls -l` shows them, such as `drwxr-xr-x`.
fn permissions(meta: &Meta) -> String {
    let mut text = vec![b"-dlcbps"[meta.kind as usize]];
    for (place, &letter) in b"rwxrwxrwx".iter().enumerate() {
        text.push(if meta.mode & (0o400 >> place) != 0 { letter } else { b'-' });
    }
    // Setuid, setgid and sticky each show in the place of an `x`, and as a capital if that is not set.
    for (bit, place, letter) in [(0o4000, 3, b's'), (0o2000, 6, b's'), (0o1000, 9, b't')] {
        if meta.mode & bit != 0 {
            text[place] = if text[place] == b'x' { letter } else { letter.to_ascii_uppercase() };
        }
    }
    text.into_iter().map(char::from).collect()
}

fn write_long(out: &mut impl Write, entry: &Entry<'_>, zone: &TimeZone) -> io::Result<()> {
    let meta = entry.meta();
    let size = if matches!(meta.kind, Kind::Char | Kind::Block) {
        format!("{},{}", meta.device.0, meta.device.1)
    } else {
        meta.size.to_string()
    };
    let time = jiff::Timestamp::from_second(meta.mtime.secs)
        .map_or_else(|_| format!("@{}", meta.mtime.secs), |time| zone.to_datetime(time).strftime("%F %R").to_string());
    if let Some(layer) = entry.layer() {
        write!(out, "layer {layer:<2} ")?;
    }
    write!(
        out,
        "{} {:>9} {size:>10} {time} {}",
        permissions(&meta),
        format!("{}/{}", meta.uid, meta.gid),
        Escaped(entry.path())
    )?;
    match entry.link() {
        Some((target, Verdict::Rebased(text))) => {
            writeln!(out, " -> {} (rebased: {})", Escaped(target), Escaped(&text))
        }
        Some((target, verdict)) => writeln!(out, " -> {} ({})", Escaped(target), verdict.name()),
        None => writeln!(out),
    }
}
