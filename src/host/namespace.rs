//! A mount table of this process's own, in which an ordinary user may mount too.
//!
//! Such a user gets a user namespace with it, and keeps the same ids there. As `user_namespaces(7)` describes, the
//! process then has every capability over that namespace, and loses them when it runs another program.

use super::sys;
use rustix::mount::MountPropagationFlags;
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use std::io;

/// The mount table that this process has entered.
pub struct Namespace {
    has_own_users: bool,
}

impl Namespace {
    /// The process must have one thread. What it mounts from now on is seen only by it and its children.
    pub fn enter() -> io::Result<Namespace> {
        let user = rustix::process::geteuid().as_raw();
        let group = rustix::process::getegid().as_raw();
        let has_own_users = sys::enter_own_mount_namespace()?;
        if has_own_users {
            std::fs::write("/proc/self/setgroups", "deny")?;
            std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
            std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
        }
        // What is mounted outside still comes in, so that automounts go on working.
        rustix::mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
        Ok(Namespace { has_own_users })
    }

    /// Does `work` with no more rights over the user's files than the user had before.
    pub fn without_privilege<T>(&self, work: impl FnOnce() -> T) -> io::Result<T> {
        if !self.has_own_users {
            return Ok(work());
        }
        let sets = thread::capabilities(None)?;
        thread::set_capabilities(None, CapabilitySets { effective: CapabilitySet::empty(), ..sets })?;
        let result = work();
        thread::set_capabilities(None, sets)?;
        Ok(result)
    }

    /// Does `work`, and lets the programs that it starts mount as this process may.
    pub fn lending_privilege<T>(&self, work: impl FnOnce() -> T) -> io::Result<T> {
        if !self.has_own_users {
            return Ok(work());
        }
        let sets = thread::capabilities(None)?;
        thread::set_capabilities(None, CapabilitySets { inheritable: sets.permitted, ..sets })?;
        for capability in sets.permitted.iter().filter(|capability| capability.bits().is_power_of_two()) {
            thread::configure_capability_in_ambient_set(capability, true)?;
        }
        let result = work();
        stop_lending_privilege()?;
        Ok(result)
    }
}

/// Keeps the programs that this thread starts from getting its capabilities, unless they run as root.
pub fn stop_lending_privilege() -> io::Result<()> {
    // The kernel takes out of the ambient set whatever is not inheritable.
    let sets = thread::capabilities(None)?;
    Ok(thread::set_capabilities(None, CapabilitySets { inheritable: CapabilitySet::empty(), ..sets })?)
}
