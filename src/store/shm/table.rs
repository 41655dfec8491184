//! A table: a fixed number of stripes, which are locked apart and grow apart.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::slice;
use std::sync::atomic::{AtomicI64, AtomicU32};

use super::format1;
use super::heap::{Part, Region, Room};
use super::lock::{self, Lock, Trouble};
use super::segment::Segment;
use super::slot::Id;
use super::stripe::{Journal, Set, Stripe};
use crate::time::Micros;

const _: () = assert!(size_of::<Head>() == 192 && size_of::<Set>() == 1216, "the stored layout has changed");

/// A table's place in the directory. Those without a name are spare, and take no room until they are used.
#[derive(Clone, Copy, PartialEq)]
pub struct Name(pub usize);

impl Name {
    pub const NOTES: Self = Self(0);
    pub const DEBTS: Self = Self(1);
    pub const LINES: Self = Self(2);
    pub const LEASES: Self = Self(3);
    /// The last, since it alone has as many stripes as the header says.
    pub const COUNTERS: Self = Self(11);
}

/// The stripes of each table but the counters'.
pub const STRIPES: usize = 16;

/// The part of a stripe that never moves. All zeroes is an empty stripe.
#[repr(C)]
pub struct Head {
    lock: Lock,
    /// By [`Part`].
    pub regions: [Region; 2],
    /// The region that the stripe is about to move to.
    pub claim: Region,
    /// When each part last found no room to grow.
    pub refused_at: [AtomicI64; 2],
    /// The place at which a scan of records goes on.
    pub scanned: AtomicU32,
    /// Not 0 if no record lives before `scanned`.
    pub is_clear: AtomicU32,
    journal: UnsafeCell<Journal>,
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    segment: &'a Segment,
    name: Name,
    pub heads: &'a [Head],
}

pub struct Locked<'a> {
    pub stripe: Stripe<'a>,
    pub guard: Guard<'a>,
}

pub enum Guard<'a> {
    Current(lock::Guard<'a>),
    Format1(#[expect(dead_code, reason = "dropping it unlocks")] format1::Guard<'a>),
}

impl<'a> Table<'a> {
    #[inline(always)]
    pub fn new(segment: &'a Segment, name: Name) -> Self {
        Self { segment, name, heads: segment.heads_of(name) }
    }

    /// Ids with the same top 32 bits share a stripe, so a record can be kept under its counter's lock.
    #[inline(always)]
    pub fn stripe_of(self, id: Id) -> usize {
        ((id.1 >> 32) as usize * self.heads.len()) >> 32
    }

    /// Take several in ascending order, and none twice.
    #[inline(always)]
    pub fn lock(self, stripe: usize, timeout: Micros) -> Result<Locked<'a>, Trouble> {
        let (segment, head) = (self.segment, &self.heads[stripe]);
        let guard = Guard::Current(head.lock.lock(segment.holder(), timeout)?);
        let room = Room { segment, head, table: self.name, timeout, is_unbounded: false };
        // SAFETY: the lock makes this the only access to the journal and the regions until `Locked` is dropped.
        let (journal, sets, arena) =
            unsafe { (&mut *head.journal.get(), self.part(head, Part::Sets), self.part(head, Part::Arena)) };
        let (Some(sets), Some(arena)) = (sets, arena) else { return Err(Trouble::Resources) };
        Ok(Locked { stripe: Stripe::new(journal, sets, arena, Some(room)), guard })
    }

    /// None if this process cannot map it.
    ///
    /// # Safety
    /// The stripe is locked, and the part is lent only once.
    #[inline(always)]
    unsafe fn part<T: bytemuck::Pod>(self, head: &Head, part: Part) -> Option<&'a mut [T]> {
        let bytes = head.regions[part as usize].get();
        if bytes.is_empty() {
            return Some(&mut []);
        }
        let Some(start) = self.segment.reach(&bytes) else {
            // Only damage puts a region outside the file.
            let is_outside = self.segment.file()?.0.metadata().ok()?.len() < bytes.end as u64;
            return is_outside.then(|| head.regions[part as usize].set(0..0)).map(|()| Default::default());
        };
        // SAFETY: the bytes are mapped for `'a` and aligned to a line, and any are valid for `T`.
        Some(unsafe { slice::from_raw_parts_mut(start.cast(), bytes.len() / size_of::<T>()) })
    }
}

impl Guard<'_> {
    /// Whether this holder is the first after a stall.
    #[inline(always)]
    pub fn ends_stall(&self) -> bool {
        matches!(self, Self::Current(guard) if guard.ends_stall())
    }
}

impl<'a> Deref for Locked<'a> {
    type Target = Stripe<'a>;

    #[inline(always)]
    fn deref(&self) -> &Stripe<'a> {
        &self.stripe
    }
}

impl DerefMut for Locked<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.stripe
    }
}
