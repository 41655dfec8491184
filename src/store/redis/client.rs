//! Runs Lua scripts on one server, a Sentinel group or a Cluster: within a deadline, and each at most once.
//!
//! redis-rs packs the commands, parses replies and hashes slots, but the sockets are ours. Its connection
//! times each read and not the call, so a slow server holds it for ever; it gives up on a signal; and its
//! Cluster client sends again what may have run.

mod connection;
mod deadline;
mod discovery;
mod exchange;
mod gate;
mod node;
mod pool;
mod refusal;
mod reply;
mod resolver;
mod routes;
mod run;
mod socket;
mod tls;
mod vigil;

use std::hash::BuildHasher;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

pub use self::deadline::Deadline;
use self::node::Node;
use self::routes::Routes;
use self::run::Run;
use crate::dsn::{Servers, Topology};
use crate::error::{Error, Result};
use crate::log;
use crate::store::host::{Breakers, Event, Stats};
use crate::time::{Micros, uptime};

pub struct Script {
    source: &'static str,
    hash: String,
}

impl Script {
    pub fn new(source: &'static str) -> Self {
        Self { source, hash: redis::Script::new(source).get_hash().to_owned() }
    }
}

/// One run of a script that answers with a string.
pub struct Call<'a> {
    pub script: &'static Script,
    /// [`Client::slot`] of every key.
    pub slot: u16,
    pub keys: &'a [&'a [u8]],
    pub argument: &'a [u8],
}

/// What the workers on this host share about the store.
pub struct Host<'a> {
    pub breakers: &'a Breakers,
    pub stats: &'a Stats,
}

#[derive(Debug, Default)]
pub struct ServerReport {
    pub address: String,
    pub latency: Option<Micros>,
    /// The text of `INFO`.
    pub info: Option<String>,
    pub error: Option<String>,
}

/// Connections belong to the process, so equal clients share them.
pub struct Client {
    servers: Arc<Servers>,
    fingerprint: u64,
}

impl Client {
    /// Does no I/O.
    pub fn new(servers: Servers) -> Self {
        let fingerprint = foldhash::fast::FixedState::default().hash_one(&servers);
        Self { servers: Arc::new(servers), fingerprint }
    }

    pub fn is_cluster(&self) -> bool {
        self.servers.topology == Topology::Cluster
    }

    /// 0 outside a Cluster.
    pub fn slot(&self, key: &[u8]) -> u16 {
        if self.is_cluster() { routes::slot_of(key) } else { 0 }
    }

    /// The answers to `calls`, in order, from one round trip to each node. Calls on one slot run in order.
    /// A call that ends in an outage may have run.
    pub fn run(
        &self,
        host: &Host,
        deadline: &mut Deadline,
        calls: &[Call],
    ) -> SmallVec<[Result<Vec<u8>>; 1]> {
        let mut lines = Vec::new();
        let answers =
            pool::with_routes(self, |routes| Run::new(routes, host, deadline, calls).finish(&mut lines));
        for line in lines {
            log::write(&line);
        }
        answers.unwrap_or_else(|error| {
            host.stats.count(Event::Error, 1);
            smallvec![Err(error); calls.len()]
        })
    }

    /// Asks each primary about itself, whatever its breaker says. Each has a deadline of its own.
    pub fn inspect(&self) -> Result<Vec<ServerReport>> {
        pool::with_routes(self, |routes| {
            routes.discover(uptime() + self.servers.connect_timeout)?;
            let Routes { nodes, shards, dialer, .. } = routes;
            let reports = shards.iter().map(|&shard| {
                let node = &mut nodes[shard];
                let mut report = ServerReport { address: node.address.to_string(), ..Default::default() };
                let opened = node.open(dialer, uptime() + self.servers.connect_timeout);
                if let Err(error @ Error::Configuration(_)) = opened {
                    return Err(error);
                }
                report.error =
                    opened.and_then(|()| self.examine(node, &mut report)).err().map(|it| it.to_string());
                Ok(report)
            });
            reports.collect()
        })?
    }

    fn examine(&self, node: &mut Node, report: &mut ServerReport) -> Result<()> {
        let start = uptime();
        let until = start + self.servers.timeout;
        // A refusal shows the latency as well as a PONG does.
        node.ask(&redis::cmd("PING"), until)?;
        report.latency = Some(uptime() - start);
        report.info = Some(node.query(&redis::cmd("INFO"), until)?);
        Ok(())
    }
}
