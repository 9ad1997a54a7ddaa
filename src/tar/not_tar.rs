//! Saying what a file is when it is not a tar.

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
    // These are met only inside another compression.
    (b"\x1f\x8b", "compressed a second time, with gzip"),
    (b"\x28\xb5\x2f\xfd", "compressed a second time, with zstd"),
    (b"\xfd7zXZ\0", "compressed a second time, with xz"),
];

/// What a file that begins with `start` is. `None` if that looks like a tar header, however damaged or short.
pub fn describe(start: &[u8]) -> Option<&'static str> {
    if start.get(257..262) == Some(b"ustar") {
        return None;
    }
    let is_text = || start.iter().all(|&byte| byte >= b' ' || byte.is_ascii_whitespace());
    Some(match MAGICS.iter().find(|(magic, _)| start.starts_with(magic)) {
        Some((_, what)) => what,
        None if start.is_empty() => "empty",
        None if is_text() => "text",
        None => "data with no tar header at its start",
    })
}
