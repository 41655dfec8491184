//! One call's use of Redis: commands become runs of scripts, under one deadline.

use std::ptr;
use std::sync::atomic::Ordering;

use smallvec::SmallVec;

use super::client::{Call, Client, Deadline, Host};
use super::keys::push_name;
use super::script;
use super::wire::{self, Arguments, Command, Reply};
use crate::decision::{Hit, Op, Outcome, PermitOp, counters};
use crate::error::{RedisOutage, Result};
use crate::store::host::Event;
use crate::store::interface::Context;
use crate::time::{Clock, Micros};

/// The most counters in one script of a batch, so that it holds Redis for about a millisecond.
const COUNTERS_PER_SCRIPT: usize = 250;

/// A command for keys of one slot.
pub type Request<'a> = (Command, &'a [Hit<'a>]);

pub struct Session<'a> {
    client: &'a Client,
    prefix: &'a [u8],
    pub context: &'a Context<'a>,
    /// By the steady clock, before anything was sent.
    pub started: Micros,
    pub deadline: Deadline,
}

impl<'a> Session<'a> {
    pub fn new(client: &'a Client, prefix: &'a [u8], context: &'a Context) -> Result<Self> {
        Ok(Self { client, prefix, context, started: context.clock.steady()?, deadline: Deadline::default() })
    }

    /// Zero unless the servers are a Cluster.
    pub fn slot(&self, key: &[u8]) -> u16 {
        if !self.client.is_cluster() {
            return 0;
        }
        let mut name = Arguments::default();
        push_name(&mut name, self.prefix, key, "");
        self.client.slot(name.list()[0])
    }

    /// Sends the requests together. Each has its own answer, in order.
    pub fn send(&mut self, requests: &[Request]) -> SmallVec<[Result<Reply>; 1]> {
        let (mut names, mut policies) = (Arguments::default(), Arguments::default());
        for (command, hit) in
            requests.iter().flat_map(|(command, hits)| hits.iter().map(move |hit| (*command, hit)))
        {
            self.push_names(&mut names, hit);
            policies.push_policies(command, hit, self.test_time(), self.context.now);
        }
        let (names, policies, mut next) = (names.list(), policies.list(), 0);
        let calls = requests.iter().map(|(command, hits)| {
            let own = next..next + counters(hits).count();
            next = own.end;
            self.call(command.driver(hits), hits, &names[own.clone()], &policies[own])
        });
        let answers = self.run(&calls.collect::<SmallVec<[Call; 1]>>());
        let read = |(answer, (command, hits)): (Result<Vec<u8>>, &Request)| {
            self.understood(wire::reply(*command, hits, &answer?))
        };
        answers.into_iter().zip(requests).map(read).collect()
    }

    pub fn send_one(&mut self, command: Command, hits: &[Hit]) -> Result<Outcome> {
        Ok(self.send(&[(command, hits)]).swap_remove(0)?.outcome)
    }

    /// Charges each hit on its own. They have one limit and cost, so many share a script.
    pub fn consume_each(&mut self, hits: &[Hit]) -> Vec<Result<Outcome>> {
        let (mut names, mut policies, first) = (Arguments::default(), Arguments::default(), &hits[..1]);
        policies.push_policies(Command::Plain(Op::CONSUME), &hits[0], self.test_time(), self.context.now);
        let mut order: Vec<(u16, usize)> = hits.iter().map(|hit| self.slot(hit.key)).zip(0..).collect();
        order.sort_unstable();
        order.iter().for_each(|&(_, place)| self.push_names(&mut names, &hits[place]));

        let (names, policies) = (names.list(), policies.list());
        let driver = Command::Plain(Op::CONSUME).driver(first);
        let (driver, mut rest) =
            (if ptr::eq(driver, &script::CONSUME) { &script::CONSUME_EACH } else { driver }, &names[..]);
        let batches = order
            .chunk_by(|a, b| a.0 == b.0)
            .flat_map(|run| run.chunks(COUNTERS_PER_SCRIPT / policies.len()));
        let calls = batches.clone().map(|batch| {
            self.call(
                driver,
                first,
                rest.split_off(..batch.len() * policies.len()).expect("each hit has names"),
                &policies,
            )
        });
        let answers = self.run(&calls.collect::<Vec<_>>());

        let mut outcomes = vec![Ok(Outcome::default()); hits.len()];
        for (answer, batch) in answers.iter().zip(batches) {
            let mut bytes = answer.as_deref();
            for &(_, place) in batch {
                let read = |bytes| self.understood(wire::outcome(first, bytes));
                outcomes[place] = bytes.as_mut().map_err(|error| error.clone()).and_then(read);
            }
        }
        outcomes
    }

    pub fn permit(&mut self, op: PermitOp, key: &[u8], id: i64) -> Result<bool> {
        let (mut name, mut argument) = (Arguments::default(), Arguments::default());
        push_name(&mut name, self.prefix, key, "permits");
        argument.push_permit(op, id, self.test_time());
        let call = Call {
            script: &script::PERMITS,
            slot: self.slot(key),
            keys: &name.list(),
            arguments: &argument.list(),
        };
        let answer = self.run(&[call]).swap_remove(0)?;
        self.understood([b"0", b"1"].iter().position(|known| answer == *known)).map(|position| position == 1)
    }

    /// Changes whenever this host resets, blocks or adjusts the key. A cached denial or a lease from
    /// another epoch is void.
    pub fn epoch(&self, key_hash: u128) -> u32 {
        self.context.memory.segment().epoch(key_hash).load(Ordering::Acquire)
    }

    /// Call it after the change, so that it also ends those whose answers were still on their way.
    pub fn end_shortcuts(&self, hits: &[Hit]) {
        let memory = &self.context.memory;
        hits.iter()
            .for_each(|hit| _ = memory.segment().epoch(memory.hash(hit.key)).fetch_add(1, Ordering::AcqRel));
    }

    fn push_names(&self, names: &mut Arguments, hit: &Hit) {
        hit.limit
            .policies()
            .iter()
            .for_each(|policy| push_name(names, self.prefix, hit.key, &policy.counter));
    }

    fn call<'b>(
        &self,
        driver: &'static script::Driver,
        hits: &[Hit],
        keys: &'b [&[u8]],
        arguments: &'b [&[u8]],
    ) -> Call<'b> {
        let script = driver.script(counters(hits).map(|(_, policy)| policy.algorithm));
        Call { script, slot: self.client.slot(keys[0]), keys, arguments }
    }

    fn run(&mut self, calls: &[Call]) -> SmallVec<[Result<Vec<u8>>; 1]> {
        let segment = self.context.memory.segment();
        self.client.run(
            &Host { breakers: segment.breakers(), stats: segment.stats() },
            &mut self.deadline,
            calls,
        )
    }

    fn test_time(&self) -> Micros {
        if let Clock::System = self.context.clock { 0 } else { self.context.now }
    }

    /// The client counts its own failures, but cannot know that an answer makes no sense.
    fn understood<T>(&self, reply: Option<T>) -> Result<T> {
        reply.ok_or_else(|| {
            self.context.memory.segment().stats().count(Event::Error, 1);
            RedisOutage::Nonsense.into()
        })
    }
}
