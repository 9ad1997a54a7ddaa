//! Saying what a file is when it is not a tar.

/// What a file is that is not a tar.
#[derive(Clone, Copy, Debug)]
pub struct OtherFormat {
    /// The words that complete "it is ...".
    pub description: &'static str,
    /// The command that would turn it into a tar.
    pub decoder: Option<&'static str>,
}

const fn other(description: &'static str) -> OtherFormat {
    OtherFormat { description, decoder: None }
}

const fn encoded(description: &'static str, decoder: &'static str) -> OtherFormat {
    OtherFormat { description, decoder: Some(decoder) }
}

pub const STARTS_WITH_ZEROS: OtherFormat = other("data that starts with zeros, such as a disk image");
const GPG: OtherFormat = encoded("encrypted with gpg", "gpg --decrypt");
const AGE: OtherFormat = encoded("encrypted with age", "age --decrypt");

const MAGICS: &[(&[u8], OtherFormat)] = &[
    (b"PK\x03\x04", other("a zip archive")),
    (b"PK\x05\x06", other("a zip archive")),
    (b"7z\xbc\xaf\x27\x1c", other("a 7-Zip archive")),
    (b"Rar!\x1a\x07", other("a RAR archive")),
    (b"!<arch>\n", other("an ar archive or a .deb package")),
    (b"\xed\xab\xee\xdb", other("an RPM package")),
    (b"07070", other("a cpio archive")),
    (b"hsqs", other("a SquashFS image")),
    (b"\x7fELF", other("a program")),
    (b"%PDF-", other("a PDF document")),
    (b"version https://git-lfs", other("a Git LFS pointer; fetch the real file with `git lfs pull`")),
    (b"\x1f\x9d", encoded("compressed with `compress`", "zcat")),
    (b"LZIP", encoded("compressed with lzip", "lzip -d")),
    (b"\x89LZO", encoded("compressed with lzop", "lzop -d")),
    (b"\x5d\0\0", encoded("compressed with lzma", "xz -d")),
    (b"-----BEGIN PGP MESSAGE", GPG),
    (b"age-encryption.org/", AGE),
    (b"-----BEGIN AGE ENCRYPTED FILE", AGE),
    (b"Salted__", encoded("encrypted with OpenSSL", "openssl enc -d")),
    // These are met only inside another compression.
    (b"\x1f\x8b", other("compressed a second time, with gzip")),
    (b"\x28\xb5\x2f\xfd", other("compressed a second time, with zstd")),
    (b"\xfd7zXZ\0", other("compressed a second time, with xz")),
];

/// Whether `start` is an OpenPGP packet with a session key, which an encrypted message begins with (RFC 9580).
fn is_session_key_packet(start: &[u8]) -> bool {
    const PUBLIC_KEY: u8 = 1;
    const PASSWORD: u8 = 3;
    // The old format has the size of the length in the first byte, and the new one in the length's own.
    let (tag, body) = match start {
        [first @ 0x80..=0xbf, rest @ ..] => (first >> 2 & 0x0f, rest.get(1 << (first & 3)..)),
        [first @ 0xc0..=0xff, 0..=191, body @ ..] | [first @ 0xc0..=0xff, 192..=223, _, body @ ..] => {
            (first & 0x3f, Some(body))
        }
        _ => return false,
    };
    let version = body.and_then(<[u8]>::first);
    matches!((tag, version), (PUBLIC_KEY, Some(3 | 6)) | (PASSWORD, Some(4..=6)))
}

/// What a file that begins with `start` is. `None` if that looks like a tar header, however damaged or short.
pub fn describe(start: &[u8]) -> Option<OtherFormat> {
    if start.get(257..262) == Some(b"ustar") {
        return None;
    }
    let is_text = || start.iter().all(|&byte| byte >= b' ' || byte.is_ascii_whitespace());
    Some(match MAGICS.iter().find(|(magic, _)| start.starts_with(magic)) {
        Some(&(_, format)) => format,
        None if start.is_empty() => other("empty"),
        None if is_session_key_packet(start) => GPG,
        None if is_text() => other("text"),
        None => other("data with no tar header at its start"),
    })
}
