//! Staying awake for a moment after a reply, in case another request follows.
//!
//! Half of a round trip is waking the server's core, and a tool that has asked once mostly asks again at once.

use crate::work::parallel;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

/// Long enough for a sleeping reader to wake, take its answer and ask again.
const MOMENT: Duration = Duration::from_micros(100);

/// The device that requests come from. One thread at a time watches it.
pub struct Linger(Mutex<OwnedFd>);

impl Linger {
    pub fn new(device: OwnedFd) -> Self {
        Linger(Mutex::new(device))
    }

    /// Returns when there is a request, or after a moment. Any other work has the core first.
    pub fn for_a_request(&self) {
        let Some(device) = self.0.try_lock().filter(|_| parallel::threads() > 1) else { return };
        let started = Instant::now();
        while poll(&mut [PollFd::new(&*device, PollFlags::IN)], Some(&Timespec::default())) == Ok(0)
            && started.elapsed() < MOMENT
        {
            std::thread::yield_now();
        }
    }
}
