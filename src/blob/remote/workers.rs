//! The threads that wait for servers. They use no core to speak of, so the budget does not count them.

use crate::work::parallel;
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

/// The most requests that are in flight at once.
pub const MOST_WORKERS: usize = 16;
/// A thread that has had nothing to do for this long ends.
const IDLE: Duration = Duration::from_secs(15);

type Job = Box<dyn FnOnce() + Send>;

/// Whether someone is waiting for a job already.
#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    Awaited,
    Ahead,
}

#[derive(Clone, Default)]
pub struct Workers(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    running: usize,
    idle: usize,
}

impl Workers {
    /// Has `job` run. It is an error if there is no thread, and none can be started.
    pub fn run(&self, urgency: Urgency, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let (state, wakeup) = &*self.0;
        let mut state = state.lock();
        if state.jobs.len() >= state.idle && state.running < MOST_WORKERS {
            let workers = self.clone();
            match thread::Builder::new().name("fetch".into()).spawn(move || workers.work()) {
                Ok(_) => state.running += 1,
                Err(error) if state.running == 0 => return Err(parallel::no_thread(error)),
                Err(_) => {}
            }
        }
        match urgency {
            Urgency::Awaited => state.jobs.push_front(Box::new(job)),
            Urgency::Ahead => state.jobs.push_back(Box::new(job)),
        }
        wakeup.notify_one();
        Ok(())
    }

    fn work(&self) {
        let (state, wakeup) = &*self.0;
        let mut state = state.lock();
        loop {
            if let Some(job) = state.jobs.pop_front() {
                MutexGuard::unlocked(&mut state, job);
                continue;
            }
            state.idle += 1;
            let has_waited_in_vain = wakeup.wait_for(&mut state, IDLE).timed_out();
            state.idle -= 1;
            if has_waited_in_vain && state.jobs.is_empty() {
                state.running -= 1;
                return;
            }
        }
    }
}
