//! Running work: within one budget of threads and memory, with progress and cancelling.

pub mod budget;
pub mod buffers;
pub mod monitor;
pub mod parallel;
