//! What a restore does about each member, and what it reports.

use crate::model::member::Kind;
use crate::model::warning::Warning;

/// What is done about one member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// It is made under a name that is free.
    Create,
    /// It takes the place of what has its name.
    Overwrite,
    /// It is a directory that is there already, and its members go into that.
    Merge,
    /// What has its name stays.
    Keep,
    /// It is not restored.
    LeaveOut,
    /// What has its name has its contents too, and gets its attributes.
    Update,
    /// What has its name is as it should be.
    Unchanged,
}

impl Action {
    /// The word for it in a plan and in JSON.
    pub fn name(self) -> &'static str {
        ["create", "overwrite", "merge", "keep", "leave-out", "update", "unchanged"][self as usize]
    }

    pub(super) fn writes(self) -> bool {
        matches!(self, Action::Create | Action::Overwrite)
    }
}

/// What a restore did, or in a dry run would do.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct RestoreReport {
    /// Members written.
    pub members: u64,
    /// The length of the files among them.
    pub size: u64,
    /// Members passed over because their name was taken.
    pub kept: u64,
    /// Members that got only their attributes back, with [`Existing::Delete`](crate::Existing::Delete).
    pub updated: u64,
    /// Entries that the destination held and the snapshot does not, and which were deleted for that.
    pub deleted: u64,
    /// In a dry run, the path of each of those.
    pub deletions: Vec<Vec<u8>>,
    /// What was left out, or came back incomplete.
    pub remarks: Vec<Warning>,
    /// In a dry run, each member in the order of a walk. With [`Existing::Delete`](crate::Existing::Delete), only those
    /// that would change.
    pub plan: Vec<(Action, Kind, Vec<u8>)>,
}
