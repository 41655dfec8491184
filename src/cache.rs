//! What a worker keeps from earlier requests.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::hash::Hash;

use foldhash::HashMap;

/// A bounded map, so that input which is made up for each request cannot fill the process.
pub struct Cache<K, V, const CAPACITY: usize = 256>(HashMap<K, V>);

impl<K, V, const CAPACITY: usize> Default for Cache<K, V, CAPACITY> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Hash + Eq, V: Clone, const CAPACITY: usize> Cache<K, V, CAPACITY> {
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.0.get(key).cloned()
    }

    /// The cache is not borrowed while `make` runs.
    pub fn get_or_make<Q, E>(
        cache: &RefCell<Self>,
        key: &Q,
        make: impl FnOnce() -> Result<V, E>,
    ) -> Result<V, E>
    where
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        K: Borrow<Q>,
    {
        let known = RefCell::borrow(cache).get(key);
        known.map_or_else(|| make().inspect(|made| cache.borrow_mut().insert(key.to_owned(), made)), Ok)
    }

    /// A full cache drops an arbitrary entry.
    pub fn insert(&mut self, key: K, value: &V) {
        if self.0.len() >= CAPACITY {
            self.0.extract_if(|_, _| true).next();
        }
        self.0.insert(key, value.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_bounded_and_keeps_the_newest() {
        let mut cache: Cache<u64, u64> = Cache::default();
        for key in 0..1000 {
            cache.insert(key, &key);
            assert_eq!(cache.get(&key), Some(key));
        }
        assert_eq!(cache.0.len(), 256);
    }
}
