//! Ending all the processes that descend from this one, including those that have detached themselves.

use bstr::ByteSlice;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};
use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

/// How long a process gets to end by itself, before it is killed.
const GRACE: Duration = Duration::from_secs(2);
/// How long to wait in all. A process that waits for a dead disk cannot even be killed.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(5);

/// Makes this process the parent of each descendant whose own parent ends.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// Ends all descendants. Call [`adopt_orphans`] before starting any.
pub fn end_all() {
    let start = Instant::now();
    if !has_running_children() {
        return;
    }
    // This is sent once, so that what they start in order to clear up can finish.
    send_to_all(&[Signal::TERM, Signal::CONT]);
    while has_running_children() && start.elapsed() < PATIENCE {
        if start.elapsed() > GRACE {
            send_to_all(&[Signal::KILL]);
        }
        std::thread::sleep(PAUSE);
    }
}

fn send_to_all(signals: &[Signal]) {
    for process in descendants() {
        for &signal in signals {
            let _ = rustix::process::kill_process(process, signal);
        }
    }
}

/// Reaps the children that have ended, and returns whether there are others.
fn has_running_children() -> bool {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Err(Errno::CHILD) => return false,
            Ok(None) | Err(_) => return true,
        }
    }
}

fn descendants() -> Vec<Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut children: HashMap<Option<Pid>, Vec<Pid>> = HashMap::new();
    for process in entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)) {
        children.entry(parent_of(process)).or_default().push(process);
    }
    let mut found = Vec::new();
    let mut pending = vec![rustix::process::getpid()];
    while let Some(parent) = pending.pop() {
        let own = children.remove(&Some(parent)).unwrap_or_default();
        found.extend(&own);
        pending.extend(own);
    }
    found
}

fn parent_of(process: Pid) -> Option<Pid> {
    let stat = std::fs::read(format!("/proc/{}/stat", process.as_raw_nonzero())).ok()?;
    // The name may hold any character. The state and the parent follow it.
    let (_, after_name) = stat.rsplit_once_str(")")?;
    Pid::from_raw(after_name.to_str().ok()?.split_whitespace().nth(1)?.parse().ok()?)
}
