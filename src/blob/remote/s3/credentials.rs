//! Finding, renewing and using credentials, in every way that the AWS tools know.
//!
//! The library that does this is asynchronous, and leaves requests to its caller. Here they simply block.

use super::machine::Machine;
use crate::blob::remote::client::Client;
use crate::model::remote_error::RemoteError;
use ::bytes::Bytes;
use parking_lot::Mutex;
use reqsign_aws_v4::{Credential, DefaultCredentialProvider, RequestSigner};
use reqsign_core::{Context, HttpSend, ProvideCredential, SignRequest, SigningCredential};
use sha2::{Digest, Sha256};
use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use ureq::http::{self, HeaderValue, Request};

/// Credentials that are about to expire are looked for again this often, and not for each request.
const RENEWAL_PAUSE: Duration = Duration::from_secs(1);
/// A metadata service answers at once or not at all, and on most machines there is none.
const METADATA_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Credentials {
    context: Context,
    provider: DefaultCredentialProvider,
    machine: Machine,
    last_search: Mutex<Option<Search>>,
}

/// What looking for credentials has found.
struct Search {
    credential: Option<Credential>,
    time: Instant,
}

impl Credentials {
    pub fn new(timeout: Duration, bundle: Option<PathBuf>) -> Credentials {
        let clients =
            Clients { usual: Client::new(timeout, bundle), for_metadata: Client::new(METADATA_TIMEOUT, None) };
        let machine = Machine::new(timeout);
        let context = machine.context().with_http_send(clients);
        Credentials { context, provider: DefaultCredentialProvider::new(), machine, last_search: Mutex::default() }
    }

    /// The credentials to use now. With none, requests are anonymous, which a public bucket allows.
    pub fn current(&self) -> Result<Option<Credential>, RemoteError> {
        let mut last_search = self.last_search.lock();
        let Some(last) = &mut *last_search else { return Ok(last_search.insert(self.search()?).credential.clone()) };
        let expires_soon = last.credential.as_ref().is_some_and(|credential| !credential.is_valid());
        if expires_soon && last.time.elapsed() >= RENEWAL_PAUSE {
            // If none can be had now, the old ones may still do.
            let renewed = self.search().ok().and_then(|search| search.credential);
            *last = Search { credential: renewed.or(last.credential.take()), time: Instant::now() };
        }
        Ok(last.credential.clone())
    }

    /// Credentials to try now that a server has `refused` these, or a request with none, if there are others by now.
    pub fn other_than(&self, refused: Option<&Credential>) -> Option<Credential> {
        let secrets = |one: &Credential| (one.secret_access_key.clone(), one.session_token.clone());
        let is_other = |credential: &Credential| Some(secrets(credential)) != refused.map(secrets);
        let mut last_search = self.last_search.lock();
        let last = last_search.as_mut()?;
        // Another thread may have renewed them already.
        if let Some(renewed) = last.credential.clone().filter(is_other) {
            return Some(renewed);
        }
        // A search that finds none is a slow one.
        if refused.is_none() && last.time.elapsed() < METADATA_TIMEOUT {
            return None;
        }
        let renewed = self.search().ok().and_then(|search| search.credential).filter(is_other);
        *last = Search { credential: renewed.clone().or(last.credential.take()), time: Instant::now() };
        renewed
    }

    fn search(&self) -> Result<Search, RemoteError> {
        let found = pollster::block_on(self.provider.provide_credential(&self.context));
        let unusable =
            |cause: String| RemoteError::BadSetting(format!("the AWS profile gives no credentials: {cause}"));
        // The library would go on to the next source, which is someone else's.
        if let Some(failure) = self.machine.take_failure() {
            return Err(unusable(format!("its credential_process {failure}")));
        }
        // Only the kind of the error is shown, since its text may quote what a service has answered.
        let credential = found.map_err(|error| unusable(format!("{:?}", error.kind())))?;
        Ok(Search { credential, time: Instant::now() })
    }

    /// Signs `request` with its body, so that the server refuses one that is damaged on the way.
    pub fn sign<'a>(
        &self,
        request: Request<&'a [u8]>,
        credential: &Credential,
        region: &str,
    ) -> Result<Request<&'a [u8]>, RemoteError> {
        let (mut parts, body) = request.into_parts();
        let digest = HeaderValue::try_from(hex::encode(Sha256::digest(body))).expect("hex digits are a valid header");
        parts.headers.insert("x-amz-content-sha256", digest);
        let signer = RequestSigner::new("s3", region);
        let signed = pollster::block_on(signer.sign_request(&self.context, &mut parts, Some(credential), None));
        signed.map_err(|_| RemoteError::BadSetting("no request can be signed with these credentials".into()))?;
        Ok(Request::from_parts(parts, body))
    }
}

fn failed(error: impl fmt::Display) -> reqsign_core::Error {
    reqsign_core::Error::unexpected(error.to_string())
}

/// The clients for the services that give credentials.
pub struct Clients {
    usual: Client,
    for_metadata: Client,
}

impl fmt::Debug for Clients {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Clients")
    }
}

impl HttpSend for Clients {
    async fn http_send(&self, request: Request<Bytes>) -> reqsign_core::Result<http::Response<Bytes>> {
        // The services of an instance and of a container are the only ones without TLS.
        let client = if request.uri().scheme_str() == Some("http") { &self.for_metadata } else { &self.usual };
        let (parts, body) = request.into_parts();
        let (parts, mut body) = client.send(Request::from_parts(parts, &body)).map_err(failed)?.into_parts();
        Ok(http::Response::from_parts(parts, body.read_to_vec().map_err(failed)?.into()))
    }
}
