//! Keeping some threads free of reads, so that a mount still answers all else while its server does not.

use parking_lot::Mutex;
use std::collections::VecDeque;

pub struct ReadQueue<T> {
    most_at_once: usize,
    state: Mutex<State<T>>,
}

struct State<T> {
    readers: usize,
    waiting: VecDeque<T>,
}

impl<T> ReadQueue<T> {
    pub fn new(most_at_once: usize) -> Self {
        ReadQueue { most_at_once, state: Mutex::new(State { readers: 0, waiting: VecDeque::new() }) }
    }

    /// Has this thread `serve` the `read` and any that come to wait meanwhile, or else leaves it to those that are
    /// reading.
    pub fn serve(&self, read: T, serve: impl Fn(T)) {
        let mut state = self.state.lock();
        state.waiting.push_back(read);
        if state.readers == self.most_at_once {
            return;
        }
        state.readers += 1;
        while let Some(next) = state.waiting.pop_front() {
            parking_lot::MutexGuard::unlocked(&mut state, || serve(next));
        }
        state.readers -= 1;
    }
}
