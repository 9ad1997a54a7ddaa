//! The kernel's overlayfs: mounting one, and reading the marks that it leaves in its upper directory.
//!
//! `Documentation/filesystems/overlayfs.rst` in the Linux source describes the options and the marks.

use crate::model::member::{Kind, Meta, Xattrs};
use rustix::fs::XattrFlags;
use rustix::mount::MountFlags;
use std::ffi::CString;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

/// The three directories of an overlay: what it starts from, what has changed, and the kernel's scratch space.
pub const LOWER: &str = "lower/snapshot";
pub const UPPER: &str = "upper";
pub const SCRATCH: &str = "scratch";

/// The numbers of overlayfs, FUSE and NFS, as `statfs` gives them. None of these can hold an upper directory.
const UNSUITABLE_FILESYSTEMS: [u32; 3] = [0x794c_7630, 0x6573_5546, 0x6969];

/// Who has mounted an overlay, which decides what it can do and in which xattrs it keeps its marks.
#[derive(Clone, Copy, PartialEq)]
pub enum Mounter {
    /// The root of the whole machine. Files can have any owner, and lower directories can be renamed.
    Root,
    /// Anyone in a user namespace.
    User,
}

/// Which lower directory's entries show in a directory of the upper one.
pub enum Merge {
    /// Those of the directory that has its name.
    SameName,
    /// Those of the directory that it was renamed from. This is a name beside it, or an absolute path.
    Renamed(Vec<u8>),
    /// None: it was made in the place of one that had been deleted.
    Opaque,
}

impl Mounter {
    const ALL: [Mounter; 2] = [Mounter::Root, Mounter::User];

    /// As whom this process could mount an overlay whose upper directory is in `dir`, if that can hold one.
    ///
    /// It finds out by setting an xattr on `dir`, which stays there for [`Mounter::of_claimed`].
    pub fn claim(dir: BorrowedFd<'_>) -> Option<Mounter> {
        if UNSUITABLE_FILESYSTEMS.contains(&(rustix::fs::fstatfs(dir).ok()?.f_type as u32)) {
            return None;
        }
        Mounter::ALL
            .into_iter()
            .find(|mounter| rustix::fs::fsetxattr(dir, mounter.claim_name(), b"", XattrFlags::empty()).is_ok())
    }

    /// Who has claimed `dir`, if anybody has.
    pub fn of_claimed(dir: BorrowedFd<'_>) -> Option<Mounter> {
        Mounter::ALL.into_iter().find(|mounter| rustix::fs::fgetxattr(dir, mounter.claim_name(), &mut [0; 0]).is_ok())
    }

    fn claim_name(self) -> String {
        format!("{}tarview", self.prefix())
    }

    fn prefix(self) -> &'static str {
        match self {
            Mounter::Root => "trusted.overlay.",
            Mounter::User => "user.overlay.",
        }
    }

    /// Mounts the overlay of the three directories in the current one on `point`.
    pub fn mount(self, point: &Path) -> io::Result<()> {
        let own_options = match self {
            Mounter::Root => "redirect_dir=on",
            Mounter::User => "userxattr",
        };
        // With `metacopy=off`, an upper file always holds its own bytes. `xino` gives all files one device number.
        // Without `volatile`, unmounting waits until the whole filesystem of the upper directory has been synced.
        let options = format!(
            "lowerdir={LOWER},upperdir={UPPER},workdir={SCRATCH},index=off,metacopy=off,xino=on,volatile,{own_options}"
        );
        let flags = MountFlags::NOSUID | MountFlags::NODEV;
        Ok(rustix::mount::mount("tarview", point, "overlay", flags, CString::new(options)?.as_c_str())?)
    }

    /// What the `xattrs` of an upper directory say of it.
    pub fn merge_of(self, xattrs: &Xattrs) -> Merge {
        let mark = |wanted: &str| {
            let wanted = format!("{}{wanted}", self.prefix());
            xattrs.iter().find(|(name, _)| name == wanted.as_bytes()).map(|(_, value)| value)
        };
        match (mark("opaque"), mark("redirect")) {
            (Some(value), _) if value == b"y" => Merge::Opaque,
            (_, Some(from)) => Merge::Renamed(from.clone()),
            _ => Merge::SameName,
        }
    }

    /// The `xattrs` of an upper entry as they show through the overlay, which is without its marks.
    pub fn without_marks(self, xattrs: Xattrs) -> Xattrs {
        let prefix = self.prefix().as_bytes();
        let shown = |(name, value): (Vec<u8>, Vec<u8>)| match name.strip_prefix(prefix) {
            // An xattr that only looks like a mark is stored with this word twice.
            Some(rest) => Some(([prefix, rest.strip_prefix(b"overlay.")?].concat(), value)),
            None => Some((name, value)),
        };
        xattrs.into_iter().filter_map(shown).collect()
    }
}

/// Whether an upper entry stands for a name that has been deleted.
pub fn is_whiteout(meta: &Meta) -> bool {
    meta.kind == Kind::Char && meta.device == (0, 0)
}

/// Whether a lower directory may show the xattr `name`.
///
/// The kernel would obey one that looks like its own mark. It would also refuse all writes to a file that has one
/// which the mounter may not set on the copy.
pub fn is_safe_in_lower(name: &[u8]) -> bool {
    name.starts_with(b"user.") && !name.starts_with(Mounter::User.prefix().as_bytes())
}
