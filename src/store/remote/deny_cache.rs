//! Denies a flooding caller for a moment without asking Redis. It only ever denies, and never past
//! the time that Redis gave.

use bytemuck::{Pod, Zeroable};

use super::Trip;
use crate::decision::Verdict;
use crate::decision::{Hit, counters};
use crate::error::Result;
use crate::store::shm::{Kind, Note};
use crate::time::{MILLISECOND, Micros, NEVER, SECOND};

/// Denials within a second that make a flood. Ordinary use, and users' tests, always reach Redis.
const FLOOD: u8 = 16;

/// Identifies a call by its keys, limits and costs.
#[derive(Clone, Copy)]
pub struct Flood {
    subject: u128,
    /// As it was before Redis was asked.
    epoch: u32,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Denial {
    valid_until: Micros,
    /// When the call may go; or, if it never can, when `remaining` next grows.
    ready: Micros,
    remaining: i64,
    epoch: u32,
    violated: u32,
    /// When `strikes` started from nothing, in wrapping milliseconds.
    since: u32,
    strikes: u8,
    decider: u8,
    never: u16,
}

impl Note for Denial {
    const KIND: Kind = Kind::Denial;

    fn expires(&self) -> Micros {
        self.valid_until + SECOND
    }
}

impl Trip<'_> {
    #[inline]
    pub(super) fn flood(&self, hits: &[Hit]) -> Flood {
        // Odd, so that multiplying by it loses nothing while it makes order matter.
        const MIXER: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
        let mix = |subject: u128, part: u128| (subject ^ part).wrapping_mul(MIXER).rotate_left(64);
        hits.iter().fold(Flood { subject: 0, epoch: 0 }, |flood, hit| {
            let hash = self.local.hash(hit.key);
            let subject = mix(mix(flood.subject, hash), hit.cost as u128);
            let subject =
                hit.limit.policies().iter().fold(subject, |subject, policy| mix(subject, policy.fingerprint));
            Flood { subject, epoch: flood.epoch.wrapping_add(self.epoch(hash)) }
        })
    }

    #[inline]
    pub(super) fn cached_denial(&self, flood: Flood, hits: &[Hit]) -> Result<Option<Verdict>> {
        if !self.local.may_have(Kind::Denial, self.started) {
            return Ok(None);
        }
        let denial =
            self.local.note(flood.subject, self.started, |note: &mut Option<Denial>| *note).flatten();
        let Some(denial) = denial.filter(|denial| {
            denial.strikes >= FLOOD
                && denial.epoch == flood.epoch
                && (1..=self.remote.deny_cache).contains(&(denial.valid_until - self.started))
        }) else {
            return Ok(None);
        };
        let Some((_, _, policy)) = counters(hits).nth(denial.decider.into()) else { return Ok(None) };
        let reset = (denial.ready - self.started).max(0);
        Ok(Some(Verdict {
            allowed: false,
            degraded: false,
            limit: policy.capacity,
            remaining: denial.remaining,
            reset,
            delay: if denial.never == 0 { reset } else { NEVER },
            now: self.clock.now()?,
            decider: denial.decider,
            violated: denial.violated,
        }))
    }

    pub(super) fn count_denial(&self, flood: Flood, verdict: &Verdict) -> Result<()> {
        let answered = self.clock.steady()?;
        let millisecond = (self.started / MILLISECOND) as u32;
        self.local.note(flood.subject, self.started, |note: &mut Option<Denial>| {
            // A denial whose request was sent just before the count began is part of it.
            let is_recent =
                |last: &Denial| (millisecond.wrapping_sub(last.since) as i32).unsigned_abs() < 1000;
            let last = note.filter(|last| last.epoch == flood.epoch && is_recent(last));
            *note = Some(Denial {
                valid_until: self.started + verdict.delay.min(self.remote.deny_cache),
                ready: answered + verdict.reset,
                remaining: verdict.remaining,
                epoch: flood.epoch,
                violated: verdict.violated,
                since: last.map_or(millisecond, |last| last.since),
                strikes: last.map_or(1, |last| last.strikes.saturating_add(1)),
                decider: verdict.decider,
                never: (verdict.delay == NEVER).into(),
            });
        });
        Ok(())
    }
}
