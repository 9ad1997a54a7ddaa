//! Mounts an archive from Rust, lists its top through the kernel, and unmounts it.
//!
//! ```sh
//! cargo run --no-default-features --features mount --example mount -- snapshot.tar.zst m
//! ```

use std::error::Error;
use tarview::{MountOptions, OpenOptions, Snapshot};

fn main() -> Result<(), Box<dyn Error>> {
    tarview::enable_prefetch();
    let arguments: Vec<_> = std::env::args_os().collect();
    let [_, archive, dir] = &arguments[..] else { return Err("give an archive and a directory".into()) };

    let snapshot = Snapshot::open(archive, &OpenOptions::default())?;
    let mount = tarview::mount(snapshot, dir, &MountOptions::default())?;
    for entry in std::fs::read_dir(mount.path())? {
        let entry = entry?;
        println!("{:>10} {:?}", entry.metadata()?.len(), entry.file_name());
    }
    mount.unmount()?;
    Ok(())
}
