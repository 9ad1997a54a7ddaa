//! Work on all cores, with results in order.

use crossbeam_channel::{Receiver, bounded};
use parking_lot::Mutex;
use std::sync::LazyLock;
use std::{io, thread};

/// Threads for one job. Past eight, memory grows and the disk or the kernel is the limit anyway.
pub fn threads() -> usize {
    static THREADS: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, |n| n.get().min(8)));
    *THREADS
}

/// Runs `work` on each of `items` and hands the results to `sink`, in order, on the calling thread.
///
/// Each thread has a state of its own from `init`. At most `ahead` results wait for `sink`. Its first error ends it all.
/// If no thread can be started, the calling one does the work.
pub fn ordered<I, S, R, E>(
    items: I,
    (threads, ahead): (usize, usize),
    init: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, I::Item) -> R + Sync,
    mut sink: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E>
where
    I: Iterator + Send,
    R: Send,
{
    let (slots, results) = bounded(ahead.max(1));
    let items = Mutex::new(items.fuse());
    thread::scope(|scope| {
        let start_worker = || {
            let (slots, items, init, work) = (slots.clone(), &items, &init, &work);
            thread::Builder::new().spawn_scoped(scope, move || {
                let mut state = init();
                loop {
                    let (slot, result) = bounded(1);
                    let mut items = items.lock();
                    let Some(item) = items.next() else { break };
                    // Queued under the lock, which is what keeps the order.
                    if slots.send(result).is_err() {
                        break;
                    }
                    drop(items);
                    let _ = slot.send(work(&mut state, item));
                }
            })
        };
        let workers = (0..threads.max(1)).map_while(|_| start_worker().ok()).count();
        drop(slots);
        if workers == 0 {
            let mut state = init();
            return items.lock().try_for_each(|item| sink(work(&mut state, item)));
        }
        // A missing result means that a worker panicked, which the scope passes on.
        results.into_iter().map_while(|result| result.recv().ok()).try_for_each(&mut sink)
    })
}

/// The same for work that needs no state, with a thread for each core.
pub fn ordered_map<I: Iterator + Send, R: Send, E>(
    items: I,
    ahead: usize,
    work: impl Fn(I::Item) -> R + Sync,
    sink: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    ordered(items, (threads(), ahead), || (), |(), item| work(item), sink)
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

/// Runs `produce` while `consume` takes what it sends, of which at most `ahead` wait.
///
/// The second thread starts with the fourth message, so a small job costs none. It is an error if it cannot be started.
pub fn pipe<T: Send, P, C: Send>(
    ahead: usize,
    produce: impl FnOnce(Outlet<'_, T>) -> P,
    consume: impl FnOnce(Receiver<T>) -> C + Send,
) -> io::Result<(P, C)> {
    const UNATTENDED: usize = 3;
    let (sender, receiver) = bounded(ahead.max(UNATTENDED));
    thread::scope(|scope| {
        // Moved in, so that a panic in `produce` ends the consumer too.
        let sender = sender;
        let mut waiting = Some(move || consume(receiver));
        let mut started = None;
        let produced = produce(&mut |message| {
            if let Some(consumer) = waiting.take_if(|_| sender.len() == UNATTENDED) {
                started = Some(thread::Builder::new().spawn_scoped(scope, consumer));
            }
            sender.send(message).is_ok()
        });
        drop(sender);
        let consumed = match (waiting, started) {
            (Some(consumer), _) => consumer(),
            (None, Some(thread)) => join(thread.map_err(no_thread)?),
            (None, None) => unreachable!("the consumer is taken only to be started"),
        };
        Ok((produced, consumed))
    })
}

/// Says that `error` came from starting a thread, which its own text does not.
pub fn no_thread(error: io::Error) -> io::Error {
    io::Error::other(format!("cannot start a thread: {error}"))
}

fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Buffers that go round, because fresh memory costs a page fault every 4 KiB.
#[derive(Default)]
pub struct Buffers(Mutex<Vec<Vec<u8>>>);

impl Buffers {
    /// A buffer of `len` bytes with any contents.
    pub fn take(&self, len: usize) -> Vec<u8> {
        let mut buffer = self.take_any();
        buffer.resize(len, 0);
        buffer
    }

    /// A buffer of any length.
    pub fn take_any(&self) -> Vec<u8> {
        self.0.lock().pop().unwrap_or_default()
    }

    pub fn give(&self, buffer: Vec<u8>) {
        self.0.lock().push(buffer);
    }
}

/// Groups `items` so that handing them to a thread costs little: a batch ends at `most_items` or at `most_bytes`.
pub fn batches<T>(
    mut items: impl Iterator<Item = T>,
    most_items: usize,
    most_bytes: u64,
    size: impl Fn(&T) -> u64,
) -> impl Iterator<Item = Vec<T>> {
    std::iter::from_fn(move || {
        let (mut batch, mut bytes) = (Vec::new(), 0u64);
        while batch.len() < most_items
            && bytes < most_bytes
            && let Some(item) = items.next()
        {
            bytes = bytes.saturating_add(size(&item));
            batch.push(item);
        }
        (!batch.is_empty()).then_some(batch)
    })
}
