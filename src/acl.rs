//! POSIX access control lists, in the form in which Linux keeps them as xattrs.

use std::collections::BTreeMap;

/// The xattr that says who may use a file.
pub const ACCESS: &[u8] = b"system.posix_acl_access";
/// The xattr of a directory that new files in it inherit.
pub const DEFAULT: &[u8] = b"system.posix_acl_default";

const VERSION: u32 = 2;

/// Whom an entry is for. The variants are in the order in which the kernel wants entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Who {
    Owner,
    User(u32),
    OwningGroup,
    Group(u32),
    /// The most that any entry grants, but those for the owner and for others.
    Mask,
    Others,
}

impl Who {
    /// Its tag and its id in an xattr.
    fn encode(self) -> (u16, u32) {
        const NO_ID: u32 = u32::MAX;
        match self {
            Who::Owner => (0x01, NO_ID),
            Who::User(id) => (0x02, id),
            Who::OwningGroup => (0x04, NO_ID),
            Who::Group(id) => (0x08, id),
            Who::Mask => (0x10, NO_ID),
            Who::Others => (0x20, NO_ID),
        }
    }
}

/// For each entry, its permissions as three bits of a mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acl(BTreeMap<Who, u32>);

impl Acl {
    /// A valid list with these `entries`, for a file of this `mode`.
    ///
    /// The mode's group bits may be a mask, so if the owning group has no entry, it gets nothing.
    pub fn new(mut entries: BTreeMap<Who, u32>, mode: u32) -> Acl {
        entries.entry(Who::Owner).or_insert(mode >> 6 & 7);
        entries.entry(Who::OwningGroup).or_insert(0);
        entries.entry(Who::Others).or_insert(mode & 7);
        if entries.len() > 3 {
            let masked = entries.range(Who::User(0)..Who::Mask);
            let all_granted = masked.fold(0, |all, (_, permissions)| all | permissions);
            entries.entry(Who::Mask).or_insert(all_granted);
        }
        Acl(entries)
    }

    /// Whether it says more than a mode can.
    pub fn is_extended(&self) -> bool {
        self.0.contains_key(&Who::Mask)
    }

    /// `mode` with the permission bits that a file with this list has.
    pub fn apply_to(&self, mode: u32) -> u32 {
        let group = self.0.get(&Who::Mask).unwrap_or(&self.0[&Who::OwningGroup]);
        mode & !0o777 | self.0[&Who::Owner] << 6 | group << 3 | self.0[&Who::Others]
    }

    pub fn to_xattr(&self) -> Vec<u8> {
        let mut bytes = VERSION.to_le_bytes().to_vec();
        for (who, &permissions) in &self.0 {
            let (tag, id) = who.encode();
            bytes.extend(tag.to_le_bytes());
            bytes.extend((permissions as u16).to_le_bytes());
            bytes.extend(id.to_le_bytes());
        }
        bytes
    }
}
