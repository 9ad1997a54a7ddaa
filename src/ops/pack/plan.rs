//! Deciding which members are written and what each link says, on the captured graph alone.

use super::normalize::Normalizer;
use super::options::{OnChange, PackOptions};
use crate::model::code::Code;
use crate::model::error::WithPath;
use crate::model::error::{Error, Result, skip_unreadable};
use crate::model::finding::Finding;
use crate::model::member::{Kind, Member, Meta, Xattrs};
use crate::model::path::{self, Escaped};
use crate::model::record::{PackRecord, Text};
use crate::model::strict;
use crate::model::trouble::is_own_trouble;
use crate::model::warning::{Warning, WarningCode};
use crate::snapshot::Snapshot;
use crate::snapshot::content::Opener;
use crate::tar::write::LONGEST_RECORD;
use crate::tree::Id;
use crate::tree::links::{self, OutsideLinks, Resolver, Subset, Verdict};
use hashbrown::{HashMap, HashSet};
use std::path::Path;

pub struct Plan<'a> {
    pub snapshot: &'a Snapshot,
    pub options: &'a PackOptions,
    /// The level of compression.
    pub level: i32,
    /// For each id, whether it is written.
    pub kept: Vec<bool>,
    rebased: HashMap<Id, Vec<u8>>,
    /// With hard links preserved, the first name of each member that is a later one.
    pub firsts: HashMap<Id, Id>,
    /// Files that a rebased link or a hard link rests on.
    pub needed: HashSet<Id>,
    pub warnings: Vec<Warning>,
    /// The length of all files to write.
    pub size: u64,
    pub top_owner: (u32, u32),
    /// What the archive says of itself, as far as that is known before any file is read.
    pub record: PackRecord,
    /// The path of the member that carries that record, if there is one that can.
    pub carrier: Option<Vec<u8>>,
    /// What is to be said after the end marker in any case.
    pub late_record: PackRecord,
    /// The paths of a checkpoint's whiteouts, which come before all members.
    pub whiteouts: Vec<Vec<u8>>,
}

impl<'a> Plan<'a> {
    /// Plans without the members in `lost`, and adds to those any that are needed and turn out to be unreadable.
    pub fn new(
        snapshot: &'a Snapshot,
        options: &'a PackOptions,
        output: Option<&Path>,
        lost: &mut HashMap<Id, Warning>,
    ) -> Result<Self> {
        let mut opener = snapshot.opener();
        loop {
            let plan = Plan::without(snapshot, options, output, lost)?;
            let before = lost.len();
            for &id in plan.needed.iter().chain(plan.firsts.keys()) {
                if snapshot.entry(id).kind() == Kind::File
                    && let Err(error) = opener.open_whole(id)
                {
                    lost.insert(id, skip_unreadable(&snapshot.path_of(id), error)?);
                }
            }
            if lost.len() == before {
                return Ok(plan);
            }
        }
    }

    fn without(
        snapshot: &'a Snapshot,
        options: &'a PackOptions,
        output: Option<&Path>,
        lost: &HashMap<Id, Warning>,
    ) -> Result<Self> {
        let warnings = snapshot.losses().into_iter().chain(lost.values().cloned()).collect();
        let mut plan = Plan {
            snapshot,
            options,
            level: options.compression.level(options.level)?,
            kept: snapshot.selected(),
            rebased: HashMap::new(),
            firsts: HashMap::new(),
            needed: HashSet::new(),
            warnings,
            size: 0,
            top_owner: snapshot.top_owner(),
            record: snapshot.full_record(),
            carrier: None,
            late_record: PackRecord::default(),
            whiteouts: Vec::new(),
        };
        let source = snapshot.locations().first().filter(|_| snapshot.is_directory());
        let own = output
            .zip(source)
            .and_then(|(output, source)| snapshot.id_of(path::bytes(output.strip_prefix(source).ok()?)));
        for &id in lost.keys().chain(&own) {
            plan.kept[id as usize] = false;
        }
        for id in snapshot.ids() {
            let kind = snapshot.entry(id).kind();
            if plan.kept[id as usize] && !options.preserve.takes(kind) {
                plan.kept[id as usize] = false;
                plan.warnings.push(Warning::note(
                    &snapshot.path_of(id),
                    WarningCode::SpecialFile,
                    format!("left out: it is a {}", kind.name()),
                ));
            }
        }
        plan.judge_torn_members()?;
        plan.judge_links()?;
        plan.account()?;
        plan.complete_record();
        Ok(plan)
    }

    /// A member that kept changing while it was first packed is no better in a repack.
    fn judge_torn_members(&mut self) -> Result<()> {
        for path in std::mem::take(&mut self.record.changing) {
            let Some(id) = self.snapshot.id_of(&path.0).filter(|&id| self.kept[id as usize]) else { continue };
            let cause = "it kept changing when it was first packed";
            match self.options.on_change {
                OnChange::Keep => _ = self.record.changing.insert(path),
                OnChange::Skip => {
                    self.kept[id as usize] = false;
                    self.warnings.push(Warning::exception(&path.0, WarningCode::Skipped, format!("left out: {cause}")));
                }
                OnChange::Fail => return Err(Error::TornMember(path.0)),
            }
        }
        Ok(())
    }

    fn complete_record(&mut self) {
        let preserve = self.options.preserve;
        let record = &mut self.record;
        record.has_owners &= preserve.owners;
        record.top_owner = record.has_owners.then_some(self.top_owner);
        record.omitted.extend(self.warnings.iter().filter_map(omitted_path));
    }

    /// Has the first member carry the record, if that is short enough. This is the last step of planning.
    pub fn choose_carrier(&mut self) {
        if !self.record.is_empty() && self.record.encode().len() <= LONGEST_RECORD {
            let first_member = self.members().next().map(|id| self.snapshot.path_of(id));
            self.carrier = self.whiteouts.first().cloned().or(first_member);
        }
    }

    fn judge_links(&mut self) -> Result<()> {
        let snapshot = self.snapshot;
        let roots = self.snapshot.roots();
        let options = self.options;
        let graph = Subset { whole: snapshot.graph(), kept: &self.kept };
        let mut resolver = Resolver::new(roots.all());
        let mut skipped = Vec::new();
        for link in snapshot.ids().filter(|&id| self.kept[id as usize] && snapshot.entry(id).kind() == Kind::Symlink) {
            let target = snapshot.entry(link).target();
            let (code, fault) = match (resolver.verdict(&graph, link), resolver.end(&graph, link)) {
                (Verdict::Inside, _) => continue,
                (Verdict::Outside(_), _) => (WarningCode::OutsideLink, links::outside_link(snapshot.graph(), link)),
                (Verdict::Rebased(_), Some(_)) if options.preserve.links && options.strict => {
                    let finding = Finding::new(Code::UnportableLink, links::unportable_link(target));
                    return Err(Error::NotStrict(Box::new(finding.with_member(&snapshot.path_of(link)))));
                }
                // The archive of a root filesystem is one too, so there an absolute link is right as it stands.
                (Verdict::Rebased(_), Some(_)) if !options.strict && roots.is_only_inferred(target) => continue,
                (Verdict::Rebased(_), None) if !options.strict && roots.include_slash() => continue,
                (Verdict::Rebased(_), Some(_)) if options.preserve.links => continue,
                (Verdict::Rebased(text), Some(end)) => {
                    self.warnings.push(Warning::rebased(&snapshot.path_of(link), target, &text));
                    self.rebased.insert(link, text);
                    self.needed.insert(end);
                    continue;
                }
                // It keeps its text, which will lead outside of an archive that has no root.
                (Verdict::Rebased(_), None) => {
                    (WarningCode::DanglingLink, format!("the absolute link to {} ends at no member", Escaped(target)))
                }
            };
            let message = match options.outside_links {
                OutsideLinks::Skip => {
                    skipped.push(link);
                    self.record.omitted.insert(Text(snapshot.path_of(link)));
                    format!("left out: {fault}")
                }
                OutsideLinks::Keep if !options.strict => {
                    format!("{fault} and is kept as it is; strict restorers refuse it")
                }
                _ => {
                    let suggested_root = self.snapshot.suggested_root();
                    return Err(Error::CannotPackLink { link: snapshot.path_of(link), cause: fault, suggested_root });
                }
            };
            self.warnings.push(Warning::note(&snapshot.path_of(link), code, message));
        }
        // No proof used one of these: a walk through such a link ends at no member.
        for link in skipped {
            self.kept[link as usize] = false;
        }
        Ok(())
    }

    /// Goes through what will be written: finds the hard links, and applies `strict` and the quotas.
    fn account(&mut self) -> Result<()> {
        let snapshot = self.snapshot;
        let options = self.options;
        let mut files = HashMap::new();
        let mut firsts = HashMap::new();
        let mut warnings = Vec::new();
        let mut members = 0;
        let mut size = 0u64;
        for id in self.members() {
            let entry = snapshot.entry(id);
            let first =
                if entry.is_hard_linked() { *files.entry((entry.inode(), self.target(id))).or_insert(id) } else { id };
            let is_link = first != id && options.preserve.hardlinks;
            if is_link {
                firsts.insert(id, first);
            } else if first != id {
                warnings.push(Warning::note(
                    &snapshot.path_of(id),
                    WarningCode::HardLink,
                    format!("the hard link to {} is now a copy", Escaped(&snapshot.path_of(first))),
                ));
            }
            if options.strict {
                let mut member = self.member(id, entry.meta(), Xattrs::new(), &mut Vec::new());
                member.hard_link = is_link;
                if let Some(finding) = strict::findings(&member).into_iter().next() {
                    return Err(Error::NotStrict(Box::new(finding)));
                }
            }
            members += 1;
            size = size.saturating_add(if is_link { 0 } else { entry.size() });
        }
        drop(files);
        self.needed.extend(firsts.values());
        self.warnings.extend(warnings);
        self.firsts = firsts;
        self.size = size;
        self.require_within_quotas(members, size)
    }

    pub fn require_within_quotas(&self, members: u64, size: u64) -> Result<()> {
        let quotas = self.options.quotas;
        if members > quotas.members {
            return Err(Error::PackTooLarge(Box::new(Finding::too_many_members(quotas.members))));
        }
        if size > quotas.size {
            return Err(Error::PackTooLarge(Box::new(Finding::too_large(quotas.size))));
        }
        Ok(())
    }

    pub fn member_count(&self) -> u64 {
        self.kept.iter().filter(|&&is_kept| is_kept).count() as u64 - 1
    }

    /// The members to write, in their order.
    pub fn members(&self) -> impl Iterator<Item = Id> + Send + '_ {
        let mut walk = self.snapshot.walk_all();
        std::iter::from_fn(move || {
            loop {
                match walk.next()? {
                    id if self.kept[id as usize] => return Some(id),
                    _ => walk.skip_below(),
                }
            }
        })
    }

    /// `id` as it is written, given its attributes, but for its holes. What it loses goes to `warnings`.
    pub fn member(&self, id: Id, meta: Meta, xattrs: Xattrs, warnings: &mut Vec<Warning>) -> Member {
        let first_name = self.firsts.get(&id);
        let link = match first_name {
            Some(&first) => self.snapshot.path_of(first),
            None => self.target(id).to_vec(),
        };
        let path = self.snapshot.path_of(id);
        let member = Member { path, meta, xattrs, link, hard_link: first_name.is_some(), ..Member::default() };
        let normalizer = Normalizer { options: self.options, top_owner: self.top_owner };
        normalizer.apply(member, self.snapshot.entry(id).is_implied(), warnings)
    }

    /// The xattrs of a member that has no data. A link has no ACL, so its are read only if they are to be kept.
    pub fn xattrs(&self, opener: &mut Opener<'_>, id: Id, warnings: &mut Vec<Warning>) -> Result<Xattrs> {
        let snapshot = self.snapshot;
        let is_wanted = self.options.preserve.xattrs;
        if snapshot.entry(id).kind() == Kind::Symlink && !is_wanted {
            return Ok(Xattrs::new());
        }
        match opener.xattrs(id) {
            Err(error) if !is_own_trouble(&error) => {
                let warning = Warning::exception(
                    &snapshot.path_of(id),
                    WarningCode::Xattr,
                    format!("its xattrs are left out: {error}"),
                );
                warnings.extend(is_wanted.then_some(warning));
                Ok(Xattrs::new())
            }
            read => read.with_path(&snapshot.path_of(id)),
        }
    }

    /// The text that the symlink `id` is written with.
    fn target(&self, id: Id) -> &[u8] {
        self.rebased.get(&id).map_or_else(|| self.snapshot.entry(id).target(), Vec::as_slice)
    }

    /// Whether `id` is written with data.
    pub fn has_data(&self, id: Id) -> bool {
        self.snapshot.entry(id).kind() == Kind::File && !self.firsts.contains_key(&id)
    }
}

/// The path of the member that `warning` leaves out, if that is still there to be spared.
pub fn omitted_path(warning: &Warning) -> Option<Text> {
    matches!(warning.code, WarningCode::Unreadable | WarningCode::SpecialFile | WarningCode::Skipped)
        .then(|| Text(warning.path.clone()))
}
