//! POSIX access control lists, in the form in which Linux keeps them as xattrs.

use super::member::Xattrs;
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

    /// Who may use a file that has this `mode` and these `xattrs`. If its list is malformed, only the owner may.
    pub fn of(mode: u32, xattrs: &Xattrs) -> Acl {
        let stored = xattrs.iter().find(|(name, _)| name == ACCESS).map(|(_, value)| decode(value));
        let mode = if stored == Some(None) { mode & 0o700 } else { mode };
        let mut acl = Acl::new(stored.flatten().unwrap_or_default(), mode);
        // The mode has the last word, as it does after `chmod`.
        let group_class = if acl.is_extended() { Who::Mask } else { Who::OwningGroup };
        acl.0.extend([(Who::Owner, mode >> 6 & 7), (group_class, mode >> 3 & 7), (Who::Others, mode & 7)]);
        acl
    }

    /// What the entry for `who` really grants.
    fn effective(&self, who: Who) -> u32 {
        self.0[&who] & self.0.get(&Who::Mask).copied().unwrap_or(7)
    }

    fn limit(&mut self, who: Who, permissions: u32) {
        self.0.entry(who).and_modify(|granted| *granted &= permissions);
    }

    /// Narrows it for a file that the user `uid` no longer owns, and who then falls under another entry.
    pub fn lose_owner(&mut self, uid: u32) {
        let owner = self.0[&Who::Owner];
        for (who, granted) in &mut self.0 {
            if matches!(who, Who::OwningGroup | Who::Group(_) | Who::Others) || *who == Who::User(uid) {
                *granted &= owner;
            }
        }
    }

    /// Narrows it for a file that gets another group. The old group becomes others, and anyone may be in the new.
    pub fn lose_group(&mut self) {
        let old_group = self.effective(Who::OwningGroup);
        let named_groups = self.0.range(Who::Group(0)..Who::Mask);
        let least = named_groups.fold(self.0[&Who::Others], |least, (_, permissions)| least & permissions);
        self.limit(Who::OwningGroup, least);
        self.limit(Who::Others, old_group);
    }

    /// Narrows it to what a mode can say. A user who was named may be in the owning group or not, and a member of a
    /// named group becomes one of the others.
    pub fn lose_named_entries(&mut self) {
        let mut group = self.effective(Who::OwningGroup);
        let mut others = self.0[&Who::Others];
        for &who in self.0.keys() {
            if matches!(who, Who::User(_)) {
                group &= self.effective(who);
            }
            if matches!(who, Who::User(_) | Who::Group(_)) {
                others &= self.effective(who);
            }
        }
        self.0 = BTreeMap::from([(Who::Owner, self.0[&Who::Owner]), (Who::OwningGroup, group), (Who::Others, others)]);
    }

    /// Narrows it for a file of the user and group `owner` that is to belong to someone else. The owner of the `top`
    /// stands for whoever will hold the tree, and so is not lost.
    pub fn lose_ownership(&mut self, owner: (u32, u32), top: (u32, u32)) {
        if owner.0 != top.0 {
            self.lose_owner(owner.0);
        }
        if owner.1 != top.1 {
            self.lose_group();
        }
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

/// The entries in the value of an xattr, if it is well formed.
fn decode(value: &[u8]) -> Option<BTreeMap<Who, u32>> {
    let (records, []) = value.strip_prefix(&VERSION.to_le_bytes())?.as_chunks::<8>() else { return None };
    let mut entries = BTreeMap::new();
    for &[tag_low, tag_high, permissions, _, ref id @ ..] in records {
        let who = Who::decode(u16::from_le_bytes([tag_low, tag_high]), u32::from_le_bytes(*id))?;
        entries.insert(who, u32::from(permissions & 7));
    }
    Some(entries)
}

pub fn is_acl(xattr_name: &[u8]) -> bool {
    xattr_name == ACCESS || xattr_name == DEFAULT
}
