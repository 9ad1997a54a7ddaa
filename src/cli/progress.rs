//! The progress bar, shown on a terminal only.

use crate::work::monitor::Monitor;
use crate::work::parallel;
use indicatif::{ProgressBar, ProgressStyle};
use std::io::{self, IsTerminal};
use std::sync::LazyLock;
use std::time::Duration;

/// Work that ends sooner than this shows no bar.
const DELAY: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);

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
        let mut bar = None::<(&str, ProgressBar)>;
        let mut wait = DELAY;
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
    let (_, result) = parallel::with_helper(draw, move || {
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
