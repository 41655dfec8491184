//! One round trip to several nodes at once, so that a silent node delays no other.

use std::io;

use redis::Value;
use smallvec::SmallVec;

use super::connection::Connection;
use super::node::Node;
use super::{reply, socket};
use crate::time::{Micros, uptime};

/// One node's part. Its commands are queued on the node's connection.
pub struct Leg {
    pub node: usize,
    pub expected: usize,
    /// On a failure, those that came before it.
    pub replies: SmallVec<[Value; 1]>,
    /// When the last reply came, or why it did not.
    pub outcome: Option<io::Result<Micros>>,
}

impl Leg {
    pub fn new(node: usize) -> Self {
        Self { node, expected: 0, replies: SmallVec::new(), outcome: None }
    }

    fn receive(&mut self, connection: &mut Connection, spare: Micros) -> io::Result<Option<Micros>> {
        connection.receive(spare)?;
        while self.replies.len() < self.expected {
            let Some(reply) = connection.take_reply()? else { return Ok(None) };
            self.replies.push(reply);
        }
        let now = uptime();
        if connection.rest(now) {
            return Ok(Some(now));
        }
        self.replies.clear();
        Err(reply::garbage())
    }
}

/// Gives every leg an outcome. It reads while it writes, so that full buffers cannot block both sides.
pub fn exchange(nodes: &mut [Node], legs: &mut [Leg], mut now: Micros, until: Micros) {
    let is_alone = legs.len() == 1;
    loop {
        for leg in unfinished(legs) {
            leg.outcome = connection(nodes, leg).send().err().map(Err);
        }
        for leg in unfinished(legs) {
            leg.outcome =
                leg.receive(connection(nodes, leg), if is_alone { until - now } else { 0 }).transpose();
        }
        let waiting = unfinished(legs).filter_map(|leg| nodes[leg.node].connection.as_ref());
        let mut sockets: SmallVec<[_; 8]> = waiting.map(Connection::interest).collect();
        if sockets.is_empty() {
            return;
        }
        // `now` is from before the reads, so a worker that was kept from running still takes what has come.
        if now >= until || socket::wait(&mut sockets, until).is_err() {
            return unfinished(legs).for_each(|leg| leg.outcome = Some(Err(socket::timed_out())));
        }
        now = uptime();
    }
}

fn unfinished(legs: &mut [Leg]) -> impl Iterator<Item = &mut Leg> {
    legs.iter_mut().filter(|leg| leg.outcome.is_none())
}

pub fn connection<'a>(nodes: &'a mut [Node], leg: &Leg) -> &'a mut Connection {
    nodes[leg.node].connection.as_mut().expect("a leg's node is open")
}
