//! Notices that a proxy is being counted as one client, and says when to warn of it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::IpAddr;

use once_cell::sync::Lazy;

use super::address::Ranges;
use super::forwarded::Origin;
use crate::time::{MINUTE, Micros};

const INTERVAL: Micros = 10 * MINUTE;
const WARNINGS_PER_INTERVAL: usize = 16;
const SUSPECTS: usize = 64;

static PRIVATE: Lazy<Ranges> = Lazy::new(|| known("private unix:"));
static CLOUDFLARE: Lazy<Ranges> = Lazy::new(|| known("cloudflare"));
static GOOGLE_FRONT_ENDS: Lazy<Ranges> =
    Lazy::new(|| known("35.191.0.0/16 130.211.0.0/22 2600:2d00:1:1::/64"));

fn known(ranges: &str) -> Ranges {
    Ranges::parse("a known proxy", [ranges]).expect("the ranges are constants")
}

/// For a request that says it was forwarded for someone other than its origin.
#[cold]
pub fn is_due(origin: &Origin, now: Micros) -> bool {
    thread_local! {
        static WARNINGS: RefCell<Warnings> = RefCell::default();
    }
    WARNINGS.with_borrow_mut(|warnings| warnings.is_due(origin, now))
}

#[derive(Default)]
struct Warnings {
    given: Vec<(Option<IpAddr>, Micros)>,
    /// Public addresses that sent the header, each with the client that it named.
    suspects: VecDeque<(IpAddr, IpAddr)>,
    suspects_ignored_until: Micros,
}

impl Warnings {
    /// Once an interval, for each of a few addresses.
    fn is_due(&mut self, origin: &Origin, now: Micros) -> bool {
        self.given.retain(|(_, at)| now - at < INTERVAL);
        let is_due = self.given.len() < WARNINGS_PER_INTERVAL
            && self.given.iter().all(|(known, _)| *known != origin.address)
            && (is_surely_proxy(origin) || self.has_named_two_clients(origin, now));
        self.given.extend(is_due.then_some((origin.address, now)));
        is_due
    }

    /// Anyone can send the header, so this sign is heeded only once an interval.
    fn has_named_two_clients(&mut self, origin: &Origin, now: Micros) -> bool {
        let (Some(sender), Some(client)) = (origin.address, origin.next_hop) else { return false };
        // An office's own proxy names private addresses.
        if now < self.suspects_ignored_until || PRIVATE.contains(Some(client)) || client == sender {
            return false;
        }
        let Some(&(_, earlier)) = self.suspects.iter().find(|(known, _)| *known == sender) else {
            self.suspects.truncate(SUSPECTS - 1);
            self.suspects.push_front((sender, client));
            return false;
        };
        if earlier != client {
            self.suspects_ignored_until = now + INTERVAL;
            self.suspects.clear();
        }
        earlier != client
    }
}

fn is_surely_proxy(origin: &Origin) -> bool {
    origin.is_trusted
        || PRIVATE.contains(origin.address)
        || CLOUDFLARE.contains(origin.address)
        || GOOGLE_FRONT_ENDS.contains(origin.address)
        // Google's front ends write the balancer's own address after the client's.
        || GOOGLE_FRONT_ENDS.contains(origin.named_by)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(sender: [u8; 4], client: [u8; 4]) -> Origin {
        Origin { address: Some(sender.into()), next_hop: Some(client.into()), ..Origin::default() }
    }

    #[test]
    fn warnings_are_few_and_come_again() {
        let mut warnings = Warnings::default();
        let due = |now| {
            (0..1000).filter(|&n| warnings.is_due(&origin([10, 0, 0, n as u8], [192, 0, 2, 1]), now)).count()
        };
        assert_eq!([0, INTERVAL - 1, INTERVAL].map(due), [16, 0, 16]);
    }

    #[test]
    fn strangers_who_send_the_header_cause_one_warning_and_hide_none() {
        let mut warnings = Warnings::default();
        let strangers =
            (0..=255).flat_map(|n| [1, 2].map(|client| origin([198, 51, 100, n], [192, 0, 2, client])));
        assert_eq!(strangers.filter(|origin| warnings.is_due(origin, 0)).count(), 1);
        assert!(warnings.is_due(&origin([10, 0, 0, 1], [192, 0, 2, 1]), 0));
    }
}
