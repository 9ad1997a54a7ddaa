//! ACLs as pax records hold them: `user::rw-`, `user:alice:r--` and so on, separated by commas or newlines.
//!
//! GNU tar gives a user's name, or its number if it has no name. bsdtar and star add the number as a fourth field.

use super::header::decimal;
use crate::host::accounts::{Account, Accounts};
use crate::model::acl::{Acl, Who};
use crate::model::path;
use bstr::ByteSlice;
use std::collections::BTreeMap;
use std::io;

/// The list that `text` gives for a file of this `mode`, and the first entry that had to be left out of it.
pub fn parse<'a>(text: &'a [u8], mode: u32, accounts: &mut Accounts) -> io::Result<(Acl, Option<&'a [u8]>)> {
    let mut entries = BTreeMap::new();
    let mut left_out = None;
    for line in text.split(|&byte| byte == b'\n') {
        let before_comment = &line[..line.find_byte(b'#').unwrap_or(line.len())];
        for entry in before_comment.split(|&byte| byte == b',').map(<[u8]>::trim_ascii) {
            match parse_entry(entry, accounts)? {
                Some((who, permissions)) => _ = entries.insert(who, permissions),
                None if entry.is_empty() => {}
                None => _ = left_out.get_or_insert(entry),
            }
        }
    }
    Ok((Acl::new(entries, mode), left_out))
}

/// `None` if it is malformed, or names an account that this machine does not have.
fn parse_entry(entry: &[u8], accounts: &mut Accounts) -> io::Result<Option<(Who, u32)>> {
    let fields: Vec<&[u8]> = entry.split(|&byte| byte == b':').collect();
    let (tag, name, letters, number) = match fields[..] {
        // Solaris leaves out the empty name of the mask and of others.
        [tag, letters] => (tag, &b""[..], letters, None),
        [tag, name, letters] => (tag, name, letters, decimal(name)),
        [tag, name, letters, number] => (tag, name, letters, decimal(number)),
        _ => return Ok(None),
    };
    let mut id = |account: fn(String) -> Account| match number {
        Some(number) => Ok(Some(number).filter(|&number| number != u32::MAX)),
        None => accounts.id(account(String::from_utf8_lossy(&path::unescape_octal(name)).into_owned())),
    };
    let who = match (tag, name) {
        (b"user" | b"u", b"") => Some(Who::Owner),
        (b"group" | b"g", b"") => Some(Who::OwningGroup),
        (b"mask" | b"m", b"") => Some(Who::Mask),
        (b"other" | b"o", b"") => Some(Who::Others),
        (b"user" | b"u", _) => id(Account::User)?.map(Who::User),
        (b"group" | b"g", _) => id(Account::Group)?.map(Who::Group),
        _ => None,
    };
    Ok(who.zip(permissions(letters)))
}

fn permissions(letters: &[u8]) -> Option<u32> {
    letters.iter().try_fold(0, |bits, letter| match letter {
        b'r' => Some(bits | 4),
        b'w' => Some(bits | 2),
        b'x' => Some(bits | 1),
        b'-' => Some(bits),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> (Acl, Option<&[u8]>) {
        parse(text.as_bytes(), 0o600, &mut Accounts::default()).unwrap()
    }

    #[test]
    fn every_writer_s_spelling_gives_one_list() {
        let entries = [(Who::Owner, 6), (Who::User(0), 4), (Who::OwningGroup, 0), (Who::Mask, 4), (Who::Others, 0)];
        for text in [
            "user::rw-\nuser:root:r--\t#effective:r--\ngroup::---\nmask::r--\nother::---\n",
            "user::rw-,group::---,other::---,user:elsewhere:r--:0",
            "u::rw,u:0:r,g::-,mask:r--,other:---",
        ] {
            assert_eq!(parsed(text), (Acl::new(entries.into(), 0), None), "{text}");
        }
    }

    #[test]
    fn an_entry_that_cannot_be_used_is_named_and_gives_the_group_nothing() {
        let (acl, left_out) = parsed("user::rw-,user:no such user:rw-,group::---,mask::rw-,other::---");
        assert_eq!(left_out, Some(&b"user:no such user:rw-"[..]));
        assert_eq!(acl, Acl::new([(Who::Mask, 6)].into(), 0o600));
    }
}
