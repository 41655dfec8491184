//! Takes units ahead for a hot key, and spends them on this host without asking Redis.
//!
//! They are spent later than they were charged. That keeps within the limit because a window's lease ends
//! with the window, and a bucket is first raised by what drains during a lease.

use std::cell::Cell;
use std::slice;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use super::fallback::Fallback;
use super::session::{Request, Session};
use super::wire::{Command, Reply};
use crate::algorithm::{Algorithm, MAX_PERIOD, Numbers, Reading};
use crate::decision::{Hit, Op, Outcome};
use crate::error::Result;
use crate::limit::{Limit, Policy};
use crate::store::interface::Context;
use crate::store::shm::records::{self, Record, Shelf};
use crate::store::shm::{Kind, Note, notes};
use crate::time::{HOUR, Micros, SECOND};

/// A longer key is not leased, which keeps reminders small.
const MAX_KEY_BYTES: usize = 1024;
const REMINDERS_PER_SWEEP: usize = 64;

pub struct Leases {
    /// The longest that one lasts. Zero for none.
    term: Micros,
    /// When this process last looked for leases that have ended.
    swept_at: Cell<Micros>,
}

/// All that it takes to give back a lease's units if its key does not call again.
#[derive(Serialize, Deserialize)]
struct Reminder<'a> {
    prefix: &'a [u8],
    key: &'a [u8],
    limit: &'a str,
    term: Micros,
}

/// A call that a lease may serve.
pub struct Leasing<'a> {
    hit: &'a Hit<'a>,
    policy: &'a Policy,
    term: Micros,
    subject: u128,
    epoch: u16,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Lease {
    /// By the steady clock, so no later than Redis's charge.
    sent: Micros,
    /// Redis's reading, in which all of the lease is used.
    at: Micros,
    meter: [i64; 2],
    left: u32,
    epoch: u16,
    /// The lease was for about two to this power hits.
    doublings: u16,
}

impl Note for Lease {
    const KIND: Kind = Kind::Lease;

    /// What is left waits for the key's next call or a sweep, which gives it back.
    fn expires(&self) -> Micros {
        self.sent + if self.left > 0 { MAX_PERIOD } else { HOUR }
    }
}

impl Lease {
    /// As if only what has been spent had been charged.
    fn reading(&self, now: Micros) -> Reading {
        let (now, meter) = (self.at + now - self.sent, Numbers::pack(self.meter));
        Reading { now, at: self.at, blocked_until: 0, meter }.with_more(-i64::from(self.left))
    }

    /// What is left, as a charge to refund.
    fn take_unspent(&mut self) -> Option<Reading> {
        let left = i64::from(std::mem::take(&mut self.left));
        (left > 0).then(|| Reading { at: self.at, ..Reading::default() }.with_more(left))
    }

    /// When a window's lease must end, by Redis's clock. A bucket's has no such time.
    fn window_end(&self, policy: &Policy) -> Option<Micros> {
        (!policy.drains()).then(|| self.reading(self.sent).time_at(policy, 0))
    }
}

/// What the host's lease does for a call.
enum Step {
    Spent(Reading),
    Renew { doublings: u16, unspent: Option<Reading> },
}

impl Leases {
    pub fn new(term: Micros) -> Self {
        Self { term, swept_at: Cell::new(0) }
    }

    pub fn covering<'a>(&self, session: &Session, op: Op, hits: &'a [Hit]) -> Option<Leasing<'a>> {
        let ([hit], Op::CONSUME, term @ 1..) = (hits, op, self.term) else { return None };
        let ([policy], memory) = (hit.limit.policies(), &session.context.memory) else { return None };
        let term = match policy.algorithm {
            // Private memory is copied by a fork, and a lease must not be.
            _ if !memory.is_shared() || policy.penalty > 0 || !(1..=policy.capacity).contains(&hit.cost) => {
                return None;
            }
            // A host that goes away takes its unspent units with it, which a billed quota cannot afford.
            _ if policy.calendar.is_some() || hit.key.len() > MAX_KEY_BYTES => return None,
            Algorithm::Fixed | Algorithm::Unaligned => term,
            // The margin may take at most a sixteenth of the burst.
            Algorithm::Bucket => term
                .min((policy.capacity as f64 / policy.count as f64 * policy.period as f64 / 16.0) as Micros),
            _ => return None,
        };
        let hash = memory.hash(hit.key);
        Some(Leasing {
            hit,
            policy,
            term,
            subject: hash ^ policy.fingerprint ^ term as u128,
            epoch: session.epoch(hash) as u16,
        })
    }

    /// About once a second, gives back the units of leases that have ended.
    pub fn sweep(&self, session: &mut Session, fallback: &Fallback) {
        let (Context { memory, now, .. }, started) = (session.context, session.started);
        if records::is_empty(memory, Shelf::Leases) || started.abs_diff(self.swept_at.get()) < SECOND as u64 {
            return;
        }
        self.swept_at.set(started);
        let take_unspent = |subject| {
            let bytes =
                records::edit(memory, Shelf::Leases, subject, *now, |record| record.bytes.clone()).ok()?;
            let reminder =
                postcard::from_bytes(&bytes).ok().filter(|it: &Reminder| it.prefix == session.prefix)?;
            if notes::get(memory, subject, started)
                .is_some_and(|lease: Lease| started - lease.sent < reminder.term)
            {
                return None;
            }
            records::edit(memory, Shelf::Leases, subject, *now, |record| record.bytes.clear()).ok()?;
            let unspent = notes::edit(memory, subject, started, |note: &mut Option<Lease>| {
                note.as_mut()?.take_unspent()
            })??;
            Some((reminder.key.to_vec(), Limit::parse(reminder.limit.as_bytes()).ok()?, [unspent]))
        };
        let ended: Vec<_> = records::scan(memory, Shelf::Leases, *now, REMINDERS_PER_SWEEP)
            .into_iter()
            .filter_map(take_unspent)
            .collect();
        let refunds = ended.iter().map(|(key, limit, charge)| {
            Hit::new(key, limit, 0).corrected(-charge[0].usage(&limit.policies()[0]), charge)
        });
        let refunds: Vec<Hit> = refunds.collect();
        let requests: Vec<Request> = refunds.chunks(1).map(|refund| (Command::Refund, refund)).collect();
        if !requests.is_empty() {
            for (answer, refund) in fallback.send(session, &requests).into_iter().zip(refunds.chunks(1)) {
                _ = answer.map(drop).or_else(|error| fallback.correct(session, error, refund));
            }
        }
    }
}

impl Leasing<'_> {
    pub fn consume(&self, session: &mut Session, fallback: &Fallback) -> Result<Outcome> {
        let spend = |note: &mut Option<Lease>| Some(self.spend(note.as_mut()?, session.started));
        let step = notes::edit(&session.context.memory, self.subject, session.started, spend).flatten();
        match step.unwrap_or(Step::Renew { doublings: 0, unspent: None }) {
            Step::Spent(reading) => {
                Ok(Outcome { admitted: true, readings: smallvec![reading], ..Outcome::default() })
            }
            Step::Renew { doublings, unspent } => {
                let answer =
                    self.renew(session, fallback, doublings, unspent).map(|reply| self.keep(session, reply));
                answer.or_else(|error| {
                    fallback.stand_in(session, error, Op::CONSUME, slice::from_ref(self.hit))
                })
            }
        }
    }

    fn spend(&self, lease: &mut Lease, started: Micros) -> Step {
        // Another worker may have renewed the lease since this call read the clock.
        let now = started.max(lease.sent.min(started + self.term));
        let term = lease.window_end(self.policy).map_or(self.term, |end| self.term.min(end - lease.at));
        let is_running = lease.epoch == self.epoch && (0..term).contains(&(now - lease.sent));
        if is_running && i64::from(lease.left) >= self.hit.cost {
            lease.left -= self.hit.cost as u32;
            return Step::Spent(lease.reading(now));
        }
        // It grows only while twice the size would be gone in good time, so that little is left over.
        let doublings = match is_running {
            true => lease.doublings + u16::from(now - lease.sent < self.term / 4),
            false => lease.doublings.saturating_sub(1),
        };
        Step::Renew { doublings, unspent: lease.take_unspent() }
    }

    /// Gives back what is unspent, and charges the call with more ahead.
    fn renew(
        &self,
        session: &mut Session,
        fallback: &Fallback,
        doublings: u16,
        unspent: Option<Reading>,
    ) -> Result<Reply> {
        let Self { hit, policy, term, .. } = *self;
        let wanted = hit.cost.saturating_mul((1 << doublings.min(24)) - 1).min(i32::MAX.into());
        let margin = if policy.drains() {
            (policy.count as f64 * term as f64 / policy.period as f64) as i64 + 2
        } else {
            0
        };
        let refund = unspent.map(|charge| hit.corrected(-charge.usage(policy), unspent.as_slice()));
        let mut requests: SmallVec<[Request; 2]> = SmallVec::new();
        requests.extend(refund.map(|_| (Command::Refund, refund.as_slice())));
        requests.push((Command::Lease { wanted, margin }, slice::from_ref(hit)));
        let mut answers = fallback.send(session, &requests);
        if let (Some(refund), Err(error)) = (refund, &answers[0]) {
            _ = fallback.correct(session, error.clone(), &[refund]);
        }
        answers.swap_remove(requests.len() - 1)
    }

    /// Stores a new lease, and leaves in the outcome only what the call itself used.
    fn keep(&self, session: &Session, Reply { mut outcome, ahead }: Reply) -> Outcome {
        if !outcome.admitted {
            return outcome;
        }
        let (Reading { at, meter, .. }, left) = (outcome.readings[0], ahead.clamp(0, i32::MAX.into()) as u32);
        let doublings = (i64::from(left) / self.hit.cost + 1).ilog2() as u16;
        let new =
            Lease { sent: session.started, at, meter: meter.unpack(), left, epoch: self.epoch, doublings };
        notes::edit(&session.context.memory, self.subject, session.started, |note: &mut Option<Lease>| {
            let is_alike = |other: &Lease| {
                other.epoch == new.epoch && other.window_end(self.policy) == new.window_end(self.policy)
            };
            // Two workers may have renewed at once. Their units are pooled, and end with the older lease.
            *note = Some(note.filter(|other| other.left > 0 && is_alike(other)).map_or(new, |other| {
                let Lease { sent, at, .. } = if other.sent < new.sent { other } else { new };
                Lease {
                    sent,
                    at,
                    meter: other.meter.max(new.meter),
                    left: other.left.saturating_add(left),
                    ..new
                }
            }));
        });
        if left > 0 {
            let Context { memory, now, .. } = session.context;
            let reminder = Reminder {
                prefix: session.prefix,
                key: self.hit.key,
                limit: self.hit.limit.text(),
                term: self.term,
            };
            let bytes = postcard::to_allocvec(&reminder).expect("a reminder is plain data");
            _ = records::edit(memory, Shelf::Leases, self.subject, *now, |record| {
                *record = Record { bytes, expires: now + MAX_PERIOD }
            });
        }
        outcome.readings[0] = outcome.readings[0].with_more(-ahead);
        outcome
    }
}
