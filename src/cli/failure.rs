//! Why a command could not do its job.

use super::{advice, json};
use crate::model::error::Error;
use serde::Serialize;
use std::io::{self, ErrorKind, Write};

/// The result of a command, or of a step in one.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// A message for a person, and a stable code for a script.
#[derive(Debug, Serialize)]
pub struct Failure {
    code: String,
    pub message: String,
    /// Whether the only trouble is that nobody reads the output any more. The command then ends quietly.
    #[serde(skip)]
    pub is_closed_pipe: bool,
}

impl Failure {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Failure { code: code.into(), message: message.into(), is_closed_pipe: false }
    }

    /// A request that cannot be met as it stands.
    pub fn unmet(message: impl Into<String>) -> Self {
        Failure::new("unmet", message)
    }

    /// The same failure, but a closed pipe ends the command quietly only if `is_quiet`.
    pub fn ignore_closed_pipe_if(self, is_quiet: bool) -> Self {
        Failure { is_closed_pipe: self.is_closed_pipe && is_quiet, ..self }
    }

    /// Writes it as the JSON document that takes the place of a result.
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        json::write_document(out, &serde_json::json!({ "error": self }))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let is_closed_pipe = matches!(&error, Error::Io { error, .. } if error.kind() == ErrorKind::BrokenPipe);
        Failure { code: error.code(), message: advice::for_error(&error), is_closed_pipe }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Failure { is_closed_pipe: error.kind() == ErrorKind::BrokenPipe, ..Failure::new("io", error.to_string()) }
    }
}
