//! The command line: a file per verb, all printing, and the one place that picks an exit code.

mod cat;
mod check;
mod diff;
mod failure;
mod fstab;
mod json;
mod launch;
mod ls;
mod manual;
mod mount;
mod mounts;
mod open;
mod pack;
mod progress;
mod report;
mod restore;
mod signals;
mod summary;
mod unmount;
mod values;
mod with;

pub use crate::host::sys::ExitWhenFull;

use crate::mount::fs::prefetch::helper;
use clap::{Parser, Subcommand};
use std::ffi::OsString;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::path::PathBuf;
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

Only mount and with need FUSE.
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
    Check(check::Check),
    Ls(ls::Ls),
    Cat(cat::Cat),
    Diff(diff::Diff),
    Restore(restore::Restore),
    Pack(pack::Pack),
    Completions(manual::Completions),
    Man(manual::Man),
    #[command(hide = true, name = helper::COMMAND)]
    Prefetch {
        device: u64,
        #[arg(env = "TARVIEW_MOUNT")]
        point: PathBuf,
    },
}

/// How a command that did its job ends.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Done,
    /// The answer is no, or has exceptions.
    No,
    /// It could not do all of the job, and has said why.
    Trouble,
    /// As another program did.
    As(u8),
}

impl Outcome {
    fn no_if(condition: bool) -> Outcome {
        if condition { Outcome::No } else { Outcome::Done }
    }

    /// Does `job` for each item, going on after those that fail.
    fn of_each<T>(
        items: impl IntoIterator<Item = T>,
        mut job: impl FnMut(T) -> anyhow::Result<()>,
    ) -> anyhow::Result<Outcome> {
        let mut outcome = Outcome::Done;
        for item in items {
            match job(item) {
                Err(error) if is_closed_pipe(&error) => return Err(error),
                Err(error) => {
                    report::say(format_args!("{error:#}"));
                    outcome = Outcome::Trouble;
                }
                Ok(()) => {}
            }
        }
        Ok(outcome)
    }
}

type Out = BufWriter<StdoutLock<'static>>;

/// Writes results to standard output. If nobody is reading any more, the command still ends as it would have.
fn print(write: impl FnOnce(&mut Out) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::with_capacity(64 * 1024, io::stdout().lock());
    write(&mut out)
        .and_then(|()| Ok(out.flush()?))
        .or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let io = match error.downcast_ref() {
        Some(crate::Error::Io { error, .. }) => Some(error),
        _ => error.downcast_ref::<io::Error>(),
    };
    io.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Runs the command that this process was started with.
pub fn main() -> ExitCode {
    signals::survive_size_limit();
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let outcome = std::panic::catch_unwind(|| match fstab::rewrite(&arguments) {
        Some(rewritten) => rewritten.and_then(|arguments| arguments.map_or(Ok(Outcome::Done), run)),
        None => run(values::attach_preserve_list(arguments)),
    });
    // A panic has printed its own message.
    let outcome = outcome.unwrap_or(Ok(Outcome::Trouble));
    // Only now, after the job has cleared up.
    signals::die_of_caught_signal();
    ExitCode::from(match outcome {
        Ok(Outcome::Done) => 0,
        Ok(Outcome::No) => 1,
        Ok(Outcome::Trouble) => 2,
        Ok(Outcome::As(code)) => code,
        Err(error) if is_closed_pipe(&error) => 0,
        Err(error) => {
            report::say(format_args!("{error:#}"));
            2
        }
    })
}

fn run(arguments: Vec<OsString>) -> anyhow::Result<Outcome> {
    let verb = Cli::parse_from(arguments).verb;
    let prints_json = match &verb {
        Verb::Mount(verb) => verb.json,
        Verb::Mounts(verb) => verb.json,
        Verb::Check(verb) => verb.json,
        Verb::Ls(verb) => verb.json,
        Verb::Diff(verb) => verb.json,
        Verb::Restore(verb) => verb.summary.json,
        Verb::Pack(verb) => verb.summary.json && !verb.writes_to_stdout(),
        _ => false,
    };
    run_verb(verb).inspect_err(|error| {
        if prints_json && !is_closed_pipe(error) {
            failure::print_as_json(error);
        }
    })
}

fn run_verb(verb: Verb) -> anyhow::Result<Outcome> {
    match verb {
        Verb::Mount(verb) => verb.run(),
        Verb::Unmount(verb) => verb.run(),
        Verb::Mounts(verb) => verb.run(),
        Verb::Prune(verb) => verb.run(),
        Verb::With(verb) => verb.run(),
        Verb::Check(verb) => verb.run(),
        Verb::Ls(verb) => verb.run(),
        Verb::Cat(verb) => verb.run(),
        Verb::Diff(verb) => verb.run(),
        Verb::Restore(verb) => verb.run(),
        Verb::Pack(verb) => verb.run(),
        Verb::Completions(verb) => verb.run(),
        Verb::Man(verb) => verb.run(),
        Verb::Prefetch { device, point } => Ok(helper::run(&point, device).map(|()| Outcome::Done)?),
    }
}
