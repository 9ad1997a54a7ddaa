//! Plain data, and the rules that need nothing but that data.

pub mod acl;
pub mod error;
pub mod finding;
pub mod limits;
pub mod member;
pub mod path;
pub mod record;
pub mod table;
pub mod tar_block;
