//! Takes a list of calls to their answers, in rounds. A call goes into another round only when it is certain
//! that it has not run.

use std::io::ErrorKind;

use redis::{ServerError, Value};
use smallvec::SmallVec;

use super::exchange::{Leg, connection, exchange};
use super::gate::{DISCOVERY, Gate};
use super::refusal::{Refusal, USE_CLUSTER};
use super::routes::Routes;
use super::{Call, Deadline, Host, Script, reply, socket};
use crate::dsn::{Address, Topology};
use crate::error::{Error, RedisOutage, Result};
use crate::time::{MILLISECOND, Micros, uptime};

/// Enough for a redirection and then a missing script. Further rounds wait for the Cluster to settle.
const ROUNDS_WITHOUT_PAUSE: i64 = 3;
const LONGEST_PAUSE: Micros = 8 * MILLISECOND;
/// Makes a key that does not exist, in the slot and under the ACL pattern of one that may.
const UNUSED_KEY_SUFFIX: &[u8] = b"\0is it writable?";

pub struct Run<'a> {
    routes: &'a mut Routes,
    host: &'a Host<'a>,
    deadline: &'a mut Deadline,
    gate: Gate<'a>,
    tasks: SmallVec<[Task<'a>; 1]>,
    now: Micros,
    had_grace: bool,
}

struct Task<'a> {
    call: &'a Call<'a>,
    answer: Option<Result<Vec<u8>>>,
    breaker: usize,
    /// Where it goes in this round.
    node: Option<usize>,
    redirect: Option<Box<Address>>,
    /// Sent after `ASKING`.
    migrates: bool,
    /// Sent after a write that changes nothing: a server that is out of memory still answers a denial or a
    /// peek, and that must not pass for a recovery.
    tests_writing: bool,
    needs_source: bool,
    was_rerouted: bool,
}

impl<'a> Run<'a> {
    pub fn new(
        routes: &'a mut Routes,
        host: &'a Host,
        deadline: &'a mut Deadline,
        calls: &'a [Call],
    ) -> Self {
        let (now, servers) = (uptime(), &routes.dialer.servers);
        deadline.start(servers, now);
        let gate = Gate::new(host, now, servers.timeout + servers.connect_timeout);
        let tasks = calls.iter().map(|call| Task {
            call,
            answer: None,
            breaker: DISCOVERY,
            node: None,
            redirect: None,
            migrates: false,
            tests_writing: false,
            needs_source: false,
            was_rerouted: false,
        });
        Self { routes, host, deadline, gate, tasks: tasks.collect(), now, had_grace: false }
    }

    /// Adds to `lines` what should be logged.
    pub fn finish(&mut self, lines: &mut Vec<String>) -> SmallVec<[Result<Vec<u8>>; 1]> {
        let mut round = 0;
        while self.route() {
            if self.now >= self.deadline.end() {
                self.give_up(round >= ROUNDS_WITHOUT_PAUSE);
            } else if !self.rediscover() {
                self.round_trip();
                round += 1;
                self.pause(round);
            }
        }
        self.gate.close(self.routes, self.now, lines);
        self.tasks.iter_mut().map(|task| task.answer.take().expect("every call has ended")).collect()
    }

    /// Finds each open call's node, and ends those whose breaker is open. False if no call is left.
    fn route(&mut self) -> bool {
        let routes = &mut *self.routes;
        let mut any_left = false;
        for task in self.tasks.iter_mut().filter(|task| task.answer.is_none()) {
            let shard =
                task.redirect.as_ref().and_then(|to| routes.shard_at(to)).or(routes.shard_of(task.call.slot));
            task.node =
                task.redirect.as_ref().map(|to| routes.node_at(to)).or(shard.map(|it| routes.shards[it]));
            task.breaker = shard.map_or(DISCOVERY, |it| it + 1);
            let pass = self
                .gate
                .pass(task.breaker, self.now, || (routes.doubted, task.tests_writing) = (true, true));
            if pass.is_none() {
                let message =
                    ["Redis at ", &routes.name, " is not asked, since its last calls failed"].concat();
                task.answer = Some(Err(Error::from(RedisOutage::Client(message))));
            }
            any_left |= pass.is_some();
        }
        any_left
    }

    /// Asks where the primaries are, if there is a reason to. True if it did.
    fn rediscover(&mut self) -> bool {
        let (routes, breakers) = (&mut *self.routes, self.host.breakers);
        if *routes.topology() == Topology::Single {
            return false;
        }
        let is_lost = routes.shards.is_empty();
        let has_news = routes.asked_at < breakers.changed_at(self.now);
        let is_routine = !(is_lost || has_news || routes.doubted);
        let is_check_due = *routes.topology() != Topology::Cluster && breakers.claim_sentinel_check(self.now);
        if is_routine && (!is_check_due || routes.asked_at >= self.gate.started) {
            return false;
        }
        let timeout = routes.dialer.servers.timeout;
        let outcome = self.deadline.connecting(|now, allowed| match (is_lost, is_routine) {
            (true, _) => routes.discover(now + allowed),
            (_, true) => routes.discover(now + allowed.min(timeout) / 2),
            _ => routes.discover(now + allowed / 2),
        });
        self.now = uptime();
        match outcome {
            // Passing news on would go round in circles while the servers disagree.
            Ok(()) if !has_news => breakers.announce_primaries(routes.fingerprint(), routes.asked_at),
            Err(error) if is_lost => self.each_open_task(|run, task| run.fail(task, error.clone())),
            _ => {}
        }
        true
    }

    fn round_trip(&mut self) {
        let mut legs = self.open_nodes();
        for leg in &mut legs {
            self.queue(leg);
        }
        let sent_at = self.now;
        exchange(&mut self.routes.nodes, &mut legs, sent_at, self.deadline.end());
        for leg in &mut legs {
            self.settle(leg, sent_at);
        }
        // A silent shard must not take from the others the time to follow a redirection or load a script.
        if legs.len() > 1 && self.now >= self.deadline.end() && !std::mem::replace(&mut self.had_grace, true)
        {
            self.deadline.grace();
        }
    }

    /// A leg for each node that has calls and could be opened.
    fn open_nodes(&mut self) -> SmallVec<[Leg; 1]> {
        let changed_at = self.host.breakers.changed_at(self.now);
        let mut legs = SmallVec::<[Leg; 1]>::new();
        self.each_open_task(|run, task| match run.tasks[task].node {
            Some(node) if legs.iter().any(|leg| leg.node == node) => {}
            Some(node) => legs.push(Leg::new(node)),
            None => run.reroute(
                task,
                Error::from(RedisOutage::Client(format!("No node of {} serves this key", run.routes.name))),
            ),
        });
        legs.retain(|leg| {
            let Routes { nodes, dialer, .. } = &mut *self.routes;
            let node = &mut nodes[leg.node];
            if node.is_open(self.now, changed_at) {
                return true;
            }
            let opened = self.deadline.connecting(|now, allowed| node.open(dialer, now + allowed));
            self.now = uptime();
            let Err(error) = opened else { return true };
            self.each_task_on(leg.node, |run, task| run.reroute(task, error.clone()));
            false
        });
        legs
    }

    fn queue(&mut self, leg: &mut Leg) {
        let Routes { nodes, command, .. } = &mut *self.routes;
        let connection = connection(nodes, leg);
        let tasks = || self.tasks.iter().filter(|task| task.is_on(leg.node));
        // A call that had to be sent again with its script would run after the later calls on its slot.
        let is_ordered = self.tasks.len() > 1 && share_a_slot(tasks());
        let mut loaded = SmallVec::<[&Script; 2]>::new();
        for task in tasks() {
            let Call { script, keys, argument, .. } = *task.call;
            if task.tests_writing {
                let key = [keys.first().copied().unwrap_or_default(), UNUSED_KEY_SUFFIX].concat();
                connection.queue(redis::cmd("SET").arg(key).arg("").arg("XX"));
            }
            if task.migrates {
                connection.queue(&redis::cmd("ASKING"));
            }
            command.clear();
            if (is_ordered || task.needs_source) && !loaded.iter().any(|&known| std::ptr::eq(known, script)) {
                loaded.push(script);
                command.arg("EVAL").arg(script.source);
            } else {
                command.arg("EVALSHA").arg(&script.hash);
            }
            connection.queue(command.arg(keys.len()).arg(keys).arg(argument));
            leg.expected += 1 + usize::from(task.tests_writing) + usize::from(task.migrates);
        }
    }

    fn settle(&mut self, leg: &mut Leg, sent_at: Micros) {
        let node = &mut self.routes.nodes[leg.node];
        let mut may_have_run = true;
        let failure = match leg.outcome.take().expect("the exchange has ended") {
            Ok(answered_at) => {
                self.host.stats.round_trip(answered_at - sent_at);
                self.now = self.now.max(answered_at);
                None
            }
            Err(error) => {
                may_have_run = !leg.replies.is_empty()
                    || error.kind() == ErrorKind::InvalidData
                    || node.connection.as_ref().is_some_and(|connection| connection.has_written());
                self.now = uptime();
                Some(node.fail(&error))
            }
        };
        let node = leg.node;
        let mut replies = leg.replies.drain(..);
        self.each_task_on(node, |run, task| {
            if run.tasks[task].tests_writing
                && let Some(Value::ServerError(error)) = replies.next()
            {
                run.note_unwritable(task, node, &error);
            }
            match (replies.nth(run.tasks[task].migrates.into()), &failure) {
                (Some(Value::BulkString(answer)), _) => run.tasks[task].answer = Some(Ok(answer)),
                (Some(Value::ServerError(error)), _) => run.refused(task, node, &error),
                (None, Some(error)) if !may_have_run => run.reroute(task, error.clone()),
                (None, Some(error)) => run.fail(task, error.clone()),
                _ => {
                    let error = run.routes.nodes[node].fail(&reply::garbage());
                    run.fail(task, error);
                }
            }
        });
    }

    fn note_unwritable(&mut self, task: usize, node: usize, error: &ServerError) {
        let from = &self.routes.nodes[node].address;
        if let refusal @ (Refusal::Unwritable | Refusal::Demoted) = Refusal::of(error, from) {
            self.gate.blame(self.tasks[task].breaker, &refusal.into_error(error, from));
        }
    }

    fn refused(&mut self, index: usize, node: usize, error: &ServerError) {
        let (task, from) = (&mut self.tasks[index], &self.routes.nodes[node].address);
        let is_cluster = *self.routes.topology() == Topology::Cluster;
        match Refusal::of(error, from) {
            Refusal::NoScript => task.needs_source = true,
            Refusal::TryAgain => (task.redirect, task.migrates) = (None, false),
            Refusal::Redirect { to, migrates } if is_cluster => {
                if !migrates {
                    self.routes.move_slot(task.call.slot, &to);
                }
                (task.redirect, task.migrates) = (Some(Box::new(to)), migrates);
            }
            Refusal::Redirect { .. } => {
                self.fail(index, Refusal::Mistake(USE_CLUSTER).into_error(error, from))
            }
            Refusal::Demoted => {
                let error = Refusal::Demoted.into_error(error, from);
                self.routes.nodes[node].close();
                self.reroute(index, error);
            }
            refusal => {
                let error = refusal.into_error(error, from);
                // A server that refuses a new client may close, and a login may have been revoked.
                self.routes.nodes[node].connection = None;
                self.fail(index, error);
            }
        }
    }

    /// For a call that has not run: it gets one more try, after a fresh look for its primary.
    fn reroute(&mut self, index: usize, error: Error) {
        let task = &mut self.tasks[index];
        if task.was_rerouted || matches!(error, Error::Configuration(_)) || self.now >= self.deadline.end() {
            return self.fail(index, error);
        }
        (task.was_rerouted, task.redirect, task.migrates) = (true, None, false);
        self.routes.distrust();
    }

    fn fail(&mut self, task: usize, error: Error) {
        if matches!(error, Error::Outage(_)) {
            self.routes.distrust();
        }
        self.gate.blame(self.tasks[task].breaker, &error);
        self.tasks[task].answer = Some(Err(error));
    }

    fn pause(&mut self, rounds: i64) {
        if rounds >= ROUNDS_WITHOUT_PAUSE && self.tasks.iter().any(|task| task.answer.is_none()) {
            let pause = ((rounds - ROUNDS_WITHOUT_PAUSE) * MILLISECOND / 2).min(LONGEST_PAUSE);
            std::thread::sleep(socket::duration(pause.min(self.deadline.end() - self.now)));
            self.now = uptime();
        }
    }

    fn give_up(&mut self, is_servers_fault: bool) {
        let error = Error::from(RedisOutage::Client(format!(
            "Redis at {} did not take the call in time",
            self.routes.name
        )));
        self.each_open_task(|run, task| {
            if is_servers_fault || run.tasks[task].was_rerouted {
                return run.fail(task, error.clone());
            }
            run.gate.excuse(run.tasks[task].breaker);
            run.tasks[task].answer = Some(Err(error.clone()));
        });
    }

    fn each_open_task(&mut self, mut act: impl FnMut(&mut Self, usize)) {
        for task in 0..self.tasks.len() {
            if self.tasks[task].answer.is_none() {
                act(self, task);
            }
        }
    }

    fn each_task_on(&mut self, node: usize, mut act: impl FnMut(&mut Self, usize)) {
        self.each_open_task(|run, task| {
            if run.tasks[task].node == Some(node) {
                act(run, task);
            }
        });
    }
}

impl Task<'_> {
    fn is_on(&self, node: usize) -> bool {
        self.answer.is_none() && self.node == Some(node)
    }
}

fn share_a_slot<'a>(tasks: impl Iterator<Item = &'a Task<'a>>) -> bool {
    let mut slots: SmallVec<[u16; 32]> = tasks.map(|task| task.call.slot).collect();
    slots.sort_unstable();
    slots.windows(2).any(|pair| pair[0] == pair[1])
}
