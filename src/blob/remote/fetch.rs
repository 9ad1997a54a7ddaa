//! Fetching blocks of one version of an object, and waiting for them for a bounded time.

use super::cache::{BLOCK, Cache, Slot};
use super::client;
use super::origin::Origin;
use super::retry::{self, Retry};
use super::version::{self, Version};
use super::workers::Workers;
use crate::model::remote_error::RemoteError;
use crate::work::buffers::Buffers;
use crate::work::monitor::Monitor;
use parking_lot::{Condvar, Mutex};
use std::io::{self, Read};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// Once a server has failed for the whole timeout, each further request gets only this long to succeed. The kernel
/// asks again for what has failed, and may have a thousand reads waiting.
const BRIEF: Duration = Duration::from_secs(2);

/// What all objects share.
pub struct Fetcher {
    pub cache: Mutex<Cache>,
    pub workers: Workers,
    pub timeout: Duration,
}

impl Fetcher {
    pub fn new(timeout: Duration) -> Fetcher {
        Fetcher { cache: Mutex::default(), workers: Workers::default(), timeout }
    }
}

/// The requests for one version of one object.
pub struct Transfers {
    pub origin: Arc<dyn Origin>,
    pub version: Version,
    timeout: Duration,
    buffers: Arc<Buffers>,
    health: Mutex<Health>,
    /// Told whenever a slot gets its outcome.
    arrival: Condvar,
}

/// How the server has done since a block last came.
#[derive(Default)]
struct Health {
    silence: Option<Silence>,
    last_fault: Option<RemoteError>,
}

/// A time in which readers have waited, and no block has come.
struct Silence {
    began: Instant,
    /// When a reader last waited.
    last_heeded: Instant,
}

impl Health {
    /// Notes that a reader is waiting. Returns for how long readers have.
    fn note_waiting(&mut self, timeout: Duration) -> Duration {
        let now = Instant::now();
        // A silence that nobody has listened to for long says nothing of the server now.
        let ongoing = self.silence.take().filter(|silence| now - silence.last_heeded < timeout);
        let began = ongoing.map_or(now, |silence| silence.began);
        self.silence = Some(Silence { began, last_heeded: now });
        now - began
    }
}

impl Transfers {
    pub fn new(origin: Arc<dyn Origin>, version: Version, fetcher: &Fetcher) -> Transfers {
        let buffers = fetcher.cache.lock().buffers.clone();
        Transfers {
            origin,
            version,
            timeout: fetcher.timeout,
            buffers,
            health: Mutex::default(),
            arrival: Condvar::new(),
        }
    }

    /// Fills the `slots` of the blocks from `first` on. After a fault, it goes on from where it was.
    pub fn fetch(&self, first: u64, slots: &[Weak<Slot>]) {
        let mut done = 0;
        let outcome = Retry::new(self.timeout).run(|retry| {
            let before = done;
            let attempt = self.try_fetch(first, slots, &mut done);
            if done > before {
                retry.note_progress();
            }
            attempt.inspect_err(|fault| self.health.lock().last_fault = Some(fault.clone()))
        });
        if let Err(error) = outcome {
            slots[done..].iter().for_each(|slot| self.deliver(slot, Err(error.clone())));
        }
    }

    /// Makes one request for the slots after those that are `done`, and counts those that it fills.
    fn try_fetch(&self, first: u64, slots: &[Weak<Slot>], done: &mut usize) -> Result<(), RemoteError> {
        let Some(last_held) = slots.iter().rposition(|slot| slot.strong_count() > 0) else { return Ok(()) };
        let start_of = |place: usize| self.version.size.min((first + place as u64) * BLOCK);
        if last_held < *done {
            return Ok(());
        }
        let mut body = self.version.get(&*self.origin, start_of(*done)..start_of(last_held + 1))?;
        while *done <= last_held {
            let block = self.read_block(&mut body, (start_of(*done + 1) - start_of(*done)) as usize)?;
            self.deliver(&slots[*done], Ok(block));
            *done += 1;
        }
        version::finish(body);
        Ok(())
    }

    fn read_block(&self, body: &mut impl Read, len: usize) -> Result<Vec<u8>, RemoteError> {
        let started = Instant::now();
        let mut block = self.buffers.take(len);
        let mut filled = 0;
        while filled < len {
            match body.read(&mut block[filled..]).map_err(client::explain_read)? {
                0 => return Err(RemoteError::Failing("it sends less than was asked for".into())),
                _ if started.elapsed() > self.timeout => return Err(RemoteError::Failing("it is too slow".into())),
                count => filled += count,
            }
        }
        Ok(block)
    }

    fn deliver(&self, slot: &Weak<Slot>, outcome: Result<Vec<u8>, RemoteError>) {
        let mut health = self.health.lock();
        if outcome.is_ok() {
            *health = Health::default();
        }
        if let Some(slot) = slot.upgrade() {
            slot.outcome.get_or_init(|| outcome);
        }
        drop(health);
        self.arrival.notify_all();
    }

    /// The bytes of `slot`, once they are there. It fails when no block has come for the timeout, or on cancelling.
    pub fn wait<'a>(&self, slot: &'a Slot, monitor: &Monitor) -> io::Result<&'a [u8]> {
        while slot.outcome.get().is_none() {
            monitor.advance(0)?;
            let mut health = self.health.lock();
            let is_server_down = health.note_waiting(self.timeout) >= self.timeout;
            if is_server_down && slot.requested.elapsed() >= BRIEF.min(self.timeout) {
                let silent = || RemoteError::Failing("it has stopped answering".into());
                return Err(health.last_fault.clone().unwrap_or_else(silent).into());
            }
            if slot.outcome.get().is_none() {
                self.arrival.wait_for(&mut health, retry::POLL);
            }
        }
        slot.outcome.wait().as_deref().map_err(|error| error.clone().into())
    }
}
