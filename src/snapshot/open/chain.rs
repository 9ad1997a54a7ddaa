//! Opening one archive which, if it is a checkpoint, brings its chain of bases with it.
//!
//! Each archive of a chain is scanned and cached by itself, like any other. Its tree is then a revision of its base's.

use super::opened::{Context, Opened, Purpose, Trust};
use super::part::Part;
use super::{archive, digest};
use crate::compress::cache::BlockCache;
use crate::compress::decompressed::Decompressed;
use crate::model::code::{Code, Severity};
use crate::model::error::{Error, Result, WithPath};
use crate::model::finding::{Finding, Findings};
use crate::model::limits::{self, Quotas};
use crate::model::path::{self, Escaped};
use crate::model::record::{BaseReference, PackRecord};
use crate::snapshot::members::{Members, Store};
use crate::snapshot::options::OpenOptions;
use crate::snapshot::tree_digest;
use crate::tree::Tree;
use crate::tree::build::Builder;
use crate::tree::revise::{self, Changes};
use std::collections::HashMap;
use std::ffi::OsString;
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The archives that have been opened as parts of chains, by their paths or URLs. Snapshots that share these share
/// memory.
#[derive(Default)]
pub struct Chains {
    links: HashMap<OsString, Arc<Link>>,
}

/// One archive of a chain, and the whole tree as of that archive.
struct Link {
    base: Option<Arc<Link>>,
    /// How many archives come before it.
    depth: usize,
    tree: Arc<Tree>,
    stream: Decompressed,
    path: Option<PathBuf>,
    identity: String,
    /// The weakest of its own and its bases'.
    trust: Trust,
    /// Those about this archive, and the errors in its bases.
    findings: Findings,
    record: PackRecord,
}

/// One archive, scanned by itself.
struct Scanned {
    part: Part,
    opened: Opened,
    identity: String,
}

/// What became of looking for a base.
enum Base {
    Known(Arc<Link>),
    Scanned(Box<Scanned>),
    Unusable(Finding),
}

impl Chains {
    /// Opens `part` as the whole tree that it stands for.
    pub fn open(&mut self, part: Part, context: &Context<'_>) -> Result<Opened> {
        if let Some(link) = self.find(&part) {
            return Ok(link.to_opened(context));
        }
        let mut opened = archive::open_single(part.clone(), context)?;
        let is_in_chain = opened.record.lineage.base.is_some() || context.purpose == Purpose::Base;
        if !is_in_chain {
            return Ok(opened);
        }
        // Names are stripped once the chain has been put together.
        let as_stored = Context { strip_components: 0, ..context.clone() };
        if context.strip_components > 0 {
            opened = archive::open_single(part.clone(), &as_stored)?;
        }
        if opened.require_accepted(part.name(), context.options).is_err() {
            return Ok(opened);
        }
        let tip = Scanned::identify(part, opened, &as_stored)?;
        Ok(self.follow(tip, &as_stored)?.to_opened(context))
    }

    /// Lets go of the archives that do not belong to the chains that start with the archive at `first`.
    pub fn keep_only_from(&mut self, first: Option<&PathBuf>) {
        self.links.retain(|_, link| link.down().last().is_some_and(|lowest| lowest.path.as_ref() == first));
    }

    fn find(&self, part: &Part) -> Option<Arc<Link>> {
        self.links.get(part.location()?.as_os_str()).cloned()
    }

    /// Goes down from `tip` to an archive that is whole or is known already, and then back up.
    fn follow(&mut self, tip: Scanned, context: &Context<'_>) -> Result<Arc<Link>> {
        let name = tip.part.name().to_vec();
        let mut chain = vec![tip];
        let mut below = None;
        while let Some(wanted) = &chain[chain.len() - 1].opened.record.lineage.base {
            match self.open_base(&chain, wanted, context)? {
                Base::Scanned(base) => chain.push(*base),
                Base::Known(link) => {
                    below = Some(link);
                    break;
                }
                Base::Unusable(finding) if finding.code.refuses(context.options.salvage) => {
                    return Err(Error::refused(&name, finding));
                }
                Base::Unusable(finding) => {
                    let lowest = chain.len() - 1;
                    chain[lowest].opened.findings.push(finding);
                    break;
                }
            }
        }
        for scanned in chain.into_iter().rev() {
            let link = Arc::new(Link::new(scanned, below, context).map_err(|finding| Error::refused(&name, finding))?);
            self.links.extend(link.path.clone().map(|path| (path.into(), link.clone())));
            below = Some(link);
        }
        Ok(below.expect("the chain has its tip at least"))
    }

    /// Opens the base that the last archive of `chain` names as `wanted`.
    fn open_base(&self, chain: &[Scanned], wanted: &BaseReference, context: &Context<'_>) -> Result<Base> {
        let checkpoint = &chain[chain.len() - 1].part;
        let name = &wanted.name.0[..];
        let finding = |code: Code, what: &str| {
            let shown = Escaped(&name[..name.len().min(limits::NAME)]);
            let subject = match chain.len() {
                1 => format!("its base {shown}"),
                _ => format!("{shown}, the base of {},", Escaped(path::split(checkpoint.name()).1)),
            };
            Finding::new(code, format!("{subject} {what}"))
        };
        let unusable = |code: Code, what: &str| Ok(Base::Unusable(finding(code, what)));
        if !path::is_bare_name(name) {
            return unusable(Code::BadCheckpoint, "is not a bare file name");
        }
        if chain.len() >= limits::LAYERS {
            return Ok(Base::Unusable(too_long()));
        }
        let base_of_checkpoint = [checkpoint.name(), b": its base ", name].concat();
        let Some(blob) = checkpoint.input.blob().sibling(name).with_path(&base_of_checkpoint)? else {
            let place = if checkpoint.input.is_remote() { "beside it" } else { "a regular file in the same directory" };
            return unusable(Code::MissingBase, &format!("is missing: it must be {place}"));
        };
        let part = Part::new(blob);
        let is_same_file = |other: &Scanned| part.location().is_some_and(|own| other.part.location() == Some(own));
        if chain.iter().any(is_same_file) {
            return unusable(Code::BadBase, "leads in a circle, back to a later checkpoint");
        }
        let replaced = "is not the archive that the checkpoint was made on: it has been changed or replaced";
        if let Some(link) = self.find(&part) {
            return if link.identity == wanted.identity {
                Ok(Base::Known(link))
            } else {
                unusable(Code::BadBase, replaced)
            };
        }

        let mut opened = archive::open_single(part.clone(), context)?;
        let damage = opened.findings.iter().find(|finding| finding.code.severity() == Severity::Error);
        if let Some(damage) = damage {
            let code = if damage.code == Code::QuotaPassed { damage.code } else { Code::BadBase };
            let finding = finding(code, &format!("is refused: {damage}")).with_hint(damage.hint.as_deref().cloned());
            if opened.require_accepted(name, context.options).is_err() {
                return Ok(Base::Unusable(finding));
            }
            // Salvage serves what is sound in it, although its identity cannot be checked.
            opened.findings = opened.findings.empty_copy();
            opened.findings.push(finding);
            return Ok(Base::Scanned(Box::new(Scanned { part, opened, identity: wanted.identity.clone() })));
        }
        let base = Scanned::identify(part, opened, context)?;
        if base.identity == wanted.identity {
            Ok(Base::Scanned(Box::new(base)))
        } else {
            unusable(Code::BadBase, replaced)
        }
    }
}

/// The checkpoints among the files in `dir` that are `wanted`, each with the name of its base.
pub fn checkpoints_in(dir: &Path, wanted: impl Fn(&Path) -> bool) -> impl Iterator<Item = (PathBuf, Vec<u8>)> {
    let entries = dir.read_dir().into_iter().flatten().flatten();
    let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file())).map(|entry| entry.path());
    files.filter(move |file| wanted(file)).filter_map(|file| base_name_of(&file).map(|base| (file, base)))
}

/// The name of the base of `file`, if that is a checkpoint. Only its first member is read.
fn base_name_of(file: &Path) -> Option<Vec<u8>> {
    let options = OpenOptions { quotas: Quotas::FIRST_MEMBER, ..OpenOptions::default() };
    let context = Context::new(&options, Purpose::Read, BlockCache::new(None));
    let opened = archive::open_single(Part::open(&file.into(), &options).ok()?, &context).ok()?;
    opened.record.lineage.base.map(|base| base.name.0).filter(|name| path::is_bare_name(name))
}

fn too_long() -> Finding {
    Finding::new(Code::LimitPassed, format!("the chain of checkpoints has more than {} archives", limits::LAYERS))
}

impl Scanned {
    /// Works out the identity of `part`, unless its cached index has that. The index is then saved with it.
    fn identify(part: Part, mut opened: Opened, context: &Context<'_>) -> Result<Scanned> {
        if let Some(identity) = opened.identity_as_base.clone() {
            return Ok(Scanned { part, opened, identity });
        }
        let consolidation = opened.record.lineage.consolidates.as_ref().filter(|_| !opened.findings.has_errors());
        let identity = match consolidation {
            Some(claim) if tree_digest::of(&opened.members, &context.options.monitor)? == claim.tree => {
                claim.identity.clone()
            }
            _ => part.without_appendix().and_then(|file| digest::of(&file, "sha256:")).with_path(part.name())?,
        };
        if let Some(index) = &mut opened.unsaved_index {
            index.identity_as_base = Some(identity.clone());
            index.is_worth_saving = true;
        }
        opened.save_index();
        Ok(Scanned { part, opened, identity })
    }
}

impl Link {
    /// The link for `scanned`. If it is a checkpoint and has no `base`, salvage has given that up.
    fn new(scanned: Scanned, base: Option<Arc<Link>>, context: &Context<'_>) -> Result<Link, Finding> {
        let Opened { members, mut findings, record, locations, trust, .. } = scanned.opened;
        let trust = base.as_ref().map_or(trust, |base| trust.max(base.trust));
        let depth = base.as_ref().map_or(0, |base| base.depth + 1);
        let layer = u8::try_from(depth).map_err(|_| too_long())?;
        let mut tree = members.tree.clone();
        if record.lineage.base.is_some() {
            let previous =
                base.as_ref().map_or_else(|| Arc::new(Builder::new(0, 0).finish()), |base| base.tree.clone());
            let exceptions = record.lineage.whiteouts.clone().unwrap_or_default();
            tree = Arc::new(revise::revise(&previous, &Changes { tree: &tree, exceptions: &exceptions, layer })?);
        }
        let quotas = context.options.quotas;
        if tree.summary.members > quotas.members {
            return Err(Finding::too_many_members(quotas.members));
        }
        if tree.summary.size > quotas.size {
            return Err(Finding::too_large(quotas.size));
        }
        // The warnings about a base may be about members that are long gone.
        for finding in base.iter().flat_map(|base| base.findings.iter()) {
            if finding.code.severity() == Severity::Error {
                findings.push(finding.clone());
            }
        }
        let stream = members.streams()[0].clone();
        let path = locations.into_iter().next();
        Ok(Link { base, depth, tree, stream, path, identity: scanned.identity, trust, findings, record })
    }

    /// This link, and those below it.
    fn down(&self) -> impl Iterator<Item = &Link> {
        iter::successors(Some(self), |link| link.base.as_deref())
    }

    fn to_opened(&self, context: &Context<'_>) -> Opened {
        let mut streams: Vec<_> = self.down().map(|link| link.stream.clone()).collect();
        streams.reverse();
        let mut findings = self.findings.clone();
        let store = if self.record.lineage.base.is_some() {
            findings.push(Finding::new(Code::Checkpoint, "it is a checkpoint, which holds only a part of its tree"));
            Store::Chain(streams)
        } else {
            Store::Archive(streams.remove(0))
        };
        Opened {
            members: Members::new(self.tree.clone(), store, context.roots.clone(), Vec::new()),
            findings,
            record: self.record.clone(),
            locations: self.down().filter_map(|link| link.path.clone()).collect(),
            trust: self.trust,
            git_ignores: None,
            awaits_stripping: context.options.strip_components > 0,
            is_one_file: false,
            unsaved_index: None,
            identity_as_base: Some(self.identity.clone()),
        }
    }
}
