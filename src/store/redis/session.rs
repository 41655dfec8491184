//! One call's use of Redis: commands become runs of scripts, under one deadline.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::{ptr, slice};

use smallvec::{SmallVec, smallvec};

use super::client::{Call, Client, Deadline, Host, Script};
use super::keys::push_name;
use super::script;
use super::wire::{self, Arguments, Command, Reply, Timing};
use crate::algorithm::{Entry, State};
use crate::decision::{Hit, LineOp, Op, Outcome, PermitOp, counters};
use crate::error::{Error, Outage, RedisOutage, Result};
use crate::limit::Policy;
use crate::store::host::Event;
use crate::store::interface::Context;
use crate::time::{Clock, Micros};

/// The most counters in one script of a batch, so that it holds Redis for about a millisecond.
const COUNTERS_PER_SCRIPT: usize = 250;

/// A command for keys of one slot.
pub type Request<'a> = (Command, &'a [Hit<'a>]);
pub type Answers<T> = SmallVec<[Result<T>; 1]>;

pub struct Session<'a> {
    pub client: &'a Client,
    pub prefix: &'a [u8],
    pub context: &'a Context<'a>,
    /// By the steady clock, before anything was sent.
    pub started: Micros,
    pub deadline: Deadline,
    /// Why it is not known whether a script may have several keys.
    unsurveyed: Option<Error>,
}

impl<'a> Session<'a> {
    pub fn new(client: &'a Client, prefix: &'a [u8], context: &'a Context) -> Result<Self> {
        Ok(Self {
            client,
            prefix,
            context,
            started: context.clock.steady()?,
            deadline: Deadline::default(),
            unsurveyed: None,
        })
    }

    /// Whether the hits may have to go in several scripts.
    pub fn are_apart(&mut self, hits: &[Hit]) -> bool {
        hits.len() > 1 && {
            self.survey(hits);
            self.client.keeps_keys_apart()
        }
    }

    /// Must come before hits are grouped. If it fails, the rest of the session's calls have its error.
    #[inline]
    pub fn survey(&mut self, hits: &[Hit]) {
        if counters(hits).nth(1).is_some() && self.unsurveyed.is_none() {
            self.unsurveyed = self.client.survey(&self.host(), &mut self.deadline, self.prefix).err();
        }
    }

    /// The same for keys that may share a script. A proxy may part even keys that have one slot.
    pub fn group(&self, key: &[u8]) -> u64 {
        if !self.client.keeps_keys_apart() {
            return 0;
        }
        if !self.client.is_cluster() {
            return self.context.memory.hash(key) as u64;
        }
        let mut name = Arguments::default();
        push_name(&mut name, self.prefix, key, "");
        self.client.slot(name.list()[0]).into()
    }

    /// Sends the requests together. Each has its own answer, in order.
    pub fn send(&mut self, requests: &[Request]) -> Answers<Reply> {
        requests.iter().for_each(|(_, hits)| self.survey(hits));
        self.on_time(requests, |session, requests, timing| {
            let timing_of =
                |command: Command| if command.has_deadline() { timing } else { timing.without_deadline() };
            let (mut names, mut policies) = (Arguments::default(), Arguments::default());
            for &(command, hits) in requests {
                for hit in hits {
                    session.push_names(&mut names, hit);
                    policies.push_policies(command, hit, timing_of(command));
                }
            }
            let (names, policies, mut next) = (names.list(), policies.list(), 0);
            let calls = requests.iter().map(|(command, hits)| {
                let own = next..next + counters(hits).count();
                next = own.end;
                session.call(command.driver(hits), hits, &names[own.clone()], &policies[own])
            });
            let answers = session.run(&calls.collect::<SmallVec<[Call; 1]>>());
            let read = |(answer, &(command, hits)): (Result<Vec<u8>>, &Request)| {
                session.understood(wire::reply(command, hits, &session.timely(answer, timing_of(command))?))
            };
            answers.into_iter().zip(requests).map(read).collect()
        })
    }

    /// Charges each hit on its own. They have one limit and cost, so many share a script.
    pub fn consume_each(&mut self, hits: &[Hit]) -> Answers<Outcome> {
        self.survey(hits);
        self.on_time(hits, |session, hits, timing| {
            let (mut names, mut policies, first) = (Arguments::default(), Arguments::default(), &hits[..1]);
            policies.push_policies(Command::Plain(Op::CONSUME), &hits[0], timing);
            let mut order: Vec<(u64, usize)> =
                hits.iter().map(|hit| session.group(hit.key)).zip(0..).collect();
            order.sort_unstable();
            order.iter().for_each(|&(_, place)| session.push_names(&mut names, &hits[place]));

            let (names, policies) = (names.list(), policies.list());
            let (driver, mut rest) = (Command::Plain(Op::CONSUME).driver(first), &names[..]);
            let driver = if ptr::eq(driver, &script::CONSUME) { &script::CONSUME_EACH } else { driver };
            let groups = order.chunk_by(|a, b| a.0 == b.0);
            let batches = groups.flat_map(|group| group.chunks(COUNTERS_PER_SCRIPT / policies.len()));
            let calls = batches.clone().map(|batch| {
                let names = rest.split_off(..batch.len() * policies.len()).expect("each hit has names");
                session.call(driver, first, names, &policies)
            });
            let answers = session.run(&calls.collect::<Vec<_>>());

            let mut outcomes: Answers<Outcome> = smallvec![Ok(Outcome::default()); hits.len()];
            for (answer, batch) in answers.into_iter().zip(batches) {
                let answer = session.timely(answer, timing);
                let mut bytes = answer.as_deref();
                for &(_, place) in batch {
                    let read = |bytes| session.understood(wire::outcome(first, bytes));
                    outcomes[place] = bytes.as_mut().map_err(|error| error.clone()).and_then(read);
                }
            }
            outcomes
        })
    }

    pub fn permit(&mut self, op: PermitOp, key: &[u8], id: i64) -> Result<bool> {
        let mut answers = self.on_time(slice::from_ref(&op), |session, _, timing| {
            let timing = if let PermitOp::Acquire { .. } = op { timing } else { timing.without_deadline() };
            let mut argument = Arguments::default();
            argument.push_permit(op, id, timing);
            let answer = session.run_one(&script::PERMITS, key, "permits", &argument);
            smallvec![session.timely(answer, timing).map(|answer| answer[0] == 1)]
        });
        answers.swap_remove(0)
    }

    pub fn line(&mut self, op: LineOp, key: &[u8], policy: &Policy) -> Result<i64> {
        let mut argument = Arguments::default();
        argument.push_place(op, self.timing()?);
        let answer = self.run_one(&script::LINE, key, &format!("line:{}", policy.counter), &argument)?;
        self.understood(wire::numbers(&mut &answer[..]).map(|[ahead]| ahead))
    }

    /// All of a sliding window that has more than one hit.
    pub fn log(&mut self, key: &[u8], policy: &Policy) -> Option<(State, Vec<Entry>)> {
        wire::log(&self.run_one(&script::LOG, key, &policy.counter, &Arguments::default()).ok()?)
    }

    /// Redis's time as this host knows it, and when the caller will stop waiting.
    pub fn timing(&self) -> Result<Timing> {
        let Context { memory, clock, .. } = self.context;
        let now = clock.now()? + memory.segment().clock_skew().load(Relaxed);
        let deadline = now + self.deadline.time_left().unwrap_or(memory.timeout);
        Ok(Timing { now, is_simulated: matches!(clock, Clock::Injected(_)), deadline })
    }

    pub fn run(&mut self, calls: &[Call]) -> Answers<Vec<u8>> {
        match &self.unsurveyed {
            None => self.client.run(&self.host(), &mut self.deadline, calls),
            Some(error) => smallvec![Err(error.clone()); calls.len()],
        }
    }

    /// Changes whenever this host resets, blocks or adjusts the key. A cached denial or a lease from
    /// another epoch is void.
    pub fn epoch(&self, key_hash: u128) -> u32 {
        self.context.memory.segment().epoch(key_hash).load(Acquire)
    }

    /// Call it after the change, so that it also ends those whose answers were still on their way.
    pub fn end_shortcuts(&self, hits: &[Hit]) {
        let memory = &self.context.memory;
        hits.iter().for_each(|hit| _ = memory.segment().epoch(memory.hash(hit.key)).fetch_add(1, AcqRel));
    }

    /// A script that ran late did nothing. If its caller is still here to see that, connecting took a while
    /// or Redis's clock was misjudged, so it gets one more try.
    fn on_time<I: Copy, T>(
        &mut self,
        items: &[I],
        attempt: impl Fn(&mut Self, &[I], Timing) -> Answers<T>,
    ) -> Answers<T> {
        let attempt = |session: &mut Self, items: &[I]| match session.timing() {
            Ok(timing) => attempt(session, items, timing),
            Err(error) => items.iter().map(|_| Err(error.clone())).collect(),
        };
        let is_late =
            |answer: &Result<T>| matches!(answer, Err(Error::Outage(Outage::Redis(RedisOutage::Late))));
        let mut answers = attempt(self, items);
        let late: Vec<I> =
            items.iter().zip(&answers).filter(|(_, answer)| is_late(answer)).map(|(item, _)| *item).collect();
        if !late.is_empty() {
            answers
                .iter_mut()
                .filter(|answer| is_late(answer))
                .zip(attempt(self, &late))
                .for_each(|(old, new)| *old = new);
        }
        answers
    }

    /// The answer, unless its script ran late. Its time corrects the host's idea of Redis's clock.
    fn timely(&self, answer: Result<Vec<u8>>, timing: Timing) -> Result<Vec<u8>> {
        let (answer, skew) = (answer?, self.context.memory.segment().clock_skew());
        let (ran, answered) = (self.understood(wire::time_of(&answer))?, self.context.clock.now()?);
        // The script ran between sending and now. While the known skew agrees with that, it stands.
        if !(timing.now..=answered + skew.load(Relaxed)).contains(&ran) {
            skew.store(ran - answered, Relaxed);
        }
        if ran > timing.deadline { Err(RedisOutage::Late.into()) } else { Ok(answer) }
    }

    fn host(&self) -> Host<'a> {
        let segment = self.context.memory.segment();
        Host { breakers: segment.breakers(), stats: segment.stats(), clock_skew: segment.clock_skew() }
    }

    fn push_names(&self, names: &mut Arguments, hit: &Hit) {
        for policy in hit.limit.policies() {
            push_name(names, self.prefix, hit.key, &policy.counter);
        }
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

    fn run_one(
        &mut self,
        script: &Script,
        key: &[u8],
        counter: &str,
        arguments: &Arguments,
    ) -> Result<Vec<u8>> {
        let mut name = Arguments::default();
        push_name(&mut name, self.prefix, key, counter);
        let keys = &name.list();
        self.run(&[Call { script, slot: self.client.slot(keys[0]), keys, arguments: &arguments.list() }])
            .swap_remove(0)
    }

    /// The client counts its own failures, but cannot know that an answer makes no sense.
    fn understood<T>(&self, reply: Option<T>) -> Result<T> {
        reply.ok_or_else(|| {
            self.context.memory.segment().stats().count(Event::Error, 1);
            self.client.doubt_survey();
            RedisOutage::Nonsense.into()
        })
    }
}
