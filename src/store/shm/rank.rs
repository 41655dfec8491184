//! The eviction rule: when a slot expires, and how much it would hurt to drop it before then.

use bytemuck::{Pod, Zeroable};

use crate::algorithm::Reading;
use crate::limit::Policy;
use crate::time::{HOUR, Micros};

/// From the top: the expiry in units of 1,024 µs, a bit for a long period, and the share used.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Mark(u64);

const SHARE_BITS: u32 = 19;
const PINNED: u64 = (1 << SHARE_BITS) - 1;
const SPENT: u64 = PINNED - 1;
const LONG: u64 = 1 << SHARE_BITS;
const EXPIRY_SHIFT: u32 = SHARE_BITS + 1;
const TICK_SHIFT: u32 = 10;

impl Mark {
    /// A counter of that policy with `used` gone. One that is spent goes after all that are not.
    #[inline(always)]
    pub fn of(policy: &Policy, used: i64, expires: Micros) -> Self {
        // The share as a small float, which keeps small shares apart and sorts as they do.
        let fraction = (used as u64).wrapping_mul(policy.unit_share) | 1;
        let zeros = fraction.leading_zeros();
        let share = u64::from(63 - zeros) << 12 | (fraction << zeros << 1) >> 52;
        Self::new(expires, policy.period, if used < policy.capacity { share } else { SPENT })
    }

    /// A counter with that reading, whose usage is gone when it `ends`.
    #[inline(always)]
    pub fn of_reading(policy: &Policy, reading: &Reading, ends: Micros) -> Self {
        match reading.is_blocked() {
            true => Self::pinned(ends.max(reading.blocked_until), policy.period),
            false => Self::of(policy, reading.usage(policy), ends),
        }
    }

    /// A block or a permit, which is the last to be evicted.
    #[inline]
    pub fn pinned(expires: Micros, period: Micros) -> Self {
        Self::new(expires, period, PINNED)
    }

    /// Of two with a like period, the one of lower `rank` is evicted first.
    #[inline(always)]
    pub fn new(expires: Micros, period: Micros, rank: u64) -> Self {
        let ticks = (expires as u64 >> TICK_SHIFT) + 1;
        Self(ticks << EXPIRY_SHIFT | if period > HOUR { LONG } else { 0 } | rank)
    }

    #[inline]
    pub fn expires(self) -> Micros {
        (self.0 >> EXPIRY_SHIFT << TICK_SHIFT) as Micros - 1
    }

    #[inline]
    pub fn is_live(self, now: Micros) -> bool {
        self.expires() >= now
    }

    /// The later expiry and the higher rank of the two.
    #[inline]
    pub fn or_more(self, other: Self) -> Self {
        Self([!(LONG | PINNED), LONG, PINNED].iter().map(|part| (self.0 & part).max(other.0 & part)).sum())
    }

    /// At most as high as a spent counter.
    pub fn unpinned(self) -> Self {
        Self(self.0 & !PINNED | (self.0 & PINNED).min(SPENT))
    }

    /// The order in which `candidates` make way for this one: the smallest share first, and of equal shares
    /// the one that expires first. But short periods and long ones each keep a quarter of the room.
    pub fn eviction_order(
        self,
        candidates: &mut dyn Iterator<Item = Self>,
    ) -> impl Fn(Self) -> (bool, u64, Micros) + use<> {
        let kind = |mark: Self| usize::from(mark.0 & LONG != 0);
        let mut counts = [0; 2];
        candidates.for_each(|mark| counts[kind(mark)] += 1);
        let quarter = (counts[0] + counts[1]) / 4;
        counts[kind(self)] += 1;
        move |mark| (counts[kind(mark)] <= quarter, mark.0 & PINNED, mark.expires())
    }
}
