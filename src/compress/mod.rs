//! Bytes at any offset of a compressed stream. Nothing here knows what the stream holds.
//!
//! A stream is read through once, by [`scan`]. That checks the compression, and notes in a [`seek_table`] the points at
//! which decoding can start. After that, [`decompressed`] reads any range, and decodes only the segments that it needs.
//!
//! A new codec is a file in [`codec`], with an arm in each `match` there and a name and a magic in [`format`].

pub mod appendix;
pub mod cache;
pub mod carrier;
pub mod codec;
mod decoder;
pub mod decompressed;
pub mod feed;
pub mod format;
pub mod handover;
mod parked;
mod readahead;
pub mod scan;
pub mod seek_table;
pub mod segments;
pub mod spill;
pub mod stream;
pub mod zeros;
