//! Making one HTTP request, with this machine's proxies and certificates.

use super::tls::TlsConnector;
use super::workers::MOST_WORKERS;
use crate::model::path::Escaped;
use crate::model::remote_error::RemoteError;
use hashbrown::HashMap;
use parking_lot::Mutex;
use std::env;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use ureq::http::{Request, Uri};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, SocksConnector, TcpConnector};
use ureq::{Agent, Proxy, Timeout};

pub type Response = ureq::http::Response<ureq::Body>;

/// Files of further authorities to trust, as curl and Python take them. `SSL_CERT_FILE` and `SSL_CERT_DIR` count too.
const BUNDLE_VARIABLES: [&str; 2] = ["CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"];

pub struct Client {
    timeout: Duration,
    /// How long the last request took to be answered, or to fail.
    last_wait: Mutex<Duration>,
    /// Files of authorities to trust, besides those of the system.
    bundles: Vec<PathBuf>,
    /// A pool of connections for each proxy, or for none.
    agents: Mutex<HashMap<Option<String>, Agent>>,
}

impl Client {
    /// A client for work that is given up after `timeout`. It trusts the authorities in `further_bundle` too.
    pub fn new(timeout: Duration, further_bundle: Option<PathBuf>) -> Client {
        let named = BUNDLE_VARIABLES.into_iter().filter_map(variable).map(PathBuf::from);
        // The server of a mount leaves the current directory.
        let mut bundles: Vec<_> =
            named.chain(further_bundle).filter_map(|file| std::path::absolute(file).ok()).collect();
        bundles.dedup();
        Client { timeout, last_wait: Mutex::default(), bundles, agents: Mutex::default() }
    }

    /// Sends `request` once. It follows no redirect, and returns an answer of any status.
    pub fn send(&self, request: Request<&[u8]>) -> Result<Response, RemoteError> {
        let agent = self.agent_for(request.uri())?;
        // A silent connection is soon given up for a new one, unless the server is always that slow.
        let stall = Some((2 * *self.last_wait.lock()).clamp(self.timeout / 6, self.timeout));
        let request = agent.configure_request(request).timeout_resolve(stall).timeout_connect(stall);
        let request = request.timeout_per_read(stall).timeout_per_write(stall).build();

        let started = Instant::now();
        let has_no_body = request.method() == "GET" || request.method() == "DELETE";
        let sent = if has_no_body { agent.run(request.map(drop)) } else { agent.run(request) };
        *self.last_wait.lock() = started.elapsed();
        sent.map_err(explain)
    }

    fn agent_for(&self, uri: &Uri) -> Result<Agent, RemoteError> {
        let proxy = proxy_for(uri);
        let mut agents = self.agents.lock();
        if let Some(agent) = agents.get(&proxy) {
            return Ok(agent.clone());
        }
        // The text of the variable is not shown, since it may hold a password.
        let bad_proxy = |_| RemoteError::BadSetting("the variable that names the proxy holds no URL".into());
        let config = Agent::config_builder()
            .proxy(proxy.as_deref().map(Proxy::new).transpose().map_err(bad_proxy)?)
            .user_agent(concat!("tarview/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(2 * MOST_WORKERS)
            .max_idle_connections_per_host(MOST_WORKERS);
        let plain = ().chain(SocksConnector::default()).chain(ConnectProxyConnector::default());
        let connector = plain.chain(TcpConnector::default()).chain(TlsConnector::new(self.bundles.clone()));
        let agent = Agent::with_parts(config.build(), connector, DefaultResolver::default());
        Ok(agents.entry(proxy).or_insert(agent).clone())
    }
}

/// The value of an environment variable that is set, and is not empty.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The proxy for `uri`. As in curl, each scheme has a variable of its own.
fn proxy_for(uri: &Uri) -> Option<String> {
    let is_secure = uri.scheme_str() == Some("https");
    let own = if is_secure { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
    let proxy = own.into_iter().chain(["all_proxy", "ALL_PROXY"]).find_map(variable)?;
    let is_exempt = Proxy::try_from_env().is_some_and(|any| any.is_no_proxy(uri));
    (!is_exempt).then_some(proxy)
}

/// The value of the header `name`, if that is there and is text.
pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// What went wrong in reading the body of an answer.
pub fn explain_read(error: io::Error) -> RemoteError {
    explain(error.into())
}

/// What went wrong with a request, in words that quote no part of it.
fn explain(error: ureq::Error) -> RemoteError {
    use ureq::Error::*;
    match error {
        Io(ref error) if let Some(known) = RemoteError::of(error) => known.clone(),
        Io(error) => match (error.get_ref().and_then(|cause| cause.downcast_ref()), error.kind()) {
            (Some(cause), _) => super::tls::explain(cause),
            (_, ErrorKind::UnexpectedEof) => RemoteError::Failing("it closes the connection early".into()),
            (_, ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted | ErrorKind::BrokenPipe) => {
                RemoteError::Failing("it resets the connection".into())
            }
            _ => RemoteError::Unreachable(error.to_string()),
        },
        HostNotFound => RemoteError::Unreachable("its name is not known".into()),
        Timeout(self::Timeout::Resolve) => RemoteError::Unreachable("looking up its name takes too long".into()),
        Timeout(self::Timeout::Connect) | ConnectionFailed => RemoteError::Unreachable("it takes no connection".into()),
        Timeout(_) | BodyStalled => RemoteError::Failing("it has stopped answering".into()),
        ConnectProxyFailed(answer) => {
            RemoteError::Unreachable(format!("the proxy fails: {}", Escaped(answer.as_bytes())))
        }
        Protocol(_) | LargeResponseHeader(..) => RemoteError::Failing("its answer is not HTTP".into()),
        _ => RemoteError::BadSetting("no request can be made of this URL".into()),
    }
}
