//! Trying again after a passing fault, for a bounded time, and waiting in a way that cancelling ends.

use crate::model::remote_error::RemoteError;
use crate::work::monitor::Monitor;
use crate::work::parallel;
use crossbeam_channel::Receiver;
use std::time::{Duration, Instant};
use std::{io, thread};

/// The pause before the second try. It doubles up to the longest, and a random part of each is left out.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How often a wait looks whether it has been cancelled.
pub const POLL: Duration = Duration::from_millis(50);

/// The time that is left to one piece of work.
pub struct Retry {
    timeout: Duration,
    /// How long to try a server that takes no connection.
    timeout_to_connect: Duration,
    /// When it first failed since it last got further. A try that is long and makes headway does not count against it.
    failing_since: Option<Instant>,
    pause: Duration,
}

impl Retry {
    /// Work that is given up once it has kept failing for `timeout`.
    pub fn new(timeout: Duration) -> Retry {
        Retry { timeout, timeout_to_connect: timeout, failing_since: None, pause: FIRST_PAUSE }
    }

    /// The same for a first request. If that gets no connection, the URL is more likely wrong than the server
    /// restarting.
    pub fn for_first_contact(timeout: Duration) -> Retry {
        Retry { timeout_to_connect: timeout.min(LONGEST_PAUSE), ..Retry::new(timeout) }
    }

    pub fn note_progress(&mut self) {
        *self = Retry::new(self.timeout);
    }

    /// Runs `attempt` until it succeeds, fails for good, or has had its time.
    pub fn run<T>(mut self, mut attempt: impl FnMut(&mut Retry) -> Result<T, RemoteError>) -> Result<T, RemoteError> {
        loop {
            let error = match attempt(&mut self) {
                Err(error) if error.is_passing() => error,
                outcome => return outcome,
            };
            let is_unreachable = matches!(error, RemoteError::Unreachable(_));
            let timeout = if is_unreachable { self.timeout_to_connect } else { self.timeout };
            let pause = self.pause.mul_f32(0.5 + fastrand::f32() / 2.0);
            if self.failing_since.get_or_insert_with(Instant::now).elapsed() + pause >= timeout {
                return Err(error);
            }
            log::debug!("trying again, since {error}");
            thread::sleep(pause);
            self.pause = LONGEST_PAUSE.min(2 * self.pause);
        }
    }
}

/// Work on a thread of its own. A socket cannot be told to stop waiting, but whoever waits for this thread can.
pub struct Background<T>(Receiver<Result<T, RemoteError>>);

impl<T: Send + 'static> Background<T> {
    pub fn start(work: impl FnOnce() -> Result<T, RemoteError> + Send + 'static) -> io::Result<Self> {
        let (sender, outcome) = crossbeam_channel::bounded(1);
        thread::Builder::new().spawn(move || drop(sender.send(work()))).map_err(parallel::no_thread)?;
        Ok(Background(outcome))
    }

    /// Its outcome, unless `monitor` is cancelled first.
    pub fn wait(&self, monitor: &Monitor) -> io::Result<T> {
        loop {
            monitor.advance(0)?;
            if let Some(outcome) = self.wait_for(POLL) {
                return Ok(outcome?);
            }
        }
    }

    /// Its outcome, if that comes within `time`.
    pub fn wait_for(&self, time: Duration) -> Option<Result<T, RemoteError>> {
        match self.0.recv_timeout(time) {
            Ok(outcome) => Some(outcome),
            Err(error) if error.is_timeout() => None,
            Err(_) => Some(Err(RemoteError::Unusable("the request has ended with no outcome".into()))),
        }
    }
}
