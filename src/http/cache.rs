//! What was compiled for earlier requests.

use std::rc::Rc;

use foldhash::HashMap;

/// More distinct rule sets than this in one process means that they are made up per request.
const CAPACITY: usize = 256;

/// A bounded map from a fingerprint to what was built from the data behind it.
pub struct Cache<T>(HashMap<u64, Rc<T>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T> Cache<T> {
    pub fn get(&self, fingerprint: u64) -> Option<Rc<T>> {
        self.0.get(&fingerprint).cloned()
    }

    /// A full cache drops an arbitrary entry.
    pub fn insert(&mut self, fingerprint: u64, built: &Rc<T>) {
        if self.0.len() >= CAPACITY {
            self.0.extract_if(|_, _| true).next();
        }
        self.0.insert(fingerprint, Rc::clone(built));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_bounded_and_keeps_the_newest() {
        let mut cache = Cache::default();
        for fingerprint in 0..1000 {
            cache.insert(fingerprint, &Rc::new(fingerprint));
            assert_eq!(cache.get(fingerprint).as_deref(), Some(&fingerprint));
        }
        assert_eq!(cache.0.len(), CAPACITY);
    }
}
