//! Paths as bytes: splitting, folding, and showing them to a person.

use super::url::without_secrets;
use bstr::ByteSlice;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The components of `path` that mean something: not the empty ones, and not `.`.
pub fn components(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
    path.split(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b"."))
}

/// `path` without `./`, doubled, leading or trailing slashes. `..` stays.
pub fn normalize(path: &[u8]) -> Vec<u8> {
    let mut normal = Vec::with_capacity(path.len());
    for name in components(path) {
        push(&mut normal, name);
    }
    normal
}

/// Appends one component to a relative path.
pub fn push(path: &mut Vec<u8>, name: &[u8]) {
    if !path.is_empty() {
        path.push(b'/');
    }
    path.extend_from_slice(name);
}

/// `dir/name`, or `name` alone at the top.
pub fn join(dir: &[u8], name: &[u8]) -> Vec<u8> {
    let mut path = dir.to_vec();
    push(&mut path, name);
    path
}

/// The directory and the last component of a normalized path.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match path.rfind_byte(b'/') {
        Some(slash) => (&path[..slash], &path[slash + 1..]),
        None => (b"", path),
    }
}

/// The first component of `path` (empty, if it starts with a slash) and what follows the slashes after it.
pub fn first(path: &[u8]) -> (&[u8], &[u8]) {
    let (name, rest) = path.split_at(path.find_byte(b'/').unwrap_or(path.len()));
    (name, &rest[rest.iter().take_while(|&&byte| byte == b'/').count()..])
}

/// The position of each slash in `path`.
pub fn slashes(path: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
    (0..path.len()).filter(|&at| path[at] == b'/')
}

/// Each directory on the way to the normalized `path`, from the highest down, and then `path` itself.
pub fn prefixes(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    slashes(path).chain([path.len()]).map(|end| &path[..end])
}

/// What follows the components of `prefix` in `path`, byte for byte, less the slashes between them.
pub fn strip_prefix<'a>(path: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let mut rest = if path.starts_with(b"/") { first(path).1 } else { path };
    for wanted in components(prefix) {
        while first(rest).0 == b"." {
            rest = first(rest).1;
        }
        let (name, after) = first(rest);
        if name != wanted {
            return None;
        }
        rest = after;
    }
    Some(rest)
}

/// Whether `text`, folded with no regard for links, climbs out from `depth` directories below the top.
pub fn folds_out(text: &[u8], depth: usize) -> bool {
    components(text)
        .try_fold(depth, |depth, name| if name == b".." { depth.checked_sub(1) } else { Some(depth + 1) })
        .is_none()
}

/// Undoes `\040` for a space and the like, as the mount table and ACLs write names.
pub fn unescape_octal(mut text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        let (byte, rest) = match text {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return bytes,
        };
        bytes.push(byte);
        text = rest;
    }
}

/// The bytes of a host path.
pub fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// Bytes as a host path.
pub fn host(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(path))
}

/// Displays a name on one line, with nothing in it that a terminal would act on. No two names look the same.
#[derive(Clone, Copy)]
pub struct Escaped<'a>(pub &'a [u8]);

/// A host path, or a URL without its secrets, displayed as [`Escaped`] does.
pub fn escaped(path: &Path) -> impl fmt::Display {
    fmt::from_fn(move |f| fmt::Display::fmt(&Escaped(&without_secrets(bytes(path))), f))
}

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            let mut rest = chunk.valid();
            while let Some((at, c)) = rest.char_indices().find(|&(_, c)| c == '\\' || acts_on_terminal(c)) {
                f.write_str(&rest[..at])?;
                match c {
                    '\\' | '\n' | '\r' | '\t' => write!(f, "{}", c.escape_default())?,
                    _ if c.is_ascii() => write!(f, "\\x{:02x}", c as u8)?,
                    _ => write!(f, "{}", c.escape_unicode())?,
                }
                rest = &rest[at + c.len_utf8()..];
            }
            f.write_str(rest)?;
            chunk.invalid().iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"))?;
        }
        Ok(())
    }
}

/// Control characters, line separators, and the marks that reorder text.
pub fn acts_on_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether `name` can be that of an entry in a directory.
pub fn is_bare_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/') && !name.contains(&0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dots_and_slashes_fold_away() {
        assert_eq!(normalize(b"/./a//b/./../c/"), b"a/b/../c");
    }

    #[test]
    fn a_prefix_matches_whole_components_and_keeps_the_rest_exactly() {
        assert_eq!(strip_prefix(b"//ws/.//x//a/./b/", b"/ws/x/"), Some(&b"a/./b/"[..]));
        assert_eq!(strip_prefix(b"/ws", b"/ws"), Some(&b""[..]));
        assert_eq!(strip_prefix(b"/wsx/a", b"/ws"), None);
        assert_eq!(strip_prefix(b"/a", b"/"), Some(&b"a"[..]));
    }

    #[test]
    fn shown_names_hold_no_control_characters() {
        let name = ["é\n\x1b[0m\\\u{9b}\u{202e}".as_bytes(), b"\xe9"].concat();
        assert_eq!(Escaped(&name).to_string(), r"é\n\x1b[0m\\\u{9b}\u{202e}\xe9");
    }
}
