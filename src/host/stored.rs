//! Asking one of our mounts what its archive stores, where the mount shows something else.
//!
//! The question is an ioctl on a directory, so it works from any path in the mount and needs no archive.
//! Both ends of it are here: the name goes in, and the answer comes back in the same buffer.

use super::sys::{self, QUESTION_SIZE};
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use std::io;
use std::os::fd::BorrowedFd;

/// Tells our answer from that of another filesystem with an ioctl of the same number.
const MAGIC: &[u8] = b"tarview1";

/// What a mount can be asked about a directory, where the answer may be of any length.
#[derive(Clone, Copy)]
pub enum Topic {
    /// The record of the pack, with that directory as the top.
    Record,
    /// The paths of all archives that the directory is read from, each followed by a NUL.
    Archives,
}

impl Topic {
    fn prefix(self) -> &'static str {
        match self {
            Topic::Record => "/",
            Topic::Archives => "/archives/",
        }
    }
}

/// What the archive holds for one member.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub uid: u32,
    pub gid: u32,
    /// The same for all hard links to one member, although a mount may show symlinks as separate inodes.
    pub inode: u64,
    pub implied: bool,
    /// Whether the mount shows other owners than the stored ones.
    pub owners_hidden: bool,
    /// A symlink's stored target.
    pub target: Vec<u8>,
    /// The absolute path that a directory had, if the mount was given a root.
    pub root: Option<Vec<u8>>,
}

impl Stored {
    /// Asks about `name` (or `.`) in `dir`. `None` if the filesystem is not one of ours.
    pub fn ask(dir: BorrowedFd<'_>, name: &[u8]) -> Option<Stored> {
        let mut buffer = [0; QUESTION_SIZE];
        buffer.get_mut(..name.len())?.copy_from_slice(name);
        sys::ask_mount(dir, &mut buffer).ok()?;
        postcard::from_bytes(buffer.strip_prefix(MAGIC)?).ok()
    }

    /// Asks for the long answer to `topic` about `dir`. It comes in parts, each as the `target` of a name that no
    /// member can have: the topic's prefix and an offset.
    pub fn ask_about(dir: BorrowedFd<'_>, topic: Topic) -> io::Result<Vec<u8>> {
        let mut answer = Vec::new();
        loop {
            let part = Stored::ask(dir, format!("{}{}", topic.prefix(), answer.len()).as_bytes());
            let part = part.ok_or_else(|| io::Error::other("the mount did not answer"))?.target;
            if part.is_empty() {
                return Ok(answer);
            }
            answer.extend(part);
        }
    }

    /// The answer to a question about `name`, if that asks for a part of what `about` gives for a topic.
    pub fn part_of_topic(name: &[u8], about: impl FnOnce(Topic) -> Vec<u8>) -> Option<Stored> {
        let asks_for = |topic: Topic| {
            let digits = name.strip_prefix(topic.prefix().as_bytes())?;
            Some((topic, std::str::from_utf8(digits).ok()?.parse::<usize>().ok()?))
        };
        let (topic, offset) = asks_for(Topic::Record).or_else(|| asks_for(Topic::Archives))?;
        let part = about(topic).get(offset..)?.iter().copied().take(QUESTION_SIZE - 256).collect();
        Some(Stored { target: part, ..Stored::default() })
    }

    /// The name that a request asks about.
    pub fn question(request: &[u8]) -> &[u8] {
        &request[..request.find_byte(0).unwrap_or(request.len())]
    }

    /// The bytes to reply with, if they fit.
    pub fn answer(&self) -> Option<Vec<u8>> {
        postcard::to_extend(self, MAGIC.to_vec()).ok().filter(|answer| answer.len() <= QUESTION_SIZE)
    }
}
