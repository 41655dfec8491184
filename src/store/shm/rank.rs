//! The eviction rule: when a slot expires, and how much it would hurt to drop it before then.

use bytemuck::{Pod, Zeroable};

use crate::limit::Policy;
use crate::time::{HOUR, Micros};

/// From the top: the expiry in units of 1,024 µs, a bit for a long period, and the share used.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Mark(u64);

const SHARE_BITS: u32 = 19;
const PINNED: u64 = (1 << SHARE_BITS) - 1;
const LONG: u64 = 1 << SHARE_BITS;
const EXPIRY_SHIFT: u32 = SHARE_BITS + 1;
const TICK_SHIFT: u32 = 10;

impl Mark {
    /// A counter of that policy with `used` gone. One that is exhausted is never evicted.
    #[inline(always)]
    pub fn of(policy: &Policy, used: i64, expires: Micros) -> Self {
        // The share as a small float, which keeps small shares apart and sorts as they do.
        let fraction = (used as u64).wrapping_mul(policy.unit_share) | 1;
        let zeros = fraction.leading_zeros();
        let share = u64::from(63 - zeros) << 12 | (fraction << zeros << 1) >> 52;
        Self::new(expires, policy.period, if used < policy.capacity { share } else { PINNED })
    }

    /// A block or a permit, which is never evicted.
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

    /// A short period never evicts a long quota.
    pub fn may_evict(self, other: Self) -> bool {
        other.0 & PINNED != PINNED && self.0 & LONG >= other.0 & LONG
    }

    /// The smallest share goes first, and of equal shares the one that expires first.
    pub fn eviction_order(self) -> (u64, Micros) {
        (self.0 & PINNED, self.expires())
    }
}
