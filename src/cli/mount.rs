//! `tarview mount`, which is also what a server in the background runs.

use super::failure::{Failure, Result};
use super::json::{self, Name};
use super::launch::{self, Launched};
use super::open::{Arguments, Open};
use super::outcome::Outcome;
use super::output::print;
use super::{advice, progress, report, values};
use crate::host::sys::Inherited;
use crate::model::error::WithPath;
use crate::model::path::{self, escaped};
use crate::mount::Place;
use crate::mount::fs::{Fs, View};
use crate::mount::kernel::{self, Flags};
use crate::mount::server::{self, Log, Settings};
use crate::snapshot::Snapshot;
use crate::work::parallel;
use clap::ValueEnum;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// Validate an archive and mount it read-only
///
/// Prints the mount point once the mount answers, and leaves a server behind, which logs to
/// $XDG_STATE_HOME/tarview/servers.log. A link that leads outside the archive reads as [outside]/… and leads nowhere.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tarview mount snapshot.tar.gz m
  cd \"$(tarview mount --root /workspace --timeout 1h snapshot.tar.zst)\"

Exit codes: 0 mounted; 2 not mounted, and nothing is left behind.")]
pub struct Mount {
    /// The archive, or - for standard input
    archive: PathBuf,
    /// An empty or new directory [default: one named after the archive]
    dir: Option<PathBuf>,
    /// Stay in front, and unmount on Ctrl-C
    #[arg(short, long)]
    foreground: bool,
    /// Print the mount point, or the failure, as JSON
    #[arg(long)]
    pub json: bool,
    /// Be the server that another run of this program is waiting for
    #[arg(long, hide = true)]
    serve: Option<launch::Tie>,
    /// Do not print the mount point, as suits a helper of mount(8)
    #[arg(long, hide = true)]
    silent: bool,
    #[command(flatten)]
    options: MountOptions,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Links {
    /// No link leads outside the archive
    Confined,
    /// Links show their stored text and cannot be followed, for `cp -a` or `rsync -a`
    Exact,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Owner {
    Stored,
    Me,
}

/// The options that `mount` and `with` share.
#[derive(clap::Args)]
pub struct MountOptions {
    /// How symlinks show
    #[arg(long, value_name = "MODE", default_value = "confined")]
    links: Links,
    /// Whose the members show as
    #[arg(long, value_name = "WHO", default_value = "stored")]
    owner: Owner,
    /// Let other users in, and have the kernel enforce the stored modes and ACLs
    #[arg(long)]
    allow_other: bool,
    /// Let no program run from the mount
    #[arg(long)]
    noexec: bool,
    /// Let the kernel follow no symlink in the mount
    #[arg(long)]
    nosymfollow: bool,
    /// Tag the mount, for `unmount --label`
    #[arg(long, value_parser = label)]
    label: Option<String>,
    /// Unmount after this long, as in 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    open: Open,
}

fn label(text: &str) -> Result<String, &'static str> {
    if (1..=255).contains(&text.len()) { Ok(text.into()) } else { Err("a label is 1 to 255 bytes") }
}

impl MountOptions {
    /// These options as arguments for the server of one of `count` archives.
    pub fn arguments(&self, number: usize, count: usize) -> Result<Vec<OsString>> {
        let mut arguments = Arguments(self.open.for_source(number, count)?.arguments());
        arguments
            .each("links", (self.links == Links::Exact).then_some("exact"))
            .each("owner", (self.owner == Owner::Me).then_some("me"));
        arguments
            .each("label", &self.label)
            .each("timeout", self.timeout.map(|timeout| format!("{}ms", timeout.as_millis())));
        arguments
            .flag("allow-other", self.allow_other)
            .flag("noexec", self.noexec)
            .flag("nosymfollow", self.nosymfollow);
        Ok(arguments.0)
    }
}

impl Mount {
    pub fn run(self) -> Result<Outcome> {
        if let Some(tie) = self.serve {
            tie.to_parent()?;
            // The caller has resolved the directory, and found it free.
            let place =
                self.dir.clone().map_or_else(|| Place::choose(&self.archive, None), |dir| Ok(Place::Named(dir)))?;
            let log = Log::open();
            return self.serve(&place, log.as_ref(), |point| tie.report_ready(point, log.as_ref()));
        }
        // Before the archive is read, which can take long.
        kernel::open_device()?;
        let place = Place::choose(&self.archive, self.dir.as_deref())?;
        if self.foreground {
            return self.serve(&place, None, |point| {
                self.announce(point).map_err(|failure| io::Error::other(failure.message))
            });
        }
        let mut options = self.options.arguments(0, 1)?;
        options.extend(self.json.then(|| "--json".into()));
        let mut server = Launched::start(&self.archive, &place, options, launch::Tie::UntilReady)?;
        let Some(point) = server.wait_until_ready()? else { return Ok(Outcome::Trouble) };
        self.announce(&point)?;
        server.release();
        Ok(Outcome::Done)
    }

    fn announce(&self, point: &Path) -> Result<()> {
        if self.silent {
            return Ok(());
        }
        if self.json {
            return print(|out| json::write_document(out, &Name::new("mountpoint", path::bytes(point))));
        }
        // A script needs the very bytes.
        let line = if io::stdout().is_terminal() {
            escaped(point).to_string().into_bytes()
        } else {
            path::bytes(point).to_vec()
        };
        print(|out| out.write_all(&[&line[..], b"\n"].concat()))
    }

    fn serve(&self, place: &Place, log: Option<&Log>, ready: impl FnOnce(&Path) -> io::Result<()>) -> Result<Outcome> {
        let (options, inherited) = (&self.options, Inherited::find()?);
        let logged_point = start_log(self.serve.is_some());
        let ready = |point: &Path| {
            logged_point.get_or_init(|| escaped(point).to_string());
            ready(point)
        };
        let open_options = options.open.options(&[])?;
        if open_options.image.is_none() && self.archive.is_dir() {
            return Err(Failure::unmet(format!(
                "{}: this is a directory; mount takes an archive, or an OCI layout with --image",
                escaped(&self.archive)
            )));
        }
        let snapshot = Arc::new(progress::show(|| Snapshot::open_unsaved(&self.archive, &open_options))?);
        report::findings(&self.archive, &snapshot);
        snapshot.prepare_spills().with_path(path::bytes(&self.archive))?;
        if self.serve.is_some() {
            inherited.close();
        }
        let exact_links = options.links == Links::Exact;
        if !exact_links {
            self.warn_of_outside_links(&snapshot);
        }
        let owner = (options.owner == Owner::Me)
            .then(|| (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw()));
        let archive = self
            .archive
            .canonicalize()
            .ok()
            .filter(|_| self.archive != Path::new("-"))
            .unwrap_or_else(|| self.archive.clone());
        let flags = Flags {
            allow_other: options.allow_other,
            nosymfollow: exact_links || options.nosymfollow,
            noexec: options.noexec,
        };
        let settings = Settings {
            archive: path::bytes(&archive),
            place,
            log,
            label: options.label.clone(),
            timeout: options.timeout,
            flags,
        };
        let view = View { exact_links, owner, allow_other: options.allow_other };
        let serve = || server::serve(Fs::new(snapshot.clone(), view), &settings, ready);
        if snapshot.is_compressed() {
            snapshot.save_index();
            serve()?;
        } else {
            // Writing the index takes a good part of the time that this scan did, so the mount does not wait for it.
            parallel::both(|| snapshot.save_index(), serve).1?;
        }
        Ok(Outcome::Done)
    }

    fn warn_of_outside_links(&self, snapshot: &Snapshot) {
        let count = snapshot.outside_links();
        if count > 0 {
            report::say(format_args!(
                "{}: warning: {} outside the archive. Copies carry an inert [outside]/… text; `tarview ls -l` or --links exact gives the stored one{}",
                escaped(&self.archive),
                if count == 1 { "1 link leads".into() } else { format!("{count} links lead") },
                advice::root_suffix(snapshot.suggested_root().as_deref()),
            ));
        }
    }
}

/// Servers share one log, so each line names its mount, once that is put in the cell. `TARVIEW_LOG` sets the level.
fn start_log(in_background: bool) -> &'static OnceLock<String> {
    static POINT: OnceLock<String> = OnceLock::new();
    let levels = env_logger::Env::new()
        .filter_or("TARVIEW_LOG", if in_background { "error,tarview=info" } else { "error,tarview=warn" });
    env_logger::Builder::from_env(levels)
        .format(|out, record| {
            let point = POINT.get().map_or("tarview", String::as_str);
            writeln!(out, "{} {} {point}: {}", out.timestamp(), record.level(), record.args())
        })
        .init();
    &POINT
}
