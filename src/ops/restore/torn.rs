//! Members that kept changing while they were packed. A file that is there is likely to be better than one of those.

use super::plan::Plan;
use super::report::Action;
use crate::model::hint::Hint;
use crate::model::warning::{Warning, WarningCode};

/// What SQLite adds to a database's name for its write-ahead log, its shared memory and its journal.
const COMPANIONS: [&[u8]; 4] = [b"", b"-wal", b"-shm", b"-journal"];

pub fn keep_what_is_there(plan: &mut Plan<'_>) {
    let snapshot = plan.snapshot;
    for path in &snapshot.record().changing {
        let Some(id) = snapshot.id_of(&path.0).filter(|&id| plan.writes(id)) else { continue };
        if plan.found_alike(id).is_some() && !plan.options.force {
            plan.set(id, Action::Keep);
            let message = "left as it is: the member kept changing while it was packed";
            plan.warnings
                .push(Warning::exception(&plan.path(id), WarningCode::KeptChanging, message).with_hint(Hint::Force));
            keep_companions(plan, &path.0);
        } else {
            let message = "it kept changing while it was packed, so it may hold no state that it ever had";
            plan.warnings.push(Warning::note(&plan.path(id), WarningCode::KeptChanging, message));
        }
    }
}

/// A database and its write-ahead log or journal must come from the same moment, so they stay together.
fn keep_companions(plan: &mut Plan<'_>, kept: &[u8]) {
    let database = COMPANIONS[1..].iter().find_map(|suffix| kept.strip_suffix(*suffix)).unwrap_or(kept);
    for path in COMPANIONS.map(|suffix| [database, suffix].concat()) {
        if plan.is_rollback() {
            plan.extras.retain(|extra| extra.path != path);
        }
        let member = plan.snapshot.id_of(&path).filter(|&id| !plan.snapshot.entry(id).is_dir());
        let Some(id) = member.filter(|&id| plan.writes(id)) else { continue };
        plan.set(id, if plan.found_alike(id).is_some() { Action::Keep } else { Action::LeaveOut });
        let message = "not restored: it belongs with a file that kept changing";
        plan.warnings.push(Warning::exception(&path, WarningCode::KeptChanging, message).with_hint(Hint::ForceBoth));
    }
}
