//! The command line: a file per verb, all printing, and the one place that picks an exit code.

mod access;
mod advice;
mod cat;
mod changes;
mod check;
mod child;
mod compare_args;
mod consolidate;
mod diff;
mod failure;
mod fstab;
mod index;
mod json;
mod launch;
mod log;
mod ls;
mod manual;
mod mount;
mod mount_args;
mod mounts;
mod open;
mod outcome;
mod output;
mod pack;
mod pack_args;
mod pack_job;
mod progress;
mod report;
mod restore;
mod run;
mod secrets;
mod server;
mod server_log;
mod signals;
mod summary;
mod unmount;
mod upload_watcher;
mod values;
mod views;
mod with;

pub use crate::host::sys::ExitWhenFull;

use clap::{CommandFactory, Parser, Subcommand};
use failure::Result;
use outcome::Outcome;
use output::print;
use std::ffi::OsString;
use std::process::ExitCode;

/// Validate, mount, compare, restore and pack tar snapshots. Symlinks never lead out of the snapshot.
#[derive(Parser)]
#[command(
    name = "tarview",
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  tarview with snapshot.tar.gz -- grep -r TODO {}
  tarview diff monday.tar.zst tuesday.tar.zst
  tarview cat s3://bucket/snapshot.tar.zst src/main.rs

Only mount, with and run need FUSE.
Exit codes: 0 done; 1 differences were found, or some files were skipped; 2 could not do the job."
)]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    Mount(mount::Mount),
    Unmount(unmount::Unmount),
    Mounts(mounts::Mounts),
    Prune(mounts::Prune),
    With(with::With),
    Run(run::Run),
    Check(check::Check),
    Ls(ls::Ls),
    Cat(cat::Cat),
    Diff(diff::Diff),
    Log(log::Log),
    Restore(restore::Restore),
    Pack(pack::Pack),
    Consolidate(consolidate::Consolidate),
    Index(index::Index),
    Completions(manual::Completions),
    Man(manual::Man),
}

/// Runs the command that this process was started with.
pub fn main() -> ExitCode {
    crate::enable_prefetch();
    signals::survive_size_limit();
    make_room_for_descriptors();
    let arguments: Vec<OsString> = std::env::args_os().collect();
    // A panic has printed its own message.
    let result = std::panic::catch_unwind(|| run(arguments)).unwrap_or(Ok(Outcome::Trouble));
    // Only now, after the job has cleared up.
    signals::die_of_caught_signal();
    let outcome = match result {
        Ok(outcome) => outcome,
        Err(failure) if failure.is_closed_pipe => Outcome::Done,
        Err(failure) => {
            report::say(failure.message);
            Outcome::Trouble
        }
    };
    ExitCode::from(outcome.exit_code())
}

/// Has the kernel grow the table of descriptors now, to what two long chains of checkpoints take.
///
/// Once there are threads, each growth waits for all cores. That makes a small checkpoint take three times as long.
fn make_room_for_descriptors() {
    let _ = rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), 511);
}

fn run(arguments: Vec<OsString>) -> Result<Outcome> {
    if launch::is_server(&arguments) {
        return launch::run_server();
    }
    if upload_watcher::is_watcher(&arguments) {
        return upload_watcher::run();
    }
    if run::keeper::is_keeper(&arguments) {
        return run::keeper::run(&arguments);
    }
    secrets::hide_from_process_list(&arguments);
    let arguments = if fstab::is_helper_call(&arguments, Cli::command) {
        let Some(mount_command) = fstab::to_mount_command(&arguments, &Cli::command())? else {
            return Ok(Outcome::Done);
        };
        mount_command
    } else {
        values::attach_preserve_list(arguments)
    };
    let verb = secrets::parse::<Cli>(&arguments).verb;
    let prints_json = verb.prints_json();
    let result = verb.run();
    if let Err(failure) = &result
        && prints_json
        && !failure.is_closed_pipe
    {
        // The message goes to standard error as well, whatever becomes of this.
        let _ = print(|out| failure.write_json(out));
    }
    result
}

impl Verb {
    /// Whether standard output is to get a JSON document, even for a failure.
    fn prints_json(&self) -> bool {
        match self {
            Verb::Mount(verb) => verb.json,
            Verb::Mounts(verb) => verb.json,
            Verb::Check(verb) => verb.json,
            Verb::Ls(verb) => verb.json,
            Verb::Diff(verb) => verb.json,
            Verb::Log(verb) => verb.json,
            Verb::Consolidate(verb) => verb.json,
            Verb::Index(verb) => verb.json,
            Verb::Restore(verb) => verb.summary.json,
            Verb::Pack(verb) => verb.args.summary.json && !verb.writes_to_stdout(),
            Verb::Unmount(_)
            | Verb::Prune(_)
            | Verb::With(_)
            | Verb::Run(_)
            | Verb::Cat(_)
            | Verb::Completions(_)
            | Verb::Man(_) => false,
        }
    }

    fn run(self) -> Result<Outcome> {
        match self {
            Verb::Mount(verb) => verb.run(),
            Verb::Unmount(verb) => verb.run(),
            Verb::Mounts(verb) => verb.run(),
            Verb::Prune(verb) => verb.run(),
            Verb::With(verb) => verb.run(),
            Verb::Run(verb) => verb.run(),
            Verb::Check(verb) => verb.run(),
            Verb::Ls(verb) => verb.run(),
            Verb::Cat(verb) => verb.run(),
            Verb::Diff(verb) => verb.run(),
            Verb::Log(verb) => verb.run(),
            Verb::Restore(verb) => verb.run(),
            Verb::Pack(verb) => verb.run(),
            Verb::Consolidate(verb) => verb.run(),
            Verb::Index(verb) => verb.run(),
            Verb::Completions(verb) => verb.run(Cli::command()),
            Verb::Man(verb) => verb.run(Cli::command()),
        }
    }
}
