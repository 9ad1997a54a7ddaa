//! Archives behind HTTP and in S3.
//!
//! An [`Origin`] knows how to ask one kind of server for one object: `http` and `s3` are the two kinds. All else is
//! shared. `version` opens an object and pins each request to that version, `object` serves reads from the `cache`,
//! `fetch` fills that, `readahead` says what to fetch early, and `retry` says how long to keep trying.

mod cache;
mod client;
mod fetch;
mod http;
mod object;
pub mod options;
mod origin;
mod readahead;
mod retry;
mod s3;
mod tls;
mod version;
mod workers;

use super::Blob;
use super::store::{Remote, Requester, Store, Upload};
use crate::model::remote_error::RemoteError;
use crate::model::url;
use crate::work::monitor::Monitor;
use client::Client;
use fetch::Fetcher;
use http::HttpObject;
use options::RemoteOptions;
use origin::Origin;
use s3::S3Object;
use s3::service::Service;
use s3::upload::MultipartUpload;
use std::io;
use std::sync::{Arc, OnceLock};

impl Remote {
    /// A way to servers that follows this machine's settings, as the command does: the variables for proxies and
    /// certificates, `.netrc`, and the variables and profiles of the AWS tools. Nothing is read until a URL is opened.
    ///
    /// ```no_run
    /// let mut options = tarview::OpenOptions::default();
    /// options.remote = Some(tarview::Remote::new(Default::default()));
    /// let snapshot = tarview::Snapshot::open("s3://bucket/snapshot.tar.zst", &options)?;
    /// println!("{}", std::io::read_to_string(snapshot.read("README.md")?)?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn new(options: RemoteOptions) -> Remote {
        Remote(Arc::new(Servers {
            client: Arc::new(Client::new(options.timeout, None)),
            fetcher: Arc::new(Fetcher::new(options.timeout)),
            options,
            s3: OnceLock::new(),
        }))
    }
}

struct Servers {
    options: RemoteOptions,
    client: Arc<Client>,
    fetcher: Arc<Fetcher>,
    s3: OnceLock<Result<Arc<Service>, RemoteError>>,
}

impl Servers {
    fn in_bucket(&self, bucket_and_key: &[u8]) -> Result<S3Object, RemoteError> {
        let service = self.s3.get_or_init(|| Service::from_settings(self.options.timeout).map(Arc::new));
        S3Object::new(service.clone()?, bucket_and_key)
    }
}

impl Store for Servers {
    fn open(&self, url: &[u8], requester: Requester) -> io::Result<Arc<dyn Blob>> {
        let origin: Arc<dyn Origin> = match url::bucket_and_key(url) {
            Some(bucket_and_key) => Arc::new(self.in_bucket(bucket_and_key)?),
            None => Arc::new(HttpObject::new(self.client.clone(), url, &self.options.headers)?),
        };
        object::open(origin, self.fetcher.clone(), requester)
    }

    fn create(&self, url: &[u8], monitor: &Monitor) -> io::Result<Box<dyn Upload>> {
        let only_s3 = || RemoteError::BadSetting("only an s3:// URL can be written to".into());
        let object = self.in_bucket(url::bucket_and_key(url).ok_or_else(only_s3)?)?;
        Ok(Box::new(MultipartUpload::new(object, &self.options, monitor)))
    }

    fn abandon(&self, url: &[u8], id: &str) -> io::Result<()> {
        let object = self.in_bucket(url::bucket_and_key(url).unwrap_or_default())?;
        let mut upload = MultipartUpload::new(object, &self.options, &Monitor::default()).resumed(id);
        upload.abandon().map_err(io::Error::other)
    }
}
