//! Extended attributes of host files.

use crate::member::Xattrs;
use crate::path;
use rustix::io::Errno;
use std::io;
use std::os::fd::BorrowedFd;

/// Linux's limit on a value, and on the list of names.
const LARGEST: usize = 64 * 1024;

/// The attributes of `name` in `dir`, not following a link there.
pub fn read(dir: BorrowedFd<'_>, name: &[u8]) -> io::Result<Xattrs> {
    let path = super::proc_path(dir).join(path::host(name));
    let mut names = Vec::with_capacity(LARGEST);
    match rustix::fs::llistxattr(&path, rustix::buffer::spare_capacity(&mut names)) {
        Ok(_) | Err(Errno::OPNOTSUPP) => {}
        Err(error) => return Err(error.into()),
    }
    let mut xattrs = Xattrs::new();
    for name in names.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        let mut value = Vec::with_capacity(LARGEST);
        match rustix::fs::lgetxattr(&path, name, rustix::buffer::spare_capacity(&mut value)) {
            Ok(_) => xattrs.push((name.to_vec(), value.clone())),
            Err(Errno::NODATA) => {}
            Err(error) => return Err(error.into()),
        }
    }
    xattrs.sort();
    Ok(xattrs)
}
