//! The names of keys in Redis: `prefix{key}:counter`. They are part of the stored format.

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

/// A longer key is stored as its SHA-256.
const MAX_PLAIN_BYTES: usize = 200;
/// Braces would move the hash tag that keeps a key's counters in one Cluster slot.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'{').add(b'}');

/// Names laid end to end, so that a call allocates at most once for them.
#[derive(Default)]
pub struct Names {
    bytes: SmallVec<[u8; 256]>,
    ends: SmallVec<[usize; 4]>,
}

impl Names {
    pub fn push(&mut self, prefix: &[u8], key: &[u8], counter: &str) {
        let bytes = &mut self.bytes;
        bytes.extend_from_slice(prefix);
        bytes.push(b'{');
        if key.len() > MAX_PLAIN_BYTES {
            // No escape is `%#`, so no short key can pose as this one.
            bytes.extend_from_slice(format!("%#{:x}", Sha256::digest(key)).as_bytes());
        } else {
            percent_encode(key, ESCAPED).for_each(|part| bytes.extend_from_slice(part.as_bytes()));
        }
        bytes.extend_from_slice(b"}:");
        bytes.extend_from_slice(counter.as_bytes());
        self.ends.push(bytes.len());
    }

    pub fn list(&self) -> SmallVec<[&[u8]; 4]> {
        let mut start = 0;
        self.ends.iter().map(|&end| &self.bytes[std::mem::replace(&mut start, end)..end]).collect()
    }
}
