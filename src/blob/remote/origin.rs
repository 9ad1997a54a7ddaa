//! What the code that reads objects needs of a kind of server.

use super::client::Response;
use crate::model::remote_error::RemoteError;
use std::fmt;
use std::sync::Arc;
use ureq::http::{HeaderMap, StatusCode};

/// One object on one server, and the way to be let in there.
pub trait Origin: Send + Sync {
    /// What to call it in a message.
    fn name(&self) -> &str;

    /// A URL that no other object has, and that holds no secret.
    fn url(&self) -> &str;

    /// The same, with whatever else it takes to tell the object from others in a later process.
    fn location(&self) -> String {
        self.url().into()
    }

    /// Makes one GET request with these `headers`. Any answer but a success or a complaint about them is an error.
    fn get(&self, headers: &HeaderMap) -> Result<Response, RemoteError>;

    /// The object beside it that has this file name, if an object can have that.
    fn sibling(&self, file_name: &[u8]) -> Option<Arc<dyn Origin>>;
}

/// Whether an answer with this `status` is one that [`Origin::get`] returns.
pub fn is_answer(status: StatusCode) -> bool {
    status.is_success() || matches!(status, StatusCode::PRECONDITION_FAILED | StatusCode::RANGE_NOT_SATISFIABLE)
}

/// The error for any other `status`. `answer` is how to quote it, and the request `had_credentials` or none.
pub fn error_for(status: StatusCode, answer: String, had_credentials: bool) -> RemoteError {
    match status.as_u16() {
        404 | 410 => RemoteError::NotFound,
        401 | 403 => RemoteError::Denied { answer, had_credentials },
        408 | 425 | 429 | 500 | 502..=504 => RemoteError::Failing(format!("it answers {answer}")),
        _ => unexpected(answer),
    }
}

/// The error for an `answer` that makes no sense here.
pub fn unexpected(answer: impl fmt::Display) -> RemoteError {
    RemoteError::Unusable(format!("the server answers {answer}"))
}
