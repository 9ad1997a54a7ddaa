//! The pax records that become xattrs: those of GNU tar and libarchive, ACLs, and SELinux labels.

use super::acl_text;
use crate::host::accounts::Accounts;
use crate::model::acl;
use crate::model::member::{Kind, Member};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use std::collections::BTreeMap;
use std::io;

const SELINUX: &[u8] = b"security.selinux";

/// One member's records. Names are as the records spell them.
#[derive(Clone, Default)]
pub struct XattrRecords {
    schily: BTreeMap<Vec<u8>, Vec<u8>>,
    libarchive: BTreeMap<Vec<u8>, Vec<u8>>,
    access_acl: Vec<u8>,
    default_acl: Vec<u8>,
    selinux_label: Vec<u8>,
}

impl XattrRecords {
    /// Takes in a record, if it is one of these. `None` if its value is bad.
    pub fn add(&mut self, key: &[u8], value: &[u8]) -> Option<()> {
        if let Some(name) = key.strip_prefix(b"SCHILY.xattr.") {
            self.schily.insert(name.to_vec(), value.to_vec());
        } else if let Some(name) = key.strip_prefix(b"LIBARCHIVE.xattr.") {
            let unpadded = value.split(|&byte| byte == b'=').next()?;
            self.libarchive.insert(name.to_vec(), STANDARD_NO_PAD.decode(unpadded).ok()?);
        } else if key == b"SCHILY.acl.access" {
            self.access_acl = value.to_vec();
        } else if key == b"SCHILY.acl.default" {
            self.default_acl = value.to_vec();
        } else if key == b"RHT.security.selinux" {
            self.selinux_label = value.to_vec();
        }
        Some(())
    }

    /// Gives `member` its xattrs, and the mode that its ACL implies. Returns an ACL entry that had to be left out.
    pub fn apply(self, member: &mut Member, accounts: &mut Accounts) -> io::Result<Option<Vec<u8>>> {
        let mut xattrs = BTreeMap::new();
        // libarchive writes each xattr in both kinds of record, and escapes more in the name than GNU tar does.
        for (name, value) in self.schily.into_iter().filter(|(name, _)| !self.libarchive.contains_key(name)) {
            xattrs.insert(unescape_as_gnu_tar(&name), value);
        }
        for (name, value) in self.libarchive {
            xattrs.insert(percent_encoding::percent_decode(&name).collect(), value);
        }
        xattrs.retain(|name: &Vec<u8>, _| !name.is_empty() && !name.contains(&0));
        if !self.selinux_label.is_empty() {
            // On disk a label ends in a NUL.
            xattrs.entry(SELINUX.to_vec()).or_insert([&self.selinux_label[..], b"\0"].concat());
        }

        // Where an ACL is stored as an xattr too, that has numbers for all names, and counts.
        let mut left_out = None;
        let meta = &mut member.meta;
        if !self.access_acl.is_empty() && meta.kind != Kind::Symlink && !xattrs.contains_key(acl::ACCESS) {
            let (acl, unusable) = acl_text::parse(&self.access_acl, meta.mode, accounts)?;
            // bsdtar stores the owning group's permissions in the mode, where Linux has the mask.
            meta.mode = acl.apply_to(meta.mode);
            if acl.is_extended() {
                xattrs.insert(acl::ACCESS.to_vec(), acl.to_xattr());
            }
            left_out = unusable;
        }
        if !self.default_acl.is_empty() && meta.kind == Kind::Dir && !xattrs.contains_key(acl::DEFAULT) {
            let (acl, unusable) = acl_text::parse(&self.default_acl, meta.mode, accounts)?;
            xattrs.insert(acl::DEFAULT.to_vec(), acl.to_xattr());
            left_out = left_out.or(unusable);
        }
        member.xattrs.extend(xattrs);
        Ok(left_out.map(<[u8]>::to_vec))
    }
}

/// GNU tar escapes `%` and `=` in a name, and takes any other `%` as it stands.
fn unescape_as_gnu_tar(mut name: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        let (byte, rest) = match name {
            [b'%', b'2', b'5', rest @ ..] => (b'%', rest),
            [b'%', b'3', b'D', rest @ ..] => (b'=', rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => return bytes,
        };
        bytes.push(byte);
        name = rest;
    }
}
