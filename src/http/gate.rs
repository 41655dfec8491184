//! A middleware's settings, and the first look at each request.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;

use super::address::{self, Ipv6Prefix, Ranges};
use super::charge::Visit;
use super::forwarded::{self, Syntax};
use super::rule::{Needs, RuleSet};
use crate::time::{MINUTE, Micros, uptime};

const WARNING_INTERVAL: Micros = 10 * MINUTE;
const WARNINGS_PER_INTERVAL: usize = 16;

pub struct Gate {
    pub rules: Rc<RuleSet>,
    pub trusted_proxies: Option<Rc<Ranges>>,
    pub syntax: Syntax,
    pub ipv6_prefix: Ipv6Prefix,
    pub exempt: Option<Rc<Ranges>>,
    /// From [`instance_prefix`](super::key::instance_prefix).
    pub prefix: String,
    /// Seconds.
    pub max_wait: f64,
}

pub struct Request<'a> {
    pub method: &'a [u8],
    pub path: &'a [u8],
    /// SCRIPT_NAME
    pub script: Option<&'a [u8]>,
    /// REMOTE_ADDR
    pub peer: Option<&'a [u8]>,
    /// The configured header, repeats joined.
    pub forwarded: &'a [u8],
}

impl Gate {
    /// `None` if no rule applies or the address is exempt.
    #[inline]
    pub fn visit(&self, request: &Request) -> Option<Visit> {
        let matches = self.rules.matching(request.method, request.path, request.script);
        if matches.is_empty() {
            return None;
        }
        let peer = request.peer.and_then(address::parse);
        let trusted = self.trusted_proxies.as_deref().filter(|trusted| trusted.contains(peer));
        let client =
            trusted.map_or(peer, |trusted| forwarded::client(peer, request.forwarded, self.syntax, trusted));
        if self.exempt.as_ref().is_some_and(|exempt| exempt.contains(client)) {
            return None;
        }

        let mut visit = Visit::new(Rc::clone(&self.rules), matches, self.prefix.clone());
        visit.address = client.map(|address| self.ipv6_prefix.network(address));
        visit.default_max_wait = self.max_wait;
        if trusted.is_none() && !request.forwarded.is_empty() && peer.is_none_or(address::is_private) {
            visit.needs.set(Needs::PROXY_WARNING, is_warning_due(peer, uptime()));
        }
        Some(visit)
    }
}

/// Once an interval in each process, for each of a few peers.
fn is_warning_due(peer: Option<IpAddr>, now: Micros) -> bool {
    thread_local! {
        static WARNED: RefCell<Vec<(Option<IpAddr>, Micros)>> = const { RefCell::new(Vec::new()) };
    }
    WARNED.with_borrow_mut(|warned| {
        warned.retain(|(_, at)| now - at < WARNING_INTERVAL);
        let is_due = warned.len() < WARNINGS_PER_INTERVAL && warned.iter().all(|(known, _)| *known != peer);
        warned.extend(is_due.then_some((peer, now)));
        is_due
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_are_few_and_come_again() {
        let due = |now| (0..1000).filter(|&n| is_warning_due(Some([10, 0, 0, n as u8].into()), now)).count();
        assert_eq!([due(0), due(WARNING_INTERVAL - 1), due(WARNING_INTERVAL)], [16, 0, 16]);
    }
}
