//! The text that stands for a link that leads outside: it shows the stored one and leads nowhere.

use crate::model::limits;
use sha2::{Digest, Sha256};

/// The inert text for `stored`. `exists` says whether a name is taken in the link's directory.
///
/// It starts with a name that is not there, so the kernel stops; and it has no `..`, so nothing can fold its way back.
pub fn text(stored: &[u8], exists: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let mut text = b"[outside]".to_vec();
    let mut tries = 0;
    while exists(&text) {
        // Drawn from the stored text, so that no run of names that are taken makes every link search through it.
        tries += 1;
        text = format!("[outside-{}]", hex::encode(&Sha256::digest([stored, &u64::to_le_bytes(tries)].concat())[..8]))
            .into_bytes();
    }
    // `[.]` marks a relative target, `[..]` stands for `..`, and a stored name that starts with `[` gets a second one.
    let rest = stored.strip_prefix(b"/").unwrap_or_else(|| {
        text.extend(b"/[.]");
        stored
    });
    for name in rest.split(|&byte| byte == b'/') {
        text.push(b'/');
        match name {
            b".." => text.extend(b"[..]"),
            [b'[', ..] => text.extend([b"[", name].concat()),
            _ => text.extend(name),
        }
    }
    if text.len() > limits::LINK {
        let digest = format!("[{}]", hex::encode(Sha256::digest(stored)));
        text.truncate(limits::LINK - digest.len());
        text.extend(digest.as_bytes());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::text;
    use std::collections::HashSet;

    #[test]
    fn different_targets_give_different_texts_with_no_way_back() {
        let long = "../".repeat(1300);
        let stored = [
            "/usr/bin",
            "usr/bin",
            "/../x",
            "../x",
            "/[..]/x",
            "/[.]/usr/bin",
            "",
            "/",
            "//",
            &format!("{long}a"),
            &format!("{long}b"),
        ];
        let texts: HashSet<_> = stored.iter().map(|stored| text(stored.as_bytes(), |_| false)).collect();
        assert_eq!(texts.len(), stored.len());
        assert!(texts.contains(&b"[outside]/usr/bin"[..]));
        assert!(
            texts.iter().all(|text| text.len() <= 4095 && text.split(|&byte| byte == b'/').all(|name| name != b".."))
        );
    }
}
