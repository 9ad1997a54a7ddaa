//! Mounting. [`view::View`] is what a mount shows, [`fuse`] is the glue to the kernel, and [`session`] joins the two.

pub mod each_view;
mod fuse;
pub mod kernel;
mod linger;
pub mod options;
pub mod point;
pub mod prefetch;
mod read_queue;
pub mod session;
pub mod snapshot_view;
pub mod table;
pub mod unmount;
pub mod view;
