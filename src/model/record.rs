//! The record in a pack of what was left out, or changed while it was packed.
//!
//! This is a stored format, which `docs/formats.md` describes.

use super::path;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// Bytes that are stored as a percent-encoded string.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Text(pub Vec<u8>);

impl From<String> for Text {
    fn from(encoded: String) -> Text {
        Text(percent_decode_str(&encoded).collect())
    }
}

impl From<Text> for String {
    fn from(text: Text) -> String {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
        percent_encode(&text.0, ESCAPED).to_string()
    }
}

/// One reason for which paths were left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    /// Where the top of the tree lies below the directory that the rule was written for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub top: Text,
    #[serde(flatten)]
    pub kind: RuleKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleKind {
    /// Only these were taken, with what is below them.
    Only { paths: Vec<Text>, globs: Vec<Text> },
    /// The lines of `--exclude-from` and `--exclude`.
    Exclude(Text),
    /// What `--gitignore` read.
    Gitignore(Vec<IgnoreFiles>),
}

/// The files of ignore rules that apply from one directory down.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IgnoreFiles {
    pub dir: Text,
    /// Their contents. A later one overrides those before it.
    pub files: Vec<Text>,
    /// Whether a repository starts here, so that the rules above do not reach in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub starts_repository: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignores_case: bool,
}

/// What is known of a tree beyond its members.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PackRecord {
    /// Whether the members' owners are real, even if all are 0.
    #[serde(skip_serializing_if = "is_default")]
    pub has_owners: bool,
    /// The user and the group of the top, which is no member.
    #[serde(skip_serializing_if = "is_default")]
    pub top_owner: Option<(u32, u32)>,
    #[serde(skip_serializing_if = "is_default")]
    pub rules: Vec<Rule>,
    /// What was left out by no rule, with all below it: it was unreadable, or of a kind that was not taken.
    #[serde(skip_serializing_if = "is_default")]
    pub omitted: BTreeSet<Text>,
    /// Files that kept changing, so that the bytes stored may be no state that they ever had.
    #[serde(skip_serializing_if = "is_default")]
    pub changing: BTreeSet<Text>,
    /// This is about the archive itself, so a repack does not keep it.
    #[serde(flatten)]
    pub lineage: Lineage,
}

/// Where an archive stands in a chain of checkpoints.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lineage {
    /// Only a checkpoint has a base.
    #[serde(skip_serializing_if = "is_default")]
    pub base: Option<BaseReference>,
    /// Every checkpoint has this after its end marker.
    #[serde(skip_serializing_if = "is_default")]
    pub whiteouts: Option<WhiteoutExceptions>,
    /// The checkpoint that this archive was before it was made whole.
    #[serde(skip_serializing_if = "is_default")]
    pub consolidates: Option<Consolidation>,
}

/// The archive that a checkpoint holds the changes to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BaseReference {
    /// Its bare file name.
    pub name: Text,
    /// The digest of that file, as `sha256:HEX`.
    pub identity: String,
}

/// Where the names in a checkpoint do not mean what they would in an OCI layer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WhiteoutExceptions {
    /// Members that are named like whiteouts, and are none.
    #[serde(skip_serializing_if = "is_default")]
    pub literal: BTreeSet<Text>,
    /// Paths that are removed with no whiteout, because its name is taken or would be too long.
    #[serde(skip_serializing_if = "is_default")]
    pub removed: BTreeSet<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Consolidation {
    /// The identity that the checkpoint had, and that later ones name.
    pub identity: String,
    /// The digest of its tree. The archive has that identity only for as long as it holds that tree.
    pub tree: String,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl PackRecord {
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a record has only strings, numbers and lists")
    }

    pub fn decode(bytes: &[u8]) -> serde_json::Result<PackRecord> {
        serde_json::from_slice(bytes)
    }

    /// Adds all that `other` says.
    pub fn merge(&mut self, other: PackRecord) {
        self.has_owners |= other.has_owners;
        self.top_owner = self.top_owner.or(other.top_owner);
        self.rules.extend(other.rules);
        self.rules.dedup();
        self.omitted.extend(other.omitted);
        self.changing.extend(other.changing);
        let Lineage { base, whiteouts, consolidates } = std::mem::take(&mut self.lineage);
        self.lineage = Lineage {
            base: base.or(other.lineage.base),
            whiteouts: whiteouts.or(other.lineage.whiteouts),
            consolidates: consolidates.or(other.lineage.consolidates),
        };
    }

    /// The record of a tree that is made of the contents of the directories `tops`.
    pub fn below(&self, tops: impl IntoIterator<Item = impl AsRef<[u8]>>) -> PackRecord {
        let mut record = PackRecord { has_owners: self.has_owners, lineage: self.lineage.clone(), ..Self::default() };
        if self.rules.is_empty() && self.omitted.is_empty() && self.changing.is_empty() {
            return record;
        }
        let tops: BTreeSet<Vec<u8>> = tops.into_iter().map(|top| path::normalize(top.as_ref())).collect();
        for top in &tops {
            let moved = |path: &Text| path::strip_prefix(&path.0, top).map(|rest| Text(rest.to_vec()));
            for rule in &self.rules {
                record
                    .rules
                    .push(Rule { top: Text(path::normalize(&path::join(&rule.top.0, top))), kind: rule.kind.clone() });
            }
            record.omitted.extend(self.omitted.iter().filter_map(moved));
            record.changing.extend(self.changing.iter().filter_map(moved));
        }
        record
    }
}
