//! A map from ids whose copies share all that they have in common.

use std::sync::Arc;

/// Ids in one page. A copy of a map costs a pointer for each page, and a change to that copy costs one page.
const PAGE: usize = 64;

type Page<T> = [Option<Arc<T>>; PAGE];

pub struct IdMap<T> {
    pages: Vec<Option<Arc<Page<T>>>>,
}

impl<T> IdMap<T> {
    #[inline]
    pub fn get(&self, id: u32) -> Option<&T> {
        let id = id as usize;
        self.pages.get(id / PAGE)?.as_ref()?[id % PAGE].as_deref()
    }

    pub fn insert(&mut self, id: u32, value: T) {
        let id = id as usize;
        if self.pages.len() <= id / PAGE {
            self.pages.resize(id / PAGE + 1, None);
        }
        let page = self.pages[id / PAGE].get_or_insert_with(|| Arc::new([const { None }; PAGE]));
        Arc::make_mut(page)[id % PAGE] = Some(Arc::new(value));
    }
}

impl<T> Default for IdMap<T> {
    fn default() -> Self {
        IdMap { pages: Vec::new() }
    }
}

impl<T> Clone for IdMap<T> {
    fn clone(&self) -> Self {
        IdMap { pages: self.pages.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_to_a_copy_leaves_the_original_and_shares_the_rest() {
        let mut original = IdMap::default();
        original.insert(1, "one");
        original.insert(1000, "thousand");

        let mut copy = original.clone();
        copy.insert(1, "uno");

        assert_eq!([original.get(1), copy.get(1), copy.get(2)], [Some(&"one"), Some(&"uno"), None]);
        assert!(std::ptr::eq(original.get(1000).unwrap(), copy.get(1000).unwrap()));
    }
}
