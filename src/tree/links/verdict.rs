//! What a link may say, and what to do with one that leads outside.

use std::borrow::Cow;

/// What a symlink may safely say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Its stored text stays within the snapshot.
    Inside,
    /// It stays within the snapshot, and this relative text leads to the same place wherever the snapshot is put.
    /// No member need be there.
    Rebased(Vec<u8>),
    /// It leads outside, or cannot be shown not to. This text shows the stored one and leads nowhere.
    Outside(Vec<u8>),
}

impl Verdict {
    /// The word for it in listings and JSON.
    pub fn name(&self) -> &'static str {
        match self {
            Verdict::Inside => "inside",
            Verdict::Rebased(_) => "rebased",
            Verdict::Outside(_) => "outside",
        }
    }

    /// What a mount answers for a link with this verdict and the `stored` text.
    pub fn answer(self, stored: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Verdict::Inside => stored.into(),
            Verdict::Rebased(text) | Verdict::Outside(text) => text.into(),
        }
    }
}

/// What `pack` and `restore` do with a link that leads outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutsideLinks {
    /// Write it with its stored text.
    Keep,
    /// Leave it out.
    Skip,
    /// Stop, and write nothing.
    Fail,
}
