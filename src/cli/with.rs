//! `tarview with`.

use super::child::{self, Relay};
use super::failure::{Failure, Result};
use super::launch::{Launched, Request, Tie};
use super::mount_args::{MountArgs, mount_name};
use super::outcome::Outcome;
use super::server::Job;
use super::{open, report};
use crate::host;
use crate::host::namespace::Namespace;
use crate::model::error::WithPath;
use crate::model::path;
use crate::mount::kernel;
use crate::mount::point::Place;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

/// Mount archives, run a command on them, and always unmount
///
/// In COMMAND, {1}, {2}… are the mount points and {} is {1}, at the start of an argument or after an =.
/// {{}} is a literal {}. --from, --root, --index, --tag, --platform and --strip-components may be given once for
/// each archive.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tarview with snapshot.tar.gz -- grep -r TODO {}/src
  tarview with monday.tar.zst tuesday.tar.zst -- diff -ru {1} {2}
  tarview with snapshot.tar.gz --cd --owner me -- git log

Exit codes: as COMMAND, or 128 plus the signal that ended it; 126 or 127 if it could not be run; 2 if a mount failed.")]
pub struct With {
    /// The archives; one may be - for standard input
    #[arg(value_name = "ARCHIVE", required = true)]
    archives: Vec<PathBuf>,
    /// The program to run, and its arguments
    #[arg(value_name = "COMMAND", last = true, required = true)]
    command: Vec<OsString>,
    /// Run COMMAND in the mount, or in the first of several
    #[arg(long)]
    cd: bool,
    #[command(flatten)]
    args: MountArgs,
}

/// `argument` with its placeholders replaced by mount `points`.
fn substitute(argument: &[u8], points: &[PathBuf]) -> Result<OsString> {
    let mut result = Vec::new();
    let mut rest = argument;
    let mut may_be_placeholder = true;
    while let Some(&byte) = rest.first() {
        let digits = rest[1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let used = if rest.starts_with(b"{{}}") {
            result.extend(b"{}");
            4
        } else if may_be_placeholder && byte == b'{' && rest.get(1 + digits) == Some(&b'}') {
            result.extend(path::bytes(point_for(&rest[1..=digits], points)?));
            digits + 2
        } else {
            result.push(byte);
            1
        };
        may_be_placeholder = byte == b'=';
        rest = &rest[used..];
    }
    Ok(OsString::from_vec(result))
}

/// The mount point that the `digits` of a placeholder name. With no digits, it is the first.
fn point_for<'a>(digits: &[u8], points: &'a [PathBuf]) -> Result<&'a PathBuf> {
    let digits = String::from_utf8_lossy(digits);
    let number = if digits.is_empty() { Some(1) } else { digits.parse::<usize>().ok() };
    let point = number.and_then(|number| points.get(number.checked_sub(1)?));
    point.ok_or_else(|| Failure::unmet(format!("{{{digits}}} names no archive: there are {}", points.len())))
}

impl With {
    pub fn run(self) -> Result<Outcome> {
        open::require_one_stdin(&self.archives)?;
        kernel::open_device()?;
        // Each server makes its own directory and removes it, so nothing is left even if this process is killed.
        let base = std::env::temp_dir().canonicalize().with_path(b"the temporary directory")?;
        let point = |archive: &PathBuf| {
            base.join(
                [mount_name(archive).as_os_str(), host::temporary_name().as_ref()].into_iter().collect::<OsString>(),
            )
        };
        let points: Vec<PathBuf> = self.archives.iter().map(point).collect();
        let command =
            self.command.iter().map(|argument| substitute(argument.as_bytes(), &points)).collect::<Result<Vec<_>>>()?;
        let mut servers = if self.needs_namespace() {
            let namespace = Namespace::enter().map_err(no_namespace)?;
            // No other user has an id in there.
            namespace.lending_privilege(|| self.launch(&self.args.owned_by_me(), &points))??
        } else {
            self.launch(&self.args, &points)?
        };
        for server in &mut servers {
            if server.wait_until_ready()?.is_none() {
                return Ok(Outcome::Trouble);
            }
        }
        if command == self.command && !self.cd {
            report::say("warning: no argument names a mount: {} counts only at an argument's start, or after an =");
        }
        let mut relay = Relay::new()?;
        match child::start(&command, self.cd.then(|| points[0].as_path())) {
            Ok(mut running) => Ok(child::outcome_of(relay.wait_for(&mut running)?)),
            Err(outcome) => Ok(outcome),
        }
    }

    /// Whether the kernel is to follow no link, and this user can have that only in a namespace.
    fn needs_namespace(&self) -> bool {
        let options = self.args.options();
        let follows_no_link = options.exact_links || options.nosymfollow;
        follows_no_link && !rustix::process::geteuid().is_root() && !kernel::helper_knows_nosymfollow()
    }

    /// Starts a server for each archive, at its place among `points`.
    fn launch(&self, args: &MountArgs, points: &[PathBuf]) -> Result<Vec<Launched>> {
        let mut servers = Vec::new();
        for (number, (archive, point)) in self.archives.iter().zip(points).enumerate() {
            let job = Job::new(archive, &Place::Named(point.clone()), args.for_source(number, points.len())?);
            servers.push(Launched::start(Request { job, tie: Tie::Always, json: false })?);
        }
        Ok(servers)
    }
}

fn no_namespace(error: std::io::Error) -> Failure {
    Failure::unmet(format!(
        "a mount that follows no link takes root, fusermount3 3.17 or a user namespace, and none of those can be had: \
         {error}; `tarview restore --preserve links` gives the stored links without a mount"
    ))
}

#[cfg(test)]
mod tests {
    use super::substitute;

    #[test]
    fn placeholders_count_only_at_the_start_or_after_an_equals_sign() {
        let points = ["/a".into(), "/b".into()];
        let cases = [
            ("{}", "/a"),
            ("{2}/x", "/b/x"),
            ("--dir={1}", "--dir=/a"),
            ("x{}", "x{}"),
            ("{{}}", "{}"),
            ("{print}", "{print}"),
            ("a{2}", "a{2}"),
            ("{1}{2}", "/a{2}"),
        ];
        for (argument, expected) in cases {
            assert_eq!(substitute(argument.as_bytes(), &points).unwrap(), expected);
        }
        assert!(substitute(b"{3}", &points).is_err() && substitute(b"{0}", &points).is_err());
    }
}
