//! How a locked stripe moves to larger regions.
//!
//! The old region is only read until one write makes the new one the stripe's. So a kill at any point leaves
//! one of them whole.

use std::slice;

use super::heap::Part;
use super::stripe::{Set, Stripe, free_place};
use crate::algorithm::Entry;
use crate::time::Micros;

impl Stripe<'_> {
    /// Doubles the sets, or adds at least a quarter. Every slot gets a new place. False at the ceiling.
    #[cold]
    pub(super) fn enlarge_sets(&mut self, now: Micros) -> bool {
        let Some(room) = self.room else { return false };
        let mut outgrown = self.sets.len();
        loop {
            let (least, most) = (outgrown + outgrown.div_ceil(4).max(1), (2 * outgrown).max(2));
            let bytes = least * size_of::<Set>()..most * size_of::<Set>();
            let Some((start, len)) = room.claim(Part::Sets, bytes, now) else { return false };
            // SAFETY: the claim makes these aligned zeroes this stripe's alone, and they outlive its lock.
            let sets = unsafe { slice::from_raw_parts_mut(start.cast::<Set>(), len / size_of::<Set>()) };
            if self.copy_slots(sets, now).is_some() {
                room.occupy(Part::Sets);
                self.sets = sets;
                return true;
            }
            outgrown = sets.len();
        }
    }

    /// Asks for `most` entries, and settles for a quarter more than there are. Every log keeps its place.
    #[cold]
    pub(super) fn enlarge_arena(&mut self, most: usize, now: Micros) {
        let (Some(room), len) = (self.room, self.arena.len()) else { return };
        let bytes = (len + len / 4 + 1) * size_of::<Entry>()..most.max(2 * len) * size_of::<Entry>();
        let Some((start, bytes)) = room.claim(Part::Arena, bytes, now) else { return };
        // SAFETY: the claim makes these aligned zeroes this stripe's alone, and they outlive its lock.
        let arena = unsafe { slice::from_raw_parts_mut(start.cast::<Entry>(), bytes / size_of::<Entry>()) };
        arena[..len].copy_from_slice(self.arena);
        room.occupy(Part::Arena);
        self.arena = arena;
    }

    /// None if one finds no place.
    fn copy_slots(&self, sets: &mut [Set], now: Micros) -> Option<()> {
        for place in self.places().filter(|&place| self.is_live(place, now) && self.is_sound(place)) {
            let slot = self.slot(place);
            Set::write(sets, free_place(sets, slot.id, now)?, slot, self.mark(place));
        }
        Some(())
    }
}
