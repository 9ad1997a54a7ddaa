//! Finding, renewing and using credentials, in every way that the AWS tools know.
//!
//! The library that does this is asynchronous, and leaves files, programs and requests to its caller. Here each of
//! those simply blocks.

use crate::blob::remote::client::{Client, variable};
use crate::model::remote_error::RemoteError;
use ::bytes::Bytes;
use parking_lot::Mutex;
use reqsign_aws_v4::{Credential, DefaultCredentialProvider, RequestSigner};
use reqsign_core::{
    CommandExecute, CommandOutput, Context, FileRead, HttpSend, ProvideCredential, SignRequest, SigningCredential,
    StaticEnv,
};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use sha2::{Digest, Sha256};
use std::fmt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use ureq::http::{self, HeaderValue, Request};

/// Credentials that are about to expire are looked for again this often, and not for each request.
const RENEWAL_PAUSE: Duration = Duration::from_secs(1);
/// A metadata service answers at once or not at all, and on most machines there is none.
const METADATA_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Credentials {
    context: Context,
    provider: DefaultCredentialProvider,
    /// What the last search found, and when.
    found: Mutex<Option<(Option<Credential>, Instant)>>,
}

impl Credentials {
    pub fn new(timeout: Duration, bundle: Option<PathBuf>) -> Credentials {
        let clients =
            Clients { usual: Client::new(timeout, bundle), for_metadata: Client::new(METADATA_TIMEOUT, None) };
        Credentials {
            context: context(Some(clients)),
            provider: DefaultCredentialProvider::new(),
            found: Mutex::default(),
        }
    }

    /// The credentials to use now. With none, requests are anonymous, which a public bucket allows.
    pub fn current(&self) -> Result<Option<Credential>, RemoteError> {
        let mut found = self.found.lock();
        let Some((known, when)) = &mut *found else {
            return Ok(found.insert((self.search()?, Instant::now())).0.clone());
        };
        let expires_soon = known.as_ref().is_some_and(|credential| !credential.is_valid());
        if expires_soon && when.elapsed() >= RENEWAL_PAUSE {
            // If none can be had now, the old ones may still do.
            *known = self.search().ok().flatten().or(known.take());
            *when = Instant::now();
        }
        Ok(known.clone())
    }

    /// Credentials to try now that a server has `refused` these, if there are others by now.
    pub fn other_than(&self, refused: Option<&Credential>) -> Option<Credential> {
        let refused = refused?;
        let is_other = |credential: &Credential| {
            credential.access_key_id != refused.access_key_id
                || credential.secret_access_key != refused.secret_access_key
                || credential.session_token != refused.session_token
        };
        let mut found = self.found.lock();
        // Another thread may have renewed them already.
        if let Some(renewed) = found.as_ref().and_then(|(known, _)| known.clone()).filter(is_other) {
            return Some(renewed);
        }
        let renewed = self.search().ok()?.filter(is_other)?;
        *found = Some((Some(renewed.clone()), Instant::now()));
        Some(renewed)
    }

    fn search(&self) -> Result<Option<Credential>, RemoteError> {
        // Only the kind of the error is shown, since its text may quote what a service has answered.
        let unusable = |error: reqsign_core::Error| {
            RemoteError::BadSetting(format!("the AWS profile gives no credentials ({:?})", error.kind()))
        };
        pollster::block_on(self.provider.provide_credential(&self.context)).map_err(unusable)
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

/// What the library may use of this machine. It can make requests only if it gets `clients`.
pub fn context(clients: Option<Clients>) -> Context {
    let machine = Machine { directory: std::env::current_dir().unwrap_or_else(|_| "/".into()) };
    // To the AWS tools, a variable that is empty is not set.
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let envs = names.filter_map(|name| variable(&name).map(|value| (name, value))).collect();
    let variables = StaticEnv { home_dir: std::env::home_dir(), envs };
    let context = Context::new().with_env(variables).with_crypto(RustCryptoProvider::new());
    let context = context.with_file_read(machine.clone()).with_command_execute(machine);
    match clients {
        Some(clients) => context.with_http_send(clients),
        None => context,
    }
}

#[derive(Clone, Debug)]
struct Machine {
    /// Where relative paths start. The server of a mount leaves this directory, and renews its credentials later.
    directory: PathBuf,
}

fn failed(error: impl fmt::Display) -> reqsign_core::Error {
    reqsign_core::Error::unexpected(error.to_string())
}

impl FileRead for Machine {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        Ok(std::fs::read(self.directory.join(path))?)
    }
}

impl CommandExecute for Machine {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        args: &'a [&'a str],
    ) -> reqsign_core::Result<CommandOutput> {
        let mut command = Command::new(program);
        command.args(args).stdin(Stdio::null());
        if self.directory.is_dir() {
            command.current_dir(&self.directory);
        }
        let output = command.output()?;
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: output.stderr })
    }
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
