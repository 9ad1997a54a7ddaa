//! The ids that this machine gives to the names of users and groups.

use nix::errno::Errno;
use nix::unistd::{Group, User};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;

/// A user or a group, by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Account {
    User(String),
    Group(String),
}

impl Account {
    /// Its id, or `None` if this machine does not know the name.
    pub fn id(&self) -> io::Result<Option<u32>> {
        let found = match self {
            Account::User(name) => User::from_name(name).map(|user| user.map(|user| user.uid.as_raw())),
            Account::Group(name) => Group::from_name(name).map(|group| group.map(|group| group.gid.as_raw())),
        };
        match found {
            // `getpwnam_r(3)` lists these as other ways of saying that there is no such name.
            Err(Errno::ENOENT | Errno::ESRCH) => Ok(None),
            found => Ok(found?),
        }
    }
}

/// The group that the user `uid` logs in with, if this machine knows that user.
pub fn login_group(uid: u32) -> Option<u32> {
    User::from_uid(uid.into()).ok().flatten().map(|user| user.gid.as_raw())
}

/// The names that have been looked up, with their ids.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Accounts(BTreeMap<Account, Option<u32>>);

impl Accounts {
    /// The id of `account`, which is looked up only once.
    pub fn id(&mut self, account: Account) -> io::Result<Option<u32>> {
        if let Some(&id) = self.0.get(&account) {
            return Ok(id);
        }
        let id = account.id()?;
        self.0.insert(account, id);
        Ok(id)
    }

    pub fn extend(&mut self, other: Accounts) {
        self.0.extend(other.0);
    }

    /// Whether every name would get the same answer now.
    pub fn are_current(&self) -> bool {
        self.0.iter().all(|(account, &id)| account.id().is_ok_and(|now| now == id))
    }
}

/// The groups that this process is in.
pub fn own_groups() -> Vec<u32> {
    rustix::process::getgroups()
        .into_iter()
        .flatten()
        .chain([rustix::process::getegid()])
        .map(|gid| gid.as_raw())
        .collect()
}
