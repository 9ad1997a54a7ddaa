//! `tarview check`.

use super::failure::Result;
use super::json::{self, Name};
use super::open::Open;
use super::outcome::Outcome;
use super::output::print;
use super::{advice, progress, report};
use crate::compress::format::Codec;
use crate::model::code::{Code, Severity};
use crate::model::finding::Finding;
use crate::model::path::escaped;
use crate::ops::check::Report;
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

/// Validate an archive and report what was found
///
/// Reads the whole archive, never the cache: every header, every size, every compression checksum, and every link.
/// An index in the archive, beside it or given by --index must agree with it.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  tarview check --strict snapshot.tar.gz

Exit codes: 0 accepted; 1 refused; 2 could not be checked.")]
pub struct Check {
    /// The archive: a file, a URL, or - for standard input
    archive: PathBuf,
    /// Also refuse what strict restorers do: warnings, hard links, special files, absolute links, odd names
    #[arg(long)]
    strict: bool,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    open: Open,
}

impl Check {
    pub fn run(self) -> Result<Outcome> {
        let options = self.open.options(&[])?;
        let report = progress::show(|| crate::check(&self.archive, &options, self.strict))?;
        print(
            |out| if self.json { json::write_document(out, &self.to_json(&report)) } else { self.write(&report, out) },
        )?;
        if report.is_image {
            report::mention_image(&self.archive);
        }
        Ok(Outcome::negative_if(!report.accepted))
    }

    fn write(&self, report: &Report, out: &mut impl Write) -> io::Result<()> {
        for (severity, finding) in &report.findings {
            let hint = advice::hint_suffix(finding.code.hint().as_ref());
            writeln!(out, "{} [{}] {}{hint}", severity.name(), finding.code.name(), advice::for_finding(finding))?;
        }
        let verdict = if report.accepted {
            format!("ok, {}, {}", report::count(report.members, "member"), report::size(report.size))
        } else {
            "refused".into()
        };
        let total = report.counts.values().sum();
        let findings = if total > 0 {
            format!(", {}", report::count(total, if report.accepted { "warning" } else { "finding" }))
        } else {
            String::new()
        };
        let has_outside_links = report.counts.contains_key(&Code::OutsideLink);
        let hint = advice::root_suffix(report.suggested_root.as_deref().filter(|_| has_outside_links));
        writeln!(out, "{}: {verdict}{findings}{hint}", escaped(&self.archive))?;
        if report.accepted && !report.has_checksums {
            let subject = match report.compression[..] {
                [None] => "A plain tar has".into(),
                [Some(codec)] => format!("This {} stream was written with", codec.name()),
                _ => "Some of these layers have".into(),
            };
            writeln!(out, "{subject} no checksum over file contents, so only its structure was checked.")?;
        }
        Ok(())
    }

    fn to_json<'a>(&'a self, report: &'a Report) -> ReportJson<'a> {
        let finding_to_json = |(severity, finding): &'a (Severity, Finding)| FindingJson {
            code: finding.code,
            severity: severity.name(),
            message: format!("{}{}", finding.cause, advice::hint_suffix(finding.hint.as_deref())),
            member: Name::optional("member", finding.member.as_deref()),
            offset: finding.offset,
            layer: finding.layer,
            hint: finding.code.hint().as_ref().map(advice::hint),
        };
        ReportJson {
            archive: Name::of_file("archive", &self.archive),
            accepted: report.accepted,
            members: report.members,
            size: report.size,
            compression: report.compression.iter().map(|codec| codec.map_or("none", Codec::name)).collect(),
            checksummed: report.has_checksums,
            suggested_root: Name::optional("suggested_root", report.suggested_root.as_deref()),
            counts: &report.counts,
            findings: report.findings.iter().map(finding_to_json).collect(),
        }
    }
}

#[derive(Serialize)]
struct ReportJson<'a> {
    #[serde(flatten)]
    archive: Name<'a>,
    accepted: bool,
    members: u64,
    size: u64,
    compression: Vec<&'static str>,
    checksummed: bool,
    #[serde(flatten)]
    suggested_root: Name<'a>,
    counts: &'a BTreeMap<Code, u64>,
    findings: Vec<FindingJson<'a>>,
}

#[derive(Serialize)]
struct FindingJson<'a> {
    code: Code,
    severity: &'static str,
    message: String,
    #[serde(flatten)]
    member: Name<'a>,
    offset: Option<u64>,
    layer: Option<usize>,
    hint: Option<String>,
}
