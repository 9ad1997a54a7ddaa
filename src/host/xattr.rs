//! Extended attributes of host files.

use super::beneath::open_dir_at;
use super::proc::{proc_error, proc_path};
use crate::model::member::Xattrs;
use crate::model::path;
use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

/// Linux's limit on a value, and on the list of names.
const LARGEST: usize = 64 * 1024;

/// The attributes of `name` in `dir`, not following a link there.
pub fn read(dir: BorrowedFd<'_>, name: &[u8]) -> io::Result<Xattrs> {
    // A directory can be opened, and then needs no `/proc`.
    if let Ok(opened) = open_dir_at(dir, name) {
        return read_open(opened.as_fd());
    }
    let path = proc_path(dir).join(path::host(name));
    let list = |names: &mut [u8]| rustix::fs::llistxattr(&path, names);
    collect(list, |name, value| rustix::fs::lgetxattr(&path, name, spare_capacity(value))).map_err(proc_error)
}

/// The attributes of an open file.
pub fn read_open(file: BorrowedFd<'_>) -> io::Result<Xattrs> {
    let list = |names: &mut [u8]| rustix::fs::flistxattr(file, names);
    Ok(collect(list, |name, value| rustix::fs::fgetxattr(file, name, spare_capacity(value)))?)
}

fn collect(
    list: impl Fn(&mut [u8]) -> Result<usize, Errno>,
    get: impl Fn(&[u8], &mut Vec<u8>) -> Result<usize, Errno>,
) -> Result<Xattrs, Errno> {
    // Most files have none or few, and the kernel allocates as much room as it is offered.
    let (mut few, mut many) = ([0; 256], Vec::new());
    let names = match list(&mut few) {
        Ok(len) => &few[..len],
        Err(Errno::RANGE) => {
            many.resize(LARGEST, 0);
            let len = list(&mut many)?;
            &many[..len]
        }
        Err(Errno::OPNOTSUPP | Errno::NOSYS) => &[],
        Err(error) => return Err(error),
    };
    let mut xattrs = Xattrs::new();
    for name in names.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        let mut value = Vec::with_capacity(LARGEST);
        match get(name, &mut value) {
            Ok(_) => xattrs.push((name.to_vec(), value.clone())),
            Err(Errno::NODATA) => {}
            Err(error) => return Err(error),
        }
    }
    xattrs.sort();
    Ok(xattrs)
}
