//! Runs Lua scripts on one server, a Sentinel group or a Cluster: within a deadline, and each at most once.
//!
//! `retry` decides what becomes of a call, and `batch` is the loop that does it.
//!
//! redis-rs packs the commands, parses replies and hashes slots, but the sockets are ours. Its connection
//! times each read and not the call, so a slow server holds it for ever; it gives up on a signal; and its
//! Cluster client sends again what may have run.

mod batch;
mod breakers;
mod busy_poll;
mod call;
mod connection;
mod deadline;
mod discovery;
mod node;
mod pipeline;
mod pool;
mod refusal;
mod reply;
mod resolver;
mod retry;
mod routes;
mod socket;
mod survey;
mod tls;

use std::cell::Cell;
use std::sync::Arc;

use smallvec::smallvec;

use self::batch::{Answers, Batch};
pub use self::breakers::Host;
pub use self::call::{Call, Script};
pub use self::deadline::Deadline;
use self::node::Node;
use self::routes::Routes;
use crate::dsn::{Servers, Topology};
use crate::error::{Error, Result};
use crate::log;
use crate::store::host::{Event, ServerReport};
use crate::time::{MINUTE, Micros, uptime};

/// An endpoint may be resharded, or become a proxy, while a worker lives.
const SURVEY_LIFETIME: Micros = MINUTE;

/// Connections belong to the process, so equal clients share them.
pub struct Client {
    servers: Arc<Servers>,
    keeps_keys_apart: Cell<bool>,
    /// When that is to be found out again.
    survey_due: Cell<Micros>,
}

impl Client {
    /// Does no I/O.
    pub fn new(servers: Servers) -> Self {
        let is_known = servers.topology != Topology::Single;
        Self {
            keeps_keys_apart: Cell::new(servers.topology == Topology::Cluster),
            survey_due: Cell::new(if is_known { Micros::MAX } else { Micros::MIN }),
            servers: Arc::new(servers),
        }
    }

    pub fn is_cluster(&self) -> bool {
        self.servers.topology == Topology::Cluster
    }

    /// Whether a script may have only keys with one hash tag, as far as [`Self::survey`] has shown.
    pub fn keeps_keys_apart(&self) -> bool {
        self.keeps_keys_apart.get()
    }

    /// Must come before a script with several keys. It is seldom more than a look at the time.
    #[inline]
    pub fn survey(&self, host: &Host, deadline: &mut Deadline, prefix: &[u8]) -> Result<()> {
        let now = uptime();
        if now >= self.survey_due.get() {
            self.keeps_keys_apart
                .set(survey::keeps_keys_apart(prefix, |calls| self.run(host, deadline, calls))?);
            self.survey_due.set(now + SURVEY_LIFETIME);
        }
        Ok(())
    }

    /// An answer made no sense, as [`call::CROSS_SLOT`] does to any script but the survey's.
    pub fn doubt_survey(&self) {
        if self.servers.topology == Topology::Single {
            self.survey_due.set(Micros::MIN);
        }
    }

    /// 0 where all keys are together.
    pub fn slot(&self, key: &[u8]) -> u16 {
        if self.keeps_keys_apart() { routes::slot_of(key) } else { 0 }
    }

    /// The answers to `calls`, in order, from one round trip to each node. Calls on one slot run in order.
    /// A call that ends in an outage may have run.
    pub fn run(&self, host: &Host, deadline: &mut Deadline, calls: &[Call]) -> Answers {
        let mut lines = Vec::new();
        let run = |routes: &mut Routes| Batch::new(routes, host, deadline).run(calls, &mut lines);
        let answers = pool::with_routes(&self.servers, run);
        lines.iter().for_each(|line| log::write(line));
        answers.unwrap_or_else(|error| {
            host.stats.count(Event::Error, 1);
            smallvec![Err(error); calls.len()]
        })
    }

    /// Asks each primary about itself, whatever its breaker says. Each has a deadline of its own.
    pub fn inspect(&self) -> Result<Vec<ServerReport>> {
        pool::with_routes(&self.servers, |routes| {
            routes.discover(uptime() + self.servers.connect_timeout)?;
            let Routes { nodes, shards, dialer, .. } = routes;
            let reports = shards.iter().map(|&shard| {
                let node = &mut nodes[shard];
                let mut report = ServerReport { address: node.address.to_string(), ..Default::default() };
                let opened = node.open(dialer, uptime() + self.servers.connect_timeout);
                if let Err(error @ Error::Configuration(_)) = opened {
                    return Err(error);
                }
                let error = opened.and_then(|()| self.examine(node, &mut report)).err();
                Ok(ServerReport { error: error.map(|it| it.to_string()), ..report })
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
