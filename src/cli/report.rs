//! Messages for a person, on standard error.

use crate::path::{Shown, shown};
use crate::{Remark, Severity, Snapshot};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Write;
use std::path::Path;

/// Remarks of one kind that are named one by one when they are not exceptions.
const NAMED: usize = 10;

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

/// A line for each kind of warning, and for each thing that salvage left out.
pub fn findings(source: &Path, snapshot: &Snapshot) {
    let mut named = BTreeMap::new();
    for finding in snapshot.findings() {
        let (is_error, so_far) = (finding.code.severity() == Severity::Error, named.entry(finding.code).or_insert(0));
        if is_error || *so_far == 0 {
            *so_far += 1;
            say(format_args!("{}: {}: {finding}", shown(source), if is_error { "salvaged" } else { "warning" }));
        }
    }
    for (code, named) in named.into_iter().filter(|&(code, named)| snapshot.count(code) > named) {
        say(format_args!(
            "{}: and {} more of the kind {}; `tarview check` lists them",
            shown(source),
            snapshot.count(code) - named,
            code.name()
        ));
    }
    if snapshot.looks_like_image() && !snapshot.is_directory() {
        mention_image(source);
    }
}

pub fn mention_image(source: &Path) {
    say(format_args!("{}: this looks like a container image; --image shows its root filesystem", shown(source)));
}

/// Names every exception, and the first few of each other kind.
pub fn remarks(remarks: &[Remark]) {
    let mut counts = BTreeMap::new();
    for remark in remarks {
        let so_far = counts.entry(remark.code).or_insert(0);
        *so_far += usize::from(!remark.is_exception);
        if remark.is_exception || *so_far <= NAMED {
            say(format_args!("{}: {}", Shown(&remark.path), remark.message));
        }
    }
    for (code, count) in counts.into_iter().filter(|&(_, count)| count > NAMED) {
        say(format_args!("and {} more of the kind {code}; --json lists them", count - NAMED));
    }
}
