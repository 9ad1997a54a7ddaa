//! The log of the servers.

use crate::model::path::escaped;
use etcetera::BaseStrategy;
use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The log starts anew when it is longer than this, and one old one is kept.
const LOG_SIZE: u64 = 1 << 20;

/// Servers share one log, so each line names its mount.
static MOUNT_POINT: OnceLock<String> = OnceLock::new();

/// `$XDG_STATE_HOME/tarview/servers.log`, where servers in the background write.
pub struct Log {
    pub path: PathBuf,
    pub file: File,
}

/// `$XDG_STATE_HOME/tarview`, which need not exist.
pub fn state_directory() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.state_dir()?.join("tarview"))
}

impl Log {
    /// `None` if it cannot be written, which is no error.
    pub fn open() -> Option<Log> {
        let path = state_directory()?.join("servers.log");
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent()?).ok()?;
        if path.metadata().is_ok_and(|log| log.len() > LOG_SIZE) {
            let _ = std::fs::rename(&path, path.with_extension("log.old"));
        }
        let file = File::options().append(true).create(true).mode(0o600).open(&path).ok()?;
        Some(Log { path, file })
    }
}

/// Sends messages from this `level` up to standard error, unless `TARVIEW_LOG` says otherwise.
pub fn start(level: &str) {
    let levels = env_logger::Env::new().filter_or("TARVIEW_LOG", format!("error,tarview={level}"));
    let mut logger = env_logger::Builder::from_env(levels);
    // These quote requests, secrets and all.
    for module in ["ureq", "ureq_proto", "rustls", "reqsign"] {
        logger.filter_module(module, log::LevelFilter::Off);
    }
    logger.format(|out, record| {
        let point = MOUNT_POINT.get().map_or("tarview", String::as_str);
        writeln!(out, "{} {} {point}: {}", out.timestamp(), record.level(), record.args())
    });
    logger.init();
}

pub fn set_mount_point(point: &Path) {
    MOUNT_POINT.get_or_init(|| escaped(point).to_string());
}
