//! The tar format alone: one scanner, one writer.

mod acl_text;
pub mod block;
mod header;
pub mod not_tar;
mod parse_error;
mod pax;
pub mod plain;
pub mod scan;
mod scouts;
mod sparse;
pub mod write;
mod xattr_records;
