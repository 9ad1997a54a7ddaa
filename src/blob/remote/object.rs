//! An object on a server as a [`Blob`].

use super::cache::{BLOCK, Cache};
use super::client::{self, Response};
use super::fetch::{Fetcher, Transfers};
use super::origin::Origin;
use super::readahead::{REQUEST, Readahead};
use super::retry::{Background, Retry};
use super::version::{self, Probed, Version};
use super::workers::Urgency;
use crate::blob::file::FileBlob;
use crate::blob::identity::Identity;
use crate::blob::spool::spool;
use crate::blob::store::Requester;
use crate::blob::{Advice, Blob};
use crate::model::bytes::{chunks, merge_ranges};
use crate::model::remote_error::RemoteError;
use parking_lot::Mutex;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The end of an object comes with the first request. That is all of a small checkpoint, and the start of any index.
const TAIL: u64 = 2 * BLOCK;
/// The most blocks that one piece of advice has fetched at once. Readahead takes over from there.
const MOST_ADVISED: u64 = 4 * REQUEST;

/// Opens the version that `origin` has now.
pub fn open(origin: Arc<dyn Origin>, fetcher: Arc<Fetcher>, requester: Requester) -> io::Result<Arc<dyn Blob>> {
    let place = Place { origin, fetcher, requester };
    let for_thread = place.clone();
    let open_there = move || {
        let retry = Retry::for_first_contact(for_thread.fetcher.timeout);
        retry.run(|_| match version::probe(&*for_thread.origin, TAIL)? {
            Probed::Ranged(version, tail) => Ok(Ok(RangedObject::open(for_thread.clone(), version, &tail))),
            Probed::Whole(response) => CopiedObject::open(for_thread.clone(), response),
        })
    };
    place.requester.monitor.expect("connecting", 0);
    Background::start(open_there)?.wait(&place.requester.monitor)?
}

/// Where an object is, and how it is got at.
#[derive(Clone)]
struct Place {
    origin: Arc<dyn Origin>,
    fetcher: Arc<Fetcher>,
    requester: Requester,
}

impl Place {
    fn sibling(&self, name: &[u8]) -> io::Result<Option<Arc<dyn Blob>>> {
        let Some(origin) = self.origin.sibling(name) else { return Ok(None) };
        match open(origin, self.fetcher.clone(), self.requester.clone()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }
}

/// An object that is fetched by range, as it is read.
struct RangedObject {
    place: Place,
    transfers: Arc<Transfers>,
    /// Its number in the cache.
    number: u64,
    identity: Identity,
    readahead: Mutex<Readahead>,
}

impl RangedObject {
    /// The object in `version`, which ends in the bytes of `tail`.
    fn open(place: Place, version: Version, tail: &[u8]) -> Arc<dyn Blob> {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
        let number = NEXT_NUMBER.fetch_add(1, Relaxed);
        let tail_start = version.size - tail.len() as u64;
        let first_whole = tail_start.next_multiple_of(BLOCK);
        let whole_blocks = tail.get((first_whole - tail_start) as usize..).unwrap_or_default().chunks(BLOCK as usize);
        for (block, bytes) in (first_whole / BLOCK..).zip(whole_blocks) {
            place.fetcher.cache.lock().insert((number, block)).outcome.get_or_init(|| Ok(bytes.to_vec()));
        }
        // A version that is made of a time and a size can come back with other bytes, as after `cp -p`.
        let described = format!("{} {}", version.describe(), blake3::hash(tail));
        let identity = Identity::new(place.origin.location()).with_version(described);
        let transfers = Arc::new(Transfers::new(place.origin.clone(), version, &place.fetcher));
        Arc::new(RangedObject { place, transfers, number, identity, readahead: Mutex::default() })
    }

    /// Asks for what is lacking of the blocks `wanted`, and of those that are likely to be wanted next.
    fn want(&self, cache: &mut Cache, wanted: Range<u64>) -> io::Result<()> {
        let wanted = wanted.start..wanted.end.min(wanted.start + MOST_ADVISED.min(cache.window()));
        let was_lacking = self.request(cache, wanted.clone(), Urgency::Awaited)?;
        for blocks in self.readahead.lock().after(wanted, cache.window(), was_lacking) {
            self.request(cache, blocks, Urgency::Ahead)?;
        }
        Ok(())
    }

    /// Starts requests for those of `blocks` that have neither come nor been asked for. Returns whether there were any.
    fn request(&self, cache: &mut Cache, blocks: Range<u64>, urgency: Urgency) -> io::Result<bool> {
        let blocks = blocks.start..blocks.end.min(self.size().div_ceil(BLOCK));
        let lacking = blocks.filter(|&block| cache.get((self.number, block)).is_none());
        let runs = merge_ranges(lacking.map(|block| block..block + 1));
        for run in &runs {
            for (first, count) in chunks(run.clone(), REQUEST as usize) {
                let keys = (first..first + count as u64).map(|block| (self.number, block));
                let slots: Vec<_> = keys.clone().map(|key| Arc::downgrade(&cache.insert(key))).collect();
                let transfers = Arc::downgrade(&self.transfers);
                let fetch = move || {
                    if let Some(transfers) = transfers.upgrade() {
                        transfers.fetch(first, &slots);
                    }
                };
                self.place
                    .fetcher
                    .workers
                    .run(urgency, fetch)
                    .inspect_err(|_| keys.for_each(|key| cache.remove(key)))?;
            }
        }
        Ok(!runs.is_empty())
    }
}

/// The blocks that hold a `range` of bytes.
fn blocks_of(range: &Range<u64>) -> Range<u64> {
    if range.is_empty() { 0..0 } else { range.start / BLOCK..range.end.div_ceil(BLOCK) }
}

impl Blob for RangedObject {
    fn name(&self) -> &[u8] {
        self.place.origin.name().as_bytes()
    }

    fn size(&self) -> u64 {
        self.transfers.version.size
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let blocks = blocks_of(&(offset..self.size().min(offset + buffer.len() as u64)));
        if blocks.is_empty() {
            return Ok(0);
        }
        let slot = loop {
            let mut cache = self.place.fetcher.cache.lock();
            self.want(&mut cache, blocks.clone())?;
            // It is there, unless its request has failed in this very moment.
            if let Some(slot) = cache.read((self.number, blocks.start)) {
                break slot;
            }
        };
        let block = self.transfers.wait(&slot, &self.place.requester.monitor)?;
        (&block[(offset % BLOCK) as usize..]).read(buffer)
    }

    fn identity(&self) -> Option<Identity> {
        Some(self.identity.clone())
    }

    fn url(&self) -> Option<&str> {
        Some(self.place.origin.url())
    }

    /// If no request can be started, the read that follows says so.
    fn advise(&self, advice: Advice<'_>) {
        let mut cache = self.place.fetcher.cache.lock();
        match advice {
            Advice::Soon(range) if range.is_empty() => {}
            Advice::Soon(range) => drop(self.want(&mut cache, blocks_of(&range))),
            Advice::Plan(ranges) => {
                let mut readahead = self.readahead.lock();
                readahead.set_plan(ranges.iter().map(blocks_of));
                for blocks in readahead.planned_from(0, cache.window()) {
                    let _ = self.request(&mut cache, blocks, Urgency::Ahead);
                }
            }
            Advice::Discard(range) => blocks_of(&range).for_each(|block| cache.remove((self.number, block))),
        }
    }

    fn sibling(&self, name: &[u8]) -> io::Result<Option<Arc<dyn Blob>>> {
        self.place.sibling(name)
    }
}

/// An object from a server that has no ranges. It has been read once, like a pipe.
struct CopiedObject {
    place: Place,
    copy: FileBlob,
}

impl CopiedObject {
    /// Copies the body of `response`. The outer error is the server's, and the inner one this machine's.
    fn open(place: Place, response: Response) -> Result<io::Result<Arc<dyn Blob>>, RemoteError> {
        let Requester { monitor, most_copied } = &place.requester;
        let mut body = ExplainedBody(response.into_body().into_reader());
        let file = match spool(&mut body, *most_copied, monitor, |_| true) {
            Ok(Some(file)) => file,
            Ok(None) => return Err(RemoteError::Unusable("the object is longer than the size quota".into())),
            Err(error) => return RemoteError::of(&error).cloned().map_or(Ok(Err(error)), Err),
        };
        let copy = FileBlob::temporary(file, place.origin.name().as_bytes());
        Ok(copy.map(|copy| Arc::new(CopiedObject { place, copy }) as Arc<dyn Blob>))
    }
}

/// The body of an answer, whose errors can be told from those of a disk.
struct ExplainedBody<R>(R);

impl<R: Read> Read for ExplainedBody<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.0.read(buffer).map_err(client::explain_read)?)
    }
}

impl Blob for CopiedObject {
    fn name(&self) -> &[u8] {
        self.copy.name()
    }

    fn size(&self) -> u64 {
        self.copy.size()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.copy.read_at(buffer, offset)
    }

    fn url(&self) -> Option<&str> {
        Some(self.place.origin.url())
    }

    fn sibling(&self, name: &[u8]) -> io::Result<Option<Arc<dyn Blob>>> {
        self.place.sibling(name)
    }
}
