//! A region of shared memory, cut into stripes that are locked apart.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::slice;

use super::lock::{Guard, Lock, Stalled};
use super::stripe::{Journal, Set, Stripe};
use crate::algorithm::Entry;
use crate::time::Micros;

const JOURNAL_OFFSET: usize = size_of::<Lock>();
const SETS_OFFSET: usize = JOURNAL_OFFSET + size_of::<Journal>();
const _: () = assert!(SETS_OFFSET == 192 && size_of::<Set>() == 1216, "the stored layout has changed");

/// How a region is cut up. It follows from the file's size alone, and is part of the stored format.
#[derive(Clone, Copy)]
pub struct Shape {
    stripes: usize,
    stripe_bytes: usize,
    sets: usize,
    entries: usize,
}

impl Shape {
    /// Stripes of about `stripe_bytes`, of which that many sixteenths are slots and the rest logs.
    pub fn new(bytes: usize, stripe_bytes: usize, slot_sixteenths: usize) -> Self {
        let stripes = (bytes / stripe_bytes).max(1);
        let stripe_bytes = bytes / stripes / align_of::<Set>() * align_of::<Set>();
        let sets = (stripe_bytes - SETS_OFFSET) * slot_sixteenths / 16 / size_of::<Set>();
        let entries = (stripe_bytes - SETS_OFFSET - sets * size_of::<Set>()) / size_of::<Entry>();
        Self { stripes, stripe_bytes, sets, entries }
    }
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    start: *mut u8,
    shape: &'a Shape,
    mapping: PhantomData<&'a ()>,
}

pub struct Locked<'a> {
    stripe: Stripe<'a>,
    pub guard: Guard<'a>,
}

impl<'a> Table<'a> {
    /// # Safety
    /// `start` is aligned to 64 bytes, and the bytes that `shape` was made from are mapped there for
    /// `'a` and used by nothing but such a table.
    #[inline]
    pub unsafe fn new(start: *mut u8, shape: &'a Shape) -> Self {
        Self { start, shape, mapping: PhantomData }
    }

    pub fn stripes(self) -> std::ops::Range<usize> {
        0..self.shape.stripes
    }

    /// All of a key's counters share a stripe, and so a lock.
    #[inline]
    pub fn stripe_of(self, key_hash: u128) -> usize {
        ((key_hash >> 96) as usize * self.shape.stripes) >> 32
    }

    /// Take several in ascending order, and none twice.
    #[inline(always)]
    pub fn lock(self, stripe: usize, timeout: Micros) -> Result<Locked<'a>, Stalled> {
        let guard = self.lock_of(stripe).lock(timeout)?;
        let Shape { stripe_bytes, sets, entries, .. } = *self.shape;
        // SAFETY: the three parts lie apart and aligned inside the stripe, any bytes are valid for
        // their types, and the lock makes this the only access until `Locked` is dropped.
        let stripe = unsafe {
            let start = self.start.add(stripe * stripe_bytes);
            let first_set = start.add(SETS_OFFSET).cast::<Set>();
            Stripe::new(
                &mut *start.add(JOURNAL_OFFSET).cast(),
                slice::from_raw_parts_mut(first_set, sets),
                slice::from_raw_parts_mut(first_set.add(sets).cast(), entries),
            )
        };
        Ok(Locked { stripe, guard })
    }

    #[inline(always)]
    pub fn lock_of(self, stripe: usize) -> &'a Lock {
        assert!(stripe < self.shape.stripes);
        // SAFETY: each stripe starts with its lock, which is only ever shared.
        unsafe { &*self.start.add(stripe * self.shape.stripe_bytes).cast() }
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
