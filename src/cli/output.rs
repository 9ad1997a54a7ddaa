//! Standard output, which takes a command's results.

use super::failure::{Failure, Result};
use std::io::{self, BufWriter, Write};

pub type Out = BufWriter<io::StdoutLock<'static>>;

/// Lets `write` write to standard output. If nobody is reading any more, the command still ends as it would have.
pub fn print<E: Into<Failure>>(write: impl FnOnce(&mut Out) -> Result<(), E>) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 * 1024, io::stdout().lock());
    let written = match write(&mut out) {
        Ok(()) => out.flush().map_err(Failure::from),
        Err(error) => Err(error.into()),
    };
    match written {
        Err(failure) if failure.is_closed_pipe => Ok(()),
        other => other,
    }
}
