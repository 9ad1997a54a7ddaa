//! An object in a bucket of S3, or of a store that speaks its protocol.

mod answer;
mod credentials;
mod machine;
pub mod service;
pub mod upload;

use super::client::Response;
use super::http::ENCODED;
use super::origin::{self, Origin};
use crate::model::remote_error::RemoteError;
use percent_encoding::utf8_percent_encode;
use reqsign_aws_v4::Credential;
use service::Service;
use std::mem;
use std::sync::Arc;
use ureq::http::{HeaderMap, Method, Request};

#[derive(Clone)]
pub struct S3Object {
    service: Arc<Service>,
    bucket: String,
    key: String,
    url: String,
}

/// One request about an object.
pub struct Call<'a> {
    pub method: Method,
    /// It is encoded, and has no `?`.
    pub query: &'a str,
    pub headers: HeaderMap,
    pub body: &'a [u8],
}

impl S3Object {
    /// The object at what follows `s3://` in a URL. As in the AWS tools, the key is taken as it is written.
    pub fn new(service: Arc<Service>, bucket_and_key: &[u8]) -> Result<S3Object, RemoteError> {
        let bad = |cause: &str| RemoteError::BadSetting(format!("{cause}; the form is s3://BUCKET/KEY"));
        let text = std::str::from_utf8(bucket_and_key).map_err(|_| bad("the key is not UTF-8"))?;
        let (bucket, key) = text.split_once('/').unwrap_or((text, ""));
        if bucket.is_empty() || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
            return Err(bad("this is no bucket's name"));
        }
        if key.is_empty() || key.ends_with('/') {
            return Err(bad("this names no object"));
        }
        Ok(S3Object { service, bucket: bucket.into(), key: key.into(), url: format!("s3://{text}") })
    }

    /// Makes `call` once, or again if the answer shows that other credentials or another region are needed.
    pub fn call(&self, call: &Call<'_>) -> Result<Response, RemoteError> {
        let service = &self.service;
        let mut credential = service.credentials.current()?;
        let mut region = service.region_of(&self.bucket);
        let mut may_renew = true;
        let mut may_move = true;
        loop {
            let response = self.send(call, credential.as_ref(), &region)?;
            if origin::is_answer(response.status()) {
                return Ok(response);
            }
            let error = answer::error_in(response, &region, credential.is_some());
            match &error {
                RemoteError::Denied { .. } if mem::take(&mut may_renew) => {
                    credential = Some(service.credentials.other_than(credential.as_ref()).ok_or(error)?);
                }
                RemoteError::WrongRegion { right: Some(right), .. }
                    if mem::take(&mut may_move) && service.learn_region(&self.bucket, right) =>
                {
                    region = right.clone();
                }
                _ => return Err(error),
            }
        }
    }

    fn send(&self, call: &Call<'_>, credential: Option<&Credential>, region: &str) -> Result<Response, RemoteError> {
        let segments: Vec<_> = self.key.split('/').map(|part| utf8_percent_encode(part, ENCODED).to_string()).collect();
        let mut address = format!("{}/{}", self.service.address_of(&self.bucket, region), segments.join("/"));
        if !call.query.is_empty() {
            address = format!("{address}?{}", call.query);
        }
        let request = Request::builder().method(call.method.clone()).uri(address).body(call.body);
        let bad_endpoint = |_| RemoteError::BadSetting("the endpoint or the region for S3 makes no valid URL".into());
        let mut request = request.map_err(bad_endpoint)?;
        request.headers_mut().extend(call.headers.clone());
        if let Some(credential) = credential {
            request = self.service.credentials.sign(request, credential, region)?;
        }
        self.service.client.send(request)
    }
}

impl Origin for S3Object {
    fn name(&self) -> &str {
        &self.url
    }

    fn url(&self) -> &str {
        &self.url
    }

    fn location(&self) -> String {
        format!("{} at {}", self.url, self.service.public_endpoint())
    }

    fn get(&self, headers: &HeaderMap) -> Result<Response, RemoteError> {
        self.call(&Call { method: Method::GET, query: "", headers: headers.clone(), body: &[] })
    }

    fn sibling(&self, file_name: &[u8]) -> Option<Arc<dyn Origin>> {
        let prefix = &self.key[..self.key.rfind('/').map_or(0, |slash| slash + 1)];
        let bucket_and_key = [self.bucket.as_bytes(), b"/", prefix.as_bytes(), file_name].concat();
        Some(Arc::new(S3Object::new(self.service.clone(), &bucket_and_key).ok()?))
    }
}
