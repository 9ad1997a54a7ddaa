//! `tarview ls`.

use super::json::{self, Object};
use super::open::{self, Open};
use super::{Outcome, print, report};
use crate::model::member::{Kind, Meta};
use crate::model::path::Escaped;
use crate::snapshot::Entry;
use crate::tree::links::Verdict;
use jiff::tz::TimeZone;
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
    pub fn run(self) -> anyhow::Result<Outcome> {
        let snapshot = open::snapshot(&self.archive, &self.open.options(&self.paths)?)?;
        print(|out| match (self.json, self.long.then(TimeZone::system)) {
            (true, _) => json::print_array(out, snapshot.walk().map(|entry| object(&entry))),
            (_, Some(zone)) => Ok(snapshot.walk().try_for_each(|entry| write_long(out, &entry, &zone))?),
            (_, None) => Ok(snapshot.walk().try_for_each(|entry| writeln!(out, "{}", Escaped(entry.path())))?),
        })?;
        for missed in &snapshot.missed {
            report::say(format_args!("{}: {}", Escaped(&missed.path), missed.message));
        }
        Ok(if snapshot.missed.is_empty() { Outcome::Done } else { Outcome::Trouble })
    }
}

fn object(entry: &Entry<'_>) -> Object {
    let meta = entry.meta();
    let mut object = Object::default().name("path", entry.path()).meta(&meta).with("links", entry.links());
    if let Some((target, verdict)) = entry.link() {
        object =
            object.name("target", target).with("verdict", verdict.name()).name("readlink", &*verdict.answer(target));
    }
    if let Some(layer) = entry.layer() {
        object = object.with("layer", layer);
    }
    match meta.kind {
        Kind::Dir => object.with("implied", entry.is_implied()),
        Kind::Char | Kind::Block => object.with("major", meta.device.0).with("minor", meta.device.1),
        _ => object,
    }
}

/// As `ls -l` has it: `drwxr-xr-x`.
fn permissions(meta: &Meta) -> String {
    let mut text = vec![b"-dlcbps"[meta.kind as usize]];
    text.extend(
        b"rwxrwxrwx"
            .iter()
            .enumerate()
            .map(|(place, &letter)| if meta.mode & (0o400 >> place) != 0 { letter } else { b'-' }),
    );
    for (_, place, letter) in
        [(0o4000, 3, b's'), (0o2000, 6, b's'), (0o1000, 9, b't')].into_iter().filter(|&(bit, ..)| meta.mode & bit != 0)
    {
        text[place] = if text[place] == b'x' { letter } else { letter.to_ascii_uppercase() };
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
