//! The progress bar, shown on a terminal only, and stopping long work on a signal.

use crate::Monitor;
use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use std::io::{self, IsTerminal};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

/// Work that ends sooner than this shows no bar.
const DELAY: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);
/// How long cancelled work gets to clear up, in case it is blocked on a pipe or a dead disk.
const GRACE: Duration = Duration::from_secs(10);

static CAUGHT: OnceLock<i32> = OnceLock::new();

/// The monitor of whatever this process does.
pub fn monitor() -> Monitor {
    static MONITOR: LazyLock<Monitor> = LazyLock::new(Monitor::default);
    MONITOR.clone()
}

/// Runs `work` with a bar for it.
pub fn show<T>(work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let (running, finished) = crossbeam_channel::bounded::<()>(0);
    let draw = move || {
        let (mut bar, mut wait) = (None::<(&str, ProgressBar)>, DELAY);
        while finished.recv_timeout(wait).is_err_and(|error| error.is_timeout()) {
            let (stage, done, total) = monitor().progress();
            bar.take_if(|(shown, _)| *shown != stage).inspect(|(_, bar)| bar.finish_and_clear());
            let (_, bar) = bar.get_or_insert_with(|| (stage, new_bar(stage, done, total)));
            bar.set_length(total);
            bar.set_position(done);
            bar.tick();
            wait = TICK;
        }
        bar.inspect(|(_, bar)| bar.finish_and_clear());
    };
    let ((), result) = crate::parallel::both(draw, move || {
        let _running = running;
        work()
    });
    result
}

fn new_bar(stage: &'static str, done: u64, total: u64) -> ProgressBar {
    let template = match (done, total) {
        (0, 0) => "{msg} {spinner}",
        (_, 0) => "{msg} {spinner} {bytes} {bytes_per_sec}",
        _ => "{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}, {eta} left",
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(total).with_style(style).with_message(stage).with_position(done);
    bar.reset_eta();
    bar
}

/// Those of `signals` that the caller has not had us ignore, as `nohup` does.
pub fn not_ignored(signals: &[i32]) -> Vec<i32> {
    signals.iter().copied().filter(|&signal| !crate::host::sys::is_ignored(signal)).collect()
}

/// From now on a signal cancels the work, so that it clears up before the process dies. A second one does not wait.
pub fn cancel_on_signal() -> io::Result<()> {
    let mut signals = Signals::new(not_ignored(&[SIGHUP, SIGINT, SIGTERM, SIGXFSZ]))?;
    std::thread::Builder::new().spawn(move || {
        // Caught and passed over, a file size limit is an error from `write`, like a full disk.
        for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            if CAUGHT.set(signal).is_err() {
                die_of_caught_signal();
            }
            monitor().cancel();
            std::thread::spawn(|| {
                std::thread::sleep(GRACE);
                die_of_caught_signal();
            });
        }
    })?;
    Ok(())
}

pub fn die_of_caught_signal() {
    if let Some(&signal) = CAUGHT.get() {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}
