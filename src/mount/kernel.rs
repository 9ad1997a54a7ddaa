//! Mounting and unmounting: by system call with privilege, and through `fusermount3` without.

use super::table::SUBTYPE;
use crate::model::error::{Result, WithPath};
use crate::model::mount_error::MountError;
use crate::model::path::{self, Escaped};
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use std::fs::File;
use std::io::{self, ErrorKind, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};

const FUSERMOUNT: &str = "fusermount3";

#[derive(Clone, Copy, Debug, Default)]
pub struct Flags {
    /// Others may enter, and the kernel holds everyone to the stored modes.
    pub allow_other: bool,
    pub nosymfollow: bool,
    pub noexec: bool,
}

/// Opens the device from which a server reads the kernel's requests.
pub fn open_device() -> Result<File> {
    Ok(File::options().read(true).write(true).open("/dev/fuse").map_err(MountError::NoDevice)?)
}

/// Mounts read-only at `point`. Returns the device that requests come from.
pub fn mount(point: &Path, source: &str, flags: Flags) -> Result<OwnedFd> {
    let device = open_device()?;
    let access = if flags.allow_other { ",allow_other,default_permissions" } else { "" };
    let uid = rustix::process::getuid().as_raw();
    let gid = rustix::process::getgid().as_raw();
    let data = std::ffi::CString::new(format!(
        "fd={},rootmode=40000,user_id={uid},group_id={gid}{access}",
        device.as_raw_fd()
    ))
    .map_err(io::Error::other)
    .with_path(b"mount")?;
    let mut bits = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    bits.set(MountFlags::NOSYMFOLLOW, flags.nosymfollow);
    bits.set(MountFlags::NOEXEC, flags.noexec);
    match rustix::mount::mount(source, point, format!("fuse.{SUBTYPE}"), bits, &*data) {
        Err(Errno::PERM | Errno::ACCESS) => {
            let more = [(flags.nosymfollow, ",nosymfollow"), (flags.noexec, ",noexec")]
                .map(|(is_set, option)| if is_set { option } else { "" })
                .concat();
            mount_by_helper(point, &format!("ro,nosuid,nodev,subtype={SUBTYPE},fsname={source}{access}{more}"))
        }
        mounted => mounted.map(|()| device.into()).with_path(path::bytes(point)),
    }
}

/// Whether `fusermount3` is there, and recent enough to know the option `nosymfollow`.
pub fn helper_knows_nosymfollow() -> bool {
    let version = || {
        let said = String::from_utf8(Command::new(FUSERMOUNT).arg("-V").output().ok()?.stdout).ok()?;
        let mut numbers = said.split_whitespace().last()?.split('.').map(|number| number.parse::<u32>().ok());
        numbers.next()?.zip(numbers.next()?)
    };
    version().is_some_and(|version| version >= (3, 17))
}

/// Runs `fusermount3`. If it fails, what it said is the error.
fn fusermount(arguments: &[&str], point: &Path, socket: Option<UnixStream>) -> io::Result<()> {
    let mut command = Command::new(FUSERMOUNT);
    // It sends the device back over the socket that this variable names.
    command.env("_FUSE_COMMFD", "0").stdin(socket.map_or_else(Stdio::null, |socket| OwnedFd::from(socket).into()));
    let output = command.env("LC_ALL", "C").args(arguments).arg("--").arg(point).output()?;
    let said = Escaped(output.stderr.trim_ascii()).to_string();
    match output.status.success() {
        true => Ok(()),
        false if said.ends_with("resource busy") => Err(ErrorKind::ResourceBusy.into()),
        false => Err(io::Error::other(said)),
    }
}

fn mount_by_helper(point: &Path, options: &str) -> Result<OwnedFd> {
    let (ours, theirs) = UnixStream::pair().with_path(FUSERMOUNT.as_bytes())?;
    fusermount(&["-o", options], point, Some(theirs)).map_err(|error| match error.to_string() {
        _ if error.kind() == ErrorKind::NotFound => MountError::NoFusermount,
        said if said.contains("user_allow_other") => MountError::AllowOtherDenied,
        said if said.contains("'nosymfollow'") => MountError::NosymfollowUnsupported,
        said if said.ends_with("not permitted") => MountError::NotPermitted(said),
        said => MountError::FusermountFailed(said),
    })?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut messages = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(&ours, &mut [IoSliceMut::new(&mut [0])], &mut messages, RecvFlags::CMSG_CLOEXEC)
        .with_path(FUSERMOUNT.as_bytes())?;
    let device = messages
        .drain()
        .find_map(|message| if let RecvAncillaryMessage::ScmRights(mut fds) = message { fds.next() } else { None });
    device.ok_or_else(|| MountError::FusermountFailed(format!("{FUSERMOUNT} did not hand over the device")).into())
}

pub fn unmount(point: &Path, lazy: bool) -> io::Result<()> {
    match rustix::mount::unmount(
        point,
        UnmountFlags::NOFOLLOW | if lazy { UnmountFlags::DETACH } else { UnmountFlags::empty() },
    ) {
        Err(Errno::PERM) => fusermount(if lazy { &["-u", "-z"] } else { &["-u"] }, point, None),
        unmounted => Ok(unmounted?),
    }
}
