//! Plain data, and the rules that need nothing but that data.

pub mod acl;
pub mod bytes;
pub mod code;
pub mod data_digest;
pub mod error;
pub mod finding;
pub mod hint;
pub mod image_choice;
pub mod limits;
pub mod member;
pub mod mount_error;
pub mod obstacle;
pub mod path;
pub mod preserve;
pub mod record;
pub mod remote_error;
pub mod strict;
pub mod table;
pub mod trouble;
pub mod url;
pub mod warning;
