//! JSON output, in which no byte of a name is lost.

use crate::model::error::Warning;
use crate::model::member::Meta;
use crate::model::path::acts_on_terminal;
use base64::Engine;
use serde_json::{Map, Value};
use std::io::{self, Write};

/// An object under construction. Its keys come out sorted.
#[derive(Default)]
pub struct Object(Map<String, Value>);

impl Object {
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.into(), value.into());
        self
    }

    /// Adds `name` as text under `key` and, if it is not UTF-8, its exact bytes under `key_base64`.
    pub fn name<'a>(self, key: &str, name: impl Into<Option<&'a [u8]>>) -> Self {
        let name = name.into();
        let object = self.with(key, name.map(String::from_utf8_lossy));
        match name.filter(|name| std::str::from_utf8(name).is_err()) {
            Some(bytes) => {
                object.with(&format!("{key}_base64"), base64::engine::general_purpose::STANDARD.encode(bytes))
            }
            None => object,
        }
    }

    pub fn meta(self, meta: &Meta) -> Self {
        let object = self
            .with("type", meta.kind.name())
            .with("size", meta.size)
            .with("mode", meta.mode)
            .with("uid", meta.uid)
            .with("gid", meta.gid);
        object.with("mtime", meta.mtime.secs).with("mtime_nanos", meta.mtime.nanos)
    }

    pub fn remarks(self, remarks: &[Warning]) -> Self {
        let remark = |remark: &Warning| {
            Object::default()
                .name("path", &remark.path[..])
                .with("code", remark.code)
                .with("message", &*remark.message)
                .with("exception", remark.is_exception)
        };
        self.with("remarks", remarks.iter().map(remark).collect::<Vec<_>>())
    }

    fn write(self, out: &mut impl Write) -> io::Result<()> {
        let text = Value::from(self).to_string();
        if text.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(text.as_bytes());
        }
        // JSON allows these as they are, but a terminal would act on them.
        text.chars()
            .try_for_each(|c| if acts_on_terminal(c) { write!(out, "\\u{:04x}", c as u32) } else { write!(out, "{c}") })
    }

    /// Writes it as a whole document.
    pub fn print(self, out: &mut impl Write) -> anyhow::Result<()> {
        self.write(out)?;
        Ok(writeln!(out)?)
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Value {
        Value::Object(object.0)
    }
}

/// Writes an array as it is made, an element to a line.
pub fn print_array(out: &mut impl Write, objects: impl IntoIterator<Item = Object>) -> anyhow::Result<()> {
    let mut separator = "";
    write!(out, "[")?;
    for object in objects {
        writeln!(out, "{}", std::mem::replace(&mut separator, ","))?;
        object.write(out)?;
    }
    Ok(writeln!(out, "{}]", if separator.is_empty() { "" } else { "\n" })?)
}
