//! gzip (RFC 1952). The pieces of a pack, and members that state their length, are decoded on all cores.
//! Any other gzip is decoded in order, while a second thread searches it for seek points.

mod cells;
mod inflater;
mod members;
pub mod pieces;
mod prime;
mod search;

use crate::blob::input::Input;
use crate::compress::appendix;
use crate::compress::decoder::{BLOCK, Decoder};
use crate::compress::feed::{Feed, Job, OpenDecoder};
use crate::compress::format::Codec;
use crate::compress::seek_table::{Check, SeekPoint, SeekTableBuilder};
use crate::work::parallel::{self, Outlet};
use cells::Cells;
use members::{Entry, Members};
use pieces::{FlushedPiece, PieceTable};
use search::{Checkpoint, Finder};
use std::{io, iter, mem};

/// How much of a segment is decoded before its turn: the whole of any that `pack` or `bgzip` wrote.
const MOST_AHEAD: usize = 4 << 20;
/// The extra field in which each member of a pack of format 1 gives its whole length, as four bytes.
const LENGTH_FIELD: [u8; 2] = *b"TV";

/// The compressed and decoded length of the member at `offset`, if it is ours or bgzip's and all there.
fn stated_lengths(input: &Input, offset: u64) -> io::Result<Option<(u64, u64)>> {
    let len = match input.peek(offset, 20)?[..] {
        [0x1f, 0x8b, 8, 4, _, _, _, _, _, _, 6, 0, b'B', b'C', 2, 0, low, high, ..] => {
            u64::from(u16::from_le_bytes([low, high])) + 1
        }
        [0x1f, 0x8b, 8, 4, _, _, _, _, _, _, 8, 0, one, two, 4, 0, a, b, c, d] if [one, two] == LENGTH_FIELD => {
            u32::from_le_bytes([a, b, c, d]).into()
        }
        _ => return Ok(None),
    };
    if len < 20 || offset + len > input.len() {
        return Ok(None);
    }
    Ok(Some((len, u32::from_le_bytes(input.read_array(offset + len - 4)?).into())))
}

/// The members from `offset` on that state their lengths, as many as make a segment.
fn next_job(input: &Input, offset: &mut u64) -> io::Result<Option<Job>> {
    let from = *offset;
    let mut len = 0;
    while len < SeekTableBuilder::SPACING
        && let Some((stored, decoded)) = stated_lengths(input, *offset)?
    {
        *offset += stored;
        len += decoded;
    }
    Ok((*offset > from).then(|| Job { point: SeekPoint::new(from..*offset, 0), len: Some(len), has_checksum: true }))
}

pub fn open(input: &Input, point: &SeekPoint, window: &[u8]) -> io::Result<Box<dyn Decoder>> {
    match point.check {
        Check::Stated(checksum) => Ok(Box::new(FlushedPiece::open(input, point, checksum))),
        _ => Ok(Box::new(Members::open(input, point, window)?)),
    }
}

pub fn is_sound_point(point: &SeekPoint) -> bool {
    let Entry { bit, lead } = Entry::from_parameters(point.parameters);
    bit <= prime::STORED && lead <= inflater::WINDOW
}

pub fn scan(feed: &mut Feed<'_>) -> io::Result<u64> {
    let input = feed.input;
    let open_without_window: OpenDecoder = |input, point| open(input, point, &[]);
    if let Some(table) = PieceTable::read(&appendix::leave_out(input, Codec::Gzip)?)? {
        feed.decode_all(table.jobs().map(Ok), open_without_window, MOST_AHEAD)?;
        return Ok(input.len());
    }
    let mut offset = 0;
    if stated_lengths(input, 0)?.is_some() {
        let jobs = iter::from_fn(|| next_job(input, &mut offset).transpose());
        feed.decode_all(jobs, open_without_window, MOST_AHEAD)?;
    }
    if Codec::at(input, offset)? != Some(Codec::Gzip) {
        return Ok(offset);
    }
    if !feed.options.searches_for_seek_points {
        return scan_in_order(feed, offset, None);
    }
    let finder = Finder::new(input);
    let mut cells = Cells::starting_at(feed.output_len);
    let decode = |send: Outlet<'_, Checkpoint>| {
        scan_in_order(feed, offset, Some(Searching { finder: &finder, cells: &mut cells, send }))
    };
    let (end, searched) = parallel::pipe(8, decode, |checkpoints| finder.search(checkpoints))?;
    searched?;
    feed.table.merge(finder.into_found());
    feed.table.cell_checksums = cells.finish();
    end
}

/// What the scan does for the search.
struct Searching<'a> {
    finder: &'a Finder<'a>,
    cells: &'a mut Cells,
    send: Outlet<'a, Checkpoint>,
}

/// Decodes the members from `offset` on. Returns the offset at which the last one ends.
fn scan_in_order(feed: &mut Feed<'_>, offset: u64, mut searching: Option<Searching<'_>>) -> io::Result<u64> {
    let first_point = SeekPoint::new(offset..u64::MAX, 0);
    let mut members = Members::open(feed.input, &first_point, &[])?;
    feed.add_seek_point(first_point, &[])?;
    let mut last_try = feed.output_len;
    let mut output = feed.buffers.take(0);
    loop {
        if let Err(error) = members.step() {
            feed.push(output)?;
            return Err(error);
        }
        output.extend_from_slice(members.output());
        if let Some(searching) = &mut searching {
            searching.cells.update(members.output());
        }
        if output.len() < BLOCK && !members.between_members {
            continue;
        }
        feed.push(mem::replace(&mut output, feed.buffers.take(0)))?;
        let offset = members.reader.position();
        feed.report_progress(offset)?;

        if members.between_members {
            feed.mark_sound(offset);
            if Codec::at(feed.input, offset)? != Some(Codec::Gzip) {
                return Ok(offset);
            }
            if feed.table.is_due(feed.output_len) {
                feed.add_seek_point(SeekPoint::new(offset..u64::MAX, 0), &[])?;
                last_try = feed.output_len;
                if let Some(searching) = &mut searching {
                    searching.cells.end_cell();
                }
            }
        } else if let Some(Searching { finder, cells, send }) = &mut searching
            && feed.output_len - last_try >= SeekTableBuilder::SPACING
        {
            last_try = feed.output_len;
            if let Some(checkpoint) = finder.checkpoint(&mut members.inflater, offset, last_try, cells.current()) {
                // If the search has failed, the scan reports that when it ends.
                send(checkpoint);
            }
        }
    }
}
