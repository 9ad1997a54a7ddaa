//! `--replace`: staging the tree beside the destination and swapping the two in one step.

use super::plan::Plan;
use super::write::{self, Visibility};
use crate::error::{About, Error, Remark, Result};
use crate::host::{self, Beneath, mountinfo};
use crate::path::{self, Shown, shown};
use crate::tree::TOP;
use rustix::fs::{FileType, FlockOperation, Mode, RenameFlags};
use rustix::io::Errno;
use sha2::{Digest, Sha256};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

/// A destination that may be replaced.
pub struct Target(PathBuf);

fn refusal(dest: &Path, why: impl std::fmt::Display) -> Error {
    Error::Unmet(format!("cannot replace {}: {why}. Nothing was changed", shown(dest)))
}

/// Refuses unless every member that `remarks` leave out was left out on request.
fn require_whole(dest: &Path, remarks: &[Remark]) -> Result<()> {
    let unasked = remarks.iter().find(|remark| remark.is_exception || remark.code == "special-file");
    let way_on = |remark: &Remark| if remark.code == "outside-link" { ", and skip leaves it out" } else { "" };
    unasked.map_or(Ok(()), |remark| {
        Err(refusal(
            dest,
            format_args!(
                "it would not equal the snapshot: {}: {}{}",
                Shown(&remark.path),
                remark.message,
                way_on(remark)
            ),
        ))
    })
}

impl Target {
    /// `dest` is a real path.
    pub fn new(dest: &Path, plan: &Plan<'_>) -> Result<Target> {
        if !plan.snapshot.is_whole() {
            return Err(refusal(dest, "--replace takes the whole snapshot, so it cannot be given paths or exclusions"));
        }
        plan.snapshot.require_complete(&format!("replace {}", shown(dest)))?;
        if let Some(mount) =
            mountinfo::read().about(b"the mount table")?.iter().find(|mount| mount.point.starts_with(dest))
        {
            return Err(refusal(dest, format_args!("{} is a mount point", shown(&mount.point))));
        }
        if let Some(source) = plan.snapshot.locations.iter().find(|source| source.starts_with(dest)) {
            return Err(refusal(dest, format_args!("it holds the source, {}", shown(source))));
        }
        require_whole(dest, &plan.remarks).map(|()| Target(dest.into()))
    }

    /// Gives `each` the path of all that the destination holds and the snapshot does not, in the order of a walk.
    pub fn deletions(&self, plan: &Plan<'_>, mut each: impl FnMut(&[u8])) {
        let Ok(top) = host::open_dir(&self.0) else { return };
        let (mut beneath, mut pending) = (Beneath::new(top.as_fd()), vec![(Vec::new(), Some(TOP), true)]);
        while let Some((at, member, may_be_dir)) = pending.pop() {
            if member.is_none() {
                each(&at);
            }
            // What is in a directory that cannot be read goes unnamed.
            let Some(Ok(mut names)) = may_be_dir.then(|| beneath.open_dir(&at).and_then(host::list)) else { continue };
            names.sort_unstable_by(|one, other| other.0.cmp(&one.0));
            pending.extend(names.into_iter().map(|(name, file_type)| {
                let child = member.and_then(|dir| plan.snapshot.tree.child(dir, &name)).filter(|&id| plan.writes(id));
                (path::join(&at, &name), child, matches!(file_type, FileType::Directory | FileType::Unknown))
            }));
        }
    }

    pub fn swap_in(&self, plan: &mut Plan<'_>) -> Result<Vec<Remark>> {
        let (dest, shown_as) = (&self.0, path::bytes(&self.0));
        let (Some(parent), Some(name)) = (dest.parent(), dest.file_name()) else {
            return Err(refusal(dest, "it has no name in a directory"));
        };
        let parent = std::fs::create_dir_all(parent)
            .and_then(|()| host::open_dir_at(host::open_dir(parent)?, b"."))
            .about(shown_as)?;
        // Always the same name for one destination, so that the next run clears what a crash left.
        let staging = format!(".tarview-{}", hex::encode(&Sha256::digest(name.as_encoded_bytes())[..8]));
        let (top, fresh_mode) = claim(parent.as_fd(), staging.as_bytes()).about(shown_as)?;
        let old = rustix::fs::statat(&parent, name, rustix::fs::AtFlags::SYMLINK_NOFOLLOW).ok();
        let was_inside = std::env::current_dir().is_ok_and(|here| here.starts_with(dest));
        let swapped = write::run(plan, top.as_fd(), Visibility::Staged).and_then(|remarks| {
            require_whole(dest, &remarks)?;
            let is_implied = plan.snapshot.tree.node(TOP).is_implied();
            if let Some(old) = old.filter(|_| is_implied || !plan.options.preserve.owners) {
                // It stays whose it was, where we may say so.
                let _ = std::os::unix::fs::fchown(&top, Some(old.st_uid), Some(old.st_gid));
            }
            if is_implied {
                rustix::fs::fchmod(&top, Mode::from_raw_mode(old.map_or(fresh_mode, |old| old.st_mode)))
                    .about(shown_as)?;
            }
            // Without this, a crash could keep the swap and lose the files.
            rustix::fs::syncfs(&top).about(shown_as)?;
            plan.snapshot.monitor.advance(0).about(shown_as)?;
            match rustix::fs::renameat_with(
                &parent,
                &staging,
                &parent,
                name,
                if old.is_some() { RenameFlags::EXCHANGE } else { RenameFlags::empty() },
            ) {
                Err(Errno::INVAL) => Err(refusal(dest, "its filesystem cannot swap two directories in one step")),
                renamed => renamed.and_then(|()| rustix::fs::fsync(&parent)).about(shown_as).map(|()| remarks),
            }
        });
        // The staging name now holds the old tree or, after a failure, the unfinished new one.
        let cleared = if swapped.is_ok() && old.is_none() {
            Ok(())
        } else {
            host::remove_tree(parent.as_fd(), staging.as_bytes())
        };
        let mut remarks = swapped?;
        if was_inside {
            remarks.push(Remark::note(
                b".",
                "current-directory",
                "the current directory was replaced; `cd .` goes to the new one",
            ));
        }
        remarks.extend(cleared.err().map(|error| {
            Remark::exception(
                path::bytes(&dest.with_file_name(staging)),
                "old-tree",
                format!("the old tree is left here: {error}"),
            )
        }));
        Ok(remarks)
    }
}

/// Makes the staging directory, private and locked. Returns the mode that a new directory gets as well.
fn claim(parent: BorrowedFd<'_>, staging: &[u8]) -> io::Result<(OwnedFd, u32)> {
    let lock = |dir: &OwnedFd| match rustix::fs::flock(dir, FlockOperation::NonBlockingLockExclusive) {
        Err(Errno::WOULDBLOCK) => Err(io::Error::other("another restore is replacing it")),
        locked => Ok(locked?),
    };
    match host::open_dir_at(parent, staging) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        left => left.and_then(|left| lock(&left).and_then(|()| host::remove_tree(parent, staging)))?,
    }
    rustix::fs::mkdirat(parent, staging, Mode::from_raw_mode(0o777))?;
    let dir = host::open_dir_at(parent, staging)?;
    lock(&dir)?;
    let mode = rustix::fs::fstat(&dir)?.st_mode;
    rustix::fs::fchmod(&dir, Mode::RWXU)?;
    Ok((dir, mode))
}
