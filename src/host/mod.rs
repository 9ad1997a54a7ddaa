//! This machine: directory handles, atomic and temporary files, xattrs, telling one file from another, and namespaces.

pub mod accounts;
pub mod beneath;
pub mod descendants;
mod file;
mod fingerprint;
pub mod mountinfo;
pub mod namespace;
mod new_file;
pub mod overlay;
mod proc;
pub mod shadow;
mod stat;
pub mod stored;
#[allow(unsafe_code)]
pub mod sys;
pub mod temp_file;
pub mod xattr;

pub use beneath::{Beneath, Names, list, open_dir, open_dir_at, remove_tree};
pub use file::{close, data_ranges, is_on_fuse, read_at, read_regular_file, real_path, sync_directory};
pub use fingerprint::{Fingerprint, StampingFilesystem};
pub use new_file::{NewFile, is_temporary_name, temporary_name, via_temporary_name};
pub use proc::{proc_error, proc_path};
pub use stat::{FileState, file_type, may_have_holes, meta};
