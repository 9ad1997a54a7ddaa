//! Reading the XML in which S3 answers.

use crate::blob::remote::client::{self, Response};
use crate::blob::remote::origin;
use crate::model::remote_error::RemoteError;
use serde::Deserialize;
use std::io::Read;
use ureq::http::StatusCode;

/// No answer of interest comes near this length.
const LONGEST: u64 = 64 * 1024;

/// The fields that we need of any answer. Its message is never read, since that may quote a request.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Answer {
    /// The kind of error, if it is one.
    pub code: Option<String>,
    region: Option<String>,
    pub upload_id: Option<String>,
    /// The tag of an object that has been completed.
    pub e_tag: Option<String>,
}

impl Answer {
    pub fn read(response: Response) -> Result<Answer, RemoteError> {
        let mut bytes = Vec::new();
        response.into_body().into_reader().take(LONGEST).read_to_end(&mut bytes).map_err(client::explain_read)?;
        let answer: Answer = quick_xml::de::from_reader(bytes.trim_ascii_start()).unwrap_or_default();
        Ok(Answer { code: answer.code.filter(|code| is_word(code)), ..answer })
    }
}

/// Whether `text` from a server is fit to be shown, and to be a part of a host's name.
fn is_word(text: &str) -> bool {
    (1..64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// The error that `response` stands for. The request was for this `region`, and it `had_credentials` or none.
pub fn error_in(response: Response, region: &str, had_credentials: bool) -> RemoteError {
    let status = response.status();
    let in_header = client::header(&response, "x-amz-bucket-region").map(String::from);
    let Answer { code, region: in_body, .. } = Answer::read(response).unwrap_or_default();
    let right = in_header.or(in_body).filter(|right| is_word(right) && right != region);
    let answer = code.as_ref().map_or_else(|| status.to_string(), |code| format!("{} {code}", status.as_u16()));
    let is_misdirected = right.is_some() && (status.is_redirection() || status == StatusCode::BAD_REQUEST);
    match code.as_deref() {
        Some("NoSuchBucket") => RemoteError::NoSuchBucket,
        Some("ExpiredToken" | "InvalidToken" | "InvalidTokenId" | "TokenRefreshRequired") => {
            RemoteError::Denied { answer, had_credentials }
        }
        Some("RequestTimeout" | "IncompleteBody" | "XAmzContentSHA256Mismatch") => {
            RemoteError::Failing(format!("it answers {answer}"))
        }
        Some("PermanentRedirect" | "IllegalLocationConstraintException" | "InvalidRegion") => {
            RemoteError::WrongRegion { used: region.into(), right }
        }
        _ if is_misdirected => RemoteError::WrongRegion { used: region.into(), right },
        _ => origin::error_for(status, answer, had_credentials),
    }
}
