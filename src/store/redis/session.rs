//! One PHP call's use of Redis: requests become script calls, under one deadline.

use smallvec::SmallVec;

use super::client::{Call, Client, Deadline, Host};
use super::keys::Names;
use super::script::{self, Bytes, COUNTERS, Command, PERMITS};
use crate::decision::{Hit, Op, Outcome, PermitOp, counters};
use crate::error::Result;
use crate::store::host::Event;
use crate::store::shm::Segment;
use crate::time::Clock;

/// The most counters in one script of a batch, so that it holds Redis for about a millisecond.
const COUNTERS_PER_SCRIPT: usize = 250;

/// An all-or-nothing call on keys of one slot.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub command: Command,
    pub hits: &'a [Hit<'a>],
}

pub struct Session<'a> {
    client: &'a Client,
    prefix: &'a [u8],
    clock: &'a Clock,
    host: Host<'a>,
    pub deadline: Deadline,
}

impl<'a> Session<'a> {
    pub fn new(client: &'a Client, prefix: &'a [u8], clock: &'a Clock, segment: &'a Segment) -> Self {
        let host = Host { breakers: segment.breakers(), stats: segment.stats() };
        Self { client, prefix, clock, host, deadline: Deadline::default() }
    }

    /// Zero unless the servers are a Cluster.
    pub fn slot(&self, key: &[u8]) -> u16 {
        if !self.client.is_cluster() {
            return 0;
        }
        let mut names = Names::default();
        names.push(self.prefix, key, "");
        self.client.slot(names.list()[0])
    }

    /// Sends the requests together. Each has its own answer, in order.
    pub fn send(&mut self, requests: &[Request]) -> Result<SmallVec<[Result<Outcome>; 1]>> {
        let mut names = Names::default();
        let mut packed: SmallVec<[(Bytes, usize); 1]> = SmallVec::new();
        for Request { command, hits } in requests {
            let size = counters(hits)
                .map(|(_, hit, policy)| names.push(self.prefix, hit.key, &policy.counter))
                .count();
            packed.push((script::counters_request(*command, hits, self.clock)?, size));
        }
        let names = names.list();
        let mut rest = &names[..];
        let calls = packed.iter().map(|(argument, size)| {
            let keys;
            (keys, rest) = rest.split_at(*size);
            Call { script: &COUNTERS, slot: self.client.slot(keys[0]), keys, argument }
        });
        let calls: SmallVec<[Call; 1]> = calls.collect();
        let answers = self.client.run(&self.host, &mut self.deadline, &calls);
        let read = |(answer, call): (Result<Vec<u8>>, &Call)| {
            let answer = answer?;
            let mut replies = self.understood(script::counters_replies(&answer, 1, call.keys.len()))?;
            Ok(replies.next().expect("one group was read"))
        };
        Ok(answers.into_iter().zip(&calls).map(read).collect())
    }

    pub fn send_one(&mut self, command: Command, hits: &[Hit]) -> Result<Outcome> {
        self.send(&[Request { command, hits }])?.swap_remove(0)
    }

    /// Charges each hit on its own. They have one limit and cost, so many share a script call.
    pub fn consume_each(&mut self, hits: &[Hit]) -> Result<Vec<Result<Outcome>>> {
        let argument = script::counters_request(Command::Plain(Op::CONSUME), &hits[..1], self.clock)?;
        let policies = hits[0].limit.policies();
        let mut order: Vec<(u16, usize)> = hits.iter().map(|hit| self.slot(hit.key)).zip(0..).collect();
        order.sort_unstable();
        let mut names = Names::default();
        for &(_, index) in &order {
            policies.iter().for_each(|policy| names.push(self.prefix, hits[index].key, &policy.counter));
        }
        let names = names.list();
        let mut rest = &names[..];
        let batches = order
            .chunk_by(|a, b| a.0 == b.0)
            .flat_map(|run| run.chunks(COUNTERS_PER_SCRIPT / policies.len()));
        let calls = batches.clone().map(|batch| {
            let keys;
            (keys, rest) = rest.split_at(batch.len() * policies.len());
            Call { script: &COUNTERS, slot: batch[0].0, keys, argument: &argument }
        });
        let calls: Vec<Call> = calls.collect();

        let mut outcomes = vec![Ok(Outcome::default()); hits.len()];
        for (answer, batch) in self.client.run(&self.host, &mut self.deadline, &calls).iter().zip(batches) {
            let bytes = answer.as_ref().map_err(Clone::clone);
            match bytes.and_then(|bytes| {
                self.understood(script::counters_replies(bytes, batch.len(), policies.len()))
            }) {
                Ok(replies) => {
                    batch.iter().zip(replies).for_each(|(place, outcome)| outcomes[place.1] = Ok(outcome))
                }
                Err(error) => batch.iter().for_each(|place| outcomes[place.1] = Err(error.clone())),
            }
        }
        Ok(outcomes)
    }

    pub fn permit(&mut self, op: PermitOp, key: &[u8], permit: i64) -> Result<bool> {
        let mut names = Names::default();
        names.push(self.prefix, key, "permits");
        let (keys, argument) = (names.list(), script::permits_request(op, permit, self.clock)?);
        let call =
            Call { script: &PERMITS, slot: self.client.slot(keys[0]), keys: &keys, argument: &argument };
        let answer = self.client.run(&self.host, &mut self.deadline, &[call]).swap_remove(0)?;
        self.understood(script::permits_reply(&answer))
    }

    /// The client counts its own failures, but cannot know that an answer makes no sense.
    fn understood<T>(&self, reply: Result<T>) -> Result<T> {
        reply.inspect_err(|_| self.host.stats.count(Event::Error, 1))
    }
}
