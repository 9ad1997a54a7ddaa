//! A command that could not do its job, as a JSON document.

use super::json::Object;
use super::print;

/// An error of the command line's own, with its stable code.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    code: &'static str,
    message: String,
}

impl Failure {
    pub fn new(code: &'static str, message: String) -> Self {
        Failure { code, message }
    }
}

pub fn object(error: &anyhow::Error) -> Object {
    let code = match (error.downcast_ref::<crate::Error>(), error.downcast_ref::<Failure>()) {
        (Some(error), _) => error.code(),
        (_, Some(failure)) => failure.code.into(),
        _ if error.is::<std::io::Error>() => "io".into(),
        _ => "unmet".into(),
    };
    Object::default().with("error", Object::default().with("code", code).with("message", format!("{error:#}")))
}

/// Prints the document for `error` where a result would have gone.
pub fn print_as_json(error: &anyhow::Error) {
    // The message goes to standard error as well, whatever becomes of this.
    let _ = print(|out| object(error).print(out));
}
