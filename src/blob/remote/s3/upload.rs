//! Writing an object in parts, several at a time. It takes its name only when all of them are there.

use super::answer::Answer;
use super::{Call, S3Object};
use crate::blob::remote::client::{self, Response};
use crate::blob::remote::http::ENCODED;
use crate::blob::remote::options::RemoteOptions;
use crate::blob::remote::origin::{self, Origin};
use crate::blob::remote::retry::{Background, Retry};
use crate::blob::remote::version::{self, Probed};
use crate::blob::store::{OnUpload, Upload};
use crate::model::path::Escaped;
use crate::model::remote_error::RemoteError;
use crate::work::monitor::Monitor;
use percent_encoding::utf8_percent_encode;
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use ureq::http::{HeaderMap, Method};

/// The length of the first parts. It doubles every so many parts, since an upload may have only 10,000.
const FIRST_PART: usize = 8 << 20;
const PARTS_OF_ONE_LENGTH: usize = 1000;
/// How many parts are on their way at once.
const IN_FLIGHT: usize = 4;
/// How long an upload that is abandoned waits for those. A part that arrives after the end would be kept.
const LAST_WAIT: Duration = Duration::from_secs(3);
/// How long it then tries to have the parts removed. Whoever has interrupted it is waiting.
const REMOVAL: Duration = Duration::from_secs(5);

pub struct MultipartUpload {
    target: Target,
    monitor: Monitor,
    /// How much has been written.
    len: u64,
    /// The part that is being filled.
    part: Vec<u8>,
    /// The request that starts the upload, until its answer has been taken.
    starting: Option<Background<String>>,
    /// What the server knows the upload by, once it has started and until it has ended.
    id: Option<String>,
    on_upload: Option<OnUpload>,
    /// What that gave, which is held for as long as the upload is.
    watcher: Option<Box<dyn std::any::Any>>,
    /// The requests for parts, each of which gives the part's tag.
    in_flight: VecDeque<Background<String>>,
    tags: Vec<String>,
}

/// The object, for the threads that send to it.
#[derive(Clone)]
struct Target {
    object: S3Object,
    timeout: Duration,
    is_abandoned: Arc<AtomicBool>,
}

impl Target {
    /// Makes a request in the background, until `read` makes something of the answer or the time is up.
    fn send<T: Send + 'static>(
        &self,
        retry: Retry,
        (method, query, body): (Method, String, Vec<u8>),
        read: fn(Response) -> Result<T, RemoteError>,
    ) -> io::Result<Background<T>> {
        let Target { object, is_abandoned, .. } = self.clone();
        Background::start(move || {
            let call = Call { method, query: &query, headers: HeaderMap::new(), body: &body };
            retry.run(|_| {
                if is_abandoned.load(Relaxed) && call.method != Method::DELETE {
                    return Err(RemoteError::Unusable("the upload was abandoned".into()));
                }
                match object.call(&call)? {
                    response if response.status().is_success() => read(response),
                    response => Err(origin::unexpected(response.status())),
                }
            })
        })
    }
}

impl MultipartUpload {
    pub fn new(object: S3Object, options: &RemoteOptions, monitor: &Monitor) -> MultipartUpload {
        MultipartUpload {
            target: Target { object, timeout: options.timeout, is_abandoned: Arc::default() },
            on_upload: options.on_upload,
            watcher: None,
            monitor: monitor.clone(),
            len: 0,
            part: Vec::new(),
            starting: None,
            id: None,
            in_flight: VecDeque::new(),
            tags: Vec::new(),
        }
    }

    /// The same, as the upload that the server knows by this `id` already.
    pub fn resumed(mut self, id: &str) -> MultipartUpload {
        self.id = Some(id.into());
        self
    }

    fn parts_begun(&self) -> usize {
        self.tags.len() + self.in_flight.len()
    }

    fn part_len(&self) -> usize {
        FIRST_PART << (self.parts_begun() / PARTS_OF_ONE_LENGTH)
    }

    /// The query that names the upload. It is started if that has not been done yet.
    fn started(&mut self) -> io::Result<String> {
        if self.id.is_none() {
            let retry = Retry::for_first_contact(self.target.timeout);
            let starting = self.target.send(retry, (Method::POST, "uploads=".into(), Vec::new()), read_id)?;
            let id = self.starting.insert(starting).wait(&self.monitor)?;
            self.watcher = self.on_upload.map(|tell| tell(self.target.object.url(), &id));
            self.id = Some(id);
            self.starting = None;
        }
        Ok(query_for(self.id.as_deref().unwrap_or_default()))
    }

    fn send_part(&mut self) -> io::Result<()> {
        let query = format!("partNumber={}&{}", self.parts_begun() + 1, self.started()?);
        self.wait_until_at_most(IN_FLIGHT - 1)?;
        let request = (Method::PUT, query, mem::take(&mut self.part));
        self.in_flight.push_back(self.target.send(Retry::new(self.target.timeout), request, read_tag)?);
        Ok(())
    }

    fn wait_until_at_most(&mut self, in_flight: usize) -> io::Result<()> {
        while self.in_flight.len() > in_flight {
            self.tags.push(self.in_flight[0].wait(&self.monitor)?);
            self.in_flight.pop_front();
        }
        Ok(())
    }

    /// Whether the object has the length of what was written.
    fn is_in_place(&self) -> io::Result<bool> {
        let Target { object, timeout, .. } = self.target.clone();
        let probed = Background::start(move || Retry::new(timeout).run(|_| version::probe(&object, 1)))?;
        Ok(matches!(probed.wait(&self.monitor)?, Probed::Ranged(version, _) if version.size == self.len))
    }

    fn list_of_parts(&self) -> Vec<u8> {
        let mut xml = String::from("<CompleteMultipartUpload>");
        for (number, tag) in (1..).zip(&self.tags) {
            let tag = quick_xml::escape::escape(tag);
            xml += &format!("<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>");
        }
        (xml + "</CompleteMultipartUpload>").into_bytes()
    }
}

impl Write for MultipartUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.part.len() >= self.part_len() {
            self.send_part()?;
        }
        let room = self.part_len() - self.part.len();
        let count = bytes.len().min(room);
        self.part.reserve_exact(room);
        self.part.extend_from_slice(&bytes[..count]);
        self.len += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for MultipartUpload {
    fn start(&mut self) -> io::Result<()> {
        self.started().map(drop)
    }

    fn finish(&mut self) -> io::Result<()> {
        self.monitor.expect("uploading", 0);
        let timeout = self.target.timeout;
        if self.id.is_none() {
            let whole = (Method::PUT, String::new(), mem::take(&mut self.part));
            return self.target.send(Retry::for_first_contact(timeout), whole, read_tag)?.wait(&self.monitor).map(drop);
        }
        self.send_part()?;
        self.wait_until_at_most(0)?;
        self.monitor.advance(0)?;
        let completion = (Method::POST, self.started()?, self.list_of_parts());
        match self.target.send(Retry::new(timeout), completion, read_completion)?.wait(&self.monitor) {
            // An earlier try has completed it, and the answer to that was lost.
            Err(error) if error.kind() == ErrorKind::NotFound && self.is_in_place()? => {}
            completed => completed?,
        }
        self.id = None;
        Ok(())
    }

    fn abandon(&mut self) -> Result<(), String> {
        self.target.is_abandoned.store(true, Relaxed);
        let deadline = Instant::now() + LAST_WAIT;
        let time_left = || deadline.saturating_duration_since(Instant::now());
        let just_started = self.starting.take().and_then(|starting| starting.wait_for(time_left())?.ok());
        let Some(id) = self.id.take().or(just_started) else { return Ok(()) };
        for part in self.in_flight.drain(..) {
            part.wait_for(time_left());
        }
        let timeout = self.target.timeout.min(REMOVAL);
        let removal = self.target.send(Retry::new(timeout), (Method::DELETE, query_for(&id), Vec::new()), |_| Ok(()));
        match removal.ok().and_then(|removal| removal.wait_for(timeout)) {
            Some(Ok(()) | Err(RemoteError::NotFound)) => Ok(()),
            _ => {
                // That gets its own try, once this process has ended.
                mem::forget(self.watcher.take());
                Err(Escaped(id.as_bytes()).to_string())
            }
        }
    }
}

impl Drop for MultipartUpload {
    fn drop(&mut self) {
        // There is something to do only after a panic.
        let _ = self.abandon();
    }
}

fn query_for(id: &str) -> String {
    format!("uploadId={}", utf8_percent_encode(id, ENCODED))
}

fn read_id(response: Response) -> Result<String, RemoteError> {
    Answer::read(response)?.upload_id.ok_or_else(|| RemoteError::Unusable("the server starts no upload".into()))
}

fn read_tag(response: Response) -> Result<String, RemoteError> {
    let tag = client::header(&response, "etag").map(String::from);
    tag.ok_or_else(|| RemoteError::Unusable("the server does not confirm what it was sent".into()))
}

/// S3 sends its status before it has joined the parts, so only the body says how that went.
fn read_completion(response: Response) -> Result<(), RemoteError> {
    match Answer::read(response)? {
        Answer { code: Some(code), .. } => Err(RemoteError::Failing(format!("it answers {code}"))),
        Answer { e_tag: Some(_), .. } => Ok(()),
        _ => Err(RemoteError::Failing("it does not say that the upload is complete".into())),
    }
}
