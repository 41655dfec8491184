//! Takes permits ahead for a hot key, and spends them on this host without asking Redis.
//!
//! Permits are spent later than they were charged. That keeps within the limit because a window's
//! lease ends with the window, and a bucket is first raised by what drains during a lease.

use bytemuck::{Pod, Zeroable};
use smallvec::{SmallVec, smallvec};

use super::Trip;
use crate::algorithm::Reading;
use crate::decision::{Hit, Op, Outcome};
use crate::error::Result;
use crate::limit::{Algorithm, Policy};
use crate::store::redis::{Command, Request};
use crate::store::shm::{Kind, Note};
use crate::time::{HOUR, Micros};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Lease {
    /// By the steady clock, so no later than Redis's charge.
    sent: Micros,
    /// Redis's reading, in which all of the lease is used.
    at: Micros,
    used: i64,
    extra: i64,
    left: u32,
    epoch: u16,
    /// The lease was for about two to this power hits.
    doublings: u16,
}

impl Note for Lease {
    const KIND: Kind = Kind::Lease;

    /// What is left waits for the key's next call, which gives it back.
    fn expires(&self) -> Micros {
        self.sent + if self.left > 0 { 24 * HOUR } else { HOUR }
    }
}

/// What the host's lease does for a call.
enum Step {
    Spent(Reading),
    Renew { doublings: u16, unspent: Option<Reading> },
}

impl Lease {
    fn is_running(&self, policy: &Policy, time: Micros, now: Micros) -> bool {
        let time = if policy.drains() { time } else { time.min(self.extra - self.at) };
        (0..time).contains(&(now - self.sent))
    }

    fn reading(&self, now: Micros) -> Reading {
        let used = self.used - i64::from(self.left);
        Reading { now: self.at + now - self.sent, at: self.at, used, extra: self.extra, ..Reading::default() }
    }
}

impl Trip<'_> {
    /// How long a lease for this call would last, if it may have one.
    #[inline]
    pub(super) fn lease_time(&self, op: Op, hits: &[Hit]) -> Option<Micros> {
        let ([hit], Op::CONSUME, time @ 1..) = (hits, op, self.remote.lease) else { return None };
        let [policy] = hit.limit.policies() else { return None };
        match policy.algorithm {
            // Private memory is copied by a fork, and a lease must not be.
            _ if self.local.view.fault.is_some() => None,
            _ if policy.penalty > 0 || !(1..=policy.capacity).contains(&hit.cost) => None,
            Algorithm::Fixed | Algorithm::Unaligned => Some(time),
            // The raise may take at most a sixteenth of the burst.
            Algorithm::Bucket => {
                Some(time.min(
                    (policy.capacity as f64 / policy.count as f64 * policy.period as f64 / 16.0) as Micros,
                ))
            }
            _ => None,
        }
    }

    pub(super) fn consume_with_lease(&mut self, hit: &Hit, time: Micros) -> Result<Outcome> {
        let (policy, hash) = (&hit.limit.policies()[0], self.local.hash(hit.key));
        let (subject, epoch) = (hash ^ policy.fingerprint ^ time as u128, self.epoch(hash) as u16);
        let step = self.local.note(subject, self.started, |note: &mut Option<Lease>| {
            let lease = note.as_mut()?;
            // Another worker may have renewed the lease since this call read the clock.
            let now = self.started.max(lease.sent.min(self.started + time));
            let is_running = lease.epoch == epoch && lease.is_running(policy, time, now);
            if is_running && i64::from(lease.left) >= hit.cost {
                lease.left -= hit.cost as u32;
                return Some(Step::Spent(lease.reading(now)));
            }
            let left = i64::from(std::mem::take(&mut lease.left));
            // It grows only while twice the size would be gone in good time, so that little is left over.
            let doublings = match is_running {
                true => lease.doublings + u16::from(now - lease.sent < time / 4),
                false => lease.doublings.saturating_sub(1),
            };
            Some(Step::Renew {
                doublings,
                unspent: (left > 0).then_some(Reading { at: lease.at, used: left, ..Reading::default() }),
            })
        });
        match step.flatten().unwrap_or(Step::Renew { doublings: 0, unspent: None }) {
            Step::Spent(reading) => Ok(Outcome { admitted: true, ..Outcome::of(smallvec![reading]) }),
            Step::Renew { doublings, unspent } => {
                let answer = self
                    .renew(hit, time, doublings, unspent)
                    .map(|(outcome, ahead)| self.keep(subject, hit, epoch, outcome, ahead));
                self.or_fall_back(answer, Op::CONSUME, std::slice::from_ref(hit))
            }
        }
    }

    /// Gives back what is unspent and charges the call. Returns how much more Redis granted.
    fn renew(
        &mut self,
        hit: &Hit,
        time: Micros,
        doublings: u16,
        unspent: Option<Reading>,
    ) -> Result<(Outcome, u32)> {
        let policy = &hit.limit.policies()[0];
        let wanted = hit.cost.saturating_mul((1 << doublings.min(24)) - 1).min(i32::MAX.into());
        let drained = policy.count as f64 * time as f64 / policy.period as f64;
        let least = if policy.drains() { drained as i64 + 2 } else { 0 };
        let refund = unspent.map(|charge| hit.corrected(-charge.used, unspent.as_slice()));
        let mut requests: SmallVec<[Request; 2]> = SmallVec::new();
        requests
            .extend(refund.map(|_| Request { command: Command::Plain(Op::Adjust), hits: refund.as_slice() }));
        requests.push(Request { command: Command::Lease { wanted, least }, hits: std::slice::from_ref(hit) });
        let mut outcome = self.redis.send(&requests)?.swap_remove(requests.len() - 1)?;
        let granted = std::mem::take(&mut outcome.readings[0].given_back);
        Ok((outcome, (granted - hit.cost).clamp(0, wanted) as u32))
    }

    /// Stores a new lease, and leaves in the outcome only what the call itself used.
    fn keep(&self, subject: u128, hit: &Hit, epoch: u16, mut outcome: Outcome, ahead: u32) -> Outcome {
        if !outcome.admitted {
            return outcome;
        }
        let Reading { at, used, extra, .. } = outcome.readings[0];
        let doublings = (i64::from(ahead) / hit.cost + 1).ilog2() as u16;
        let new = Lease { sent: self.started, at, used, extra, left: ahead, epoch, doublings };
        self.local.note(subject, self.started, |note: &mut Option<Lease>| {
            let is_alike = |other: &Lease| {
                other.epoch == epoch && (hit.limit.policies()[0].drains() || other.extra == extra)
            };
            *note = Some(match note.filter(|other| other.left > 0 && is_alike(other)) {
                // Two workers renewed at once. Their permits are pooled, and end with the older lease.
                Some(other) => Lease {
                    sent: other.sent.min(new.sent),
                    at: if other.sent < new.sent { other.at } else { at },
                    used: other.used.max(used),
                    left: other.left.saturating_add(ahead),
                    ..new
                },
                None => new,
            });
        });
        outcome.readings[0].used -= i64::from(ahead);
        outcome
    }
}
