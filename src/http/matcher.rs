//! Finds a request's rules and its address.

use std::net::IpAddr;
use std::rc::Rc;

use super::address::{self, Ipv6Prefix, Ranges};
use super::forwarded::{self, Origin, Syntax};
use super::proxy_warning;
use super::request::{Facts, Request};
use super::rule::RuleSet;
use crate::time::{Micros, uptime};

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
    /// The configured header, repeats joined.
    pub forwarded: &'a [u8],
    pub server: Server<'a>,
}

/// Looks up a server variable, such as `REMOTE_ADDR`.
pub type Server<'a> = &'a dyn Fn(&str) -> Option<&'a [u8]>;

impl Matcher {
    /// `None` if no rule applies or the address is exempt.
    pub fn matching(&self, head: &Head) -> Option<Request> {
        let script = (head.server)("SCRIPT_NAME");
        let matches = self.rules.matching(head.method, head.path, script);
        if matches.is_empty() {
            return None;
        }
        let origin = self.origin(head.server, head.forwarded);
        if self.exempt.as_ref().is_some_and(|exempt| exempt.contains(origin.address)) {
            return None;
        }

        let facts = Facts {
            address: origin.address.map(|address| self.ipv6_prefix.network(address)),
            is_proxy_warning_due: origin.is_forwarding && proxy_warning::is_due(&origin, uptime()),
            params: self.rules.params(&matches, head.path, script),
            ..Facts::default()
        };
        let (rules, prefix) = (Rc::clone(&self.rules), self.prefix.clone());
        Some(Request { rules, matches, prefix, max_wait: self.max_wait, facts })
    }

    pub fn origin(&self, server: Server, forwarded: &[u8]) -> Origin {
        let peer = server("REMOTE_ADDR").and_then(address::parse);
        let mut origin = forwarded::origin(peer, forwarded, self.syntax, self.trusted_proxies.as_deref());
        match (self.syntax, origin.address) {
            (Syntax::ForwardedFor, _) => {}
            // The proxy forwards the request, but does not write the header that it was expected to.
            _ if origin.is_trusted && forwarded.is_empty() => {
                origin.is_forwarding = server("HTTP_X_FORWARDED_FOR").is_some();
            }
            // Pseudo IPv4 is a 28-bit hash in a reserved range, so two visitors can have the same.
            (Syntax::Cloudflare, Some(IpAddr::V4(pseudo)))
                if pseudo.octets()[0] >= 240 && origin.address != peer =>
            {
                origin.address =
                    server("HTTP_CF_CONNECTING_IPV6").and_then(address::parse).or(origin.address);
            }
            _ => {}
        }
        origin
    }
}
