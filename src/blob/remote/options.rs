//! How to talk to servers.

use crate::blob::store::OnUpload;
use std::time::Duration;

/// How to talk to servers.
#[derive(Clone)]
#[non_exhaustive]
pub struct RemoteOptions {
    /// Headers for `http://` and `https://` URLs, each as `Name: value`. None follows a redirect to another host.
    pub headers: Vec<String>,
    /// How long a server may fail, or send nothing, before that is an error. The default is 20 seconds.
    pub timeout: Duration,
    /// What to tell of each upload that has parts.
    pub(crate) on_upload: Option<OnUpload>,
}

impl Default for RemoteOptions {
    fn default() -> Self {
        RemoteOptions { headers: Vec::new(), timeout: Duration::from_secs(20), on_upload: None }
    }
}
