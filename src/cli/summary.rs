//! What `pack` and `restore` say of the members that they changed or left out.

use super::advice;
use super::report::{count, say};
use crate::model::path::Escaped;
use crate::model::warning::{Warning, WarningCode};
use std::collections::BTreeMap;

/// How many warnings of one kind are given one by one: of those that leave the exit code 0, and of exceptions.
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
    /// Gives the warnings that leave the exit code 0.
    pub fn say_notes(&self, warnings: &[Warning]) {
        if !self.quiet {
            self.say_by_kind(warnings.iter().filter(|warning| !warning.is_exception), NAMED_NOTES, "");
        }
    }

    /// Gives the warnings that make the exit code 1. They come after all else, so that they are seen.
    pub fn say_exceptions(&self, warnings: &[Warning]) {
        self.say_by_kind(warnings.iter().filter(|warning| warning.is_exception), NAMED_EXCEPTIONS, "INCOMPLETE: ");
    }

    fn say_by_kind<'a>(&self, warnings: impl Iterator<Item = &'a Warning>, most: usize, mark: &str) {
        let mut kinds: BTreeMap<WarningCode, Vec<&Warning>> = BTreeMap::new();
        for warning in warnings {
            kinds.entry(warning.code).or_default().push(warning);
        }
        for (code, warnings) in kinds {
            let named = if self.verbose { warnings.len() } else { warnings.len().min(most) };
            for warning in &warnings[..named] {
                say(format_args!("{mark}{}: {}", Escaped(&warning.path), advice::for_warning(warning)));
            }
            if named < warnings.len() {
                let more = warnings.len() - named;
                let all = count(warnings.len() as u64, "warning");
                say(format_args!("{mark}and {more} more of the kind {code} ({all} in all); -v lists them"));
            }
        }
    }
}
