//! What strict restorers refuse in a single member.

use super::code::Code;
use super::finding::Finding;
use super::member::{Kind, Member, SET_ID};
use super::path;

/// The findings about `member` that only a strict check reports. Its link's target is judged by the resolver.
pub fn findings(member: &Member) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut add = |code: Code, cause: &str| findings.push(Finding::new(code, cause).with_member(&member.path));
    if member.hard_link {
        add(Code::HardLink, "a hard link");
    } else if member.meta.kind.is_special() {
        add(Code::SpecialFile, "a device or a FIFO");
    }
    if member.meta.kind == Kind::File && member.meta.mode & SET_ID != 0 {
        add(Code::SetId, "a setuid or setgid file");
    }
    if let Some(cause) = unportable_name(&member.path) {
        add(Code::UnportableName, cause);
    }
    findings
}

/// Why some systems could not hold a file of this `name`.
fn unportable_name(name: &[u8]) -> Option<&'static str> {
    let Ok(text) = std::str::from_utf8(name) else { return Some("the name is not UTF-8") };
    let from_top = String::from_utf8_lossy(path::components(name).next().unwrap_or_default());
    if text.contains('\\') {
        Some("the name has a backslash")
    } else if text.contains(char::is_control) {
        Some("the name has a control character")
    } else if from_top.is_empty() && !matches!(text.trim_end_matches('/'), "" | ".") {
        Some("the name is an odd spelling of the top")
    } else if from_top.chars().nth(1) == Some(':') {
        Some("the name starts like a Windows drive")
    } else {
        path::components(name).any(|part| part.len() > 255).then_some("a part of the name is longer than 255 bytes")
    }
}
