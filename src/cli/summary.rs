//! What `pack` and `restore` say of the members that they changed or left out.

use super::report::{count, say};
use crate::model::error::Warning;
use crate::model::path::Escaped;
use std::collections::BTreeMap;

/// How many remarks of one kind are given one by one: of those that leave the exit code 0, and of exceptions.
const NAMED_NOTES: usize = 3;
const NAMED_EXCEPTIONS: usize = 10;

#[derive(clap::Args)]
pub struct Summary {
    /// Say only what makes the exit code 1
    #[arg(short, long, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Name every member that was changed or left out, and not just the first few of each kind
    #[arg(short, long)]
    verbose: bool,
    /// Print the summary, or the failure, as JSON
    #[arg(long)]
    pub json: bool,
}

impl Summary {
    /// Gives the remarks that leave the exit code 0.
    pub fn say_notes(&self, remarks: &[Warning]) {
        if !self.quiet {
            self.say_by_kind(remarks.iter().filter(|remark| !remark.is_exception), NAMED_NOTES, "");
        }
    }

    /// Gives the remarks that make the exit code 1. They come after all else, so that they are seen.
    pub fn say_exceptions(&self, remarks: &[Warning]) {
        self.say_by_kind(remarks.iter().filter(|remark| remark.is_exception), NAMED_EXCEPTIONS, "INCOMPLETE: ");
    }

    fn say_by_kind<'a>(&self, remarks: impl Iterator<Item = &'a Warning>, most: usize, mark: &str) {
        let mut kinds: BTreeMap<&str, Vec<&Warning>> = BTreeMap::new();
        for remark in remarks {
            kinds.entry(remark.code).or_default().push(remark);
        }
        for (code, remarks) in kinds {
            let named = if self.verbose { remarks.len() } else { remarks.len().min(most) };
            for remark in &remarks[..named] {
                say(format_args!("{mark}{}: {}", Escaped(&remark.path), remark.message));
            }
            if named < remarks.len() {
                let (more, all) = (remarks.len() - named, count(remarks.len() as u64, "remark"));
                say(format_args!("{mark}and {more} more of the kind {code} ({all} in all); -v lists them"));
            }
        }
    }
}
