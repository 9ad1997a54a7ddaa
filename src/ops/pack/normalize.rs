//! A member as it is written: without what is not preserved, and so that nobody gains by that.

use super::options::PackOptions;
use crate::model::acl::{self, Acl};
use crate::model::member::{Kind, Member, Time};
use crate::model::warning::Warning;

pub struct Normalizer<'a> {
    pub options: &'a PackOptions,
    /// The user and the group of the top, who stand for whoever will hold the tree.
    pub top_owner: (u32, u32),
}

impl Normalizer<'_> {
    /// Takes from `member` what is not preserved, but for its holes. What it loses goes to `warnings`.
    pub fn apply(&self, mut member: Member, is_implied: bool, warnings: &mut Vec<Warning>) -> Member {
        let preserve = self.options.preserve;
        let meta = member.meta;
        if meta.kind == Kind::Symlink {
            // Linux has no other mode for a link, so an archive and its extracted directory must agree on this one.
            member.meta.mode = 0o777;
        } else if !is_implied {
            self.narrow(&mut member, warnings);
        }
        if !preserve.owners {
            member.meta.uid = 0;
            member.meta.gid = 0;
            if member.meta.unprivileged_mode() != member.meta.mode {
                member.meta.mode = member.meta.unprivileged_mode();
                warnings.push(Warning::set_id(&member.path));
            }
        }
        if !preserve.xattrs {
            warnings
                .extend(member.xattrs.drain(..).filter_map(|(name, _)| Warning::dropped_xattr(&member.path, &name)));
        }
        if member.hard_link {
            member.xattrs.clear();
        }
        if !preserve.nanoseconds {
            member.meta.mtime.nanos = 0;
        }
        if let Some(secs) = self.options.clamp_mtime {
            member.meta.mtime = member.meta.mtime.min(Time { secs, nanos: 0 });
        }
        member
    }

    /// Takes from the mode, and from an ACL that is kept, what the loss of owners or of the ACL would hand to others.
    fn narrow(&self, member: &mut Member, warnings: &mut Vec<Warning>) {
        let preserve = self.options.preserve;
        let meta = member.meta;
        let before = Acl::of(meta.mode, &member.xattrs);
        let mut access = before.clone();
        if !preserve.owners {
            access.lose_ownership((meta.uid, meta.gid), self.top_owner);
        }
        if !preserve.xattrs {
            access.lose_named_entries();
        }
        if access == before {
            return;
        }
        for (_, value) in member.xattrs.iter_mut().filter(|(name, _)| name == acl::ACCESS) {
            *value = access.to_xattr();
        }
        member.meta.mode = access.apply_to(meta.mode);
        if member.meta.mode != meta.mode {
            warnings.push(Warning::narrowed(&member.path, meta.mode, member.meta.mode));
        }
    }
}
