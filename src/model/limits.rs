//! Every bound on input, with its reason. `docs/limits.md` lists the same for users.

/// Bytes in one component of a name: the most that FUSE carries on every kernel.
pub const NAME: usize = 1024;
/// Bytes in a member's whole path: four times what a system call takes.
pub const PATH: usize = 16 * 1024;
/// Components in a member's path: as many as fit in the 4096 bytes that a system call takes.
pub const DEPTH: usize = 2048;
/// Bytes in a symlink's target: the most that Linux stores, and that FUSE can answer.
pub const LINK: usize = 4095;
/// Links followed in one resolution, as in Linux.
pub const HOPS: u32 = 40;
/// Bytes in one pax header or long name, which is held in memory. Room for 256 xattrs of Linux's largest size.
pub const PAX: u64 = 16 << 20;
/// Data extents in one sparse member, whose map is held in memory (24 bytes each).
pub const EXTENTS: usize = 2_000_000;
/// Bytes of names, xattrs and sparse maps in one archive, beyond 512 a member. They are held in memory, and compress
/// well.
pub const METADATA: u64 = 1 << 30;
/// Bytes of history that a zstd or xz header may ask for. Covers `zstd --long=30` and every xz preset.
pub const WINDOW: u64 = 1 << 30;
/// Zeros after an end marker. Writers pad to a record, of a few MiB at most; more are what a stopped download leaves.
pub const ZEROS: u64 = 16 << 20;
/// Layers in one stack. Container runtimes stop near 128.
pub const LAYERS: usize = 256;
/// Bytes in an image's index, manifest or configuration. Registries stop at 4 MiB for a manifest.
pub const IMAGE_JSON: u64 = 16 << 20;
/// Indexes and manifests read to list an image's choices, so that indexes of indexes cannot multiply.
pub const IMAGE_MANIFESTS: usize = 10_000;
/// Bytes in the summary of a portable index, which is held in memory. That lists a `.tar.gz` of 2 TiB.
pub const INDEX_SUMMARY: u64 = 64 << 20;
/// Bytes of compressed headers in a portable index, which are held in memory. A million members take about 20 MiB.
pub const INDEX_HEADERS: u64 = 1 << 30;
/// Bytes in git's index or one of its ignore files, which are held in memory. A million tracked files take 100 MiB.
pub const GIT_FILE: u64 = 1 << 30;
/// Bytes in a file that a patch shows line by line; both versions are held in memory.
pub const PATCH_FILE: u64 = 64 << 20;

/// How much one snapshot may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quotas {
    /// Members, counting implied directories and names stored twice.
    pub members: u64,
    /// Bytes once unpacked, counting holes.
    pub size: u64,
}

impl Quotas {
    /// These end a scan at the first member.
    pub(crate) const FIRST_MEMBER: Quotas = Quotas { members: 0, size: 1 << 20 };
}

impl Default for Quotas {
    /// Far above real archives: the member table alone would take 4 GiB.
    fn default() -> Self {
        Quotas { members: 50_000_000, size: 16 << 40 }
    }
}
