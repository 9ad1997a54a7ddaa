//! One version of an object: finding out which it is, and asking for ranges of that very one.

use super::client::{self, Response};
use super::origin::Origin;
use crate::model::remote_error::RemoteError;
use std::io::Read;
use std::ops::Range;
use std::thread;
use std::time::{Duration, SystemTime};
use ureq::http::header::{ACCEPT_ENCODING, IF_MATCH, IF_UNMODIFIED_SINCE, RANGE};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

/// What a server says to tell one version of an object from another.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub size: u64,
    etag: Option<HeaderValue>,
    modified: Option<HeaderValue>,
}

/// What the first request has shown.
pub enum Probed {
    /// The server gives ranges. These are the last bytes of the object, if it gave those too.
    Ranged(Version, Vec<u8>),
    /// It can only be read from front to back, or has no version to pin ranges to. This is the answer with all of it.
    Whole(Response),
}

/// Asks for the last `tail_len` bytes of the object. That tells its size, and works with a URL that is signed for GET.
pub fn probe(origin: &dyn Origin, tail_len: u64) -> Result<Probed, RemoteError> {
    let mut response = first_range(origin, tail_len)?;
    if may_change_unseen(&response) {
        thread::sleep(Duration::from_secs(1));
        response = first_range(origin, tail_len)?;
    }
    if response.status() == StatusCode::OK {
        return Ok(Probed::Whole(response));
    }
    let answered = content_range(&response).map(|(range, size)| (range, Version::of(&response, size)));
    let Some((range, version)) = answered.filter(|(_, version)| version.can_be_pinned()) else {
        let whole = origin.get(&request_headers(None))?;
        return if whole.status() == StatusCode::OK {
            Ok(Probed::Whole(whole))
        } else {
            Err(super::origin::unexpected(whole.status()))
        };
    };
    let is_tail = range == (version.size.saturating_sub(tail_len)..version.size);
    let mut tail = vec![0; if is_tail { (range.end - range.start) as usize } else { 0 }];
    let mut body = response.into_body().into_reader();
    body.read_exact(&mut tail).map_err(client::explain_read)?;
    finish(body);
    Ok(Probed::Ranged(version, tail))
}

fn first_range(origin: &dyn Origin, tail_len: u64) -> Result<Response, RemoteError> {
    let has_other_ranges = |response: &Response| match response.status() {
        StatusCode::OK => client::header(response, "accept-ranges") == Some("bytes"),
        status => status == StatusCode::RANGE_NOT_SATISFIABLE,
    };
    match origin.get(&request_headers(Some(format!("-{tail_len}")))) {
        Ok(response) if !has_other_ranges(&response) => Ok(response),
        // Some servers take no range that counts from the end. Azure's is one.
        Ok(_) | Err(RemoteError::Unusable(_)) => origin.get(&request_headers(Some("0-0".into()))),
        Err(error) => Err(error),
    }
}

/// Whether the object was written in this very second, on a server whose versions count whole seconds, as nginx's do.
fn may_change_unseen(response: &Response) -> bool {
    let time_in = |name| httpdate::parse_http_date(client::header(response, name)?).ok();
    let Some(modified) = time_in("last-modified").filter(|&modified| Some(modified) == time_in("date")) else {
        return false;
    };
    let seconds = modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let counts_seconds = client::header(response, "etag").is_none_or(|etag| etag.contains(&format!("\"{seconds:x}-")));
    response.status() == StatusCode::PARTIAL_CONTENT && counts_seconds
}

impl Version {
    fn of(response: &Response, size: u64) -> Version {
        let header = |name| response.headers().get(name).cloned();
        Version { size, etag: header("etag"), modified: header("last-modified") }
    }

    fn can_be_pinned(&self) -> bool {
        self.condition().is_some()
    }

    /// The header that makes a request fail for any other version.
    fn condition(&self) -> Option<(HeaderName, HeaderValue)> {
        // A weak tag never matches.
        let strong = self.etag.clone().filter(|etag| !etag.as_bytes().starts_with(b"W/"));
        strong.map(|etag| (IF_MATCH, etag)).or(self.modified.clone().map(|time| (IF_UNMODIFIED_SINCE, time)))
    }

    /// A text that no other version of the object has.
    pub fn describe(&self) -> String {
        format!("{} {:?}", self.size, self.etag.as_ref().or(self.modified.as_ref()))
    }

    /// Asks for `range` of this version. Returns a reader of those bytes, or of the first of them.
    pub fn get(&self, origin: &dyn Origin, range: Range<u64>) -> Result<impl Read + use<>, RemoteError> {
        let mut headers = request_headers(Some(format!("{}-{}", range.start, range.end - 1)));
        headers.extend(self.condition());
        let response = match origin.get(&headers) {
            Err(RemoteError::NotFound | RemoteError::NoSuchBucket) => return Err(RemoteError::Changed),
            response => response?,
        };
        // A server may pay no heed to the condition, so its answer is held against the version too.
        let answered = content_range(&response);
        let now = Version::of(&response, answered.as_ref().map_or(self.size, |&(_, size)| size));
        let is_known = if self.etag.is_some() { now.etag.is_some() } else { now.modified.is_some() };
        if !response.status().is_success() || (is_known && now.describe() != self.describe()) {
            return Err(RemoteError::Changed);
        }
        let failing = |what: &str| Err(RemoteError::Failing(format!("it answers a request for a range {what}")));
        match answered {
            _ if !is_known => failing("without saying of which version"),
            None => failing("with the whole object"),
            Some((given, _)) if given.start != range.start || given.end > range.end => failing("with another range"),
            Some(_) => Ok(response.into_body().into_reader()),
        }
    }
}

/// Reads to the end of a `body` that should have no more in it, which lets its connection be used again.
pub fn finish(mut body: impl Read) {
    let _ = body.read(&mut [0]);
}

fn request_headers(range: Option<String>) -> HeaderMap {
    let mut headers = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("identity"))]);
    headers.extend(range.and_then(|range| Some((RANGE, format!("bytes={range}").try_into().ok()?))));
    headers
}

/// The range that `response` holds and the size of the whole object, if it is a sound answer with a part of that.
fn content_range(response: &Response) -> Option<(Range<u64>, u64)> {
    let (span, size) = client::header(response, "content-range")?.strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = span.split_once('-')?;
    let range = first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?;
    let size: i64 = size.parse().ok()?;
    let size = u64::try_from(size).ok()?;
    let is_within = !range.is_empty() && range.end <= size;
    let has_that_length = || response.body().content_length().is_none_or(|len| len == range.end - range.start);
    (response.status() == StatusCode::PARTIAL_CONTENT && is_within && has_that_length()).then_some((range, size))
}
