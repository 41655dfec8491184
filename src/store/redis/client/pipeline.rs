//! One round trip to several nodes at once, so that a silent node delays no other.

use std::io::{self, ErrorKind};

use redis::{Cmd, Value};
use smallvec::SmallVec;

use super::connection::Connection;
use super::{reply, socket};
use crate::time::{Micros, uptime};

/// The commands for one node, and their replies. The node gets its connection back only if all have come.
pub struct Pipeline {
    pub node: usize,
    pub connection: Box<Connection>,
    expected: usize,
    /// On a failure, those that came before it.
    pub replies: SmallVec<[Value; 1]>,
    /// When the last reply came, or why it did not.
    pub outcome: Option<io::Result<Micros>>,
}

impl Pipeline {
    pub fn new(node: usize, connection: Box<Connection>) -> Self {
        Self { node, connection, expected: 0, replies: SmallVec::new(), outcome: None }
    }

    pub fn queue(&mut self, command: &Cmd) {
        self.connection.queue(command);
        self.expected += 1;
    }

    /// After it failed with `error`, whether any of its commands may have reached the server.
    pub fn may_have_run(&self, error: &io::Error) -> bool {
        !self.replies.is_empty() || error.kind() == ErrorKind::InvalidData || self.connection.has_written()
    }

    fn receive(&mut self, spare: Micros) -> io::Result<Option<Micros>> {
        self.connection.receive(spare)?;
        while self.replies.len() < self.expected {
            let Some(reply) = self.connection.take_reply()? else { return Ok(None) };
            self.replies.push(reply);
        }
        let now = uptime();
        if self.connection.end_exchange(now) {
            return Ok(Some(now));
        }
        self.replies.clear();
        Err(reply::garbage())
    }
}

/// Gives every pipeline an outcome. It reads while it writes, so that full buffers cannot block both sides.
pub fn exchange(pipelines: &mut [Pipeline], mut now: Micros, until: Micros) {
    let is_alone = pipelines.len() == 1;
    loop {
        for pipeline in unfinished(pipelines) {
            pipeline.outcome = pipeline.connection.send().err().map(Err);
        }
        for pipeline in unfinished(pipelines) {
            pipeline.outcome = pipeline.receive(if is_alone { until - now } else { 0 }).transpose();
        }
        let mut sockets: SmallVec<[_; 8]> =
            unfinished(pipelines).map(|it| it.connection.interest()).collect();
        if sockets.is_empty() {
            return;
        }
        // `now` is from before the reads, so a worker that was kept from running still takes what has come.
        if now >= until || socket::wait(&mut sockets, until).is_err() {
            drop(sockets);
            return unfinished(pipelines).for_each(|it| it.outcome = Some(Err(socket::timed_out())));
        }
        now = uptime();
    }
}

fn unfinished(pipelines: &mut [Pipeline]) -> impl Iterator<Item = &mut Pipeline> {
    pipelines.iter_mut().filter(|pipeline| pipeline.outcome.is_none())
}
