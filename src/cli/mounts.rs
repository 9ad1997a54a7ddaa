//! `tarview mounts` and `tarview prune`.

use super::failure::Result;
use super::json::{self, Name};
use super::outcome::Outcome;
use super::output::print;
use super::report;
use super::run::work_dir::{self, LeftBehind};
use crate::index::directory::user_cache_directory;
use crate::model::path::{self, Escaped, escaped};
use crate::mount::table::MountEntry;
use crate::mount::unmount::{self, IfBusy};
use serde::Serialize;
use std::io::{self, Write};
use std::time::Duration;

/// List tarview's mounts
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  tarview mounts --json

Exit codes: 0 listed; 2 the mount table could not be read.")]
pub struct Mounts {
    /// Print an array of JSON objects
    #[arg(long)]
    pub json: bool,
}

#[derive(Serialize)]
struct MountJson<'a> {
    #[serde(flatten)]
    archive: Name<'a>,
    #[serde(flatten)]
    mountpoint: Name<'a>,
    #[serde(flatten)]
    log: Name<'a>,
    label: Option<&'a str>,
    age: u64,
    alive: bool,
    pid: u64,
    uid: Option<u32>,
}

impl<'a> From<&'a MountEntry> for MountJson<'a> {
    fn from(mount: &'a MountEntry) -> Self {
        MountJson {
            archive: Name::new("archive", &mount.record.archive),
            mountpoint: Name::new("mountpoint", path::bytes(mount.point())),
            log: Name::optional("log", mount.record.log.as_deref()),
            label: mount.record.label.as_deref(),
            age: mount.age().as_secs(),
            alive: mount.is_alive(),
            pid: mount.record.pid(),
            uid: mount.user(),
        }
    }
}

/// The two largest units of `age`, as in `2h5m`.
fn short_age(age: Duration) -> String {
    let whole_seconds = jiff::SignedDuration::from_secs(age.as_secs() as i64);
    format!("{whole_seconds:#}").split(' ').take(2).collect()
}

fn row(mount: &MountEntry) -> [String; 5] {
    [
        escaped(mount.point()).to_string(),
        if mount.is_alive() { "alive" } else { "dead" }.into(),
        short_age(mount.age()),
        Escaped(mount.record.label.as_deref().unwrap_or("-").as_bytes()).to_string(),
        Escaped(&mount.record.archive).to_string(),
    ]
}

fn write_table(out: &mut impl Write, mounts: &[MountEntry]) -> io::Result<()> {
    let mut rows = vec![["MOUNT POINT", "STATE", "AGE", "LABEL", "ARCHIVE"].map(String::from)];
    rows.extend(mounts.iter().map(row));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let [first, second, third, fourth] = [0, 1, 2, 3].map(width);
    for [point, state, age, label, archive] in &rows {
        writeln!(out, "{point:first$}  {state:second$}  {age:third$}  {label:fourth$}  {archive}")?;
    }
    Ok(())
}

impl Mounts {
    pub fn run(self) -> Result<Outcome> {
        let mounts = MountEntry::all()?;
        if self.json {
            print(|out| json::write_array(out, mounts.iter().map(MountJson::from)))?;
        } else if !mounts.is_empty() {
            print(|out| write_table(out, &mounts))?;
        }
        Ok(Outcome::Done)
    }
}

/// Clear mounts whose server is dead, what a killed run has left, and cached indexes whose archive is gone
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  tarview prune

Live mounts, those of other programs, and changes that a run was to save are never touched.
Exit codes: 0 cleared; 2 one could not be.")]
pub struct Prune {}

impl Prune {
    pub fn run(self) -> Result<Outcome> {
        let of_mounts = Outcome::of_each(unmount::own()?.into_iter().filter(|mount| !mount.is_alive()), |mount| {
            unmount::unmount(&mount, IfBusy::Detach)?;
            print(|out| writeln!(out, "cleared {}", escaped(mount.point())))
        })?;
        let of_runs = Outcome::of_each(LeftBehind::all(), |work| {
            let dir = escaped(&work.path);
            if work.clear()? {
                return print(|out| writeln!(out, "cleared {dir}"));
            }
            print(|out| writeln!(out, "kept {dir} for its unsaved changes{}", work_dir::how_to_save(&work.path)))
        })?;
        if let dropped @ 1.. = user_cache_directory().map_or(0, |cache| crate::index::prune::prune(&cache)) {
            print(|out| writeln!(out, "dropped {}", report::count(dropped as u64, "cached index file")))?;
        }
        Ok(if of_mounts == Outcome::Done { of_runs } else { of_mounts })
    }
}
