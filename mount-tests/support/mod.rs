//! A scratch directory to run commands in, and seeded property tests.

pub mod archive;
pub mod host_tree;
pub mod image;
pub mod random_tree;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tarview::{OpenOptions, Snapshot};

/// Shell functions that every script has.
const PRELUDE: &str = r#"
set -Eeuo pipefail
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR
umask 022
# exits CODE COMMAND...: it must exit so. What it printed is in out.txt and err.txt, outside the scratch directory's tree.
exits() { local want=$1 got=0; shift; "$@" >"$OUT" 2>"$ERR" || got=$?; [ "$got" = "$want" ] || { cat "$OUT" "$ERR"; echo "$* exited $got, not $want"; return 1; } >&2; }
said() { for text; do grep -qF -- "$text" "$OUT" "$ERR" || { cat "$OUT" "$ERR"; echo "nothing said: $text"; return 1; } >&2; done; }
same() { [ "$1" = "$2" ] || { printf 'got:\n%s\nexpected:\n%s\n' "$1" "$2" >&2; return 1; }; }
fails() { if "$@" >"$OUT" 2>"$ERR"; then echo "$* succeeded" >&2; return 1; fi; }
soon() { for _ in $(seq 2000); do "$@" >/dev/null 2>&1 && return; sleep 0.01; done; echo "never: $*" >&2; return 1; }
mounted() { grep -qF " $(realpath -ms "$1") " /proc/self/mountinfo; }
gone() { ! grep -qs '^State:.[^Z]' "/proc/$1/status"; }
server() { tarview mounts --json | jq -r --arg m "$(realpath -ms "$1")" '.[] | select(.mountpoint == $m) | .pid'; }
nobody() { setpriv --reuid=65534 --regid=65534 --clear-groups "$@"; }
# as UID GID COMMAND...: runs it as that user, with that one group.
as() { setpriv --reuid="$1" --regid="$2" --clear-groups "${@:3}"; }
unsaid() { if grep -F -- "$1" "$OUT" "$ERR" >&2; then echo "should not be said: $1" >&2; return 1; fi; }
# cached COMMAND...: it must use an entry of the index cache, which marks that as used, and must replace none.
cached() {
    local before
    before=$(ls -i "$XDG_CACHE_HOME/tarview")
    touch -d @1 "$XDG_CACHE_HOME"/tarview/*
    "$@"
    same "$(ls -i "$XDG_CACHE_HOME/tarview")" "$before"
    [ -n "$(find "$XDG_CACHE_HOME/tarview" -type f -newermt @2)" ] || { echo "not from the cache: $*" >&2; return 1; }
}
"#;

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
        self.sh_under(&[], script)
    }

    #[track_caller]
    fn sh_under(&self, wrapper: &[&str], script: &str) -> String {
        let ran = Scratch::finish(self.command("timeout").args(["-k", "5", "300"]).args(wrapper).args([
            "bash",
            "-c",
            &format!("{PRELUDE}{script}"),
        ]));
        assert!(ran.code == 0, "the script exited {}:\n{}{}", ran.code, ran.out, ran.err);
        ran.out
    }

    /// The same with a mount table of its own, in which it may mount a tmpfs.
    #[track_caller]
    pub fn sh_isolated(&self, script: &str) -> String {
        let detach_others = "findmnt -rnt fuse.tarview -o TARGET | while read -r point; do umount -lci \"$(printf %b \"$point\")\" 2>/dev/null || true; done || true";
        let clear_up = "trap 'for pid in $(tarview mounts --json | jq --arg in \"$PWD/\" \".[] | select(.alive and (.mountpoint | startswith(\\$in))) | .pid\"); do kill $pid; done' EXIT";
        self.sh_under(
            &["unshare", if rustix::process::geteuid().is_root() { "-m" } else { "-Urm" }],
            &format!("{detach_others}\n{clear_up}\n{script}"),
        )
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

/// A script that opens the scratch directory to other users, and gives them a copy of the binary and a `/dev/fuse` of
/// this `mode`. It needs a mount table of its own.
pub fn open_to_others(mode: &str) -> String {
    format!(
        r#"
        chmod 755 ..
        chmod 777 . $TMPDIR
        mkdir bin dev
        cp "$(command -v tarview)" bin
        PATH=$PWD/bin:$PATH
        mount -t tmpfs none dev
        mknod -m {mode} dev/fuse c 10 229
        mount --bind dev/fuse /dev/fuse
        "#
    )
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
