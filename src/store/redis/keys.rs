//! The names of keys in Redis: `prefix{key}:counter`. They are part of the stored format.

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use sha2::{Digest, Sha256};

use super::wire::Arguments;

/// A longer key is stored as its SHA-256.
const MAX_PLAIN_BYTES: usize = 200;
/// Braces would move the hash tag that keeps a key's counters in one Cluster slot.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'{').add(b'}');

pub fn push_name(names: &mut Arguments, prefix: &[u8], key: &[u8], counter: &str) {
    names.extend(prefix);
    names.extend(b"{");
    if key.len() > MAX_PLAIN_BYTES {
        // No escape is `%#`, so no short key can pose as this one.
        names.extend(format!("%#{:x}", Sha256::digest(key)).as_bytes());
    } else {
        percent_encode(key, ESCAPED).for_each(|part| names.extend(part.as_bytes()));
    }
    names.extend(b"}:");
    names.extend(counter.as_bytes());
    names.close();
}
