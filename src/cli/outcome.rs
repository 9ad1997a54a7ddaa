//! How a command ends, and so its exit code.

use super::failure::Result;
use super::report;

/// How a command ends that has no failure left to report.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Done,
    /// An archive was refused, differences were found, or some files were skipped.
    Negative,
    /// It could not do all of the job, and has said why.
    Trouble,
    /// It ends as another program did.
    ExitCode(u8),
}

impl Outcome {
    pub fn negative_if(condition: bool) -> Outcome {
        if condition { Outcome::Negative } else { Outcome::Done }
    }

    /// Does `job` for each item. It reports those that fail, and goes on.
    pub fn of_each<T>(items: impl IntoIterator<Item = T>, mut job: impl FnMut(T) -> Result<()>) -> Result<Outcome> {
        let mut outcome = Outcome::Done;
        for item in items {
            match job(item) {
                Ok(()) => {}
                Err(failure) if failure.is_closed_pipe => return Err(failure),
                Err(failure) => {
                    report::say(failure.message);
                    outcome = Outcome::Trouble;
                }
            }
        }
        Ok(outcome)
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Outcome::Done => 0,
            Outcome::Negative => 1,
            Outcome::Trouble => 2,
            Outcome::ExitCode(code) => code,
        }
    }
}
