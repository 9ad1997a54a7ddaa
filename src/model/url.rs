//! Telling a URL from a path, and showing one without the secrets that it may hold.

use bstr::ByteSlice;
use std::borrow::Cow;

const SCHEMES: [&str; 3] = ["http://", "https://", "s3://"];

/// The scheme of `name` with its `://`, and the rest, if it is a URL of a kind that can be opened.
fn split_scheme(name: &[u8]) -> Option<(&[u8], &[u8])> {
    let starts_with =
        |scheme: &&str| name.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme.as_bytes()));
    SCHEMES.into_iter().find(starts_with).map(|scheme| name.split_at(scheme.len()))
}

pub fn is_url(name: &[u8]) -> bool {
    split_scheme(name).is_some()
}

/// What follows `s3://` in `name`, if it starts so.
pub fn bucket_and_key(name: &[u8]) -> Option<&[u8]> {
    split_scheme(name).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"s3://")).map(|(_, rest)| rest)
}

/// A URL without its user, its password, its query and its fragment. Any other `name` stays as it is.
pub fn without_secrets(name: &[u8]) -> Cow<'_, [u8]> {
    let Some((scheme, rest)) = split_scheme(name) else { return name.into() };
    let rest = &rest[user_info_len(rest)..];
    // A key in a bucket may hold any character, and has no query.
    let end = rest.find_byteset(b"?#").filter(|_| bucket_and_key(name).is_none());
    [scheme, &rest[..end.unwrap_or(rest.len())]].concat().into()
}

/// The same as text.
pub fn public_text(name: &[u8]) -> String {
    String::from_utf8_lossy(&without_secrets(name)).into_owned()
}

/// The length of the `USER:PASSWORD@` that `rest` starts with, which is what follows a scheme.
fn user_info_len(rest: &[u8]) -> usize {
    let authority = &rest[..rest.find_byteset(b"/?#").unwrap_or(rest.len())];
    let host_start = authority.rfind_byte(b'@').map_or(0, |at| at + 1);
    let port = authority[host_start..].rsplit_once_str(":").map(|(_, port)| port);
    let has_bad_port = port.is_some_and(|port| !port.ends_with(b"]") && port.to_str_lossy().parse::<u16>().is_err());
    match rest.rfind_byte(b'@') {
        // That was no port, but the start of a password with a slash in it. Such a URL is refused, and so is shown.
        Some(at) if has_bad_port => at + 1,
        _ => host_start,
    }
}

/// The file name that `name` ends in, if it is a URL.
pub fn file_name(name: &[u8]) -> Option<Vec<u8>> {
    split_scheme(name)?;
    let public = without_secrets(name);
    let last = public.rsplit_str("/").next()?;
    let decoded: Vec<u8> = percent_encoding::percent_decode(last).collect();
    let is_encoded = bucket_and_key(name).is_none() && decoded.find_byteset(b"/\0").is_none();
    Some(if is_encoded { decoded } else { last.to_vec() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_of_a_url_that_can_be_secret_is_left_out() {
        let cases = [
            ("https://me:secret@host:8443/a@b.tar?signature=secret#secret", "https://host:8443/a@b.tar"),
            ("http://secret@[::1]/a@b.tar", "http://[::1]/a@b.tar"),
            ("HTTP://me:sec/r@et@host/a.tar", "HTTP://host/a.tar"),
            ("s3://key:sec/ret@bucket/a.tar", "s3://bucket/a.tar"),
            ("s3://bucket/what?#.tar", "s3://bucket/what?#.tar"),
            ("./http://me:pw@host/a?b", "./http://me:pw@host/a?b"),
        ];
        for (given, shown) in cases {
            assert_eq!(without_secrets(given.as_bytes()).as_bstr(), shown);
        }
    }

    #[test]
    fn a_file_name_is_decoded_unless_that_would_make_a_path_of_it() {
        assert_eq!(file_name(b"http://host/dir/a%20b.tar?x=/y").unwrap(), b"a b.tar");
        assert_eq!(file_name(b"http://host/..%2Fa.tar").unwrap(), b"..%2Fa.tar");
        assert_eq!(file_name(b"s3://bucket/a%20b.tar").unwrap(), b"a%20b.tar");
    }
}
