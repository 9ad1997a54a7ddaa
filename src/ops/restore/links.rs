//! Judging links against what the destination will really hold: the members to write, laid over what is there.

use super::plan::Plan;
use super::report::Action;
use crate::host::{self, Beneath};
use crate::model::error::{Error, Result};
use crate::model::hint::Hint;
use crate::model::member::Kind;
use crate::model::path;
use crate::model::warning::{Warning, WarningCode};
use crate::tree::links::{self, Graph, OutsideLinks, Resolver, Verdict};
use crate::tree::{Id, TOP};
use hashbrown::HashMap;
use rustix::fs::AtFlags;
use rustix::io::Errno;
use std::borrow::Cow;
use std::cell::RefCell;

/// Gives links their texts, and takes those that would lead outside out of the plan.
pub fn judge(plan: &mut Plan<'_>) -> Result<()> {
    let snapshot = plan.snapshot;
    let options = plan.options;
    let keeps = options.outside_links.map_or(options.preserve.links, |how| how == OutsideLinks::Keep);
    let is_root = |root: &[u8]| host::real_path(path::host(root)).is_ok_and(|root| root == plan.dest.real);
    let is_in_its_place = is_root(b"/") || snapshot.roots().given.as_deref().is_some_and(is_root);
    let mut beneath = plan.dest.top.map(Beneath::new);
    let mut stays_as_stored = |link: Id| {
        let path = plan.path(link);
        let text = snapshot.entry(link).target();
        let is_there = |beneath: &mut Beneath<'_>| {
            let found =
                beneath.parent(&path).and_then(|(dir, name)| Ok(rustix::fs::readlinkat(dir, name, Vec::new())?));
            found.is_ok_and(|found| found.as_bytes() == text)
        };
        (is_in_its_place && text.starts_with(b"/"))
            || (plan.found_alike(link).is_some() && beneath.as_mut().is_some_and(is_there))
    };
    let mut links: Vec<Id> =
        plan.written().filter(|&id| snapshot.entry(id).kind() == Kind::Symlink && !stays_as_stored(id)).collect();
    let mut outside = Vec::new();
    for &link in &links {
        match snapshot.entry(link).verdict() {
            Verdict::Rebased(text) if !options.preserve.links => {
                plan.warnings.push(Warning::rebased(&snapshot.path_of(link), snapshot.entry(link).target(), &text));
                plan.rebased.insert(link, text);
            }
            // An absolute one may yet lead into the destination, if that is where the snapshot was taken.
            Verdict::Outside(_) if !snapshot.entry(link).target().starts_with(b"/") => outside.push(link),
            _ => {}
        }
    }
    if keeps {
        return Ok(());
    }
    let given = std::path::absolute(plan.dest.given).ok();
    let roots: Vec<_> =
        given.as_deref().into_iter().chain([plan.dest.real]).map(|root| path::bytes(root).to_vec()).collect();
    let top = plan.dest.top.filter(|_| plan.action(TOP) == Some(Action::Merge));
    // Leaving a link out uncovers whatever has its name, which others may lead through; so go round until none is left
    // out.
    loop {
        for link in outside {
            let path = snapshot.path_of(link);
            let cause = format!("{} the destination", links::outside_link(snapshot.graph(), link));
            let warning = match options.outside_links {
                Some(OutsideLinks::Fail) => return Err(Error::CannotRestoreLink { link: path, cause }),
                Some(_) => Warning::note(&path, WarningCode::OutsideLink, format!("left out: {cause}")),
                None => Warning::exception(&path, WarningCode::OutsideLink, format!("left out: {cause}"))
                    .with_hint(Hint::KeepOutsideLinks),
            };
            plan.leave_out(link, warning);
        }
        links.retain(|&link| plan.writes(link));
        let graph = Destination {
            plan,
            beneath: RefCell::new(top.map(Beneath::new)),
            found: RefCell::default(),
            // What is about to be removed counts as missing.
            looked_up: RefCell::new(plan.extras.iter().map(|extra| (extra.path.clone(), None)).collect()),
        };
        let mut resolver = Resolver::new(roots.clone());
        outside = links
            .iter()
            .copied()
            .filter(|&link| matches!(resolver.verdict(&graph, link), Verdict::Outside(_)))
            .collect();
        if outside.is_empty() {
            return Ok(());
        }
    }
}

/// Something in the destination that the restore leaves in place.
struct Found {
    parent: Id,
    path: Vec<u8>,
    kind: Kind,
    target: Vec<u8>,
}

/// Members have their own ids, and what is found in the destination is numbered on from there.
struct Destination<'a> {
    plan: &'a Plan<'a>,
    beneath: RefCell<Option<Beneath<'a>>>,
    found: RefCell<Vec<Found>>,
    looked_up: RefCell<HashMap<Vec<u8>, Option<Id>>>,
}

impl Destination<'_> {
    /// `of_found` for something that was found, or `None` for a member.
    fn found<T>(&self, id: Id, of_found: impl FnOnce(&Found) -> T) -> Option<T> {
        (id as usize).checked_sub(self.plan.snapshot.id_count()).map(|number| of_found(&self.found.borrow()[number]))
    }

    fn look_up(&self, dir: Id, path: Vec<u8>) -> Option<Id> {
        let snapshot = self.plan.snapshot;
        let examined = self.beneath.borrow_mut().as_mut()?.parent(&path).and_then(|(handle, name)| {
            let kind = host::meta(&rustix::fs::statat(handle, name, AtFlags::SYMLINK_NOFOLLOW)?).kind;
            Ok((
                kind,
                if kind == Kind::Symlink {
                    rustix::fs::readlinkat(handle, name, Vec::new())?.into_bytes()
                } else {
                    Vec::new()
                },
            ))
        });
        let (kind, target) = match examined {
            Ok(examined) => examined,
            Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::NAMETOOLONG)) => {
                return None;
            }
            // What cannot be seen cannot be vouched for, and an empty link leads outside.
            Err(_) => (Kind::Symlink, Vec::new()),
        };
        let mut found = self.found.borrow_mut();
        found.push(Found { parent: dir, path, kind, target });
        Some((snapshot.id_count() + found.len() - 1) as Id)
    }
}

impl Graph for Destination<'_> {
    fn child(&self, dir: Id, name: &[u8]) -> Option<Id> {
        let is_there = self.found(dir, |found| found.kind == Kind::Dir);
        if is_there.is_none() {
            let member = self.plan.snapshot.entry(dir).child_id(name);
            if let Some(id) = member.filter(|&id| self.plan.writes(id) || self.plan.action(id) == Some(Action::Merge)) {
                return Some(id);
            }
        }
        if !is_there.unwrap_or_else(|| self.plan.action(dir) == Some(Action::Merge)) {
            return None;
        }
        let path = path::join(
            &self.found(dir, |found| found.path.clone()).unwrap_or_else(|| self.plan.snapshot.path_of(dir)),
            name,
        );
        *self.looked_up.borrow_mut().entry(path).or_insert_with_key(|path| self.look_up(dir, path.clone()))
    }

    fn parent(&self, id: Id) -> Id {
        self.found(id, |found| found.parent).unwrap_or_else(|| self.plan.snapshot.graph().parent(id))
    }

    fn kind(&self, id: Id) -> Kind {
        self.found(id, |found| found.kind).unwrap_or_else(|| self.plan.snapshot.graph().kind(id))
    }

    fn name(&self, id: Id) -> Cow<'_, [u8]> {
        self.found(id, |found| path::split(&found.path).1.to_vec().into())
            .unwrap_or_else(|| self.plan.snapshot.entry(id).name().into())
    }

    fn target(&self, link: Id) -> Cow<'_, [u8]> {
        self.found(link, |found| found.target.clone().into()).unwrap_or_else(|| self.plan.target(link).into())
    }
}
