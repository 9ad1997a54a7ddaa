//! The digest that a portable index keeps of each member's data, so that files can be compared without fetching it.

/// The first half of the BLAKE3 of a member's data, with its padding.
pub type DataDigest = [u8; 16];

pub fn finish(hasher: &blake3::Hasher) -> DataDigest {
    let whole = hasher.finalize();
    std::array::from_fn(|index| whole.as_bytes()[index])
}
