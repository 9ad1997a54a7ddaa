//! Our mounts in the kernel's table. What we need to know of each is written into its source field.

use crate::host::mountinfo::{self, MountInfo};
use crate::model::error::{Result, WithPath};
use bstr::ByteSlice;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};
use rustix::io::Errno;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// The part of the filesystem type after `fuse.`.
pub const SUBTYPE: &str = "tarview";
/// The field travels in a list of mount options, so it has no comma, backslash, quote or space in it.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// The kernel takes a page for the field. A longer archive path loses its start, and a longer log is left out.
const LONGEST_ARCHIVE: usize = 1000;
const LONGEST_FIELD: usize = 4000;

/// What a server says of itself.
#[derive(Clone, Copy)]
pub struct ServerInfo<'a> {
    pub archive: &'a [u8],
    /// The file that it logs to.
    pub log: Option<&'a [u8]>,
    /// Whether it is some other program, which mounts through the library.
    pub is_embedded: bool,
}

/// What a mount says of itself, as `ARCHIVE?since=…&server=…`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub archive: Vec<u8>,
    pub label: Option<String>,
    /// Seconds since 1970.
    pub since: u64,
    /// The device and the inode of the mount point, if the server made it.
    pub made_dir: Option<(u64, u64)>,
    /// The file that the server logs to.
    pub log: Option<Vec<u8>>,
    pub is_embedded: bool,
    /// The server's pid, its start time and its pid namespace, which together are never used again.
    server: [u64; 3],
}

/// When the process `pid` started, if any of its threads is still there to hold a file.
fn start_time(pid: u64) -> Option<u64> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<_> = std::str::from_utf8(&stat[stat.rfind_byte(b')')? + 1..]).ok()?.split_whitespace().collect();
    let state = *fields.first()?;
    let threads = *fields.get(17)?;
    let started = fields.get(19)?;
    let has_ended = matches!(state, "Z" | "X") && matches!(threads, "0" | "1");
    started.parse().ok().filter(|_| !has_ended)
}

fn pid_namespace() -> u64 {
    std::fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino())
}

impl Record {
    /// For a mount that this process is about to serve.
    pub fn new(server: ServerInfo<'_>, label: Option<String>, made_dir: Option<(u64, u64)>) -> Record {
        let ServerInfo { archive, log, is_embedded } = server;
        let pid = std::process::id().into();
        let mut record = Record {
            archive: archive[archive.len().saturating_sub(LONGEST_ARCHIVE)..].to_vec(),
            label,
            since: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            made_dir,
            log: log.map(<[u8]>::to_vec),
            is_embedded,
            server: [pid, start_time(pid).unwrap_or(0), pid_namespace()],
        };
        if record.encode().len() > LONGEST_FIELD {
            record.log = None;
        }
        record
    }

    pub fn pid(&self) -> u64 {
        self.server[0]
    }

    /// Whether its server is a process that we can see, and has not ended.
    pub fn has_visible_server(&self) -> bool {
        let [pid, started, namespace] = self.server;
        namespace == pid_namespace() && start_time(pid) == Some(started)
    }

    pub fn encode(&self) -> String {
        let [pid, started, namespace] = self.server;
        let archive = percent_encode(&self.archive, ESCAPED);
        let mut text = format!("{archive}?since={}&server={pid}.{started}.{namespace}", self.since);
        if let Some(label) = &self.label {
            text += &format!("&label={}", percent_encode(label.as_bytes(), ESCAPED));
        }
        if let Some((device, inode)) = self.made_dir {
            text += &format!("&made={device}.{inode}");
        }
        if let Some(log) = &self.log {
            text += &format!("&log={}", percent_encode(log, ESCAPED));
        }
        if self.is_embedded {
            text += "&embedded";
        }
        text
    }

    fn decode(source: &[u8]) -> Record {
        let source = String::from_utf8_lossy(source);
        let (archive, fields) = source.split_once('?').unwrap_or((&source, ""));
        let mut record = Record { archive: percent_decode(archive.as_bytes()).collect(), ..Record::default() };
        for (key, value) in fields.split('&').map(|field| field.split_once('=').unwrap_or((field, ""))) {
            match key {
                "since" => record.since = value.parse().unwrap_or(0),
                "server" => {
                    for (number, text) in record.server.iter_mut().zip(value.split('.')) {
                        *number = text.parse().unwrap_or(0);
                    }
                }
                "label" => record.label = Some(percent_decode(value.as_bytes()).decode_utf8_lossy().into()),
                "made" => {
                    let numbers = value.split_once('.');
                    record.made_dir = numbers.and_then(|(device, inode)| device.parse().ok().zip(inode.parse().ok()));
                }
                "log" => record.log = Some(percent_decode(value.as_bytes()).collect()),
                "embedded" => record.is_embedded = true,
                _ => {}
            }
        }
        record
    }
}

/// One of our mounts.
#[derive(Clone, Debug)]
pub struct MountEntry {
    pub info: MountInfo,
    pub record: Record,
}

/// Every mount, of any program.
pub fn read() -> Result<Vec<MountInfo>> {
    mountinfo::read().with_path(b"the mount table")
}

impl MountEntry {
    /// Every user's, oldest first.
    pub fn all() -> Result<Vec<MountEntry>> {
        Ok(read()?.into_iter().filter_map(MountEntry::of).collect())
    }

    /// `None` for another program's.
    pub fn of(info: MountInfo) -> Option<MountEntry> {
        (info.fs_type.strip_prefix("fuse.") == Some(SUBTYPE))
            .then(|| MountEntry { record: Record::decode(&info.source), info })
    }

    pub fn point(&self) -> &Path {
        &self.info.point
    }

    pub fn age(&self) -> Duration {
        Duration::from_secs(
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().saturating_sub(self.record.since),
        )
    }

    /// Who mounted it.
    pub fn user(&self) -> Option<u32> {
        self.info.fs_options.split(',').find_map(|option| option.strip_prefix("user_id=")?.parse().ok())
    }

    /// The kernel uses ids and device numbers again, but no two servers write the same record.
    pub fn is(&self, other: &MountEntry) -> bool {
        self.info.id == other.info.id && self.record == other.record
    }

    /// Whether its path still leads to it, so that unmounting by that path would not hit another.
    pub fn is_on_top(&self) -> Result<bool> {
        let table = read()?;
        let Some(mut current) = table.iter().find(|info| info.id == self.info.id && info.source == self.info.source)
        else {
            return Ok(false);
        };
        // Going up through the mounts that hold it, none may have another on the way to it.
        let mut point = self.point();
        let mut child = None;
        for _ in 0..table.len() {
            let covers = |other: &&MountInfo| {
                other.parent == current.id
                    && other.id != current.id
                    && Some(other.id) != child
                    && point.starts_with(&other.point)
            };
            if table.iter().any(|other| covers(&other)) {
                return Ok(false);
            }
            let Some(parent) = table.iter().find(|info| info.id == current.parent && info.id != current.id) else {
                break;
            };
            point = &current.point;
            child = Some(current.id);
            current = parent;
        }
        Ok(true)
    }

    pub fn is_alive(&self) -> bool {
        // First by the process, since a stopped server would leave a question to the mount waiting.
        if self.record.has_visible_server() {
            return true;
        }
        let is_visible = self.record.server[2] == pid_namespace();
        match self.is_on_top().unwrap_or(false).then(|| rustix::fs::statfs(self.point())) {
            Some(Err(Errno::NOTCONN | Errno::CONNABORTED)) => false,
            // To another user the kernel answers by itself, with zeros.
            Some(Ok(answer)) if answer.f_namelen > 0 => true,
            // Only root is sure to see every process.
            _ => {
                !(is_visible
                    && (rustix::process::geteuid().is_root()
                        || self.user() == Some(rustix::process::getuid().as_raw())))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_survives_any_name_and_is_safe_among_mount_options() {
        let archive = b"/a,allow_other \\\"?&label=x\xff\n.tar";
        let server = ServerInfo { archive, log: Some(b"/my logs/a,b"), is_embedded: true };
        let record = Record::new(server, Some("ci, run=7&made".into()), Some((1, 2)));
        let text = record.encode();
        assert!(!text.contains([',', ' ', '\\', '"', '\n']));
        assert_eq!(Record::decode(text.as_bytes()), record);
    }
}
