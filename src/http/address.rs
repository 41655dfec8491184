//! Addresses as servers and proxies write them, and ranges of them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use crate::error::{Error, Result, quoted};

/// Words that stand for several ranges.
const NAMED_RANGES: [(&str, &str); 2] = [
    (
        "private",
        "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 ::1 fc00::/7 fe80::/10",
    ),
    // https://www.cloudflare.com/ips/
    (
        "cloudflare",
        "103.21.244.0/22 103.22.200.0/22 103.31.4.0/22 104.16.0.0/13 104.24.0.0/14 108.162.192.0/18 \
         131.0.72.0/22 141.101.64.0/18 162.158.0.0/15 172.64.0.0/13 173.245.48.0/20 188.114.96.0/20 \
         190.93.240.0/20 197.234.240.0/22 198.41.128.0/17 2400:cb00::/32 2405:8100::/32 2405:b500::/32 \
         2606:4700::/32 2803:f800::/32 2a06:98c0::/29 2c0f:f248::/32",
    ),
];

/// Reads an address, dropping a port, brackets and a zone. An IPv4-mapped address comes back as IPv4.
pub fn parse(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text.trim_ascii()).ok()?;
    if let Ok(address) = text.parse::<Ipv4Addr>() {
        return Some(address.into());
    }
    if let Some(bracketed) = text.strip_prefix('[') {
        let (host, rest) = bracketed.split_once(']')?;
        return parse_v6(host).filter(|_| rest.is_empty() || rest.strip_prefix(':').is_some_and(is_port));
    }
    parse_v6(text).or_else(|| {
        let (host, _) = text.split_once(':').filter(|(_, port)| is_port(port))?;
        host.parse::<Ipv4Addr>().ok().map(IpAddr::from)
    })
}

fn parse_v6(text: &str) -> Option<IpAddr> {
    let without_zone = text.split('%').next()?;
    Some(without_zone.parse::<Ipv6Addr>().ok()?.to_canonical())
}

/// Reads an address whose port follows its last colon, with no brackets needed.
pub fn parse_before_port(text: &[u8]) -> Option<IpAddr> {
    let (host, port) = str::from_utf8(text).ok()?.rsplit_once(':')?;
    parse(host.as_bytes()).filter(|_| is_port(port))
}

/// A number, or RFC 7239's obfuscated `_name`.
fn is_port(text: &str) -> bool {
    text.parse::<u16>().is_ok() || text.starts_with('_')
}

/// How many leading bits of an IPv6 address make one client.
#[derive(Debug, Clone, Copy)]
pub struct Ipv6Prefix(u8);

impl Ipv6Prefix {
    pub fn new(bits: i64) -> Result<Self> {
        match bits {
            1..=128 => Ok(Self(bits as u8)),
            _ => Err(Error::Value(format!("ipv6Prefix must be from 1 to 128, not {bits}"))),
        }
    }

    /// The addresses that count as the same client as this one.
    ///
    /// An IPv4 address inside an IPv6 one is taken out here, and not when it is read, so that trusting or
    /// exempting an IPv4 range never covers a tunnel that claims to come from it.
    pub fn network(self, address: IpAddr) -> IpNet {
        let IpAddr::V6(v6) = address else { return address.into() };
        let ipv4 = |high: u16, low: u16| IpAddr::V4((u32::from(high) << 16 | u32::from(low)).into()).into();
        match v6.segments() {
            // Compatible (not `::1`), translated, and NAT64's well-known prefix.
            [0, 0, 0, 0, 0, 0, high @ 0x100..=0xffff, low]
            | [0, 0, 0, 0, 0xffff, 0, high, low]
            | [0x64, 0xff9b, 0, 0, 0, 0, high, low] => ipv4(high, low),
            // 6to4 gives one IPv4 address a whole /48.
            [0x2002, high, low, ..] => ipv4(high, low),
            // Teredo's /64 names its server. The client is at the end, inverted.
            [0x2001, 0, .., high, low] => ipv4(!high, !low),
            // NAT64's local prefix has no fixed place for the IPv4 address, but has one address for each.
            [0x64, 0xff9b, 1, ..] => address.into(),
            _ => IpNet::new_assert(address, self.0).trunc(),
        }
    }
}

/// The IPv4 /24 or IPv6 /48 of a client from [`Ipv6Prefix::network`].
pub fn site(client: IpNet) -> IpNet {
    let bits = match client.addr() {
        IpAddr::V4(_) => 24,
        // NAT64's local prefix is one /48 for the whole of IPv4.
        IpAddr::V6(v6) if v6.segments().starts_with(&[0x64, 0xff9b, 1]) => 128,
        IpAddr::V6(_) => 48,
    };
    IpNet::new_assert(client.addr(), client.prefix_len().min(bits)).trunc()
}

#[derive(Debug, Default)]
pub struct Ranges {
    networks: Vec<IpNet>,
    /// `unix:`, a peer with no address.
    unix_socket: bool,
}

impl Ranges {
    /// Each text holds addresses, CIDR ranges and the names of some, apart by commas or spaces. `setting` names
    /// them in errors.
    pub fn parse<'a>(setting: &str, texts: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let mut ranges = Self::default();
        let words = texts.into_iter().flat_map(|text| text.split(|c: char| c == ',' || c.is_whitespace()));
        let expanded = words.flat_map(|word| {
            let named = NAMED_RANGES.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
            named.map_or(word, |(_, ranges)| ranges).split_whitespace()
        });
        for word in expanded {
            match parse_range(word) {
                Some(network) => ranges.networks.push(network),
                None if word == "unix:" => ranges.unix_socket = true,
                None => {
                    return Err(Error::Value(format!(
                        "{setting}: {} is not an address or a range such as 10.0.0.0/8, private or cloudflare",
                        quoted(word)
                    )));
                }
            }
        }
        ranges.networks = IpNet::aggregate(&ranges.networks);
        Ok(ranges)
    }

    pub fn contains(&self, address: Option<IpAddr>) -> bool {
        let Some(address) = address else { return self.unix_socket };
        // Aggregated networks are sorted and do not overlap.
        let after = self.networks.partition_point(|network| network.network() <= address);
        self.networks[..after].last().is_some_and(|network| network.contains(&address))
    }
}

fn parse_range(text: &str) -> Option<IpNet> {
    const MAPPED_PREFIX: u8 = 96;
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok()?;
    match (network, network.addr().to_canonical()) {
        (IpNet::V6(v6), v4 @ IpAddr::V4(_)) => {
            IpNet::new(v4, v6.prefix_len().checked_sub(MAPPED_PREFIX)?).ok()
        }
        _ => Some(network),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_notation() {
        for (text, address) in [
            (" 203.0.113.7 ", "203.0.113.7"),
            ("203.0.113.7:4711", "203.0.113.7"),
            ("203.0.113.7:_hidden", "203.0.113.7"),
            ("::ffff:203.0.113.7", "203.0.113.7"),
            ("0:0:0:0:0:FFFF:CB00:7107", "203.0.113.7"),
            ("[::ffff:cb00:7107]:80", "203.0.113.7"),
            ("[2001:DB8::1]", "2001:db8::1"),
            ("fe80::1%eth0", "fe80::1"),
        ] {
            assert_eq!(parse(text.as_bytes()), address.parse().ok(), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_not_an_address() {
        for text in
            ["", "unknown", "1.2.3", "01.2.3.4", "1.2.3.4:", "1.2.3.4:x", "[::1", "[::1]x", "[1.2.3.4]"]
        {
            assert_eq!(parse(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn masks_only_ipv6() {
        let network = |text: &str| Ipv6Prefix::new(56).unwrap().network(text.parse().unwrap()).to_string();
        assert_eq!(network("2001:db8:1:2ff::9"), "2001:db8:1:200::/56");
        assert_eq!(network("203.0.113.7"), "203.0.113.7/32");
    }

    #[test]
    fn ranges_hold_their_addresses_and_no_others() {
        let typed = ["10.9.8.7/8, 10.1.0.0/16", "::ffff:192.0.2.0/120 2001:db8::/32", "198.51.100.1"];
        let ranges = Ranges::parse("exempt", typed).unwrap();
        for inside in ["10.0.0.0", "10.255.255.255", "192.0.2.9", "2001:db8::5", "198.51.100.1"] {
            assert!(ranges.contains(inside.parse().ok()), "{inside}");
        }
        for outside in ["9.255.255.255", "11.0.0.0", "198.51.100.2", "::1", "2001:db9::", "unix:"] {
            assert!(!ranges.contains(outside.parse().ok()), "{outside}");
        }
        assert!(Ranges::parse("exempt", ["unix:"]).unwrap().contains(None));
    }

    #[test]
    fn ranges_may_cover_everything() {
        let ranges = Ranges::parse("exempt", ["0.0.0.0/0", "::/0"]).unwrap();
        for address in ["0.0.0.0", "255.255.255.255", "::", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"] {
            assert!(ranges.contains(address.parse().ok()), "{address}");
        }
    }

    #[test]
    fn a_bad_range_is_named() {
        let error = Ranges::parse("trustedProxies", ["10.0.0.0/33"]).unwrap_err().to_string();
        assert!(error.starts_with("trustedProxies: \"10.0.0.0/33\""), "{error}");
    }
}
