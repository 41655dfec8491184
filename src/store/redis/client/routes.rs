//! Which node serves each slot, as far as this process knows. Outside a Cluster there is one shard.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use redis::Cmd;

use super::deadline::share;
use super::discovery::{self, SLOTS, SlotRange};
use super::node::{Dialer, Node};
use crate::dsn::{Address, Servers, Topology};
use crate::error::{Error, Result};
use crate::time::{Micros, uptime};

const UNSERVED: u16 = u16::MAX;
const REMEMBERED_LOGINS: usize = 32;

pub struct Routes {
    pub dialer: Dialer,
    /// The DSN's addresses, then those that servers announced.
    pub nodes: Vec<Node>,
    /// Each shard's primary, as an index into `nodes`. They are in the order of their first slots, which is
    /// the same for every worker and after a failover.
    pub shards: Vec<usize>,
    /// By slot, an index into `shards`.
    owners: Vec<u16>,
    /// The node that last described the store.
    informer: usize,
    /// When that was last tried.
    pub asked_at: Micros,
    /// Something has hinted that the routes are wrong.
    pub doubted: bool,
    /// [`Servers::identity`].
    pub name: Arc<str>,
    /// Kept for its buffers.
    pub command: Cmd,
    /// The same servers under other passwords that have logged in, the latest first.
    earlier_logins: Vec<Arc<Servers>>,
}

impl Routes {
    pub fn new(servers: Arc<Servers>) -> Self {
        let is_sentinel = matches!(servers.topology, Topology::Sentinel { .. });
        let known_shards = usize::from(servers.topology == Topology::Single);
        Self {
            nodes: servers.addresses.iter().map(|address| Node::new(address.clone(), is_sentinel)).collect(),
            shards: vec![0; known_shards],
            owners: vec![0; known_shards],
            informer: 0,
            asked_at: 0,
            doubted: false,
            name: servers.identity().into(),
            command: Cmd::new(),
            earlier_logins: Vec::new(),
            dialer: Dialer { servers, tls: None },
        }
    }

    /// A new password gets new connections, so that it is tried. One that has logged in before takes over
    /// the open ones, so that a limiter goes on working when its token has run out.
    pub fn with_passwords_of(mut self, servers: &Arc<Servers>) -> Self {
        let mut logins = std::mem::take(&mut self.earlier_logins);
        let is_proven = logins.contains(servers);
        if self.shards.iter().any(|&node| self.nodes[node].connection.is_some()) {
            logins.retain(|login| *login != self.dialer.servers);
            logins.truncate(REMEMBERED_LOGINS - 1);
            logins.insert(0, self.dialer.servers.clone());
        }
        let mut routes = if is_proven { self } else { Self::new(servers.clone()) };
        (routes.dialer.servers, routes.earlier_logins) = (servers.clone(), logins);
        routes
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.dialer.servers.topology, Topology::Cluster)
    }

    pub fn shard_of(&self, slot: u16) -> Option<usize> {
        let slot = if self.is_cluster() { slot } else { 0 };
        self.owners.get(usize::from(slot)).filter(|&&shard| shard != UNSERVED).map(|&shard| shard.into())
    }

    pub fn shard_at(&self, address: &Address) -> Option<usize> {
        self.shards.iter().position(|&node| self.nodes[node].address == *address)
    }

    /// The data node at `address`, which is added if it is new.
    pub fn node_at(&mut self, address: &Address) -> usize {
        let sentinels = if self.is_cluster() { 0 } else { self.dialer.servers.addresses.len() };
        let known = (sentinels..self.nodes.len()).find(|&node| self.nodes[node].address == *address);
        known.unwrap_or_else(|| {
            self.nodes.push(Node::new(address.clone(), false));
            self.nodes.len() - 1
        })
    }

    pub fn move_slot(&mut self, slot: u16, to: &Address) {
        match self.shard_at(to) {
            Some(shard) => self.owners[usize::from(slot)] = shard as u16,
            None => self.doubted = true,
        }
    }

    /// A primary has failed. The node that named it may be behind the times, so another is asked first.
    pub fn distrust(&mut self) {
        self.doubted = true;
        if let Some(informer) = self.nodes.get_mut(self.informer) {
            informer.failed_at = informer.failed_at.max(self.asked_at);
        }
    }

    /// Asks the sentinels or the Cluster's nodes in turn. If none answers, the routes stay as they were.
    pub fn discover(&mut self, until: Micros) -> Result<()> {
        (self.asked_at, self.doubted) = (uptime(), false);
        let servers = self.dialer.servers.clone();
        let mut candidates: Vec<usize> = match servers.topology {
            Topology::Single => return Ok(()),
            Topology::Sentinel { .. } => (0..servers.addresses.len()).collect(),
            Topology::Cluster => (0..self.nodes.len()).collect(),
        };
        candidates.sort_by_key(|&node| (self.nodes[node].failed_at, self.nodes[node].connection.is_none()));

        let mut failure = None;
        for (tried, &candidate) in candidates.iter().enumerate() {
            let node = &mut self.nodes[candidate];
            let turn = share(until, candidates.len() - tried);
            let opened = node.open(&mut self.dialer, turn);
            match opened.and_then(|()| discovery::ask(node, &servers.topology, turn)) {
                Ok(ranges) => {
                    self.informer = candidate;
                    self.adopt(ranges);
                    return Ok(());
                }
                Err(error) => {
                    node.failed_at = uptime();
                    // A mistake explains more than a node that is down.
                    failure = failure.filter(|it| matches!(it, Error::Configuration(_))).or(Some(error));
                }
            }
            if uptime() >= until {
                break;
            }
        }
        Err(failure.expect("a DSN has an address"))
    }

    fn adopt(&mut self, mut ranges: Vec<SlotRange>) {
        let seeds = self.dialer.servers.addresses.len();
        let is_retired = |node: &mut Node| ranges.iter().all(|range| range.primary != node.address);
        self.nodes.extract_if(seeds.., is_retired).for_each(drop);
        ranges.sort_by_key(|range| *range.slots.start());
        self.shards.clear();
        self.owners = vec![UNSERVED; if self.is_cluster() { SLOTS } else { 1 }];
        for range in ranges {
            let shard = self.shard_at(&range.primary).unwrap_or_else(|| {
                let node = self.node_at(&range.primary);
                self.shards.push(node);
                self.shards.len() - 1
            });
            self.owners[range.slots].fill(shard as u16);
        }
    }

    /// The same for all workers that know the same primaries.
    pub fn fingerprint(&self) -> u64 {
        let hasher = foldhash::quality::FixedState::default();
        self.shards.iter().fold(0, |sum, &node| sum ^ hasher.hash_one(&self.nodes[node].address))
    }
}

pub fn slot_of(key: &[u8]) -> u16 {
    /// redis-rs shows a slot's number only to a hasher.
    struct Number(u16);

    impl Hasher for Number {
        fn write(&mut self, bytes: &[u8]) {
            self.0 = u16::from_ne_bytes(bytes.try_into().expect("a slot is two bytes"));
        }

        fn finish(&self) -> u64 {
            self.0.into()
        }
    }

    let mut number = Number(0);
    redis::cluster_routing::Slot::for_key(key).hash(&mut number);
    number.0
}

#[cfg(test)]
mod tests {
    #[test]
    fn slots_are_those_of_redis() {
        assert_eq!(
            ["123456789", "a{123456789}b}", "foo"].map(|key| super::slot_of(key.as_bytes())),
            [12739, 12739, 12182]
        );
    }
}
