//! Running work: on several threads, with progress and cancelling.

pub mod monitor;
pub mod parallel;
