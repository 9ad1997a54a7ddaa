//! The error of every parser in this folder.

use crate::model::code::Code;
use crate::model::hint::Hint;

/// Why a header, or what belongs to it, cannot be used. The scanner adds the place, and makes a finding of it.
#[derive(Debug)]
pub struct ParseError {
    pub code: Code,
    pub cause: String,
    pub hint: Option<Hint>,
}

impl ParseError {
    pub fn new(code: Code, cause: impl Into<String>) -> Self {
        ParseError { code, cause: cause.into(), hint: None }
    }
}
