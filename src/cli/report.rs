//! Messages for a person, on standard error.

use super::advice;
use crate::model::code::Severity;
use crate::model::path::escaped;
use crate::snapshot::Snapshot;
use crate::snapshot::options::{OpenOptions, Validation};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Write;
use std::path::Path;

pub fn say(message: impl Display) {
    // In one write, so that lines from several processes do not mix. If it fails, there is nowhere to say so.
    let _ = std::io::stderr().write_all(format!("tarview: {message}\n").as_bytes());
}

/// `1 member`, `2 members`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> impl Display {
    bytesize::ByteSize(bytes).display().iec()
}

/// Says a line for each kind of warning about `snapshot`, and for each thing that salvage left out.
pub fn findings(source: &Path, snapshot: &Snapshot) {
    let name = escaped(source);
    let mut named_counts = BTreeMap::new();
    for finding in snapshot.findings() {
        let is_error = finding.code.severity() == Severity::Error;
        let named = named_counts.entry(finding.code).or_insert(0);
        if is_error || *named == 0 {
            *named += 1;
            let label = if is_error { "salvaged" } else { "warning" };
            say(format_args!("{name}: {label}: {}", advice::for_finding(finding)));
        }
    }
    for (code, named) in named_counts {
        let unnamed = snapshot.count(code) - named;
        if unnamed > 0 {
            say(format_args!("{name}: and {unnamed} more of the kind {}; `tarview check` lists them", code.name()));
        }
    }
    if snapshot.looks_like_image() && !snapshot.is_directory() {
        mention_image(source);
    }
}

pub fn mention_image(source: &Path) {
    say(format_args!("{}: this looks like a container image; --image shows its root filesystem", escaped(source)));
}

/// Says so if an index was given for a local archive, which has been read in full all the same.
pub fn unused_index(source: &Path, snapshot: &Snapshot, options: &OpenOptions) {
    let is_by_default = options.validation == Validation::Auto && !options.salvage;
    if options.index.is_some() && is_by_default && !snapshot.is_validated_by_index() && !snapshot.is_directory() {
        say(format_args!("{}: a local archive is validated in full; --validate index uses --index", escaped(source)));
    }
}
