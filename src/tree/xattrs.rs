//! How a tree holds one member's xattrs: each name and each value in turn, after its length.

use crate::model::member::Xattrs;

/// Appends `xattrs` to `bytes`.
pub fn encode(xattrs: &Xattrs, bytes: &mut Vec<u8>) {
    for field in xattrs.iter().flat_map(|(name, value)| [name, value]) {
        bytes.extend_from_slice(&(field.len() as u32).to_le_bytes());
        bytes.extend_from_slice(field);
    }
}

/// The names and values in what [`encode`] wrote.
pub fn decode(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut next_field = move || {
        let (len, rest) = bytes.split_first_chunk()?;
        let (field, rest) = rest.split_at(u32::from_le_bytes(*len) as usize);
        bytes = rest;
        Some(field)
    };
    std::iter::from_fn(move || next_field().zip(next_field()))
}
