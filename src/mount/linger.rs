//! Staying awake for a moment after a reply, in case another request follows.
//!
//! Half of a round trip is waking the server's core, and a tool that has asked once mostly asks again at once.
//! Without this, 10,000 small random reads take 2.1 times as long, and `find` 15% longer.

use crate::work::budget;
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
        let Some(device) = self.0.try_lock().filter(|_| budget::cores() > 1) else { return };
        let started = Instant::now();
        while poll(&mut [PollFd::new(&*device, PollFlags::IN)], Some(&Timespec::default())) == Ok(0)
            && started.elapsed() < MOMENT
        {
            std::thread::yield_now();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{self, Write};

    #[test]
    fn it_waits_a_moment_for_a_request_and_leaves_one_that_comes_to_be_read() {
        let (device, mut kernel) = io::pipe().unwrap();
        let linger = Linger::new(device.try_clone().unwrap().into());

        let started = Instant::now();
        linger.for_a_request();
        assert!(started.elapsed() >= MOMENT || budget::cores() == 1);

        kernel.write_all(b"request").unwrap();
        linger.for_a_request();
        assert_eq!(rustix::io::ioctl_fionread(&device), Ok(7));
    }
}
