//! One attempt at writing the archive. A live source can spoil it, and a file can then be written anew.

use crate::model::error::Error;
use crate::model::warning::Warning;
use crate::tree::Id;

/// How often a file that changes is read before it counts as one that keeps changing.
pub const TRIES: usize = 3;

/// What can still be done if this attempt does not come out right.
#[derive(Clone, Copy)]
pub struct Chance {
    /// Whether the output can be written anew, which a stream cannot.
    pub can_start_over: bool,
    /// Whether a long file that changes is worth another attempt.
    pub reads_again: bool,
}

/// Why one attempt at writing the archive did not count.
pub enum AttemptError {
    Failed(Error),
    /// With these members now known to be lost, or after this one changed, another attempt may succeed.
    StartOver {
        lost: Vec<(Id, Warning)>,
        cause: Box<Warning>,
    },
}

impl From<Error> for AttemptError {
    fn from(error: Error) -> Self {
        AttemptError::Failed(error)
    }
}
