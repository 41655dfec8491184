//! Finds a request's rules and its address.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;

use super::address::{self, Ipv6Prefix, Ranges};
use super::forwarded::{self, Syntax};
use super::request::{Facts, Request};
use super::rule::RuleSet;
use crate::time::{MINUTE, Micros, uptime};

const WARNING_INTERVAL: Micros = 10 * MINUTE;
const WARNINGS_PER_INTERVAL: usize = 16;

/// Rules, with the settings that hold for all of them.
pub struct Matcher {
    pub rules: Rc<RuleSet>,
    pub trusted_proxies: Option<Rc<Ranges>>,
    pub syntax: Syntax,
    pub ipv6_prefix: Ipv6Prefix,
    pub exempt: Option<Rc<Ranges>>,
    /// From [`instance_prefix`](super::key::instance_prefix).
    pub prefix: String,
    pub max_wait: Micros,
}

/// What is known of a request before the app has looked at it.
pub struct Head<'a> {
    pub method: &'a [u8],
    pub path: &'a [u8],
    /// SCRIPT_NAME
    pub script: Option<&'a [u8]>,
    /// REMOTE_ADDR
    pub peer: Option<&'a [u8]>,
    /// The configured header, repeats joined.
    pub forwarded: &'a [u8],
}

impl Matcher {
    /// `None` if no rule applies or the address is exempt.
    pub fn matching(&self, head: &Head) -> Option<Request> {
        let matches = self.rules.matching(head.method, head.path, head.script);
        if matches.is_empty() {
            return None;
        }
        let peer = head.peer.and_then(address::parse);
        let trusted = self.trusted_proxies.as_deref().filter(|trusted| trusted.contains(peer));
        let client =
            trusted.map_or(peer, |trusted| forwarded::client(peer, head.forwarded, self.syntax, trusted));
        if self.exempt.as_ref().is_some_and(|exempt| exempt.contains(client)) {
            return None;
        }

        let is_proxy_ignored =
            trusted.is_none() && !head.forwarded.is_empty() && peer.is_none_or(address::is_private);
        let facts = Facts {
            address: client.map(|address| self.ipv6_prefix.network(address)),
            is_proxy_warning_due: is_proxy_ignored && is_warning_due(peer, uptime()),
            ..Facts::default()
        };
        let (rules, prefix) = (Rc::clone(&self.rules), self.prefix.clone());
        Some(Request { rules, matches, prefix, max_wait: self.max_wait, facts })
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
