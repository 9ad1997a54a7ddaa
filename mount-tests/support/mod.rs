//! A scratch directory to run commands in, and seeded property tests.

pub mod archive;
pub mod blob;
pub mod host_tree;
pub mod image;
pub mod portable_index;
pub mod random_tree;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use tarview::{OpenOptions, Snapshot};

/// A file of shell in this directory, which runs before a script.
struct Library {
    name: &'static str,
    text: &'static str,
}

const PRELUDE: Library = Library { name: "prelude.sh", text: include_str!("prelude.sh") };
const ISOLATED: Library = Library { name: "isolated.sh", text: include_str!("isolated.sh") };
const SERVERS: Library = Library { name: "servers.sh", text: include_str!("servers.sh") };

/// A directory that is unmounted and deleted when the test ends.
pub struct Scratch {
    top: tempfile::TempDir,
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Scratch {
    pub fn new() -> Scratch {
        // Not `/tmp`, which is often a tmpfs. No index is cached for an archive on one.
        let place = std::env::var_os("TMPDIR").unwrap_or("/var/tmp".into());
        let scratch = Scratch { top: tempfile::Builder::new().prefix("tarview-test-").tempdir_in(place).unwrap() };
        for dir in ["work", "tmp"] {
            std::fs::create_dir(scratch.top.path().join(dir)).unwrap();
        }
        scratch
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.top.path().join("work").join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), &bytes).unwrap();
        // `scripts/fuzz` collects its seeds this way.
        if let Some(seeds) = std::env::var_os("TARVIEW_SEEDS").filter(|_| bytes.as_ref().len() < 32 << 10) {
            std::fs::write(Path::new(&seeds).join(format!("{:08x}", crc32fast::hash(bytes.as_ref()))), bytes).unwrap();
        }
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn command(&self, program: &str) -> Command {
        let binary = PathBuf::from(std::env::var("TARVIEW").unwrap_or_else(|_| env!("CARGO_BIN_EXE_tarview").into()));
        let (top, mut command) = (self.top.path(), Command::new(program));
        command.current_dir(self.path("")).stdin(Stdio::null());
        command.env("PATH", format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap()));
        for (name, place) in [
            ("XDG_CACHE_HOME", "cache"),
            ("XDG_STATE_HOME", "state"),
            ("TMPDIR", "tmp"),
            ("HOME", ""),
            ("OUT", "out.txt"),
            ("ERR", "err.txt"),
        ] {
            command.env(name, top.join(place));
        }
        // Nothing may reach a server that the test has not started, or take this machine's credentials there.
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if ["AWS_", "SSL_CERT", "_PROXY", "CA_BUNDLE", "NETRC"].iter().any(|part| upper.contains(part)) {
                command.env_remove(name);
            }
        }
        command.env("AWS_EC2_METADATA_DISABLED", "true").env("AWS_ENDPOINT_URL", "the test has started no server");
        command
            .env("TZ", "UTC")
            .env("LC_ALL", "C")
            .env_remove("SOURCE_DATE_EPOCH")
            .env_remove("NO_COLOR")
            .env_remove("RUST_BACKTRACE");
        command
    }

    fn finish(command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Ran { code: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
    }

    /// Runs tarview with these space-separated arguments.
    pub fn tarview(&self, arguments: &str) -> Ran {
        Scratch::finish(self.command("tarview").args(arguments.split(' ')))
    }

    /// Runs a bash script, which must succeed. Returns its output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.run_script(&[], &[PRELUDE], script)
    }

    /// The same with a mount table of its own, in which it may mount a tmpfs.
    #[track_caller]
    pub fn sh_isolated(&self, script: &str) -> String {
        let namespaces = if rustix::process::geteuid().is_root() { "-m" } else { "-Urm" };
        self.run_script(&["unshare", namespaces], &[PRELUDE, ISOLATED], script)
    }

    /// The same with functions that start servers.
    #[track_caller]
    pub fn sh_with_servers(&self, script: &str) -> String {
        std::fs::write(self.top.path().join("relay.py"), include_str!("relay.py")).unwrap();
        self.run_script(&[], &[PRELUDE, SERVERS], script)
    }

    #[track_caller]
    fn run_script(&self, wrapper: &[&str], libraries: &[Library], script: &str) -> String {
        save_for_shellcheck(libraries, script);
        let whole: String = libraries.iter().map(|library| library.text).chain([script]).collect();
        let mut command = self.command("timeout");
        command.args(["-k", "5", "300"]).args(wrapper).args(["bash", "-c", &whole]);
        let ran = Scratch::finish(&mut command);
        assert!(ran.code == 0, "the script exited {}:\n{}{}", ran.code, ran.out, ran.err);
        ran.out
    }

    /// Options that use this directory's index cache.
    pub fn options(&self) -> OpenOptions {
        let mut options = OpenOptions::default();
        options.cache = Some(self.top.path().join("cache/tarview"));
        options
    }

    #[track_caller]
    pub fn open(&self, name: &str) -> Snapshot {
        Snapshot::open(self.path(name), &self.options()).unwrap()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let table = std::fs::read_to_string("/proc/self/mounts").unwrap_or_default();
        for point in table
            .lines()
            .rev()
            .filter_map(|line| line.split(' ').nth(1))
            .filter(|point| Path::new(point).starts_with(self.top.path()))
        {
            let _ = Command::new("fusermount3").arg("-uzq").arg(point.replace("\\040", " ")).status();
        }
        if std::fs::remove_dir_all(self.top.path()).is_err() {
            let _ = Command::new("chmod").arg("-Rf").arg("u+rwx").arg(self.top.path()).status();
        }
    }
}

/// Runs a script in a new scratch directory.
#[track_caller]
pub fn sh(script: &str) {
    Scratch::new().sh(script);
}

/// The same for a script that starts servers.
#[track_caller]
pub fn sh_with_servers(script: &str) {
    Scratch::new().sh_with_servers(script);
}

/// If `TARVIEW_SCRIPTS` names a directory, writes `script` to a file there, for `scripts/test` to run shellcheck on.
/// The file is named after the call site and a checksum, as in `cache-25-0badf00d.sh`, since one site may run many.
#[track_caller]
fn save_for_shellcheck(libraries: &[Library], script: &str) {
    // Tests that share a call site run at the same time.
    static WRITING: Mutex<()> = Mutex::new(());

    let Some(dir) = std::env::var_os("TARVIEW_SCRIPTS") else { return };
    let caller = Location::caller();
    let module = Path::new(caller.file()).file_stem().unwrap().display();
    let checksum = crc32fast::hash(script.as_bytes());
    let path = Path::new(&dir).join(format!("{module}-{}-{checksum:08x}.sh", caller.line()));
    let sources: String = libraries.iter().map(|library| format!(". {}\n", library.name)).collect();
    let _writing = WRITING.lock().unwrap();
    std::fs::write(path, format!("# shellcheck shell=bash\n{sources}{script}\n")).unwrap();
}

/// Runs `test` on the same `cases` values of `strategy` each time. `TARVIEW_CASES` multiplies them.
pub fn property<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let factor = std::env::var("TARVIEW_CASES").map_or(1, |factor| factor.parse().unwrap());
    let config =
        Config { cases: cases * factor, failure_persistence: None, max_shrink_iters: 200, ..Config::default() };
    let outcome =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha)).run(&strategy, |value| {
            test(value);
            Ok(())
        });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// Everything that `path` holds in `snapshot`.
#[track_caller]
pub fn contents(snapshot: &Snapshot, path: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut snapshot.read(path).unwrap(), &mut bytes).unwrap();
    bytes
}
