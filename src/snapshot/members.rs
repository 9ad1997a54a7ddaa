//! The members of a snapshot: their tree, where their bytes are, and where their links lead.

use super::roots::Roots;
use crate::compress::decompressed::Decompressed;
use crate::index::file_cache::{FileCache, Origin, Unchanged};
use crate::model::error::{Error, Result};
use crate::model::finding::Finding;
use crate::model::member::Kind;
use crate::model::path;
use crate::model::warning::Warning;
use crate::tree::links::{self, Resolver, Verdict};
use crate::tree::{Id, Tree};
use parking_lot::Mutex;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Where the bytes of files are.
pub enum Store {
    Archive(Decompressed),
    /// A stream for each layer. The layers of an image are themselves files of their `holder`.
    Layers {
        streams: Vec<Decompressed>,
        holder: Option<Arc<Members>>,
    },
    /// A stream for each archive of a chain, from the whole one up to the checkpoint that was opened.
    Chain(Vec<Decompressed>),
    Directory(Box<LiveDirectory>),
    /// The streams of an archived snapshot, and the upper directory of an overlay that has changed it.
    Overlay {
        streams: Vec<Decompressed>,
        upper: OwnedFd,
    },
}

/// A directory of this machine.
pub struct LiveDirectory {
    pub top: OwnedFd,
    pub cache: Option<FileCache>,
    /// For each id, whether the cache knew the file in the state in which it was captured.
    pub unchanged: Vec<Option<Unchanged>>,
}

pub struct Members {
    pub tree: Arc<Tree>,
    pub store: Store,
    pub roots: Roots,
    /// What could not be captured of a directory.
    pub unreadable: Vec<Warning>,
    /// A number that tells these from all other members in the process.
    pub serial: u64,
    resolver: Mutex<Resolver>,
}

impl Members {
    /// If `tree` is a root filesystem and `roots` have none given, `/` becomes a root too.
    pub fn new(tree: Arc<Tree>, store: Store, roots: Roots, unreadable: Vec<Warning>) -> Members {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        let roots = roots.inferred_for(&tree);
        let resolver = Mutex::new(Resolver::new(roots.all()));
        Members { tree, store, roots, unreadable, serial: NEXT_SERIAL.fetch_add(1, Relaxed), resolver }
    }

    /// The same files in another `tree`, which was made from their own.
    pub fn with_tree(mut self, tree: Tree, roots: Roots) -> Members {
        if let Store::Directory(directory) = &mut self.store {
            // Those were the ids of the old tree.
            directory.unchanged.clear();
        }
        Members::new(Arc::new(tree), self.store, roots, self.unreadable)
    }

    /// The stream of the archive or of each layer. A directory has none.
    pub fn streams(&self) -> &[Decompressed] {
        match &self.store {
            Store::Archive(stream) => std::slice::from_ref(stream),
            Store::Layers { streams, .. } | Store::Chain(streams) | Store::Overlay { streams, .. } => streams,
            Store::Directory(_) => &[],
        }
    }

    /// The stream that holds `id`, unless that is a file of this machine.
    pub fn stream_of(&self, id: Id) -> Option<&Decompressed> {
        let node = self.tree.node(id);
        self.streams().get(usize::from(node.source)).filter(|_| !node.is_upper())
    }

    /// The directory that holds the members which no stream does.
    pub fn live_top(&self) -> Option<BorrowedFd<'_>> {
        match &self.store {
            Store::Directory(directory) => Some(directory.top.as_fd()),
            Store::Overlay { upper, .. } => Some(upper.as_fd()),
            _ => None,
        }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.store, Store::Directory(_))
    }

    pub fn is_remote(&self) -> bool {
        let has_remote_holder = matches!(&self.store, Store::Layers { holder: Some(holder), .. } if holder.is_remote());
        has_remote_holder || self.streams().iter().any(Decompressed::is_remote)
    }

    pub fn file_cache(&self) -> Option<&FileCache> {
        match &self.store {
            Store::Directory(directory) => directory.cache.as_ref(),
            _ => None,
        }
    }

    /// The cache that knows the live file `id` as it was captured, and the file's place in that.
    pub fn unchanged(&self, id: Id) -> Option<(&FileCache, Unchanged)> {
        let Store::Directory(directory) = &self.store else { return None };
        directory.cache.as_ref().zip(*directory.unchanged.get(id as usize)?)
    }

    /// Where the bytes of `id` are stored, if it is a file in an archive.
    pub fn origin(&self, id: Id) -> Option<Origin> {
        let node = self.tree.node(id);
        let stream = self.stream_of(id).filter(|_| node.kind() == Kind::File)?;
        Some(Origin { archive: stream.key, offset: node.data })
    }

    /// The layer that `id` came from, where there are layers.
    pub fn layer_of(&self, id: Id) -> Option<usize> {
        matches!(self.store, Store::Layers { .. }).then(|| self.tree.node(id).layer.into())
    }

    /// Makes the spill file of every stream that they are read through. Returns how many bytes may have to go there.
    pub fn create_spill_files(&self) -> io::Result<u64> {
        let mut needed = 0;
        for stream in self.streams() {
            needed += stream.create_spill_file()?;
        }
        if let Store::Layers { holder: Some(holder), .. } = &self.store {
            needed += holder.create_spill_files()?;
        }
        Ok(needed)
    }

    pub fn verdict(&self, link: Id) -> Verdict {
        self.resolver.lock().verdict(&*self.tree, link)
    }

    /// The member at `path`, with every link on the way followed inside the snapshot.
    pub fn follow(&self, path: &[u8]) -> Option<Id> {
        self.resolver.lock().follow(&*self.tree, path)
    }

    /// The same, if that member is a regular file.
    pub fn follow_to_file(&self, path: &[u8]) -> Option<Id> {
        self.follow(path).filter(|&id| self.tree.node(id).kind() == Kind::File)
    }

    /// The member that a user means by `path`, with every link followed. An absolute path may start with a root.
    pub fn resolve(&self, path: &[u8]) -> Result<Id> {
        let roots = if path.starts_with(b"/") { self.roots.all() } else { Vec::new() };
        let below_root = roots.iter().find_map(|root| self.follow(path::strip_prefix(path, root)?));
        below_root.or_else(|| self.follow(path)).ok_or_else(|| self.why_unresolved(path))
    }

    fn why_unresolved(&self, path: &[u8]) -> Error {
        let mut prefix = Vec::new();
        for name in path::components(path) {
            let member = self.follow(&prefix).and_then(|dir| self.tree.child(dir, name));
            path::push(&mut prefix, name);
            if let Some(link) = member
                && self.tree.node(link).kind() == Kind::Symlink
                && self.follow(&prefix).is_none()
            {
                return Error::BrokenLink {
                    link: prefix,
                    target: self.tree.target(link).to_vec(),
                    leads_outside: matches!(self.verdict(link), Verdict::Outside(_)),
                    suggested_root: self.suggested_root(),
                };
            }
        }
        Error::NoMatch(path.to_vec())
    }

    /// A root that would make absolute links resolve, if none is known.
    pub fn suggested_root(&self) -> Option<Vec<u8>> {
        if self.roots.given.is_some() {
            return None;
        }
        links::suggest_root(&self.tree).filter(|root| !self.roots.all().contains(root))
    }

    pub fn link_findings(&self) -> Vec<Finding> {
        let mut resolver = self.resolver.lock();
        let judge = |link: Id| {
            let finding = links::judge_link(&mut resolver, &*self.tree, link)?;
            let placed = finding.with_member(&self.tree.path(link)).with_offset(self.tree.node(link).offset());
            Some(Finding { layer: self.layer_of(link), ..placed })
        };
        links::doubtful_links(&self.tree).into_iter().filter_map(judge).collect()
    }
}
