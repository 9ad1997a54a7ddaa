//! `tarview check`.

use super::json::Object;
use super::open::Open;
use super::{Outcome, print, progress, report};
use crate::compress::Codec;
use crate::model::finding::{Code, Finding, Severity};
use crate::model::path::{self, escaped};
use crate::snapshot::Report;
use crate::tree::objections::root_hint;
use std::io::Write;
use std::path::PathBuf;

/// Validate an archive and report what was found
///
/// Reads the whole archive, never the cache: every header, every size, every compression checksum, and every link.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  tarview check --strict snapshot.tar.gz

Exit codes: 0 accepted; 1 refused; 2 could not be checked.")]
pub struct Check {
    /// The archive, or - for standard input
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
    pub fn run(self) -> anyhow::Result<Outcome> {
        let options = self.open.options(&[])?;
        let found = progress::show(|| crate::check(&self.archive, &options, self.strict))?;
        print(|out| if self.json { self.object(&found).print(out) } else { self.write(&found, out) })?;
        if found.is_image {
            report::mention_image(&self.archive);
        }
        Ok(Outcome::no_if(!found.accepted))
    }

    fn write(&self, found: &Report, out: &mut impl Write) -> anyhow::Result<()> {
        for (severity, finding) in &found.findings {
            let hint = finding.code.hint().map(|way| format!("; {way}")).unwrap_or_default();
            writeln!(out, "{} [{}] {finding}{hint}", severity.name(), finding.code.name())?;
        }
        let verdict = if found.accepted {
            format!("ok, {}, {}", report::count(found.members, "member"), report::size(found.size))
        } else {
            "refused".into()
        };
        let total = found.counts.values().sum();
        let findings = if total > 0 {
            format!(", {}", report::count(total, if found.accepted { "warning" } else { "finding" }))
        } else {
            String::new()
        };
        let hint = root_hint(found.suggested_root.as_deref().filter(|_| found.counts.contains_key(&Code::OutsideLink)));
        writeln!(out, "{}: {verdict}{findings}{hint}", escaped(&self.archive))?;
        if found.accepted && !found.has_checksums {
            let subject = match found.compression[..] {
                [None] => "A plain tar has".into(),
                [Some(codec)] => format!("This {} stream was written with", codec.name()),
                _ => "Some of these layers have".into(),
            };
            writeln!(out, "{subject} no checksum over file contents, so only its structure was checked.")?;
        }
        Ok(())
    }

    fn object(&self, found: &Report) -> Object {
        let finding = |(severity, finding): &(Severity, Finding)| {
            let object = Object::default()
                .with("code", finding.code.name())
                .with("severity", severity.name())
                .with("message", &*finding.cause);
            object
                .name("member", finding.member.as_deref())
                .with("offset", finding.offset)
                .with("layer", finding.layer)
                .with("hint", finding.code.hint())
        };
        Object::default()
            .name("archive", path::bytes(&self.archive))
            .with("accepted", found.accepted)
            .with("members", found.members)
            .with("size", found.size)
            .with(
                "compression",
                found.compression.iter().map(|codec| codec.map_or("none", Codec::name)).collect::<Vec<_>>(),
            )
            .with("checksummed", found.has_checksums)
            .name("suggested_root", found.suggested_root.as_deref())
            .with(
                "counts",
                found.counts.iter().fold(Object::default(), |counts, (code, &count)| counts.with(&code.name(), count)),
            )
            .with("findings", found.findings.iter().map(finding).collect::<Vec<_>>())
    }
}
