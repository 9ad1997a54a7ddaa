//! Saying what a file is when it is not a tar.

const GPG: &str = "encrypted with gpg; pipe it through `gpg --decrypt`, and give - as the archive";
const AGE: &str = "encrypted with age; pipe it through `age --decrypt`, and give - as the archive";

const MAGICS: &[(&[u8], &str)] = &[
    (b"PK\x03\x04", "a zip archive"),
    (b"PK\x05\x06", "a zip archive"),
    (b"7z\xbc\xaf\x27\x1c", "a 7-Zip archive"),
    (b"Rar!\x1a\x07", "a RAR archive"),
    (b"!<arch>\n", "an ar archive or a .deb package"),
    (b"\xed\xab\xee\xdb", "an RPM package"),
    (b"07070", "a cpio archive"),
    (b"hsqs", "a SquashFS image"),
    (b"\x7fELF", "a program"),
    (b"%PDF-", "a PDF document"),
    (b"version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"),
    (b"\x1f\x9d", "compressed with `compress`; pipe it through `zcat`"),
    (b"LZIP", "compressed with lzip; pipe it through `lzip -d`"),
    (b"\x89LZO", "compressed with lzop; pipe it through `lzop -d`"),
    (b"\x5d\0\0", "compressed with lzma; pipe it through `xz -d`"),
    (b"-----BEGIN PGP MESSAGE", GPG),
    (b"age-encryption.org/", AGE),
    (b"-----BEGIN AGE ENCRYPTED FILE", AGE),
    (b"Salted__", "encrypted with OpenSSL; pipe it through `openssl enc -d`, and give - as the archive"),
    // These are met only inside another compression.
    (b"\x1f\x8b", "compressed a second time, with gzip"),
    (b"\x28\xb5\x2f\xfd", "compressed a second time, with zstd"),
    (b"\xfd7zXZ\0", "compressed a second time, with xz"),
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
pub fn describe(start: &[u8]) -> Option<&'static str> {
    if start.get(257..262) == Some(b"ustar") {
        return None;
    }
    let is_text = || start.iter().all(|&byte| byte >= b' ' || byte.is_ascii_whitespace());
    Some(match MAGICS.iter().find(|(magic, _)| start.starts_with(magic)) {
        Some((_, what)) => what,
        None if start.is_empty() => "empty",
        None if is_session_key_packet(start) => GPG,
        None if is_text() => "text",
        None => "data with no tar header at its start",
    })
}
