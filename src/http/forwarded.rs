//! The client's address behind proxies.
//!
//! A header is read from the right, where the trusted proxies wrote, so nothing that the client put on
//! the left, such as an open quote, changes how their part is read.

use std::net::IpAddr;

use super::address::{self, Ranges};
use crate::error::{Error, Result, quoted};

#[derive(Debug, Clone, Copy)]
pub enum Syntax {
    ForwardedFor,
    /// Any other header with an address, or a list of them.
    Addresses,
    /// `CF-Connecting-IP`, which may hold a stand-in for an IPv6 address.
    Cloudflare,
    /// `CloudFront-Viewer-Address`, which always has a port and no brackets.
    CloudFront,
    /// RFC 7239 `Forwarded`.
    Parameters,
}

impl Syntax {
    pub fn of_header(name: &[u8]) -> Result<Self> {
        if name == b"X-Forwarded-For" {
            return Ok(Self::ForwardedFor);
        }
        // An underscore is the mark of a name taken from $_SERVER, which PSR-7 would never find.
        if name.is_empty() || !name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            let name = quoted(name);
            return Err(Error::Value(format!(
                "forwardedHeader: {name} is not a name such as X-Forwarded-For"
            )));
        }
        Ok(match name.to_ascii_lowercase().as_slice() {
            b"x-forwarded-for" => Self::ForwardedFor,
            b"cf-connecting-ip" => Self::Cloudflare,
            b"cloudfront-viewer-address" => Self::CloudFront,
            b"forwarded" => Self::Parameters,
            _ => Self::Addresses,
        })
    }

    fn address(self, hop: &[u8]) -> Option<IpAddr> {
        match self {
            Self::Parameters => address::parse(for_parameter(hop)?),
            // A short port could pass for the last group of an IPv6 address.
            Self::CloudFront => address::parse_before_port(hop).or_else(|| address::parse(hop)),
            _ => address::parse(hop).or_else(|| address::parse_before_port(hop)),
        }
    }
}

/// The address that a request is counted against, and where it stands among the hops.
#[derive(Debug, Default)]
pub struct Origin {
    pub address: Option<IpAddr>,
    /// It is a trusted proxy's, because no other was found.
    pub is_trusted: bool,
    /// The trusted proxy that gave the address.
    pub named_by: Option<IpAddr>,
    /// The request says that it was forwarded for someone else.
    pub is_forwarding: bool,
    /// Who that is, if it can be read.
    pub next_hop: Option<IpAddr>,
}

/// The rightmost address that is not trusted, or the last good one before a malformed hop.
pub fn origin(peer: Option<IpAddr>, header: &[u8], syntax: Syntax, trusted: Option<&Ranges>) -> Origin {
    let mut hops = items_from_right(header, b',');
    let (mut address, mut named_by) = (peer, None);
    loop {
        let is_trusted = trusted.is_some_and(|trusted| trusted.contains(address));
        let hop = hops.next();
        let next_hop = hop.and_then(|hop| syntax.address(hop));
        if !is_trusted || next_hop.is_none() {
            return Origin { address, is_trusted, named_by, is_forwarding: hop.is_some(), next_hop };
        }
        (named_by, address) = (address, next_hop);
    }
}

/// The value of an element's one `for`.
fn for_parameter(element: &[u8]) -> Option<&[u8]> {
    let mut values = items_from_right(element, b';').filter_map(|pair| {
        let (name, value) = pair.split_at_checked("for=".len())?;
        name.eq_ignore_ascii_case(b"for=").then_some(value)
    });
    match (values.next()?, values.next()) {
        (_, Some(_)) => None,
        ([b'"', unquoted @ .., b'"'] | unquoted, None) => Some(unquoted),
    }
}

/// Splits at separators outside quoted strings, last item first, skipping empty ones.
fn items_from_right(mut rest: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let items = std::iter::from_fn(move || {
        let text = Some(rest).filter(|text| !text.is_empty())?;
        let mut in_quotes = false;
        let cut = (0..text.len()).rfind(|&at| {
            // Inside a string, a quote after a backslash is escaped: the opening one follows `=`.
            if text[at] == b'"' && !(in_quotes && text[..at].ends_with(b"\\")) {
                in_quotes = !in_quotes;
            }
            text[at] == separator && !in_quotes
        });
        rest = &text[..cut.unwrap_or(0)];
        Some(text[cut.map_or(0, |at| at + 1)..].trim_ascii())
    });
    items.filter(|item| !item.is_empty())
}

#[cfg(test)]
mod tests {
    use super::Syntax::{Addresses, Parameters};
    use super::*;

    fn behind(peer: &str, header: impl AsRef<[u8]>, syntax: Syntax) -> String {
        let trusted = Ranges::parse("trustedProxies", ["10.0.0.0/8"]).unwrap();
        origin(peer.parse().ok(), header.as_ref(), syntax, Some(&trusted)).address.unwrap().to_string()
    }

    #[test]
    fn an_untrusted_peer_is_the_client() {
        assert_eq!(behind("198.51.100.1", "203.0.113.7", Addresses), "198.51.100.1");
    }

    #[test]
    fn reads_a_list_of_addresses() {
        for (header, client) in [
            ("", "10.0.0.1"),
            ("192.0.2.1, 203.0.113.7, 10.0.0.2", "203.0.113.7"),
            ("203.0.113.7:4711,,\t::ffff:10.0.0.2 ,", "203.0.113.7"),
            ("[2001:db8::1]:443", "2001:db8::1"),
            ("10.0.0.3, 10.0.0.2", "10.0.0.3"),
            ("203.0.113.7, unknown, 10.0.0.2", "10.0.0.2"),
            ("203.0.113.7, junk", "10.0.0.1"),
        ] {
            assert_eq!(behind("10.0.0.1", header, Addresses), client, "{header}");
        }
    }

    #[test]
    fn reads_rfc_7239() {
        for (header, client) in [
            ("for=192.0.2.1, For=203.0.113.7;proto=https;by=10.0.0.1", "203.0.113.7"),
            (r#"for="[2001:db8::1]:4711", for=10.0.0.2"#, "2001:db8::1"),
            (r#"for=", for=203.0.113.7"#, "203.0.113.7"),
            (r#"for=203.0.113.7;host="a,for=192.0.2.1""#, "203.0.113.7"),
            (r#"for=203.0.113.7;host="a\";for=192.0.2.1,\\""#, "203.0.113.7"),
            ("for=203.0.113.7;for=192.0.2.1", "10.0.0.1"),
            ("for=203.0.113.7, for=_hidden", "10.0.0.1"),
            ("for=203.0.113.7, proto=https", "10.0.0.1"),
            (r#"for=""#, "10.0.0.1"),
        ] {
            assert_eq!(behind("10.0.0.1", header, Parameters), client, "{header}");
        }
    }

    #[test]
    fn nothing_that_the_client_sends_changes_what_the_proxies_appended() {
        let mut random = fastrand::Rng::with_seed(7239);
        for _ in 0..20_000 {
            let mut sent = br#"for="[::ffff:10.0.0.9%x]:80";host="a\"b", 10.0.0.8:1, for=192.0.2.1"#.to_vec();
            for _ in 0..random.usize(1..8) {
                let at = random.usize(..sent.len());
                match random.u8(..3) {
                    0 => sent[at] = random.u8(..),
                    1 => sent.insert(at, sent[random.usize(..sent.len())]),
                    _ => sent.truncate(at + 1),
                }
            }
            for (syntax, appended) in [
                (Addresses, ", 203.0.113.7, 10.0.0.2"),
                (Parameters, r#", for="203.0.113.7:1";host="a", for=10.0.0.2"#),
            ] {
                behind("10.0.0.1", &sent, syntax);
                let header = [&sent, appended.as_bytes()].concat();
                assert_eq!(behind("10.0.0.1", &header, syntax), "203.0.113.7", "{}", header.escape_ascii());
            }
        }
    }
}
