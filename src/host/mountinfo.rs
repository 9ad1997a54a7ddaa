//! The kernel's mount table, as `proc_pid_mountinfo(5)` describes it.

use crate::model::path;
use std::io;
use std::path::PathBuf;

/// One line of the table.
#[derive(Clone, Debug, PartialEq)]
pub struct MountInfo {
    pub id: u64,
    pub parent: u64,
    pub device: u64,
    pub point: PathBuf,
    /// The mount's own options, such as `ro,nosuid`.
    pub options: String,
    pub fs_type: String,
    pub source: Vec<u8>,
    /// The filesystem's options, such as `user_id=0`.
    pub fs_options: String,
}

pub fn read() -> io::Result<Vec<MountInfo>> {
    Ok(std::fs::read("/proc/self/mountinfo")?.split(|&byte| byte == b'\n').filter_map(parse).collect())
}

fn parse(line: &[u8]) -> Option<MountInfo> {
    let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
    let dash = 6 + fields.get(6..)?.iter().position(|&field| field == b"-")?;
    let text = |index: usize| Some(String::from_utf8_lossy(fields.get(index)?).into_owned());
    let device = text(2)?;
    let (major, minor) = device.split_once(':')?;
    Some(MountInfo {
        id: text(0)?.parse().ok()?,
        parent: text(1)?.parse().ok()?,
        device: rustix::fs::makedev(major.parse().ok()?, minor.parse().ok()?),
        point: path::host(&path::unescape_octal(fields[4])).into(),
        options: text(5)?,
        fs_type: text(dash + 1)?,
        source: path::unescape_octal(fields.get(dash + 2)?),
        fs_options: text(dash + 3)?,
    })
}

/// The archive that `mount` shows, if it is one of ours. Its source starts with that path, percent-encoded.
pub fn archive_of(mount: &MountInfo) -> Option<PathBuf> {
    let encoded = mount.source.split(|&byte| byte == b'?').next().filter(|_| mount.fs_type == "fuse.tarview")?;
    Some(path::host(&percent_encoding::percent_decode(encoded).collect::<Vec<u8>>()).into())
}
