//! How to mount.

/// How a mount shows its snapshot, and who may enter it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MountOptions {
    /// Symlinks show their stored text, and the kernel follows none. By default they are confined to the snapshot.
    pub exact_links: bool,
    /// The user and the group that every member shows as. By default members show their stored owners.
    pub owner: Option<(u32, u32)>,
    /// Other users may enter, and the kernel holds everyone to the stored modes and ACLs.
    pub allow_other: bool,
    /// No program runs from the mount.
    pub noexec: bool,
    /// The kernel follows no symlink in the mount.
    pub nosymfollow: bool,
    /// A tag of at most 255 bytes, by which the command can find the mount.
    pub label: Option<String>,
}
