//! The options for getting at an archive at all, whatever view of it is wanted.

use super::failure::Result;
use super::{progress, upload_watcher, values};
use crate::blob::remote::options::RemoteOptions;
use crate::blob::store::Remote;
use crate::index::directory::user_cache_directory;
use crate::model::error::WithPath;
use crate::model::limits::Quotas;
use crate::snapshot::options::{OpenOptions, Validation};
use serde::{Deserialize, Serialize};
use std::sync::OnceLock;
use std::time::Duration;

#[derive(Clone, Copy, clap::ValueEnum, Serialize, Deserialize)]
enum Validate {
    Full,
    Index,
}

fn timeout(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(24 * 3600);
    Some(values::duration(text)?).filter(|time| allowed.contains(time)).ok_or("it must be from 0.1s to 24h".into())
}

#[derive(clap::Args, Clone, Serialize, Deserialize)]
#[command(next_help_heading = "Opening an archive")]
pub struct Access {
    /// Refuse more members than this
    #[arg(long, value_name = "N", default_value_t = Quotas::default().members)]
    max_members: u64,
    /// Refuse to unpack to more than this, as in 500M or 2G
    #[arg(long, value_name = "SIZE", value_parser = values::size, default_value = "16T")]
    max_size: u64,
    /// Neither read nor write the caches of indexes and of unchanged files
    #[arg(long)]
    no_cache: bool,
    /// Read all of it first, or check each piece against its index when it is read [default: index for a URL with one]
    #[arg(long, value_name = "HOW")]
    validate: Option<Validate>,
    /// Send this header to HTTP servers, as in 'Authorization: Bearer …', or each line of @FILE; repeat for more
    #[arg(long, value_name = "LINE")]
    header: Vec<String>,
    /// How long a server may fail, or send nothing, before that is an error
    #[arg(long, value_name = "DURATION", value_parser = timeout, default_value = "20s")]
    #[arg(env = "TARVIEW_NETWORK_TIMEOUT")]
    network_timeout: Duration,
}

impl Access {
    pub fn options(&self) -> Result<OpenOptions> {
        Ok(OpenOptions {
            quotas: Quotas { members: self.max_members, size: self.max_size },
            cache: user_cache_directory().filter(|_| !self.no_cache),
            monitor: progress::monitor(),
            remote: Some(self.remote()?),
            validation: match self.validate {
                None => Validation::Auto,
                Some(Validate::Full) => Validation::Full,
                Some(Validate::Index) => Validation::Index,
            },
            ..OpenOptions::default()
        })
    }

    /// The way to servers, which all archives of this process share.
    fn remote(&self) -> Result<Remote> {
        static REMOTE: OnceLock<Remote> = OnceLock::new();
        if let Some(remote) = REMOTE.get() {
            return Ok(remote.clone());
        }
        let options = RemoteOptions {
            headers: self.headers()?,
            timeout: self.network_timeout,
            on_upload: Some(upload_watcher::start),
        };
        Ok(REMOTE.get_or_init(|| Remote::new(options)).clone())
    }

    fn headers(&self) -> Result<Vec<String>> {
        let mut headers = Vec::new();
        for given in &self.header {
            let Some(file) = given.strip_prefix('@') else {
                headers.push(given.clone());
                continue;
            };
            let text = std::fs::read_to_string(file).with_path(file.as_bytes())?;
            let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty());
            headers.extend(lines.map(String::from));
        }
        Ok(headers)
    }
}
