//! Carrying out a plan: files in parallel and in archive order, then links, removals, and last what directories get.

mod directories;
mod others;
pub mod writer;

use super::opened_up::OpenedUp;
use super::plan::Plan;
use super::report::Action;
use crate::model::error::{Result, WithPath};
use crate::model::member::Kind;
use crate::model::warning::Warning;
use crate::snapshot::read_many;
use crate::tree::Id;
use directories::DirectoryMaker;
use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;
use std::mem;
use std::os::fd::BorrowedFd;
use writer::{Visibility, Writer};

/// How writing differed from the plan.
#[derive(Default)]
pub struct Outcome {
    pub warnings: Vec<Warning>,
    /// The members that were left out after all.
    pub failed: HashSet<Id>,
    /// How many extras are still there.
    pub not_removed: u64,
}

/// Does what `plan` says beneath `top`.
pub fn run(
    plan: &Plan<'_>,
    top: BorrowedFd<'_>,
    visibility: Visibility,
    mut opened_up: OpenedUp<'_>,
) -> Result<Outcome> {
    let mut writer = Writer::new(plan, top, visibility);
    let written = writer.write_all(&mut opened_up);
    // After a failure too, so that no directory stays more open, or more closed, than it should be.
    let finished = writer.finish_directories(&mut opened_up);
    let not_removed = written?;
    finished?;
    Ok(Outcome { warnings: writer.warnings, failed: writer.failed, not_removed })
}

impl<'a> Writer<'a> {
    /// Returns how many extras could not be removed.
    fn write_all(&mut self, opened_up: &mut OpenedUp<'_>) -> Result<u64> {
        let plan = self.plan;
        let snapshot = self.plan.snapshot;
        let is_copied = |id: Id| snapshot.entry(id).kind() == Kind::File && !plan.first_names.contains_key(&id);
        let copied: Vec<Id> = plan.written().filter(|&id| is_copied(id)).collect();
        let lengths = copied.iter().map(|&id| snapshot.entry(id).stored_len());
        plan.snapshot.monitor().expect("restoring", lengths.fold(0, u64::saturating_add));
        // A staged tree has no extras: they go with the old one.
        let extras = if self.visibility == Visibility::Live { &plan.extras[..] } else { &[] };

        self.open_up_directories(opened_up)?;
        let mut not_removed = self.remove(extras.iter().filter(|extra| extra.in_the_way_of.is_some()), opened_up)?;
        self.copy_files(&copied)?;
        for id in plan.with_action(Action::Update) {
            self.update(id).with_path(&plan.path(id))?;
        }
        // Once a file has all the names that it can have, the next is a copy, and the rest are linked to that.
        let mut copies = HashMap::new();
        for id in plan.written().filter(|&id| !snapshot.entry(id).is_dir() && !is_copied(id)) {
            plan.snapshot.monitor().advance(0).with_path(&plan.path(id))?;
            let Some(&first) = plan.first_names.get(&id) else {
                self.make_node(id)?;
                continue;
            };
            if self.make_hard_link(id, *copies.get(&first).unwrap_or(&first))? {
                copies.insert(first, id);
            }
        }
        if let Some(old_top) = plan.dest.top.filter(|_| self.visibility == Visibility::Staged) {
            for id in plan.with_action(Action::Keep) {
                self.link_from(old_top, &plan.path(id), id).with_path(&plan.path(id))?;
            }
        }
        not_removed += self.remove(extras.iter().filter(|extra| extra.in_the_way_of.is_none()), opened_up)?;
        Ok(not_removed)
    }

    /// Makes the directories, and writes the files that are `copied`.
    fn copy_files(&mut self, copied: &[Id]) -> Result<()> {
        let Writer { plan, top, visibility, .. } = *self;
        let snapshot = plan.snapshot;
        // Each directory is made just before its first file, while the kernel still has it at hand.
        let directories = Mutex::new(DirectoryMaker::new(plan, top));
        let locations: Vec<_> = copied.iter().map(|&id| snapshot.entry(id).location()).collect();
        let _announced = snapshot.announce(copied.iter().copied());
        let copy = |writer: &mut Writer<'a>, number: usize| {
            let id = copied[number];
            directories.lock().make_up_to(snapshot.entry(id).parent_id())?;
            writer.copy_file(id)?;
            Ok((mem::take(&mut writer.warnings), writer.failed.remove(&id)))
        };
        let outcomes = read_many::in_best_order(&locations, || Writer::new(plan, top, visibility), copy)?;
        for (&id, (warnings, has_failed)) in copied.iter().zip(outcomes) {
            self.warnings.extend(warnings);
            if has_failed {
                self.failed.insert(id);
            }
        }
        directories.lock().make_up_to(Id::MAX)
    }
}
