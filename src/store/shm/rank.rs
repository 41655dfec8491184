//! The eviction rule: when a slot expires, and how much it would hurt to drop it before then.

use bytemuck::{Pod, Zeroable};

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
    /// A counter with `used` of its `capacity` gone. One that is exhausted is never evicted.
    #[inline]
    pub fn new(expires: Micros, period: Micros, used: i64, capacity: i64) -> Self {
        // The top bits of a float keep small shares apart, and sort as the shares do.
        let share = || u64::from((used as f32 / capacity as f32).to_bits() >> 11) & PINNED;
        let share = if used < capacity { share() } else { PINNED };
        let ticks = (expires as u64 >> TICK_SHIFT) + 1;
        Self(ticks << EXPIRY_SHIFT | if period > HOUR { LONG } else { 0 } | share)
    }

    /// A block or a permit, which is never evicted.
    #[inline]
    pub fn pinned(expires: Micros, period: Micros) -> Self {
        Self::new(expires, period, 0, 0)
    }

    #[inline]
    pub fn expires(self) -> Micros {
        (self.0 >> EXPIRY_SHIFT << TICK_SHIFT) as Micros - 1
    }

    #[inline]
    pub fn is_live(self, now: Micros) -> bool {
        self.expires() >= now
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
