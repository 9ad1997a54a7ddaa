//! `tarview run`.
//!
//! This process enters a mount table of its own, and serves the snapshot there. Its child, the [`keeper`], mounts an
//! overlay on that in yet another table, and runs the command. So the view never hides the archive or OUTPUT from us.

pub mod keeper;
mod place;
mod save;
mod shell;
mod venv;
pub mod work_dir;

use super::child::{self, Relay};
use super::failure::{Failure, Result};
use super::open::Open;
use super::outcome::Outcome;
use super::pack_args::PackArgs;
use super::{report, secrets, server, server_log, signals, views};
use crate::host::descendants;
use crate::host::namespace::Namespace;
use crate::host::overlay::{self, Mounter};
use crate::model::error::WithPath;
use crate::model::path::{self, escaped};
use crate::model::url::without_secrets;
use crate::mount::kernel;
use crate::mount::options::MountOptions;
use crate::mount::session::Mount;
use crate::mount::snapshot_view::SnapshotView;
use crate::mount::table::ServerInfo;
use crate::snapshot::Snapshot;
use crate::snapshot::open::Series;
use clap::ValueHint;
use place::Place;
use save::Saver;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use work_dir::WorkDir;

/// The heading in the help of the options that are `pack`'s.
const SAVING: &str = "Saving";

/// Run a command in a writable view of an archive, and perhaps save the result
///
/// The view is COMMAND's current directory, and only COMMAND and its children see it. The archive never changes. What
/// COMMAND changes is thrown away, unless --save is given. Whatever it leaves running is ended.
///
/// This is no sandbox. Symlinks are followed as they are stored, to this machine's files too, and COMMAND can do all
/// that you can.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tarview run step-7.tar.zst -- make test
  tarview run step-7.tar.zst --at ~/project -- .venv/bin/pytest
  tarview run step-7.tar.zst --save fixed.tar.zst --base -- bash

Exit codes: as COMMAND, or 128 plus the signal that ended it; 126 or 127 if it could not be run; \
2 if there is no view, or the result could not be saved.")]
#[command(mut_args(|arg| if arg.get_help_heading() == Some(SAVING) { arg.requires("save") } else { arg }))]
pub struct Run {
    /// The archive or its URL, or - for standard input
    archive: PathBuf,
    /// The program to run, and its arguments
    #[arg(value_name = "COMMAND", last = true, required_unless_present = "resume")]
    command: Vec<OsString>,
    /// Put the view over this directory, so that absolute paths lead into the snapshot; what lies there is not touched
    #[arg(long, value_name = "PATH", value_hint = ValueHint::DirPath)]
    at: Option<PathBuf>,
    /// Pack the tree as COMMAND leaves it, whatever its exit code, into this file or s3:// URL
    #[arg(long, value_name = "OUTPUT", overrides_with = "save")]
    save: Option<PathBuf>,
    /// Save a checkpoint on ARCHIVE: only what has changed. OUTPUT must be beside it
    #[arg(long, requires = "save", conflicts_with = "strict")]
    base: bool,
    /// Run nothing, and save the changes that an earlier run has kept in this directory
    #[arg(long, value_name = "DIR", requires = "save", conflicts_with = "command")]
    resume: Option<PathBuf>,
    #[command(flatten, next_help_heading = SAVING)]
    pack: PackArgs,
    #[command(flatten)]
    open: Open,
}

/// What is settled before anything is mounted.
struct Prepared<'a> {
    snapshot: Arc<Snapshot>,
    saver: Option<Saver<'a>>,
}

impl Run {
    pub fn run(self) -> Result<Outcome> {
        let namespace = Namespace::enter().map_err(|error| {
            self.without_view(format!("run needs root or a user namespace, and this user may not make one: {error}"))
        })?;
        let options = self.pack.exclude.apply(self.open.options(&[])?);
        let Prepared { snapshot, saver } = namespace.without_privilege(|| self.prepare(&options))??;
        if let Some(dir) = &self.resume
            && let Some(saver) = saver
        {
            let work = WorkDir::reopen(dir)?;
            signals::cancel_on_signal()?;
            return Ok(save(saver, &snapshot, work, Outcome::Done));
        }
        let at = self.at.as_deref().map(place::resolve).transpose()?;
        venv::require_no_live_code(&snapshot, at.as_deref())?;

        // This comes before anything is made, so that there is no moment at which a signal would leave that behind.
        let mut relay = Relay::new()?;
        let mut work = WorkDir::create(&snapshot).map_err(|failure| self.without_view(failure.message))?;
        let place = Place::claim(at, &work, &self.archive)?;
        if saver.is_some() {
            work.mark_to_be_saved(&snapshot, place.roots(self.at.as_deref()), &own_command()?)?;
        }
        let outcome = self.run_in_view(&namespace, &snapshot, &work, &place, &mut relay)?;
        drop(place);
        match saver {
            Some(saver) if work.has_started() => {
                signals::cancel_on_signal()?;
                Ok(save(saver, &snapshot, work, outcome))
            }
            _ => Ok(outcome),
        }
    }

    fn prepare<'a>(&'a self, options: &'a crate::OpenOptions) -> Result<Prepared<'a>> {
        if self.resume.is_none() {
            kernel::open_device().map_err(|error| self.without_view(error.to_string()))?;
        }
        let base = self.base.then_some(self.archive.as_path());
        let saver = self.save.as_deref().map(|output| Saver::new(&self.pack, output, base, options)).transpose()?;
        let (snapshot, index) = views::open_archive(&mut Series::default(), &self.archive, &self.open)?;
        if let Some(index) = index {
            index.save();
        }
        if let Some(saver) = &saver {
            saver.require_apart_from(&snapshot)?;
        }
        Ok(Prepared { snapshot: Arc::new(snapshot), saver })
    }

    /// Serves `snapshot` for as long as the keeper runs the command.
    fn run_in_view(
        &self,
        namespace: &Namespace,
        snapshot: &Arc<Snapshot>,
        work: &WorkDir,
        place: &Place,
        relay: &mut Relay,
    ) -> Result<Outcome> {
        let _lower = self.serve(snapshot, work).map_err(|error| self.without_view(error.to_string()))?;
        if let Some(outcome) = relay.interruption() {
            return Ok(outcome);
        }
        descendants::adopt_orphans()?;
        let mut keeper = namespace.lending_privilege(|| keeper::start(work, place.path(), &self.command))??;
        let status = relay.wait_for(&mut keeper)?;
        if status.signal().is_some() {
            // The keeper itself was killed, and has left that to us.
            descendants::end_all();
        } else if !work.has_started() && status.code() == Some(Outcome::Trouble.exit_code().into()) {
            return Err(self.without_view("there is no view to run in".into()));
        }
        Ok(child::outcome_of(status))
    }

    /// Mounts `snapshot` as the lower directory of the overlay.
    fn serve(&self, snapshot: &Arc<Snapshot>, work: &WorkDir) -> crate::Result<Mount> {
        server_log::start("warn");
        let own_ids = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let owner = (work.mounter == Mounter::User).then_some(own_ids);
        // The overlay reads the links' texts, and follows them itself.
        let options = MountOptions { exact_links: true, owner, ..MountOptions::default() };
        let view = SnapshotView::new(snapshot.clone(), &options).with_xattrs(overlay::is_safe_in_lower);
        let server = ServerInfo { archive: &server::recorded_name(&self.archive), log: None, is_embedded: true };
        let point = crate::mount::point::Place::Named(work.path.join(overlay::LOWER));
        server::spare_clearing_buffers();
        Mount::start(Box::new(view), &point, &options, server)
    }

    /// The failure for a view that cannot be had because of `cause`, with the commands that do without one.
    fn without_view(&self, cause: String) -> Failure {
        if self.command.is_empty() {
            return Failure::unmet(cause);
        }
        let dir = path::bytes(self.at.as_deref().unwrap_or(Path::new("copy"))).to_vec();
        let archive = without_secrets(path::bytes(&self.archive)).into_owned();
        let mut restore = vec![b"tarview".to_vec(), b"restore".to_vec(), archive, dir.clone()];
        restore.push(b"--preserve=links".to_vec());
        restore.extend(self.open.to_arguments());
        let command: Vec<Vec<u8>> = self.command.iter().map(|word| word.as_encoded_bytes().to_vec()).collect();
        let condition = match &self.at {
            Some(at) if at.exists() => format!("Once you have moved {} aside, this does", escaped(at)),
            Some(_) => "This does".into(),
            None => "Unless a venv or the like needs its former path, this does".into(),
        };
        let saving = if self.save.is_some() { ", which `tarview pack` can then save" } else { "" };
        Failure::unmet(format!(
            "{cause}. {condition} the same in a copy{saving}: {} && (cd {} && {})",
            shell::join(&restore),
            shell::join(&[dir]),
            shell::join(&command),
        ))
    }
}

/// Saves the changes in `work`, and gives `outcome`. If that fails, it keeps them and says how to get them.
fn save(saver: Saver<'_>, snapshot: &Snapshot, mut work: WorkDir, outcome: Outcome) -> Outcome {
    let Err(failure) = saver.save(snapshot, &work) else {
        work.mark_saved();
        return outcome;
    };
    report::say(failure.message);
    report::say(format_args!("the changes are kept in {}{}", escaped(&work.path), work_dir::how_to_save(&work.path)));
    work.keep();
    Outcome::Trouble
}

/// This command for a shell, from any directory, and without COMMAND or any secret.
fn own_command() -> Result<String> {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).take_while(|word| word != "--").collect();
    let words: Vec<Vec<u8>> = secrets::public(&arguments).into_iter().map(OsString::into_encoded_bytes).collect();
    let here = std::env::current_dir().with_path(b"the current directory")?;
    Ok(format!("cd {} && tarview {}", shell::join(&[path::bytes(&here).to_vec()]), shell::join(&words)))
}
