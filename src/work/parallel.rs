//! Work on all cores, with results in order.

use super::budget::{self, Reservation};
use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;
use std::{io, thread};

/// How many threads a job is to run on, and how far they may get ahead.
#[derive(Clone, Copy)]
pub struct Workers {
    threads: usize,
    /// How many results may wait for their turn.
    ahead: usize,
    draws_on_budget: bool,
}

impl Workers {
    /// One for each core, as far as the budget allows.
    pub fn per_core(ahead: usize) -> Workers {
        Workers { threads: budget::cores(), ahead, draws_on_budget: true }
    }

    /// As many as the user has asked for, whatever the budget says.
    pub fn exactly(threads: usize, ahead: usize) -> Workers {
        Workers { threads, ahead, draws_on_budget: false }
    }

    /// With a limit of 0, the calling thread does all of the work.
    pub fn at_most(self, threads: usize) -> Workers {
        Workers { threads: self.threads.min(threads), ..self }
    }
}

/// The items that no worker has taken yet, and the channel on which the results line up. `None` once the job is over.
type Queue<I, R> = Mutex<Option<(I, Sender<Receiver<R>>)>>;

/// Runs `work` on each of `items` and hands the results to `sink`, in order, on the calling thread.
///
/// Each thread has a state of its own from `init`. The first error from `sink` ends it all. Workers join in as the
/// budget comes to have room for them, and until the first one does, the calling thread does the work.
pub fn ordered<I, S, R, E>(
    mut items: I,
    workers: Workers,
    init: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, I::Item) -> R + Sync,
    mut sink: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E>
where
    I: Iterator + Send,
    R: Send,
{
    let (sender, results) = bounded(workers.ahead.max(1));
    let queue: Queue<&mut I, R> = Mutex::new(Some((&mut items, sender)));
    thread::scope(|scope| {
        let mut running = 0;
        let mut start_workers = || {
            while running < workers.threads {
                let reservation = if workers.draws_on_budget { Reservation::of_thread() } else { None };
                if workers.draws_on_budget && reservation.is_none() {
                    break;
                }
                let queue = &queue;
                let init = &init;
                let work = &work;
                let run = move || {
                    work_through(queue, init, work);
                    drop(reservation);
                };
                if thread::Builder::new().spawn_scoped(scope, run).is_err() {
                    break;
                }
                running += 1;
            }
            running
        };

        let mut own_state = None;
        while start_workers() == 0 {
            let next = queue.lock().as_mut().and_then(|(items, _)| items.next());
            let Some(item) = next else { return Ok(()) };
            sink(work(own_state.get_or_insert_with(&init), item))?;
        }
        for slot in results {
            // A missing result means that a worker panicked, which the scope passes on.
            let Ok(result) = slot.recv() else { break };
            sink(result)?;
            start_workers();
        }
        Ok(())
    })
}

/// The life of one worker.
fn work_through<I: Iterator, S, R>(queue: &Queue<I, R>, init: impl Fn() -> S, work: impl Fn(&mut S, I::Item) -> R) {
    /// Ends the job when a worker leaves, even by a panic, so that nobody waits for more results.
    struct EndOnDrop<'a, I, R>(&'a Queue<I, R>);

    impl<I, R> Drop for EndOnDrop<'_, I, R> {
        fn drop(&mut self) {
            *self.0.lock() = None;
        }
    }

    let _end = EndOnDrop(queue);
    let mut state = None;
    loop {
        let (slot, result) = bounded(1);
        let mut locked = queue.lock();
        let Some((items, results)) = &mut *locked else { return };
        // The result gets its place in line under the lock, which is what keeps the order.
        let Some(item) = items.next().filter(|_| results.send(result).is_ok()) else {
            *locked = None;
            return;
        };
        drop(locked);
        let _ = slot.send(work(state.get_or_insert_with(&init), item));
    }
}

/// The same for work that needs no state, with a thread for each core. At most `ahead` results wait for `sink`.
pub fn ordered_map<I: Iterator + Send, R: Send, E>(
    items: I,
    ahead: usize,
    work: impl Fn(I::Item) -> R + Sync,
    sink: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    ordered(items, Workers::per_core(ahead), || (), |(), item| work(item), sink)
}

/// Runs `a` and `b` at the same time or, if no thread can be started, `b` and then `a`.
pub fn both<A: Send, B>(a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B) -> (A, B) {
    let unstarted = Mutex::new(Some(a));
    let run_a = || unstarted.lock().take().map(|a| a());
    let (from_thread, b) = with_helper(run_a, b);
    let a = from_thread.flatten().or_else(run_a);
    (a.expect("one of the two threads has run it"), b)
}

/// Runs `work`, and `helper` beside it. If no thread can be started, `helper` is dropped before `work` begins.
pub fn with_helper<H: Send, W>(helper: impl FnOnce() -> H + Send, work: impl FnOnce() -> W) -> (Option<H>, W) {
    thread::scope(|scope| {
        let helper = thread::Builder::new().spawn_scoped(scope, helper).ok();
        let worked = work();
        (helper.map(join), worked)
    })
}

/// Sends a message down a [`pipe`]. Returns whether the other end still listens.
pub type Outlet<'a, T> = &'a mut (dyn FnMut(T) -> bool + Send);

/// Runs `produce` while a second thread has `consume` take what it sends, of which at most `ahead` wait.
///
/// It is an error if that thread cannot be started.
pub fn pipe<T: Send, P, C: Send>(
    ahead: usize,
    produce: impl FnOnce(Outlet<'_, T>) -> P,
    consume: impl FnOnce(Receiver<T>) -> C + Send,
) -> io::Result<(P, C)> {
    thread::scope(|scope| {
        let (sender, receiver) = bounded(ahead);
        let consumer = thread::Builder::new().spawn_scoped(scope, move || consume(receiver)).map_err(no_thread)?;
        let produced = produce(&mut |message| sender.send(message).is_ok());
        drop(sender);
        Ok((produced, join(consumer)))
    })
}

/// Says that `error` came from starting a thread, which its own text does not.
pub fn no_thread(error: io::Error) -> io::Error {
    io::Error::other(format!("cannot start a thread: {error}"))
}

fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::work::budget::Budget;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;
    use std::time::Duration;

    fn squares(workers: Workers) -> Vec<u32> {
        let mut results = Vec::new();
        let collect = |square| {
            results.push(square);
            Ok::<(), ()>(())
        };
        ordered(0..500, workers, || (), |(), number| number * number, collect).unwrap();
        results
    }

    #[test]
    fn results_come_in_order_with_many_workers_or_none() {
        let expected: Vec<u32> = (0..500).map(|number| number * number).collect();
        assert_eq!(squares(Workers::exactly(7, 3)), expected);
        assert_eq!(squares(Workers::per_core(3).at_most(0)), expected);
    }

    #[test]
    fn nested_jobs_stay_within_the_budget_of_threads() {
        let busy = AtomicUsize::new(0);
        let peak = AtomicUsize::new(0);
        let leaf = |_| {
            peak.fetch_max(busy.fetch_add(1, Relaxed) + 1, Relaxed);
            thread::sleep(Duration::from_millis(1));
            busy.fetch_sub(1, Relaxed);
        };
        let inner = |_| ordered_map(0..4, 4, leaf, Ok::<(), ()>);
        let middle = |_| ordered_map(0..4, 4, inner, |result| result);

        ordered_map(0..8, 8, middle, |result| result).unwrap();

        // The calling thread is not in the budget.
        assert!(peak.into_inner() <= Budget::default().threads + 1);
    }

    #[test]
    fn an_error_from_the_sink_ends_an_endless_job() {
        let stop_at_five = |number| if number == 5 { Err(number) } else { Ok(()) };
        assert_eq!(ordered_map(0.., 2, |number: u64| number, stop_at_five), Err(5));
    }
}
