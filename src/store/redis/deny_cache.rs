//! Denies a flooding caller for a moment without asking Redis. It only ever denies, and never past
//! the time that Redis gave.

use bytemuck::{Pod, Zeroable};

use super::session::Session;
use crate::decision::{Hit, Op, Verdict, counters};
use crate::error::Result;
use crate::store::shm::{Kind, Note, notes};
use crate::time::{MILLISECOND, Micros, NEVER, SECOND};

/// Denials within a second that make a flood. Ordinary use, and users' tests, always reach Redis.
const FLOOD: u8 = 16;

pub struct DenyCache {
    /// How long a denial is repeated. Zero for never.
    ttl: Micros,
}

/// A call that may be part of a flood, known by its keys, limits and costs.
#[derive(Clone, Copy)]
pub struct Flood {
    subject: u128,
    /// As it was before Redis was asked.
    epoch: u32,
    ttl: Micros,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Denial {
    valid_until: Micros,
    resets_at: Micros,
    remaining: i64,
    epoch: u32,
    violated: u32,
    /// When `strikes` started from nothing, in wrapping milliseconds.
    since: u32,
    strikes: u8,
    decider: u8,
    is_hopeless: u16,
}

impl Note for Denial {
    const KIND: Kind = Kind::Denial;

    fn expires(&self) -> Micros {
        self.valid_until + SECOND
    }
}

impl DenyCache {
    pub fn new(ttl: Micros) -> Self {
        Self { ttl }
    }

    /// None for a call that is never cached.
    pub fn watch(&self, session: &Session, op: Op, hits: &[Hit]) -> Option<Flood> {
        // Odd, so that multiplying by it loses nothing while it makes order matter.
        const MIXER: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
        let mix = |subject: u128, part: u128| (subject ^ part).wrapping_mul(MIXER).rotate_left(64);
        let add = |flood: Flood, hit: &Hit| {
            let hash = session.context.memory.hash(hit.key);
            let parts = [hash, hit.cost as u128]
                .into_iter()
                .chain(hit.limit.policies().iter().map(|policy| policy.fingerprint));
            Flood {
                subject: parts.fold(flood.subject, mix),
                epoch: flood.epoch.wrapping_add(session.epoch(hash)),
                ..flood
            }
        };
        (op == Op::CONSUME && self.ttl > 0)
            .then(|| hits.iter().fold(Flood { subject: 0, epoch: 0, ttl: self.ttl }, add))
    }
}

impl Flood {
    /// The denial to repeat, if there is one.
    pub fn denial(self, session: &Session, hits: &[Hit]) -> Option<Verdict> {
        let (memory, now) = (&session.context.memory, session.started);
        let denial = notes::get::<Denial>(memory, self.subject, now).filter(|denial| {
            denial.strikes >= FLOOD
                && denial.epoch == self.epoch
                && (1..=self.ttl).contains(&(denial.valid_until - now))
        })?;
        let reset = (denial.resets_at - now).max(0);
        Some(Verdict {
            allowed: false,
            degraded: false,
            limit: counters(hits).nth(denial.decider.into())?.1.capacity,
            remaining: denial.remaining,
            reset,
            delay: if denial.is_hopeless == 0 { reset } else { NEVER },
            now: session.context.now,
            decider: denial.decider,
            violated: denial.violated,
        })
    }

    /// Counts a strike if Redis denied the call.
    pub fn note(self, session: &Session, verdict: &Verdict) -> Result<()> {
        if verdict.allowed || verdict.degraded {
            return Ok(());
        }
        let (sent, answered) = (session.started, session.context.clock.steady()?);
        let millisecond = (sent / MILLISECOND) as u32;
        notes::edit(&session.context.memory, self.subject, sent, |note: &mut Option<Denial>| {
            // A denial whose request was sent just before the count began is part of it.
            let is_recent =
                |last: &Denial| (millisecond.wrapping_sub(last.since) as i32).unsigned_abs() < 1000;
            let last = note.filter(|last| last.epoch == self.epoch && is_recent(last));
            *note = Some(Denial {
                valid_until: sent + verdict.delay.min(self.ttl),
                resets_at: answered + verdict.reset,
                remaining: verdict.remaining,
                epoch: self.epoch,
                violated: verdict.violated,
                since: last.map_or(millisecond, |last| last.since),
                strikes: last.map_or(1, |last| last.strikes.saturating_add(1)),
                decider: verdict.decider,
                is_hopeless: (verdict.delay == NEVER).into(),
            });
        });
        Ok(())
    }
}
