//! An object behind an `http://` or `https://` URL: its credentials, and the redirects on the way to it.

use super::client::{Client, Response};
use super::origin::{self, Origin};
use crate::model::path::escaped;
use crate::model::remote_error::RemoteError;
use crate::model::url::public_text;
use ::url::Url;
use base64::Engine;
use netrc::Netrc;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use std::fmt;
use std::sync::Arc;
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Request};

const MOST_REDIRECTS: usize = 10;
/// What is encoded in one segment of a path: all but the characters that RFC 3986 leaves unreserved.
pub const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// The parameters with which S3, CloudFront, Google and Azure sign a URL. They do not say which object is meant.
const SIGNING_PREFIXES: [&str; 2] = ["x-amz-", "x-goog-"];
const SIGNING_NAMES: [&str; 9] =
    ["awsaccesskeyid", "expires", "key-pair-id", "policy", "se", "sig", "signature", "sp", "st"];

pub struct HttpObject {
    client: Arc<Client>,
    /// Its URL, without a user or a password.
    address: Url,
    /// The headers that only its own host gets.
    credentials: HeaderMap,
    name: String,
    url: String,
    /// Where the last request was redirected to. Going there at once saves a round trip.
    redirected_to: Mutex<Option<Url>>,
}

impl HttpObject {
    pub fn new(client: Arc<Client>, url: &[u8], headers: &[String]) -> Result<HttpObject, RemoteError> {
        let bad_url = |cause: &dyn fmt::Display| RemoteError::BadSetting(format!("this is no valid URL: {cause}"));
        let text = std::str::from_utf8(url).map_err(|_| bad_url(&"it is not UTF-8"))?;
        let mut address = Url::parse(text).map_err(|error| bad_url(&error))?;
        let mut credentials = parse_headers(headers)?;
        if !credentials.contains_key(AUTHORIZATION)
            && let Some(login) = login_for(&address)?
        {
            let basic = format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(login));
            credentials.extend(HeaderValue::try_from(basic).map(|value| (AUTHORIZATION, value)));
        }
        remove_login(&mut address);
        let name = public_text(url);
        Ok(HttpObject::at(client, address, credentials, name))
    }

    fn at(client: Arc<Client>, address: Url, credentials: HeaderMap, name: String) -> HttpObject {
        HttpObject { client, url: public_url(&address), address, credentials, name, redirected_to: Mutex::default() }
    }

    /// Asks at `address`, and follows redirects. Returns where that ended as well.
    fn get_from(&self, mut address: Url, headers: &HeaderMap) -> Result<(Response, Url), RemoteError> {
        for _ in 0..=MOST_REDIRECTS {
            let unusable = |cause: &str| RemoteError::Unusable(format!("the server redirects to {cause}"));
            let mut request = Request::get(address.as_str()).body(&[][..]).map_err(|_| unusable("no valid URL"))?;
            if address.origin() == self.address.origin() {
                request.headers_mut().extend(self.credentials.clone());
            }
            request.headers_mut().extend(headers.clone());
            let response = self.client.send(request)?;
            let status = response.status();
            if origin::is_answer(status) {
                return Ok((response, address));
            }
            let Some(location) = response.headers().get("location").filter(|_| status.is_redirection()) else {
                let had_credentials = !self.credentials.is_empty() || self.address.query().is_some();
                return Err(origin::error_for(status, status.to_string(), had_credentials));
            };
            let location = String::from_utf8_lossy(location.as_bytes());
            let next = address.join(&location).map_err(|_| unusable("no valid URL"))?;
            if next.scheme() != "https" && (next.scheme(), address.scheme()) != ("http", "http") {
                return Err(unusable("a URL that is not https://"));
            }
            address = next;
            remove_login(&mut address);
        }
        Err(RemoteError::Unusable(format!("the server redirects more than {MOST_REDIRECTS} times")))
    }
}

impl Origin for HttpObject {
    fn name(&self) -> &str {
        &self.name
    }

    fn url(&self) -> &str {
        &self.url
    }

    fn get(&self, headers: &HeaderMap) -> Result<Response, RemoteError> {
        let shortcut = self.redirected_to.lock().clone();
        if let Some(shortcut) = shortcut {
            let answer = self.get_from(shortcut, headers).map(|(response, _)| response);
            if answer.is_ok() {
                return answer;
            }
            // Such a URL is often signed, and expires.
            *self.redirected_to.lock() = None;
        }
        let (response, address) = self.get_from(self.address.clone(), headers)?;
        *self.redirected_to.lock() = Some(address).filter(|address| *address != self.address);
        Ok(response)
    }

    /// It keeps the query, since a token there may be good for the whole directory.
    fn sibling(&self, file_name: &[u8]) -> Option<Arc<dyn Origin>> {
        let segment = percent_encode(file_name, ENCODED).to_string();
        let mut address = self.address.join(&segment).ok()?;
        address.set_query(self.address.query());
        let name = public_text(address.as_str().as_bytes());
        Some(Arc::new(HttpObject::at(self.client.clone(), address, self.credentials.clone(), name)))
    }
}

fn remove_login(address: &mut Url) {
    // These fail only for URLs that have no host.
    let _ = address.set_username("");
    let _ = address.set_password(None);
    address.set_fragment(None);
}

/// `address` with a hash in place of what its query says about which object is meant.
fn public_url(address: &Url) -> String {
    let is_signing =
        |name: &str| SIGNING_NAMES.contains(&name) || SIGNING_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    let choosing: Vec<_> = address.query_pairs().filter(|(name, _)| !is_signing(&name.to_lowercase())).collect();
    let without_query = &address[..::url::Position::AfterPath];
    if choosing.is_empty() {
        return without_query.into();
    }
    format!("{without_query}?{}", blake3::hash(format!("{choosing:?}").as_bytes()))
}

fn parse_headers(lines: &[String]) -> Result<HeaderMap, RemoteError> {
    let parse = |line: &str| {
        let (name, value) = line.split_once(':')?;
        let mut value = HeaderValue::from_bytes(value.trim().as_bytes()).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name.trim()).ok()?, value))
    };
    let mut headers = HeaderMap::new();
    for (number, line) in (1..).zip(lines) {
        let malformed = || RemoteError::BadSetting(format!("header {number} is not of the form `Name: value`"));
        let (name, value) = parse(line).ok_or_else(malformed)?;
        headers.append(name, value);
    }
    Ok(headers)
}

/// `USER:PASSWORD` for `address`, from itself or else from `.netrc`.
fn login_for(address: &Url) -> Result<Option<Vec<u8>>, RemoteError> {
    let user: Vec<u8> = percent_decode_str(address.username()).collect();
    let of_user = |password: &str| [&user[..], b":", &percent_decode_str(password).collect::<Vec<_>>()].concat();
    if let Some(password) = address.password() {
        return Ok(Some(of_user(password)));
    }
    let user_alone = (!user.is_empty()).then(|| of_user(""));
    let Some(file) = Netrc::get_file() else { return Ok(user_alone) };
    // The parser's own message would quote the file.
    let unusable = |_| RemoteError::BadSetting(format!("{} cannot be read as a .netrc file", escaped(&file)));
    let hosts = Netrc::from_file(&file).map_err(unusable)?.hosts;
    let entry = address.host_str().and_then(|host| hosts.get(host)).or(hosts.get("default"));
    let entry = entry.filter(|entry| user.is_empty() || entry.login.as_bytes() == user);
    Ok(entry.map(|entry| format!("{}:{}", entry.login, entry.password).into_bytes()).or(user_alone))
}
