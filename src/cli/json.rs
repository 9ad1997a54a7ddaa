//! JSON output, in which no byte of a name is lost, and the parts that several documents share.

use super::advice;
use crate::model::member::Meta;
use crate::model::path;
use crate::model::url::without_secrets;
use crate::model::warning::{Warning, WarningCode};
use base64::Engine;
use bstr::ByteSlice;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

/// A name under a key, for a field that is flattened. If it is not UTF-8, its exact bytes go under `KEY_base64` too.
pub struct Name<'a> {
    key: &'static str,
    bytes: Option<Cow<'a, [u8]>>,
}

impl<'a> Name<'a> {
    pub fn new(key: &'static str, bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Name { key, bytes: Some(bytes.into()) }
    }

    /// The path of a file, or a URL without its secrets.
    pub fn of_file(key: &'static str, name: &'a Path) -> Self {
        Name::new(key, without_secrets(path::bytes(name)))
    }

    /// One that is `null` if there are no `bytes`.
    pub fn optional(key: &'static str, bytes: Option<&'a [u8]>) -> Self {
        Name { key, bytes: bytes.map(Cow::Borrowed) }
    }
}

impl Serialize for Name<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let bytes = self.bytes.as_deref();
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(self.key, &bytes.map(String::from_utf8_lossy))?;
        if let Some(bytes) = bytes.filter(|bytes| !bytes.is_utf8()) {
            let encoded = base64::engine::general_purpose::STANDARD.encode(bytes);
            map.serialize_entry(&format!("{}_base64", self.key), &encoded)?;
        }
        map.end()
    }
}

/// A member's type and attributes.
#[derive(Serialize)]
pub struct MetaJson {
    r#type: &'static str,
    size: u64,
    mode: u32,
    uid: u32,
    gid: u32,
    mtime: i64,
    mtime_nanos: u32,
}

impl From<Meta> for MetaJson {
    fn from(Meta { kind, size, mode, uid, gid, mtime, .. }: Meta) -> Self {
        MetaJson { r#type: kind.name(), size, mode, uid, gid, mtime: mtime.secs, mtime_nanos: mtime.nanos }
    }
}

/// One of the `remarks` of a pack or a restore.
#[derive(Serialize)]
pub struct WarningJson<'a> {
    #[serde(flatten)]
    path: Name<'a>,
    code: WarningCode,
    message: String,
    exception: bool,
}

impl<'a> From<&'a Warning> for WarningJson<'a> {
    fn from(warning: &'a Warning) -> Self {
        WarningJson {
            path: Name::new("path", &warning.path),
            code: warning.code,
            message: advice::for_warning(warning),
            exception: warning.is_exception,
        }
    }
}

fn write_value(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    // Going through a `Value` sorts the keys.
    let text = serde_json::to_value(value)?.to_string();
    if text.bytes().all(|byte| byte < 0x7f) {
        return out.write_all(text.as_bytes());
    }
    for character in text.chars() {
        // JSON allows these as they are, but a terminal would act on them.
        if path::acts_on_terminal(character) {
            write!(out, "\\u{:04x}", character as u32)?;
        } else {
            write!(out, "{character}")?;
        }
    }
    Ok(())
}

/// Writes `value` on one line.
pub fn write_document(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    write_value(out, value)?;
    writeln!(out)
}

/// Writes an array as it is made, with an element on each line.
pub fn write_array(out: &mut impl Write, values: impl IntoIterator<Item = impl Serialize>) -> io::Result<()> {
    let mut is_empty = true;
    out.write_all(b"[")?;
    for value in values {
        out.write_all(if is_empty { b"\n" } else { b",\n" })?;
        write_value(out, &value)?;
        is_empty = false;
    }
    out.write_all(if is_empty { b"]\n" } else { b"\n]\n" })
}
