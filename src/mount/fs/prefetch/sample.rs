//! A tree for the tests of the planners.

use crate::model::finding::Findings;
use crate::model::member::{Member, Meta};
use crate::tree::{Builder, Tree};

/// A tree of 100 directories of 100 files.
pub fn sample() -> Tree {
    let mut builder = Builder::new(u64::MAX, 0);
    for number in 0..10_000 {
        let member = Member {
            path: format!("{}/{number}", number / 100).into(),
            meta: Meta { size: 10_000, ..Meta::default() },
            ..Member::default()
        };
        builder.add(&member, &mut Findings::default()).unwrap();
    }
    builder.finish()
}
