//! Option values that more than one command takes, and those that need parsing.

use crate::host::accounts::{self, Account};
use crate::model::preserve::Preserve;
use crate::ops::restore::options::Owner;
use crate::tree::links::OutsideLinks;
use clap::ValueEnum;
use std::ffi::OsString;
use std::time::Duration;

/// A number of bytes. A bare `K`, `M`, `G` or `T` is a power of 1024, as in coreutils, and `kB` and the like of 1000.
pub fn size(text: &str) -> Result<u64, String> {
    let is_bare = text.ends_with(|unit: char| "KMGTP".contains(unit.to_ascii_uppercase()));
    let size = format!("{text}{}", if is_bare { "iB" } else { "" }).parse::<bytesize::ByteSize>();
    size.map(|size| size.as_u64()).map_err(|_| "expected a size such as 4096, 500M or 2G".into())
}

/// A length of time, such as `90s` or `1h30m`. A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let expected = || "expected a length of time such as 90s, 15m or 2h".to_string();
    let span = text.parse::<jiff::Span>().or_else(|_| format!("{text}s").parse()).map_err(|_| expected())?;
    // Days and months have a length only from some date on.
    let length = span.to_duration(jiff::civil::Date::default()).map_err(|_| expected())?;
    length.try_into().map_err(|_| expected())
}

/// Seconds since 1970, from `@SECONDS`, `SECONDS`, a date or an RFC 3339 time. A time with no zone is UTC.
pub fn time(text: &str) -> Result<i64, String> {
    let civil = || text.parse::<jiff::civil::DateTime>().and_then(|time| jiff::tz::Offset::UTC.to_timestamp(time));
    let stamp = || text.parse::<jiff::Timestamp>().or_else(|_| civil()).map(jiff::Timestamp::as_second);
    text.strip_prefix('@')
        .unwrap_or(text)
        .parse()
        .or_else(|_| stamp())
        .map_err(|_| "expected seconds since 1970, or a time such as 2025-06-30 or 2025-06-30T12:00:00Z".into())
}

/// `stored`, `me`, or `USER[:GROUP]` by name or number. A user alone comes with their login group.
pub fn owner(text: &str) -> Result<Owner, String> {
    let id = |account: Account, name: &str| match account.id().map_err(|error| error.to_string())? {
        Some(id) => Ok(id),
        None => name.parse().ok().filter(|&id| id != u32::MAX).ok_or(format!("this machine has no {name:?}")),
    };
    let (user, group) = text.split_once(':').unwrap_or((text, ""));
    match text {
        "stored" => Ok(Owner::Stored),
        "me" => Ok(Owner::Me),
        _ => {
            let uid = id(Account::User(user.into()), user)?;
            let gid = if group.is_empty() {
                accounts::login_group(uid)
            } else {
                Some(id(Account::Group(group.into()), group)?)
            };
            Ok(Owner::Given(uid, gid))
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Preserved {
    Owners,
    Links,
    Hardlinks,
    Xattrs,
    Sparse,
    Nanoseconds,
    Specials,
    All,
}

/// What is preserved by default or is among `added`, and is not among `removed`.
pub fn preserve(added: &[Preserved], removed: &[Preserved]) -> Preserve {
    let names = |list: &[Preserved], item| list.contains(&item) || list.contains(&Preserved::All);
    let has = |item| (item == Preserved::Nanoseconds || names(added, item)) && !names(removed, item);
    Preserve {
        owners: has(Preserved::Owners),
        links: has(Preserved::Links),
        hardlinks: has(Preserved::Hardlinks),
        xattrs: has(Preserved::Xattrs),
        sparse: has(Preserved::Sparse),
        nanoseconds: has(Preserved::Nanoseconds),
        specials: has(Preserved::Specials),
    }
}

/// Turns `--preserve LIST` into `--preserve=LIST`. The list is optional, so the parser alone would take a path for it.
pub fn attach_preserve_list(arguments: Vec<OsString>) -> Vec<OsString> {
    let is_list = |word: &OsString| {
        word.to_str().is_some_and(|word| word.split(',').any(|item| Preserved::from_str(item, false).is_ok()))
    };
    if arguments.get(1).is_none_or(|verb| verb != "pack" && verb != "restore" && verb != "run") {
        return arguments;
    }
    let mut words = arguments.into_iter().peekable();
    let mut attached = Vec::new();
    while let Some(mut word) = words.next_if(|word| word != "--") {
        if let Some(list) = words.next_if(|next| word == "--preserve" && is_list(next)) {
            word.extend(["=".into(), list]);
        }
        attached.push(word);
    }
    attached.into_iter().chain(words).collect()
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Outside {
    Keep,
    Skip,
    Fail,
}

impl From<Outside> for OutsideLinks {
    fn from(choice: Outside) -> Self {
        match choice {
            Outside::Keep => OutsideLinks::Keep,
            Outside::Skip => OutsideLinks::Skip,
            Outside::Fail => OutsideLinks::Fail,
        }
    }
}
