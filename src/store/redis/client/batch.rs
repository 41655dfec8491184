//! The I/O loop. It takes a batch of calls to their answers in rounds, doing what the retry policy says.
//!
//! A round routes the unanswered calls, sends one pipeline to each node, and reads the replies.

use std::sync::atomic::Ordering::Relaxed;

use redis::Value;
use smallvec::SmallVec;

use super::breakers::{BreakerReports, Host};
use super::call::{Call, Sources};
use super::deadline::Deadline;
use super::pipeline::{self, Pipeline};
use super::retry::{self, Attempt, Health, Next, Retry};
use super::routes::Routes;
use super::{reply, socket};
use crate::dsn::Topology;
use crate::error::{Error, RedisOutage, Result};
use crate::store::host::BreakerState;
use crate::time::{Clock, MILLISECOND, Micros, uptime};

pub type Answers = SmallVec<[Result<Vec<u8>>; 1]>;

pub struct Batch<'a> {
    routes: &'a mut Routes,
    host: &'a Host<'a>,
    deadline: &'a mut Deadline,
    reports: BreakerReports,
    started: Micros,
    now: Micros,
    had_grace: bool,
}

/// A call, and how far it has come.
struct Entry<'a> {
    call: &'a Call<'a>,
    answer: Option<Result<Vec<u8>>>,
    retry: Retry,
    /// Where it goes in this round. The node is cleared when the attempt ends.
    shard: Option<usize>,
    node: Option<usize>,
    /// It is sent after a write that changes nothing, which shows whether the shard has recovered.
    test_write: bool,
}

impl<'a> Entry<'a> {
    fn new(call: &'a Call) -> Self {
        Self { call, answer: None, retry: Retry::default(), shard: None, node: None, test_write: false }
    }
}

impl<'a> Batch<'a> {
    pub fn new(routes: &'a mut Routes, host: &'a Host, deadline: &'a mut Deadline) -> Self {
        let now = uptime();
        deadline.start(&routes.dialer.servers, now);
        Self { routes, host, deadline, reports: Default::default(), started: now, now, had_grace: false }
    }

    /// Adds to `log` what should be logged once the connections are back in the pool.
    pub fn run(&mut self, calls: &[Call], log: &mut Vec<String>) -> Answers {
        let mut entries: SmallVec<[Entry; 1]> = calls.iter().map(Entry::new).collect();
        let mut rounds = 0;
        while self.route(&mut entries) {
            if self.now >= self.deadline.end {
                let error = Error::from(RedisOutage::OutOfTime { store: self.routes.name.clone() });
                for entry in unanswered(&mut entries) {
                    self.give_up(entry, error.clone(), entry.retry.blames_server(rounds));
                }
            } else if !self.rediscover(&mut entries) {
                self.round_trip(&mut entries);
                rounds += 1;
                let pause = retry::pause(rounds, self.deadline.end - self.now);
                if pause > 0 && unanswered(&mut entries).next().is_some() {
                    std::thread::sleep(socket::duration(pause));
                    self.now = uptime();
                }
            }
        }
        self.reports.submit(self.host, self.routes, self.started, self.now, log);
        entries.iter_mut().map(|entry| entry.answer.take().expect("every call has ended")).collect()
    }

    /// Finds each unanswered call's node, and ends those whose breaker is open. False if no call is left.
    fn route(&mut self, entries: &mut [Entry]) -> bool {
        let routes = &mut *self.routes;
        let longest_call = routes.dialer.servers.timeout + routes.dialer.servers.connect_timeout;
        for entry in unanswered(entries) {
            let redirect = entry.retry.redirect.as_ref().map(|redirect| &redirect.to);
            entry.shard = redirect.and_then(|to| routes.shard_at(to)).or(routes.shard_of(entry.call.slot));
            entry.node = redirect.map(|to| routes.node_at(to)).or(entry.shard.map(|it| routes.shards[it]));
            let state = self.reports.state(entry.shard, || {
                let state = self.host.breakers.of_shard(entry.shard).admit(self.now, longest_call);
                if matches!(state, BreakerState::Doubted | BreakerState::HalfOpen) {
                    (routes.doubted, entry.test_write) = (true, true);
                }
                state
            });
            if state == BreakerState::Open {
                entry.answer = Some(Err(RedisOutage::BreakerOpen { store: routes.name.clone() }.into()));
            }
        }
        unanswered(entries).next().is_some()
    }

    /// Asks where the primaries are, if there is a reason to. True if it did.
    fn rediscover(&mut self, entries: &mut [Entry]) -> bool {
        let (routes, breakers) = (&mut *self.routes, self.host.breakers);
        if routes.dialer.servers.topology == Topology::Single {
            return false;
        }
        let is_lost = routes.shards.is_empty();
        let has_news = routes.asked_at < breakers.changed_at(self.now);
        let is_routine = !(is_lost || has_news || routes.doubted);
        let is_check_due = !routes.is_cluster() && breakers.claim_sentinel_check(self.now);
        if is_routine && (!is_check_due || routes.asked_at >= self.started) {
            return false;
        }
        let longest = if is_routine { routes.dialer.servers.timeout } else { Micros::MAX };
        // While old routes may still serve, half the time is kept for trying them.
        let share = |allowed: Micros| if is_lost { allowed } else { allowed.min(longest) / 2 };
        let outcome = self.deadline.connecting(|now, allowed| routes.discover(now + share(allowed)));
        self.now = uptime();
        match outcome {
            // Passing news on would go round in circles while the servers disagree.
            Ok(()) if !has_news => breakers.announce_primaries(routes.fingerprint(), routes.asked_at),
            Err(why) if is_lost => unanswered(entries).for_each(|it| self.give_up(it, why.clone(), true)),
            _ => {}
        }
        true
    }

    fn round_trip(&mut self, entries: &mut [Entry]) {
        for entry in unanswered(entries).filter(|entry| entry.node.is_none()) {
            let unserved = RedisOutage::SlotUnserved { store: self.routes.name.clone() };
            self.follow_policy(entry, Attempt::Unsent(unserved.into()));
        }
        let mut pipelines = SmallVec::<[Pipeline; 1]>::new();
        for index in 0..entries.len() {
            if let Entry { answer: None, node: Some(node), .. } = entries[index]
                && pipelines.iter().all(|pipeline| pipeline.node != node)
                && let Some(pipeline) = self.queue(node, entries)
            {
                pipelines.push(pipeline);
            }
        }
        let (sent_at, shares_time) = (self.now, pipelines.len() > 1);
        pipeline::exchange(&mut pipelines, sent_at, self.deadline.end);
        while let Some(pipeline) = pipelines.pop() {
            self.read_replies(pipeline, sent_at, entries);
        }
        // A silent shard must not take from the others the time to follow a redirection or load a script.
        if shares_time && self.now >= self.deadline.end && !self.had_grace {
            self.had_grace = true;
            self.deadline.grace();
        }
    }

    /// The pipeline of the calls that are bound for `node`, unless it cannot be opened.
    fn queue(&mut self, node: usize, entries: &mut [Entry]) -> Option<Pipeline> {
        let Routes { nodes, dialer, command, .. } = &mut *self.routes;
        if !nodes[node].is_open(self.now, self.host.breakers.changed_at(self.now)) {
            let opened = self.deadline.connecting(|now, allowed| nodes[node].open(dialer, now + allowed));
            self.now = uptime();
            if let Err(error) = opened {
                bound_for(node, entries)
                    .for_each(|it| self.follow_policy(it, Attempt::Unsent(error.clone())));
                return None;
            }
        }
        let mut pipeline = Pipeline::new(node, nodes[node].connection.take().expect("the node is open"));
        let mut sources = Sources::default();
        if entries.len() > 1 {
            sources.keep_order_of(bound_for(node, entries).map(|entry| entry.call).collect());
        }
        for entry in bound_for(node, entries) {
            let call = entry.call;
            if entry.test_write {
                pipeline.queue(redis::cmd("SET").arg(call.spare_key()).arg("").arg("XX"));
            }
            if entry.retry.is_asking() {
                pipeline.queue(&redis::cmd("ASKING"));
            }
            command.clear();
            let without_time = nodes[node].refuses_time.then(|| call.script.without_time()).flatten();
            let script = without_time.unwrap_or(call.script);
            let is_new = pipeline.connection.meet(script);
            if sources.include(call, entry.retry.needs_source || is_new) {
                command.arg("EVAL").arg(&script.source);
            } else {
                command.arg("EVALSHA").arg(&script.hash);
            }
            if without_time.is_some() {
                let guess = (Clock::System.now().unwrap_or_default() + self.host.clock_skew.load(Relaxed))
                    / MILLISECOND;
                command
                    .arg(call.keys.len() + 1)
                    .arg(call.keys)
                    .arg(call.spare_key())
                    .arg(call.arguments)
                    .arg(guess);
            } else {
                command.arg(call.keys.len()).arg(call.keys).arg(call.arguments);
            }
            pipeline.queue(command);
        }
        Some(pipeline)
    }

    fn read_replies(&mut self, mut pipeline: Pipeline, sent_at: Micros, entries: &mut [Entry]) {
        let node = pipeline.node;
        let failure = match pipeline.outcome.take().expect("the exchange has ended") {
            Ok(answered_at) => {
                self.host.stats.round_trip(answered_at - sent_at);
                self.now = self.now.max(answered_at);
                self.routes.nodes[node].connection = Some(pipeline.connection);
                None
            }
            Err(error) => {
                self.now = uptime();
                Some((self.routes.nodes[node].fail(&error), pipeline.may_have_run(&error)))
            }
        };
        let mut replies = pipeline.replies.drain(..);
        for entry in bound_for(node, entries) {
            let node = &mut self.routes.nodes[node];
            if entry.test_write
                && let Some(Value::ServerError(reply)) = replies.next()
            {
                self.reports.note(entry.shard, Health::after_test_write(&reply, &node.address));
            }
            let attempt = match (replies.nth(entry.retry.is_asking().into()), &failure) {
                (Some(Value::BulkString(answer)), _) => Attempt::Answered(answer),
                (Some(Value::ServerError(reply)), _) => Attempt::Refused(reply, node.address.clone()),
                (None, Some((error, false))) => Attempt::Unsent(error.clone()),
                (None, Some((error, true))) => Attempt::Unanswered(error.clone()),
                _ => Attempt::Unanswered(node.fail(&reply::garbage())),
            };
            self.follow_policy(entry, attempt);
        }
    }

    fn follow_policy(&mut self, entry: &mut Entry, attempt: Attempt) {
        let next = entry.retry.after(attempt, self.routes.is_cluster(), self.now < self.deadline.end);
        match (&next, entry.node.take()) {
            (Next::Reroute | Next::GiveUp(Error::Outage(_)), Some(node)) => self.routes.nodes[node].close(),
            (Next::ResendWithoutTime, Some(node)) => self.routes.nodes[node].refuses_time = true,
            // A server that refuses a new client may close, and a login may have been revoked.
            (Next::GiveUp(_), Some(node)) => self.routes.nodes[node].connection = None,
            _ => {}
        }
        match next {
            Next::Answer(answer) => entry.answer = Some(Ok(answer)),
            Next::Resend | Next::ResendWithoutTime => {}
            Next::Moved(to) => self.routes.move_slot(entry.call.slot, &to),
            Next::Reroute => self.routes.distrust(),
            Next::GiveUp(error) => self.give_up(entry, error, true),
        }
    }

    fn give_up(&mut self, entry: &mut Entry, error: Error, is_servers_fault: bool) {
        let health = if is_servers_fault { Health::after_error(&error) } else { Health::Untested };
        if matches!(health, Health::Down(_)) {
            self.routes.distrust();
        }
        self.reports.note(entry.shard, health);
        entry.answer = Some(Err(error));
    }
}

fn unanswered<'a, 'b>(entries: &'a mut [Entry<'b>]) -> impl Iterator<Item = &'a mut Entry<'b>> {
    entries.iter_mut().filter(|entry| entry.answer.is_none())
}

fn bound_for<'a, 'b>(node: usize, entries: &'a mut [Entry<'b>]) -> impl Iterator<Item = &'a mut Entry<'b>> {
    unanswered(entries).filter(move |entry| entry.node == Some(node))
}
