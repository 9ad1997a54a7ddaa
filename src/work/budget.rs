//! The one budget of threads and memory, which all snapshots, layers, decoders and caches of the process share.
//!
//! Nothing ever waits for the budget. Work that gets no thread is done by its caller, and a cache that gets no memory
//! drops what it holds, so a small budget only costs time.

use rustix::process::{Resource, getrlimit};
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

/// Past this many threads on one job, memory grows and the disk or the kernel is the limit anyway.
const MOST_CORES: usize = 8;
/// Enough to decode several of the 24 MiB blocks of `xz -T` at once.
const DEFAULT_MEMORY: u64 = 384 << 20;

static THREADS: LazyLock<Pool> = LazyLock::new(|| Pool::new(Budget::default().threads));
static MEMORY: LazyLock<Pool> = LazyLock::new(|| Pool::new(Budget::default().memory));

/// What the process may spend on speed. See [`set_budget`].
///
/// What a job cannot do without comes on top: the table of members, each decoder that is at work, the threads that
/// read one archive through, and those that serve a mount.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Budget {
    /// Worker threads. The default is two for each core, and at most 16.
    pub threads: usize,
    /// Bytes for decoded blocks and idle decoders. The default is 384 MiB, or a quarter of the process's limit.
    pub memory: usize,
}

impl Default for Budget {
    fn default() -> Self {
        let limits = [Resource::Data, Resource::As].map(|resource| getrlimit(resource).current);
        let memory = limits.into_iter().flatten().map(|limit| limit / 4).fold(DEFAULT_MEMORY, u64::min);
        Budget { threads: 2 * cores(), memory: memory as usize }
    }
}

/// Sets the budget for the whole process. What has been taken already stays taken until it is given back.
///
/// ```
/// let mut budget = tarview::Budget::default();
/// budget.memory = 64 << 20;
/// tarview::set_budget(budget);
/// ```
pub fn set_budget(budget: Budget) {
    THREADS.limit.store(budget.threads, Relaxed);
    MEMORY.limit.store(budget.memory, Relaxed);
}

/// How many threads one job can keep busy.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    (*CORES).min(MOST_CORES)
}

/// The whole budget of memory, however much of it is taken.
pub fn memory_limit() -> usize {
    MEMORY.limit.load(Relaxed)
}

struct Pool {
    limit: AtomicUsize,
    taken: AtomicUsize,
}

impl Pool {
    const fn new(limit: usize) -> Pool {
        Pool { limit: AtomicUsize::new(limit), taken: AtomicUsize::new(0) }
    }
}

/// A share of the budget. Dropping it gives the share back.
pub struct Reservation {
    pool: &'static Pool,
    amount: usize,
}

impl Reservation {
    /// The right to run one worker thread, if the budget has one left.
    pub fn of_thread() -> Option<Reservation> {
        let mut reservation = Reservation { pool: &THREADS, amount: 0 };
        reservation.try_grow(1).then_some(reservation)
    }

    /// A share of the memory that is empty so far.
    pub fn of_memory() -> Reservation {
        Reservation { pool: &MEMORY, amount: 0 }
    }

    pub fn amount(&self) -> usize {
        self.amount
    }

    /// Takes `amount` more if the budget has that much left, and returns whether it had.
    pub fn try_grow(&mut self, amount: usize) -> bool {
        let limit = self.pool.limit.load(Relaxed);
        let add = |taken: usize| taken.checked_add(amount).filter(|&total| total <= limit);
        let has_grown = self.pool.taken.fetch_update(Relaxed, Relaxed, add).is_ok();
        if has_grown {
            self.amount += amount;
        }
        has_grown
    }

    /// Takes `amount` more even if that overdraws the budget, so that others see that it is in use.
    pub fn grow(&mut self, amount: usize) {
        self.pool.taken.fetch_add(amount, Relaxed);
        self.amount += amount;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.pool.taken.fetch_sub(self.amount, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_refused_until_another_is_given_back() {
        static POOL: Pool = Pool::new(10);
        let mut first = Reservation { pool: &POOL, amount: 0 };
        let mut second = Reservation { pool: &POOL, amount: 0 };

        assert!(first.try_grow(7));
        assert!(!second.try_grow(4));
        assert!(second.try_grow(3));
        first.grow(5);
        assert!(!second.try_grow(1));

        drop(first);
        assert!(second.try_grow(7));
        assert_eq!(second.amount(), 10);
    }
}
