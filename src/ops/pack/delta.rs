//! Reducing the plan for a whole pack to what differs from a base.
//!
//! Each member is compared *as it would be written*, so the checkpoint's tree is exactly that of the whole pack. A link
//! whose rebased text changes counts as changed, for example, although the link itself has not been touched.

use super::plan::Plan;
use super::tasks::OpenFile;
use crate::model::error::{Result, WithPath};
use crate::model::member::{Kind, Member, WHITEOUT};
use crate::model::record::{BaseReference, Lineage, PackRecord, Text, WhiteoutExceptions};
use crate::model::trouble::is_own_trouble;
use crate::model::warning::Warning;
use crate::model::{limits, path};
use crate::snapshot::Snapshot;
use crate::snapshot::compare::{CompareError, Comparer};
use crate::snapshot::content::Opener;
use crate::snapshot::entry::Entry;
use crate::snapshot::read_many::{self, Location, SideBySide};
use crate::tree::{Id, TOP};
use std::collections::{HashMap, HashSet};
use std::{io, mem};

/// For each id of the source, the member of the base that has its path.
struct Counterparts(Vec<Option<Id>>);

impl Counterparts {
    fn of(&self, id: Id) -> Option<Id> {
        self.0[id as usize]
    }
}

/// Makes `plan` that of a checkpoint on `base`, which it is to name by `reference`.
pub fn reduce(plan: &mut Plan<'_>, base: &Snapshot, reference: &BaseReference) -> Result<()> {
    let snapshot = plan.snapshot;
    let members: Vec<Id> = plan.members().collect();
    let (counterparts, removed) = match_paths(plan, base, &members);
    let mut unchanged = compare_all(plan, base, &members, &counterparts)?;
    rewrite_regrouped_links(plan, base, &members, &counterparts, &mut unchanged);

    // The directories above each change are written too, so that other tools give them the right attributes.
    let mut is_written = vec![false; snapshot.id_count()];
    is_written[TOP as usize] = true;
    let changed = members.iter().copied().filter(|&id| unchanged[id as usize].is_none());
    for mut id in changed.chain(removed.iter().map(|&(dir, _)| dir)) {
        while !mem::replace(&mut is_written[id as usize], true) {
            id = snapshot.entry(id).parent_id();
        }
    }
    let (written, left_out): (Vec<Id>, Vec<Id>) = members.into_iter().partition(|&id| is_written[id as usize]);
    plan.warnings.extend(left_out.into_iter().filter_map(|id| unchanged[id as usize].take()).flatten());
    plan.kept = is_written;
    plan.size = written.iter().filter(|&&id| plan.has_data(id)).map(|&id| snapshot.entry(id).size()).sum();
    // If a file turns out to be unreadable, the base's version of it needs a whiteout, so the pack starts over.
    plan.needed = written.iter().copied().collect();

    let exceptions = name_whiteouts(plan, &written, removed);
    // A reader must learn at once that this is not the whole tree. The rest goes last, where it may be of any length.
    let lineage = Lineage { base: Some(reference.clone()), ..Lineage::default() };
    plan.late_record = mem::replace(&mut plan.record, PackRecord { lineage, ..PackRecord::default() });
    plan.late_record.lineage.whiteouts = Some(exceptions);
    Ok(())
}

/// Finds the counterparts of `members`. Also returns the entries of the base that are gone, by directory and name.
fn match_paths<'b>(plan: &Plan<'_>, base: &'b Snapshot, members: &[Id]) -> (Counterparts, Vec<(Id, &'b [u8])>) {
    let snapshot = plan.snapshot;
    let mut counterparts = vec![None; snapshot.id_count()];
    counterparts[TOP as usize] = Some(TOP);
    let mut removed = Vec::new();
    for dir in [TOP].iter().chain(members).map(|&id| snapshot.entry(id)).filter(Entry::is_dir) {
        let Some(in_base) = counterparts[dir.id() as usize] else { continue };
        // Both are sorted by name.
        let mut entries = dir.children().filter(|entry| plan.kept[entry.id() as usize]).peekable();
        for old in base.entry(in_base).children() {
            while entries.next_if(|entry| entry.name() < old.name()).is_some() {}
            match entries.next_if(|entry| entry.name() == old.name()) {
                Some(entry) => counterparts[entry.id() as usize] = Some(old.id()),
                None => removed.push((dir.id(), old.name())),
            }
        }
    }
    (Counterparts(counterparts), removed)
}

/// For each id, the warnings that writing it would have given if it is as in the base, and otherwise `None`.
type Unchanged = Vec<Option<Vec<Warning>>>;

fn compare_all(plan: &Plan<'_>, base: &Snapshot, members: &[Id], counterparts: &Counterparts) -> Result<Unchanged> {
    let snapshot = plan.snapshot;
    let may_be_unchanged = |&id: &Id| {
        let new = snapshot.entry(id);
        let old = base.entry(counterparts.of(id)?);
        (new.kind() == old.kind() && new.size() == old.size() && !old.is_implied()).then_some((id, old.id()))
    };
    let pairs: Vec<(Id, Id)> = members.iter().filter_map(may_be_unchanged).collect();
    let is_read =
        |&(new, old): &(Id, Id)| plan.has_data(new) && !snapshot.entry(new).is_known_to_equal(&base.entry(old));
    let locate = |pair: &(Id, Id)| match *pair {
        (new, old) if is_read(pair) => {
            (snapshot.entry(new).location_to_compare(), base.entry(old).location_to_compare())
        }
        _ => (Location::default(), Location::default()),
    };
    let _of_source = snapshot.announce_comparing(pairs.iter().copied().filter(is_read).map(|(new, _)| new));
    let _of_base = base.announce_comparing(pairs.iter().copied().filter(is_read).map(|(_, old)| old));
    let (in_source, in_base): (Vec<_>, Vec<_>) = pairs.iter().map(locate).unzip();
    snapshot.monitor().expect("comparing", in_source.iter().map(|file| file.len).fold(0, u64::saturating_add));
    let order = SideBySide::new(&in_source, &in_base);
    if order.is_wasteful {
        snapshot.expect_reads(pairs.iter().map(|&(new, _)| new));
        base.expect_reads(pairs.iter().map(|&(_, old)| old));
    }

    let start_thread = || Inspector {
        plan,
        base,
        of_source: snapshot.opener(),
        of_base: base.opener(),
        comparer: Comparer::default(),
    };
    let results = read_many::in_best_order(&order.locations, start_thread, |inspector, number| {
        let (new, old) = pairs[number];
        inspector.warnings_if_unchanged(new, old)
    })?;
    let mut unchanged = vec![None; snapshot.id_count()];
    for ((id, _), result) in pairs.into_iter().zip(results) {
        unchanged[id as usize] = result;
    }
    Ok(unchanged)
}

/// What one thread needs to compare members with their counterparts.
struct Inspector<'a> {
    plan: &'a Plan<'a>,
    base: &'a Snapshot,
    of_source: Opener<'a>,
    of_base: Opener<'a>,
    comparer: Comparer,
}

impl Inspector<'_> {
    fn warnings_if_unchanged(&mut self, id: Id, counterpart: Id) -> Result<Option<Vec<Warning>>> {
        let plan = self.plan;
        let new = plan.snapshot.entry(id);
        let old = self.base.entry(counterpart);
        // Where the holes are is known only once the file is open.
        let needs_opening = plan.has_data(id) && (new.is_sparse() || old.is_sparse() || !new.is_known_to_equal(&old));
        if needs_opening {
            return match self.compare_file(&new, &old) {
                Ok(result) => Ok(result),
                Err(CompareError::Second(error)) => Err(error).with_path(path::bytes(&self.base.locations()[0])),
                Err(CompareError::First(error)) if is_own_trouble(&error) => Err(error).with_path(new.path()),
                // Writing it will show what is wrong with it, and report that.
                Err(CompareError::First(_)) => plan.snapshot.monitor().advance(0).map(|()| None).with_path(new.path()),
            };
        }
        let mut warnings = Vec::new();
        let xattrs = plan.xattrs(&mut self.of_source, id, &mut warnings)?;
        let member = plan.member(id, new.meta(), xattrs, &mut warnings);
        Ok(has_same_header(&member, &old).then_some(warnings))
    }

    fn compare_file(&mut self, new: &Entry<'_>, old: &Entry<'_>) -> Result<Option<Vec<Warning>>, CompareError> {
        let file = OpenFile::open(self.plan, &mut self.of_source, new.id()).map_err(CompareError::First)?;
        let in_base = self.of_base.open(old.id()).map_err(CompareError::Second)?;
        let has_same_holes = || {
            let Some(extents) = &file.member.extents else { return Ok(!old.is_sparse()) };
            let ranges = extents.iter().map(|extent| extent.start..extent.start + extent.len);
            io::Result::Ok(
                old.is_sparse() && ranges.eq(in_base.data_ranges()?.into_iter().filter(|range| !range.is_empty())),
            )
        };
        if !has_same_header(&file.member, old) || !has_same_holes().map_err(CompareError::Second)? {
            return Ok(None);
        }
        if !new.is_known_to_equal(old)
            && !self.comparer.are_equal(&file.content, &in_base, self.plan.snapshot.monitor())?
        {
            return Ok(None);
        }
        file.into_warnings_if_unchanged().map_err(CompareError::First)
    }
}

/// Whether `old` has the attributes that `member` would be written with. A hard link has those of its first name.
fn has_same_header(member: &Member, old: &Entry<'_>) -> bool {
    member.hard_link
        || (member.meta == old.meta() && member.link == old.target() && member.xattrs == old.archived_xattrs())
}

/// Marks all names of a file as changed unless the base has just those names for one file, and all are unchanged.
///
/// A checkpoint then never links to a member of its base, which stock tools could not extract.
fn rewrite_regrouped_links(
    plan: &Plan<'_>,
    base: &Snapshot,
    members: &[Id],
    counterparts: &Counterparts,
    unchanged: &mut Unchanged,
) {
    let mut later_names: HashMap<Id, Vec<Id>> = HashMap::new();
    for (&name, &first) in &plan.firsts {
        later_names.entry(first).or_default().push(name);
    }
    let is_first_name = |&&id: &&Id| plan.snapshot.entry(id).kind() != Kind::Dir && !plan.firsts.contains_key(&id);
    for &first in members.iter().filter(is_first_name) {
        let later = later_names.get(&first).map_or(&[][..], Vec::as_slice);
        let names = || later.iter().copied().chain([first]);
        let file_in_base = |id: Id| {
            let old = base.entry(counterparts.of(id).filter(|_| unchanged[id as usize].is_some())?);
            (old.links() as usize == later.len() + 1).then(|| old.inode())
        };
        let file = file_in_base(first);
        if file.is_none() || names().any(|name| file_in_base(name) != file) {
            names().for_each(|name| unchanged[name as usize] = None);
        }
    }
}

/// Adds a whiteout to `plan` for each `removed` entry. Returns where that cannot be done, or a name only looks like
/// one.
fn name_whiteouts(plan: &mut Plan<'_>, written: &[Id], removed: Vec<(Id, &[u8])>) -> WhiteoutExceptions {
    let snapshot = plan.snapshot;
    let look_like_whiteouts = written.iter().filter(|&&id| snapshot.entry(id).name().starts_with(WHITEOUT));
    let literal: HashSet<Vec<u8>> = look_like_whiteouts.map(|&id| snapshot.path_of(id)).collect();
    let mut exceptions = WhiteoutExceptions::default();
    for (dir, name) in removed {
        let dir = snapshot.path_of(dir);
        let whiteout = path::join(&dir, &[WHITEOUT, name].concat());
        let is_too_long = WHITEOUT.len() + name.len() > limits::NAME || whiteout.len() > limits::PATH;
        // To an OCI runtime, the names that start with `.wh..wh.` mean other things.
        if is_too_long || name.starts_with(WHITEOUT) || literal.contains(&whiteout) {
            exceptions.removed.insert(Text(path::join(&dir, name)));
        } else {
            plan.whiteouts.push(whiteout);
        }
    }
    exceptions.literal = literal.into_iter().map(Text).collect();
    exceptions
}
