//! The walk, and the verdict that follows from it.

use super::graph::Graph;
use super::inert;
use super::verdict::Verdict;
use crate::model::member::Kind;
use crate::model::{limits, path};
use crate::tree::{Id, TOP};
use hashbrown::HashMap;
use std::borrow::Cow;

/// Where a walk is, or ended.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    At {
        /// The last member on the way.
        id: Id,
        /// How many missing names deep below it the walk has gone on.
        beyond: u32,
        /// Whether the kernel would have failed on the way here.
        broken: bool,
        hops: u32,
    },
    /// In a loop, past 40 hops, or past a link that a mount makes inert: somewhere that a `..` cannot be judged from.
    /// `inert` is set if this text went on to try one, or has to be rebased and cannot be.
    Lost {
        inert: bool,
    },
    Outside,
}

const LOST: Place = Place::Lost { inert: false };

impl Place {
    fn start(dir: Id) -> Place {
        Place::At { id: dir, beyond: 0, broken: false, hops: 0 }
    }

    /// The member that the kernel would come to.
    fn member(self) -> Option<Id> {
        match self {
            Place::At { id, broken: false, .. } => Some(id),
            _ => None,
        }
    }
}

/// A text part way walked.
struct Frame<'a> {
    link: Option<Id>,
    text: Cow<'a, [u8]>,
    walked: usize,
    place: Place,
}

/// Resolves links over one graph, remembering where each ended, so that all of a graph's links cost their total length.
#[derive(Default)]
pub struct Resolver {
    /// The absolute paths that the top had.
    roots: Vec<Vec<u8>>,
    ends: HashMap<Id, Place>,
}

impl Resolver {
    pub fn new(roots: Vec<Vec<u8>>) -> Self {
        Resolver { roots, ends: HashMap::new() }
    }

    /// What follows a root in an absolute `text`.
    fn below_root<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        // Of one root within another, the longer is the one that was meant.
        self.roots.iter().filter_map(|root| path::strip_prefix(text, root)).min_by_key(|rest| rest.len())
    }

    /// The member that `path`, taken from the top, leads to with every link followed.
    pub fn follow(&mut self, graph: &impl Graph, path: &[u8]) -> Option<Id> {
        self.walk(graph, Frame { link: None, text: path.into(), walked: 0, place: Place::start(TOP) }).member()
    }

    /// The member that `link` leads to.
    pub fn end(&mut self, graph: &impl Graph, link: Id) -> Option<Id> {
        self.place(graph, link).member()
    }

    fn place(&mut self, graph: &impl Graph, link: Id) -> Place {
        self.ends.get(&link).copied().unwrap_or_else(|| {
            let frame = self.enter(graph, link);
            self.walk(graph, frame)
        })
    }

    /// Whether the verdict on `link` is [`Verdict::Inside`].
    pub fn is_inside(&mut self, graph: &impl Graph, link: Id) -> bool {
        matches!(self.place(graph, link), Place::At { .. } | LOST) && !needs_rebasing(graph, link)
    }

    pub fn verdict(&mut self, graph: &impl Graph, link: Id) -> Verdict {
        if self.is_inside(graph, link) {
            return Verdict::Inside;
        }
        let place = self.place(graph, link);
        let inert = || inert::text(&graph.target(link), |name| graph.child(graph.parent(link), name).is_some());
        self.rebased(graph, link, place).map_or_else(|| Verdict::Outside(inert()), Verdict::Rebased)
    }

    /// A relative text for `link`, whose walk ended at `place`, that holds when folded too.
    fn rebased(&self, graph: &impl Graph, link: Id, place: Place) -> Option<Vec<u8>> {
        // The walk must have stayed inside, but need not have come to a member: the link then dangles inside.
        let Place::At { .. } = place else { return None };
        let fits = |text: &Vec<u8>| text.len() <= limits::LINK;
        let directly = || Some(direct(graph, graph.parent(link), place.member()?));
        self.climbed(graph, link).filter(fits).or_else(|| directly().filter(fits))
    }

    /// The text of `link` with a root at its start replaced by the climb to the top, wherever that leads.
    fn climbed(&self, graph: &impl Graph, link: Id) -> Option<Vec<u8>> {
        let text = graph.target(link);
        let rest = self.below_root(&text).filter(|rest| text.starts_with(b"/") && !path::folds_out(rest, 0))?;
        Some(climb(ancestry(graph, graph.parent(link)).len(), rest))
    }

    fn enter<'a>(&mut self, graph: &'a impl Graph, link: Id) -> Frame<'a> {
        // Meeting this again before it is replaced is meeting a loop.
        self.ends.insert(link, LOST);
        let text = graph.target(link);
        let (walked, place) = match text.first() {
            Some(b'/') => {
                self.below_root(&text).map_or((0, Place::Outside), |rest| (text.len() - rest.len(), Place::start(TOP)))
            }
            Some(_) => (0, Place::start(graph.parent(link))),
            None => (0, Place::Outside),
        };
        Frame { link: Some(link), text, walked, place }
    }

    fn walk<'a>(&mut self, graph: &'a impl Graph, mut frame: Frame<'a>) -> Place {
        let mut waiting = Vec::new();
        loop {
            let rest = &frame.text[frame.walked..];
            if !rest.is_empty() && frame.place != Place::Outside {
                let (name, after) = path::first(rest);
                let next = step(graph, frame.place, name);
                frame.walked = frame.text.len() - after.len();
                frame.place = match next {
                    Ok(place) => place,
                    Err(link) if self.ends.contains_key(&link) => self.through(frame.place, link),
                    Err(link) => {
                        let inner = self.enter(graph, link);
                        waiting.push(std::mem::replace(&mut frame, inner));
                        continue;
                    }
                };
                continue;
            }
            // A slash at the end asks for a directory, as a `.` there would.
            let end =
                if frame.text.ends_with(b"/") { step(graph, frame.place, b".").unwrap_or(LOST) } else { frame.place };
            let Some(link) = frame.link else { return end };
            let end = match end {
                Place::At { hops: limits::HOPS.., .. } => LOST,
                Place::At { .. } if needs_rebasing(graph, link) && self.rebased(graph, link, end).is_none() => {
                    Place::Lost { inert: true }
                }
                Place::At { id, beyond, broken, hops } => Place::At { id, beyond, broken, hops: hops + 1 },
                other => other,
            };
            self.ends.insert(link, end);
            let Some(outer) = waiting.pop() else { return end };
            frame = outer;
            frame.place = self.through(frame.place, link);
        }
    }

    /// Where a walk that was at `from` is after `link`, whose own walk is over or under way.
    fn through(&self, from: Place, link: Id) -> Place {
        match (from, self.ends[&link]) {
            (_, Place::Outside) => Place::Outside,
            (Place::At { broken: was_broken, hops: before, .. }, Place::At { id, beyond, broken, hops })
                if before + hops <= limits::HOPS =>
            {
                Place::At { id, beyond, broken: broken || was_broken, hops: before + hops }
            }
            _ => LOST,
        }
    }
}

/// Whether the text of `link` would mean something else under another root, or to a resolver that folds it.
fn needs_rebasing(graph: &impl Graph, link: Id) -> bool {
    let text = graph.target(link);
    text.starts_with(b"/")
        || (path::folds_out(&text, 0) && path::folds_out(&text, ancestry(graph, graph.parent(link)).len()))
}

/// Takes one component. The error is a link that has to be followed.
fn step(graph: &impl Graph, place: Place, name: &[u8]) -> Result<Place, Id> {
    let Place::At { id, beyond, broken, hops } = place else {
        return Ok(if place == LOST && name == b".." { Place::Lost { inert: true } } else { place });
    };
    let broken = broken || graph.kind(id) != Kind::Dir;
    let (id, beyond, broken) = match name {
        b"" | b"." => (id, beyond, broken),
        b".." if beyond > 0 => (id, beyond - 1, broken),
        b".." if id == TOP => return Ok(Place::Outside),
        b".." => (graph.parent(id), 0, broken),
        _ => match if beyond == 0 { graph.child(id, name) } else { None } {
            Some(link) if graph.kind(link) == Kind::Symlink => return Err(link),
            Some(child) => (child, 0, broken),
            None => (id, beyond + 1, true),
        },
    };
    Ok(Place::At { id, beyond, broken, hops })
}

/// `id` and the directories above it, without the top, from there up.
fn ancestry(graph: &impl Graph, id: Id) -> Vec<Id> {
    std::iter::successors(Some(id), |&id| Some(graph.parent(id))).take_while(|&id| id != TOP).collect()
}

/// `rest`, after climbing `levels` directories.
fn climb(levels: usize, rest: &[u8]) -> Vec<u8> {
    let mut text = vec![&b".."[..]; levels].join(&b'/');
    if !rest.is_empty() {
        path::push(&mut text, rest);
    }
    if text.is_empty() { b".".to_vec() } else { text }
}

/// The shortest path from the directory `from` to `to`, through no link.
fn direct(graph: &impl Graph, from: Id, to: Id) -> Vec<u8> {
    let mut up = ancestry(graph, from);
    let mut down = ancestry(graph, to);
    while !up.is_empty() && up.last() == down.last() {
        up.pop();
        down.pop();
    }
    climb(up.len(), &down.iter().rev().map(|&id| graph.name(id)).collect::<Vec<_>>().join(&b'/'))
}
