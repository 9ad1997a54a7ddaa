//! Writing a command for the user to paste into a shell.

use crate::model::path::Escaped;

/// The `words` as a shell takes them. None of them can run as code there, or drive the terminal.
pub fn join(words: &[Vec<u8>]) -> String {
    words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}

fn quote(word: &[u8]) -> String {
    let is_printable = Escaped(word).to_string().as_bytes() == word;
    match shlex::bytes::try_quote(word) {
        Ok(quoted) if is_printable => String::from_utf8_lossy(&quoted).into_owned(),
        // In bash, zsh and the sh of POSIX.1-2024, these quotes take the escapes of C.
        _ => format!("$'{}'", word.escape_ascii()),
    }
}
