//! POSIX access control lists, in the form in which Linux keeps them as xattrs.

use crate::member::Xattrs;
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

    fn decode(tag: u16, id: u32) -> Option<Who> {
        let all = [Who::Owner, Who::User(id), Who::OwningGroup, Who::Group(id), Who::Mask, Who::Others];
        all.into_iter().find(|who| who.encode().0 == tag)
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

    /// The list that the value of an xattr gives a file of this `mode`, if that value is one.
    pub fn from_xattr(value: &[u8], mode: u32) -> Option<Acl> {
        let (records, []) = value.strip_prefix(&VERSION.to_le_bytes())?.as_chunks::<8>() else { return None };
        let mut entries = BTreeMap::new();
        for &[tag_low, tag_high, permissions, _, ref id @ ..] in records {
            let who = Who::decode(u16::from_le_bytes([tag_low, tag_high]), u32::from_le_bytes(*id))?;
            entries.insert(who, u32::from(permissions & 7));
        }
        Some(Acl::new(entries, mode))
    }

    /// `mode` with no more permissions than are safe on a file that has lost this list.
    ///
    /// A user who was named may be in the owning group or not, and a member of a named group becomes one of the others.
    fn narrow(&self, mode: u32) -> u32 {
        let mask = self.0.get(&Who::Mask).copied().unwrap_or(7);
        let mut group = self.0[&Who::OwningGroup] & mask;
        let mut others = self.0[&Who::Others];
        for (who, permissions) in &self.0 {
            if matches!(who, Who::User(_)) {
                group &= permissions;
            }
            if matches!(who, Who::User(_) | Who::Group(_)) {
                others &= permissions & mask;
            }
        }
        mode & (!0o77 | group << 3 | others)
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

/// The mode for a file that is to lose the ACL among its `xattrs`, such that nobody gains by that.
pub fn mode_without_acl(mode: u32, xattrs: &Xattrs) -> u32 {
    let Some((_, value)) = xattrs.iter().find(|(name, _)| name == ACCESS) else { return mode };
    Acl::from_xattr(value, mode).map_or(mode & !0o77, |acl| acl.narrow(mode))
}
