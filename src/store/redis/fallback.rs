//! What decides a call when Redis does not: this host's own counters.
//!
//! Each of Redis's answers is copied to them, so an outage goes on from the last reading. What they admit
//! is written in the [`Ledger`], and paid in before Redis is next asked about that counter.

use std::slice;

use super::ledger::Ledger;
use super::session::{Answers, Request, Session};
use super::wire::{Command, Reply};
use crate::algorithm::{Algorithm, Counter, Reading};
use crate::decision::{Hit, Op, Outcome, PermitOp, Source, counters, every};
use crate::dsn::OnFailure;
use crate::error::{Error, Outage, RedisOutage, Result};
use crate::limit::Policy;
use crate::store::interface::Context;
use crate::store::shm::{self, Namespace, mirror};
use crate::time::Micros;

pub struct Fallback<'a> {
    context: &'a Context<'a>,
    memory: &'a Namespace,
    pub ledger: Ledger<'a>,
}

impl<'a> Fallback<'a> {
    pub fn of(session: &Session<'a>) -> Self {
        Self { context: session.context, memory: &session.context.memory, ledger: Ledger::of(session) }
    }

    /// Whether the host's own counters take over after that error.
    pub fn covers(&self, error: &Error) -> bool {
        matches!(error, Error::Outage(_)) && self.context.on_failure == OnFailure::Local
    }

    /// Redis's answers, once it has been paid what it is owed on those counters.
    pub fn send(&self, session: &mut Session, requests: &[Request]) -> Answers<Reply> {
        let answers = self.after_paying(session, requests, |(_, hits)| hits, Session::send);
        for (&(command, hits), reply) in requests.iter().zip(&answers) {
            reply.iter().for_each(|reply| self.remember(Some(session), command.op(), hits, &reply.outcome));
        }
        answers
    }

    /// Redis's answer, or in an outage what `on_failure` makes of the call.
    pub fn apply(&self, session: &mut Session, op: Op, hits: &[Hit]) -> Result<Outcome> {
        let answer = self.send(session, &[(Command::Plain(op), hits)]).swap_remove(0);
        answer.map(|reply| reply.outcome).or_else(|error| self.stand_in(session, error, op, hits))
    }

    /// [`Self::apply`] for a charge on each hit alone.
    pub fn apply_each(
        &self,
        session: &mut Session,
        hits: &[Hit],
        each: &mut dyn FnMut(&Hit, Outcome),
    ) -> Result<()> {
        for (hit, answer) in
            hits.iter().zip(self.after_paying(session, hits, slice::from_ref, Session::consume_each))
        {
            let hits = slice::from_ref(hit);
            let answer = answer.inspect(|outcome| self.remember(None, Op::CONSUME, hits, outcome));
            each(hit, answer.or_else(|error| self.stand_in(session, error, Op::CONSUME, hits))?);
        }
        Ok(())
    }

    /// What `on_failure` makes of a call that Redis did not answer.
    pub fn stand_in(&self, session: &Session, error: Error, op: Op, hits: &[Hit]) -> Result<Outcome> {
        let takes_over = self.covers(&error) && !matches!(op, Op::Block(_) | Op::Reset);
        match takes_over.then(|| self.decide(session, op, hits, !is_unsent(&error))) {
            Some(Ok(outcome)) => Ok(outcome),
            _ => self.context.outcome_after(error, op, hits),
        }
    }

    /// Takes over corrections that Redis did not answer, unless a refund may have reached it all the same.
    pub fn correct(&self, session: &Session, error: Error, corrections: &[Hit]) -> Result<()> {
        if !self.covers(&error) || !(is_unsent(&error) || corrections.iter().all(|hit| hit.cost > 0)) {
            return Err(error);
        }
        self.decide(session, Op::Adjust, corrections, false).map(drop)
    }

    /// Corrects charges that this host made by itself. The ledger takes that to Redis, paid or not.
    pub fn settle(&self, session: &Session, corrections: &[Hit]) -> Result<()> {
        self.decide(session, Op::Adjust, corrections, false).map(drop)
    }

    /// The host counts its own permits beside Redis, so that those from before an outage count in it, and
    /// those given in it count afterwards.
    pub fn permit(
        &self,
        session: &mut Session,
        source: Source,
        op: PermitOp,
        key: &[u8],
        id: i64,
    ) -> Result<(bool, Source)> {
        let answer = (source == Source::Store).then(|| session.permit(op, key, id));
        let now = session.timing()?.now;
        let here = |op| shm::permits::apply(self.memory, op, key, id, now).ok();
        match (answer, op) {
            (Some(Ok(true)), PermitOp::Acquire { .. }) if here(op) == Some(false) => {
                _ = session.permit(PermitOp::Release, key, id);
                Ok((false, Source::Store))
            }
            (Some(Ok(is_done)), PermitOp::Acquire { .. }) => Ok((is_done, Source::Store)),
            (Some(Err(error)), PermitOp::Acquire { .. }) if !self.covers(&error) => Err(error),
            (None, _) | (Some(Err(_)), PermitOp::Acquire { .. }) => {
                Ok(here(op).map_or((false, Source::Nobody), |is_done| (is_done, Source::Fallback)))
            }
            (Some(answer), _) => {
                match answer {
                    Ok(false) => _ = here(PermitOp::Release),
                    _ if answer.is_ok() || op == PermitOp::Release => _ = here(op),
                    _ => {}
                }
                Ok((answer?, Source::Store))
            }
        }
    }

    /// Sends the items whose counters owe nothing. The others have the error of their payment.
    fn after_paying<'h, 's, I: Copy, T>(
        &self,
        session: &mut Session<'s>,
        items: &'h [I],
        hits_of: impl Fn(&'h I) -> &'h [Hit<'h>],
        send: impl FnOnce(&mut Session<'s>, &[I]) -> Answers<T>,
    ) -> Answers<T> {
        let unpaid = self.ledger.pay_own(session, items.iter().flat_map(&hits_of));
        if unpaid.is_empty() {
            return send(session, items);
        }
        let unpaid: foldhash::HashMap<&[u8], Error> = unpaid.into_iter().collect();
        let error_of = |item| hits_of(item).iter().find_map(|hit| unpaid.get(hit.key));
        let clear: Vec<I> = items.iter().filter(|item| error_of(item).is_none()).copied().collect();
        let mut answers = if clear.is_empty() { Answers::new() } else { send(session, &clear) }.into_iter();
        items
            .iter()
            .filter_map(|item| error_of(item).map(|error| Err(error.clone())).or_else(|| answers.next()))
            .collect()
    }

    /// Applies the call to the host's counters, and writes what it changed in the ledger.
    fn decide(&self, session: &Session, op: Op, hits: &[Hit], was_in_flight: bool) -> Result<Outcome> {
        let now = session.timing()?.now;
        let sent = now - (self.context.clock.steady()? - session.started);
        if op == Op::Adjust {
            leaders(hits).try_for_each(|(_, hit, policy, charge)| self.adjust(hit, policy, charge, now))?;
        }
        let reading: Vec<Hit> =
            hits.iter().map(|hit| Hit::new(hit.key, hit.limit, op.cost_in_question(hit))).collect();
        let outcome =
            shm::counters::apply(self.memory, if op == Op::Adjust { Op::Peek } else { op }, &reading, now)?;
        for ((hit, policy), reading) in counters(hits).zip(&outcome.readings) {
            let is_charged = op.is_charge() && outcome.admitted && hit.cost > 0 && !policy.follows;
            if is_charged || (op.penalizes() && policy.penalty > 0 && reading.is_blocked()) {
                let ends = self.edit(hit, policy, now, 0, |counter| ends(counter, policy, now))?;
                self.ledger.edit(hit.key, policy, now, |debt| {
                    (debt.empty_at, debt.ends, debt.blocked_until) =
                        (ends, if is_charged { ends } else { ends.max(debt.ends) }, reading.blocked_until);
                    if is_charged && was_in_flight {
                        debt.note_in_flight(hit.cost, sent, now);
                    }
                    if is_charged {
                        debt.add(policy, reading.at, hit.cost, now);
                    }
                });
            }
        }
        Ok(Outcome { fallback: every(hits), ..outcome })
    }

    fn adjust(&self, hit: &Hit, policy: &Policy, charge: Option<&Reading>, now: Micros) -> Result<()> {
        let (time, units, ends_before, ends) = self.edit(hit, policy, now, 1, |counter| {
            let before = counter.read(policy, now, 0);
            let (mut reading, newest, ends_before) =
                (before, counter.state.stamp, counter.ends(policy, &before));
            _ = counter.add(policy, &mut reading, hit.cost, 0, charge);
            let time = if hit.cost > 0 { reading.at } else { charge.map_or(newest, |charge| charge.at) };
            (time, reading.more_than(&before), ends_before, counter.ends(policy, &reading))
        })?;
        if units != 0 {
            self.ledger.edit(hit.key, policy, now, |debt| {
                // Credit has to reach Redis even if it leaves nothing here.
                (debt.empty_at, debt.ends) = (ends, ends.max(ends_before));
                debt.add(policy, time, units, now);
            });
        }
        Ok(())
    }

    /// Copies Redis's readings. With a session, it may ask for a log of which it knows too little.
    fn remember(&self, mut session: Option<&mut Session>, op: Op, hits: &[Hit], outcome: &Outcome) {
        for (index, hit, policy, charge) in leaders(hits) {
            let (reading, is_sliding) = (&outcome.readings[index], policy.algorithm == Algorithm::Sliding);
            let own = if op == Op::Adjust || (op.is_charge() && outcome.admitted) { hit.cost } else { 0 };
            // Another worker may just have decided by itself, which this reading would undo.
            let is_behind = self.ledger.owes(hit.key, policy, reading.now);
            let is_new = self.edit(hit, policy, reading.now, is_sliding.into(), |counter| {
                let is_new = counter.state.stamp == 0;
                if is_behind || own < 0 {
                    let mut known = counter.read(policy, reading.now, 0);
                    _ = counter.add(policy, &mut known, own, op.turn(), charge);
                }
                if !is_behind {
                    counter.resume(policy, reading, own);
                }
                is_new
            });
            // Others' hits are taken to be as new as this reading. So many of them would deny a steady client.
            if is_sliding
                && is_new == Ok(true)
                && reading.usage(policy) - own > policy.capacity.max(16) / 2
                && let Some((state, entries)) =
                    session.as_mut().and_then(|session| session.log(hit.key, policy))
            {
                _ = self.edit(hit, policy, reading.now, entries.len(), |Counter { state: own, log }| {
                    let end = log.live.end;
                    if let Some(spare) = log.room.get_mut(end..end + entries.len()) {
                        spare.copy_from_slice(&entries);
                        (*own, log.live) = (state, end..end + entries.len());
                    }
                });
            }
        }
    }

    fn edit<R>(
        &self,
        hit: &Hit,
        policy: &Policy,
        now: Micros,
        spare: usize,
        edit: impl FnOnce(&mut Counter) -> R,
    ) -> Result<R> {
        mirror::edit(self.memory, self.memory.hash(hit.key), policy, now, spare, edit)
    }
}

/// Each counter that the hits charge: its place among their readings, and the charge that it corrects.
fn leaders<'h>(
    hits: &'h [Hit<'h>],
) -> impl Iterator<Item = (usize, &'h Hit<'h>, &'h Policy, Option<&'h Reading>)> {
    let all = hits.iter().flat_map(|hit| {
        hit.limit.policies().iter().enumerate().map(move |(own, policy)| (hit, policy, hit.charge.get(own)))
    });
    all.enumerate()
        .filter(|(_, (_, policy, _))| !policy.follows)
        .map(|(index, (hit, policy, charge))| (index, hit, policy, charge))
}

fn is_unsent(error: &Error) -> bool {
    matches!(error, Error::Outage(Outage::Redis(RedisOutage::BreakerOpen { .. })))
}

fn ends(counter: &mut Counter, policy: &Policy, now: Micros) -> Micros {
    let reading = counter.read(policy, now, 0);
    counter.ends(policy, &reading)
}
