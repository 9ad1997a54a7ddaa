//! Where S3 is, by the variables and the profiles of the AWS tools.

use super::credentials::Credentials;
use super::machine::Machine;
use crate::blob::remote::client::{Client, variable};
use crate::model::path::Escaped;
use crate::model::remote_error::RemoteError;
use crate::model::url::public_text;
use hashbrown::HashMap;
use parking_lot::Mutex;
use reqsign_aws_v4::{Profile, SharedConfig};
use reqsign_core::Context;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// The region that is tried if none is set. Its answer names the right one.
const DEFAULT_REGION: &str = "us-east-1";
/// A profile that is of any use has one of these keys.
const PROFILE_KEYS: [&str; 8] = [
    "aws_access_key_id",
    "credential_process",
    "endpoint_url",
    "region",
    "role_arn",
    "services",
    "sso_session",
    "sso_start_url",
];

pub struct Service {
    pub client: Arc<Client>,
    pub credentials: Credentials,
    /// The URL of a store other than Amazon's.
    endpoint: Option<String>,
    region: Option<String>,
    /// The regions that servers have named for buckets, where none is set.
    learned_regions: Mutex<HashMap<String, String>>,
}

impl Service {
    pub fn from_settings(timeout: Duration) -> Result<Service, RemoteError> {
        let settings = Machine::new(timeout).context();
        let profile = load(SharedConfig::new(), &settings)?;
        if variable("AWS_PROFILE").is_some() && PROFILE_KEYS.iter().all(|key| profile.get(key).is_none()) {
            let name = Escaped(profile.name().as_bytes());
            return Err(RemoteError::BadSetting(format!(
                "the AWS profile {name} is not there, or says nothing of use"
            )));
        }
        let in_profile = |key: &str| profile.get(key).map(String::from);
        let bundle = variable("AWS_CA_BUNDLE").or_else(|| in_profile("ca_bundle")).map(PathBuf::from);
        let of_service = match profile.get("services") {
            Some(section) => endpoint_in_section(section, &settings)?,
            None => None,
        };
        let endpoint = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"].into_iter().find_map(variable);
        let endpoint = endpoint.or(of_service).or_else(|| in_profile("endpoint_url"));
        if endpoint.as_ref().is_some_and(|url| !url.starts_with("http://") && !url.starts_with("https://")) {
            return Err(RemoteError::BadSetting("the endpoint for S3 must start with http:// or https://".into()));
        }
        Ok(Service {
            client: Arc::new(Client::new(timeout, bundle.clone())),
            credentials: Credentials::new(timeout, bundle),
            endpoint: endpoint.map(|url| url.trim_end_matches('/').into()),
            region: profile.region().filter(|region| !region.is_empty()).map(String::from),
            learned_regions: Mutex::default(),
        })
    }

    pub fn public_endpoint(&self) -> String {
        let endpoint = self.endpoint.as_deref().unwrap_or("Amazon");
        public_text(endpoint.as_bytes())
    }

    pub fn region_of(&self, bucket: &str) -> String {
        let learned = || self.learned_regions.lock().get(bucket).cloned();
        self.region.clone().or_else(learned).unwrap_or_else(|| DEFAULT_REGION.into())
    }

    /// Takes a server's word for the `region` of `bucket`, unless the user has set one. Returns whether it did.
    pub fn learn_region(&self, bucket: &str, region: &str) -> bool {
        self.learned_regions.lock().insert(bucket.into(), region.into());
        self.region.is_none()
    }

    /// The URL that the keys of `bucket` are appended to.
    pub fn address_of(&self, bucket: &str, region: &str) -> String {
        match &self.endpoint {
            Some(endpoint) => format!("{endpoint}/{bucket}"),
            None => amazon_address(bucket, region),
        }
    }
}

fn amazon_address(bucket: &str, region: &str) -> String {
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    // Amazon's certificate covers one label before `s3`, so a name with a dot cannot be a part of the host's.
    let is_label = bucket.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    if is_label {
        format!("https://{bucket}.s3.{region}.{domain}")
    } else {
        format!("https://s3.{region}.{domain}/{bucket}")
    }
}

fn load(config: SharedConfig, settings: &Context) -> Result<Profile, RemoteError> {
    // The parser's own message may quote the file.
    let malformed = |_| RemoteError::BadSetting("the AWS tools' config file or credentials file is malformed".into());
    pollster::block_on(config.load(settings)).map_err(malformed)
}

/// The `endpoint_url` below `s3` in the config file's `[services NAME]`.
fn endpoint_in_section(name: &str, settings: &Context) -> Result<Option<String>, RemoteError> {
    // The library gives any section by its bare name only from a credentials file, which has the same syntax.
    let file = variable("AWS_CONFIG_FILE").unwrap_or_else(|| "~/.aws/config".into());
    let section =
        load(SharedConfig::new().with_credentials_file(file).with_profile(format!("services {name}")), settings)?;
    let mut nested = section.get("s3").unwrap_or_default().lines().filter_map(|line| line.split_once('='));
    Ok(nested.find(|(key, _)| key.trim() == "endpoint_url").map(|(_, url)| url.trim().into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_is_in_the_name_of_the_host_only_where_the_certificate_allows() {
        assert_eq!(amazon_address("my-bucket", "eu-west-1"), "https://my-bucket.s3.eu-west-1.amazonaws.com");
        assert_eq!(amazon_address("my.bucket", "cn-north-1"), "https://s3.cn-north-1.amazonaws.com.cn/my.bucket");
    }
}
