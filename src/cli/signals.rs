//! Stopping long work on a signal, so that it clears up first.

use super::progress::monitor;
use crate::host::sys::is_ignored;
use crate::work::parallel;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// How long cancelled work gets to clear up, in case it is blocked on a pipe or a dead disk.
const GRACE: Duration = Duration::from_secs(10);

static CAUGHT: OnceLock<i32> = OnceLock::new();

/// Makes a file size limit an error from `write`, like a full disk: for the cache or the log, that is no failure.
pub fn survive_size_limit() {
    if !is_ignored(SIGXFSZ) {
        let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
    }
}

/// Those of `signals` that the caller has not had us ignore, as `nohup` does.
pub fn not_ignored(signals: &[i32]) -> Vec<i32> {
    signals.iter().copied().filter(|&signal| !is_ignored(signal)).collect()
}

/// From now on a signal cancels the work, so that it clears up before the process dies. A second one does not wait.
pub fn cancel_on_signal() -> io::Result<()> {
    let mut signals = Signals::new(not_ignored(&[SIGHUP, SIGINT, SIGTERM]))?;
    let watcher = std::thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            if CAUGHT.set(signal).is_err() {
                die_of_caught_signal();
            }
            monitor().cancel();
            // With no thread to be had, it takes a second signal to end blocked work.
            let _ = std::thread::Builder::new().spawn(|| {
                std::thread::sleep(GRACE);
                die_of_caught_signal();
            });
        }
    });
    watcher.map(drop).map_err(parallel::no_thread)
}

pub fn die_of_caught_signal() {
    if let Some(&signal) = CAUGHT.get() {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}
