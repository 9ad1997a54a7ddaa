//! The options for getting at an archive at all, whatever view of it is wanted.

use super::failure::Result;
use super::{progress, values};
use crate::index::directory::user_cache_directory;
use crate::model::limits::Quotas;
use crate::snapshot::options::OpenOptions;
use serde::{Deserialize, Serialize};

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
}

impl Access {
    pub fn options(&self) -> Result<OpenOptions> {
        Ok(OpenOptions {
            quotas: Quotas { members: self.max_members, size: self.max_size },
            cache: user_cache_directory().filter(|_| !self.no_cache),
            monitor: progress::monitor(),
            ..OpenOptions::default()
        })
    }
}
