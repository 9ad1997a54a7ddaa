//! Summing up a plan, and how writing it went, as a report.

use super::plan::Plan;
use super::report::{Action, RestoreReport};
use super::write::Outcome;
use crate::model::member::Kind;
use crate::model::path;
use crate::tree::TOP;

impl Plan<'_> {
    /// What was done, given the `outcome` of writing; or what would be, in a dry run.
    pub fn into_report(mut self, outcome: Outcome) -> RestoreReport {
        let snapshot = self.snapshot;
        for id in outcome.failed {
            self.set(id, Action::LeaveOut);
        }
        let mut report = RestoreReport {
            members: self.written().count() as u64,
            size: self.written().map(|id| snapshot.entry(id).size()).fold(0, u64::saturating_add),
            kept: self.with_action(Action::Keep).count() as u64,
            updated: (self.with_action(Action::Update).count() + self.updated_dirs.len()) as u64,
            deleted: self.extras.len() as u64 - outcome.not_removed,
            remarks: outcome.warnings,
            ..RestoreReport::default()
        };
        report.remarks.append(&mut self.warnings);
        report.remarks.sort_by(|one, other| one.path.cmp(&other.path));
        if !self.options.dry_run {
            return report;
        }
        report.deletions = self.extras.iter().map(|extra| extra.path.clone()).collect();
        report.deletions.sort_by(|one, other| path::components(one).cmp(path::components(other)));
        report.plan.extend(self.updated_dirs.contains(&TOP).then(|| (Action::Update, Kind::Dir, b".".to_vec())));
        let mut walk = snapshot.walk_all();
        while let Some(id) = walk.next() {
            let action = if self.updated_dirs.contains(&id) { Some(Action::Update) } else { self.action(id) };
            match action {
                Some(action) if self.is_rollback() && !action.writes() && action != Action::Update => {}
                Some(action) => report.plan.push((action, snapshot.entry(id).kind(), self.path(id))),
                None => walk.skip_below(),
            }
        }
        report
    }
}
