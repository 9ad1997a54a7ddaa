//! The tar format alone: one scanner, one writer.

mod acl_text;
mod header;
pub mod not_tar;
mod parse_error;
mod pax;
pub mod scan;
mod sparse;
pub mod write;
mod xattr_records;
