//! A locked part of a table: sets of fixed slots, and an arena for their logs.
//!
//! Its holder may be killed at any instruction. So a slot changes only through the journal, and a
//! log changes only where no saved span looks, or in an order that leaves it valid at every step.

use bytemuck::{Pod, Zeroable};

use super::heap::Room;
use super::rank::Mark;
use super::slot::{Id, Move, Slot, Span};
use crate::algorithm::{Entry, in_order};
use crate::time::Micros;

pub const WAYS: usize = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Set {
    tags: [u32; WAYS],
    marks: [Mark; WAYS],
    slots: [Slot; WAYS],
}

/// Work in progress, which whoever next takes the lock finishes if its author was killed.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Journal {
    /// The slot to save.
    pub(super) slot: Slot,
    pub(super) mark: Mark,
    pub(super) place: u64,
    /// [`IDLE`], [`SAVING`] or [`MOVING`].
    task: u64,
    /// Where the log at `slot.span` is coming from.
    pub(super) moving: Move,
    /// The arena is free from here on.
    pub(super) top: u64,
    reserved: [u64; 2],
}

const IDLE: u64 = 0;
const SAVING: u64 = 1;
pub(super) const MOVING: u64 = 2;

/// There is no room at the ceiling.
pub struct Full;

pub struct Stripe<'a> {
    pub(super) journal: &'a mut Journal,
    pub(super) sets: &'a mut [Set],
    pub(super) arena: &'a mut [Entry],
    /// None for a stripe that cannot grow.
    pub(super) room: Option<Room<'a>>,
    /// Live slots dropped while this lock was held.
    pub evictions: u64,
    /// Logs that lost precision while this lock was held.
    pub thinned: u64,
}

impl<'a> Stripe<'a> {
    #[inline(always)]
    pub fn new(
        journal: &'a mut Journal,
        sets: &'a mut [Set],
        arena: &'a mut [Entry],
        room: Option<Room<'a>>,
    ) -> Self {
        if journal.task != IDLE {
            Stripe { journal, sets, arena, room, evictions: 0, thinned: 0 }.recover();
        }
        Self { journal, sets, arena, room, evictions: 0, thinned: 0 }
    }

    /// Where the id is kept, if anywhere, and its slot, which is blank if absent or expired.
    #[inline(always)]
    pub fn load(&self, id: Id, now: Micros) -> (Option<usize>, Slot) {
        let [first, second] = homes(self.sets, id);
        let place = self.find_in(first, id).or_else(|| self.find_in(second, id));
        match place {
            Some(at) if self.mark(at).is_live(now) && self.slot(at).span.fits_in(self.arena) => {
                (place, *self.slot(at))
            }
            _ => (place, Slot { id, ..Slot::default() }),
        }
    }

    #[inline]
    pub fn mark(&self, place: usize) -> Mark {
        self.sets[place / WAYS].marks[place % WAYS]
    }

    /// Saves a slot where [`Self::load`] found it, or else where there is room. At the ceiling it evicts one.
    #[inline(always)]
    pub fn save(&mut self, place: Option<usize>, slot: &Slot, mark: Mark, now: Micros) {
        if let Some(place) =
            place.or_else(|| self.vacancy(slot.id, now).or_else(|| self.evict(slot.id, mark)))
        {
            self.begin(SAVING, place, slot, mark);
            self.commit(place, slot, mark);
        }
    }

    /// Keeps a slot at least as long and as firmly as `mark` says. It is one write, so it needs no journal.
    #[inline]
    pub fn raise(&mut self, place: usize, mark: Mark) {
        self.sets[place / WAYS].marks[place % WAYS] = self.mark(place).or_more(mark);
    }

    #[inline]
    pub fn remove(&mut self, place: Option<usize>) {
        if let Some(place) = place {
            self.sets[place / WAYS].tags[place % WAYS] = 0;
            in_order();
        }
    }

    #[inline(always)]
    pub(super) fn begin(&mut self, task: u64, place: usize, slot: &Slot, mark: Mark) {
        (self.journal.slot, self.journal.mark, self.journal.place) = (*slot, mark, place as u64);
        in_order();
        self.journal.task = task;
        in_order();
    }

    #[inline(always)]
    pub(super) fn commit(&mut self, place: usize, slot: &Slot, mark: Mark) {
        Set::write(self.sets, place, slot, mark);
        in_order();
        self.journal.task = IDLE;
        in_order();
    }

    #[cold]
    fn recover(&mut self) {
        let Journal { slot, mark, place, task, moving, .. } = *self.journal;
        let is_sound = self.places().contains(&(place as usize)) && slot.span.fits_in(self.arena);
        match task {
            SAVING if is_sound => self.commit(place as usize, &slot, mark),
            MOVING if is_sound && moving.from.fits_in(self.arena) => self.finish_move(),
            _ => self.journal.task = IDLE,
        }
    }

    /// A free slot for the id. Any other slot may have moved. None at the ceiling.
    #[inline(never)]
    pub(super) fn vacancy(&mut self, id: Id, now: Micros) -> Option<usize> {
        loop {
            let damaged = || self.candidates(id).find(|&place| !self.is_sound(place));
            let place = free_place(self.sets, id, now).or_else(damaged);
            if place.is_some() || !self.enlarge_sets(now) {
                return place;
            }
        }
    }

    /// The slot that makes way for the id. None in a stripe that has no sets, where the newcomer is the loss.
    #[cold]
    fn evict(&mut self, id: Id, mark: Mark) -> Option<usize> {
        self.evictions += 1;
        let order = mark.eviction_order(&mut self.candidates(id).map(|place| self.mark(place)));
        self.candidates(id).min_by_key(|&place| order(self.mark(place)))
    }

    /// The places that the id may have.
    fn candidates(&self, id: Id) -> impl Iterator<Item = usize> {
        let homes = homes(self.sets, id).into_iter().filter(|&home| home < self.sets.len());
        homes.flat_map(|home| home * WAYS..(home + 1) * WAYS)
    }

    #[inline(always)]
    fn find_in(&self, home: usize, id: Id) -> Option<usize> {
        let set = self.sets.get(home)?;
        // All the tags are compared at once, which leaves the processor no branch to guess.
        let mut alike =
            (0..WAYS).fold(0u32, |alike, way| alike | u32::from(set.tags[way] == id.tag()) << way);
        while alike != 0 {
            let way = alike.trailing_zeros() as usize % WAYS;
            if set.slots[way].id == id {
                return Some(home * WAYS + way);
            }
            alike &= alike - 1;
        }
        None
    }

    #[inline(always)]
    pub(super) fn slot(&self, place: usize) -> &Slot {
        &self.sets[place / WAYS].slots[place % WAYS]
    }

    /// The entries of a span that fits in the arena.
    pub(super) fn log(&self, span: Span) -> &[Entry] {
        if span.is_log() { &self.arena[span.start as usize..][..span.len.into()] } else { &[] }
    }

    #[inline(always)]
    pub(super) fn is_live(&self, place: usize, now: Micros) -> bool {
        self.sets[place / WAYS].tags[place % WAYS] != 0 && self.mark(place).is_live(now)
    }

    /// False for what a damaged file left in a slot.
    pub(super) fn is_sound(&self, place: usize) -> bool {
        let slot = self.slot(place);
        self.sets[place / WAYS].tags[place % WAYS] == slot.id.tag() && slot.span.fits_in(self.arena)
    }

    pub(super) fn places(&self) -> std::ops::Range<usize> {
        0..self.sets.len() * WAYS
    }
}

impl Set {
    #[inline(always)]
    pub(super) fn write(sets: &mut [Self], place: usize, slot: &Slot, mark: Mark) {
        let (set, way) = (&mut sets[place / WAYS], place % WAYS);
        (set.slots[way], set.marks[way]) = (*slot, mark);
        if set.tags[way] != slot.id.tag() {
            set.tags[way] = slot.id.tag();
        }
    }
}

/// A slot in one of the id's two sets that is empty or has expired.
#[inline]
pub(super) fn free_place(sets: &[Set], id: Id, now: Micros) -> Option<usize> {
    let homes = homes(sets, id);
    let free_in = |home: usize| {
        let set = sets.get(home)?;
        let is_free = |way: usize| (set.tags[way] == 0) | !set.marks[way].is_live(now);
        Some((home, (0..WAYS).fold(0u32, |free, way| free | u32::from(is_free(way)) << way)))
    };
    // The first set is where look-ups begin. Once it is half full, the emptier of the two is taken.
    let mut choice = free_in(homes[0])?;
    if choice.1.count_ones() as usize <= WAYS / 2 {
        choice = std::cmp::max_by_key(free_in(homes[1])?, choice, |(_, free)| free.count_ones());
    }
    let (home, free) = choice;
    (free != 0).then(|| home * WAYS + free.trailing_zeros() as usize)
}

#[inline(always)]
fn homes(sets: &[Set], id: Id) -> [usize; 2] {
    [id.0 as u32, (id.0 >> 32) as u32].map(|bits| (bits as usize * sets.len()) >> 32)
}
