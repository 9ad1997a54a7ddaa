//! `tarview mounts` and `tarview prune`.

use super::json::{self, Object};
use super::{Outcome, print, report};
use crate::index;
use crate::model::path::{self, Escaped, escaped};
use crate::mount::{self, MountEntry};
use std::io::Write;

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

fn object(mount: &MountEntry) -> Object {
    let record = &mount.record;
    let object = Object::default()
        .name("archive", &record.archive[..])
        .name("mountpoint", path::bytes(mount.point()))
        .name("log", record.log.as_deref());
    object
        .with("label", record.label.clone())
        .with("age", mount.age().as_secs())
        .with("alive", mount.is_alive())
        .with("pid", record.pid())
        .with("uid", mount.user())
}

fn row(mount: &MountEntry) -> [String; 5] {
    [
        escaped(mount.point()).to_string(),
        if mount.is_alive() { "alive" } else { "dead" }.into(),
        humantime::format_duration(mount.age()).to_string().split(' ').take(2).collect(),
        Escaped(mount.record.label.as_deref().unwrap_or("-").as_bytes()).to_string(),
        Escaped(&mount.record.archive).to_string(),
    ]
}

impl Mounts {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let all = MountEntry::all()?;
        print(|out| {
            if self.json {
                return json::print_array(out, all.iter().map(object));
            }
            let heading = all.first().map(|_| ["MOUNT POINT", "STATE", "AGE", "LABEL", "ARCHIVE"].map(String::from));
            let rows: Vec<_> = heading.into_iter().chain(all.iter().map(row)).collect();
            let [first, second, third, fourth] =
                [0, 1, 2, 3].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
            Ok(rows.iter().try_for_each(|[point, state, age, label, archive]| {
                writeln!(out, "{point:first$}  {state:second$}  {age:third$}  {label:fourth$}  {archive}")
            })?)
        })?;
        Ok(Outcome::Done)
    }
}

/// Clear mounts whose server is dead, and cached indexes whose archive is gone
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  tarview prune

Live mounts and those of other programs are never touched. Exit codes: 0 cleared; 2 one could not be.")]
pub struct Prune {}

impl Prune {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let outcome = Outcome::of_each(mount::own()?.into_iter().filter(|mount| !mount.is_alive()), |mount| {
            mount::unmount(&mount, true)?;
            print(|out| Ok(writeln!(out, "cleared {}", escaped(mount.point()))?))
        })?;
        if let dropped @ 1.. = index::directory().map_or(0, |directory| index::prune(&directory)) {
            print(|out| Ok(writeln!(out, "dropped {}", report::count(dropped as u64, "cached index file"))?))?;
        }
        Ok(outcome)
    }
}
