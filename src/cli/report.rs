//! Messages for a person, on standard error.

use crate::model::finding::Severity;
use crate::model::path::escaped;
use crate::snapshot::Snapshot;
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

/// A line for each kind of warning, and for each thing that salvage left out.
pub fn findings(source: &Path, snapshot: &Snapshot) {
    let mut named = BTreeMap::new();
    for finding in snapshot.findings() {
        let (is_error, so_far) = (finding.code.severity() == Severity::Error, named.entry(finding.code).or_insert(0));
        if is_error || *so_far == 0 {
            *so_far += 1;
            say(format_args!("{}: {}: {finding}", escaped(source), if is_error { "salvaged" } else { "warning" }));
        }
    }
    for (code, named) in named.into_iter().filter(|&(code, named)| snapshot.count(code) > named) {
        say(format_args!(
            "{}: and {} more of the kind {}; `tarview check` lists them",
            escaped(source),
            snapshot.count(code) - named,
            code.name()
        ));
    }
    if snapshot.looks_like_image() && !snapshot.is_directory() {
        mention_image(source);
    }
}

pub fn mention_image(source: &Path) {
    say(format_args!("{}: this looks like a container image; --image shows its root filesystem", escaped(source)));
}
