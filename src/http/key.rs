//! Stored keys: `[instance@]rule[#shadow|#concurrency]|part[+part...]`.
//!
//! Users' text is percent-encoded where it could pass for this punctuation, and hashed where it could
//! be a secret or personal, so a key can be logged and shown, and two clients never share one.

use std::fmt::Write;

use ipnet::IpNet;
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use sha2::{Digest, Sha256};

use super::address::{self, Ipv6Prefix};
use crate::error::{Error, Result};

const PUNCTUATION: &AsciiSet = &CONTROLS.add(b'%').add(b'|').add(b'+').add(b'@').add(b'#').add(b'=');
const MAX_READABLE_ID: usize = 64;

pub fn escape(text: impl AsRef<[u8]>) -> String {
    percent_encode(text.as_ref(), PUNCTUATION).collect()
}

/// What starts the keys of a middleware with that `name`.
pub fn instance_prefix(name: &[u8]) -> String {
    if name.is_empty() { String::new() } else { escape(name) + "@" }
}

/// A key's rule and client. `None` for a key that no rule made.
pub fn split(key: &[u8]) -> Option<(&[u8], &[u8])> {
    const PARTS: &str = "user: key: ip: from: network: global input: param: header: cookie: query: by:";
    let at = key.iter().position(|&byte| byte == b'|')?;
    let (rule, client) = (&key[..at], &key[at + 1..]);
    PARTS.split(' ').any(|part| client.starts_with(part.as_bytes())).then_some((rule, client))
}

/// A client that the app vouches for, as it is written in a key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity(String);

impl Identity {
    pub fn user(id: &[u8]) -> Self {
        let mut text = String::with_capacity(MAX_READABLE_ID);
        text.push_str("user:");
        push_id(&mut text, id);
        Self(text)
    }

    pub fn api_key(key: &[u8]) -> Self {
        let mut text = String::from("key:#");
        push_hash(&mut text, key);
        Self(text)
    }

    /// Reads `user:ID` or `key:API_KEY`.
    pub fn named(text: &[u8]) -> Option<Self> {
        let after = |label: &[u8]| text.strip_prefix(label).filter(|rest| !rest.is_empty());
        after(b"user:").map(Self::user).or_else(|| after(b"key:").map(Self::api_key))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Reads a client named outside HTTP. Bare text that is not an address is a user's id.
pub fn named_client(text: &[u8], prefix: Ipv6Prefix) -> Result<(Option<Identity>, Option<IpNet>)> {
    if let Some(address) = address::parse(text.strip_prefix(b"ip:").unwrap_or(text)) {
        return Ok((None, Some(prefix.network(address))));
    }
    let is_bare =
        !text.is_empty() && ![&b"user:"[..], b"key:", b"ip:"].iter().any(|label| text.starts_with(label));
    match if is_bare { Some(Identity::user(text)) } else { Identity::named(text) } {
        None => Err(Error::Value(
            r#"a client is an id, an address, "user:ID", "key:API_KEY" or "ip:ADDRESS""#.into(),
        )),
        identity => Ok((identity, None)),
    }
}

/// Readable, unless it is long or may be an e-mail address.
pub fn push_id(key: &mut String, id: &[u8]) {
    if id.len() > MAX_READABLE_ID || id.contains(&b'@') {
        key.push('#');
        push_hash(key, id);
    } else {
        key.extend(percent_encode(id, PUNCTUATION));
    }
}

pub fn push_address(key: &mut String, network: Option<IpNet>) {
    match network {
        Some(IpNet::V4(v4)) => {
            for octet in v4.addr().octets() {
                key.push_str(itoa::Buffer::new().format(octet));
                key.push('.');
            }
            key.pop();
        }
        Some(v6) => write!(key, "{v6}").expect("a String takes any text"),
        None => key.push_str("unknown"),
    }
}

/// 128 bits of SHA-256, in hex.
pub fn push_hash(key: &mut String, bytes: &[u8]) {
    let digest = Sha256::digest(bytes);
    let nibbles = digest[..16].iter().flat_map(|byte| [byte >> 4, byte & 15]);
    key.extend(nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)));
}

/// A body field as the app is likely to compare it. Laravel trims the zero-width characters too.
pub fn normal_input(value: &str) -> String {
    let is_blank = |c: char| {
        c.is_whitespace()
            || c.is_control()
            || matches!(c, '\u{ad}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{206f}' | '\u{feff}')
    };
    value.trim_matches(is_blank).to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_stays_readable_unless_it_is_personal_or_long() {
        assert_eq!(Identity::user(b"42").as_str(), "user:42");
        assert_eq!(Identity::user(b"1+from:1.2.3.4|\n\xff").as_str(), "user:1%2Bfrom:1.2.3.4%7C%0A%FF");
        for hidden in ["ann@example.com", &"x".repeat(65)] {
            let identity = Identity::user(hidden.as_bytes());
            let hash = identity.as_str().strip_prefix("user:").unwrap();
            assert!(hash.starts_with('#') && hash.len() == 33, "{hash}");
            assert_ne!(Identity::user(hash.as_bytes()), identity);
        }
    }

    #[test]
    fn an_api_key_is_half_its_sha_256() {
        assert_eq!(Identity::api_key(b"abc").as_str(), "key:#ba7816bf8f01cfea414140de5dae2223");
    }

    #[test]
    fn splits_only_its_own_keys() {
        assert_eq!(
            split(b"v2@POST /login|ip:192.0.2.1"),
            Some((&b"v2@POST /login"[..], &b"ip:192.0.2.1"[..]))
        );
        assert_eq!(split(b"user:42"), None);
        assert_eq!(split(b"ann|192.0.2.1"), None);
    }
}
