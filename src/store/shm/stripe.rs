//! A locked part of a table: sets of fixed slots, and an arena for their logs.
//!
//! Its holder may be killed at any instruction. So a slot changes only through the journal, and a
//! log changes only where no saved span looks, or in an order that leaves it valid at every step.

use std::sync::atomic::{Ordering, compiler_fence};

use bytemuck::{Pod, Zeroable};

use super::Census;
use super::rank::Mark;
use crate::algorithm::{Entry, Log, Span, State};
use crate::time::Micros;

const WAYS: usize = 16;

/// A keyed hash of a key and a counter's name, wide enough that none collide.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Id([u64; 2]);

impl Id {
    #[inline]
    pub fn new(hash: u128) -> Self {
        Self([hash as u64, (hash >> 64) as u64])
    }

    /// Never zero, which marks a free slot.
    #[inline]
    fn tag(self) -> u32 {
        self.0[1] as u32 | 1
    }
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Slot {
    pub id: Id,
    pub state: State,
    pub span: Span,
}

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
    slot: Slot,
    mark: Mark,
    place: u64,
    /// [`IDLE`], [`SAVING`] or [`MOVING`].
    task: u64,
    /// While moving a log to `slot.span`: where it was, and how many entries have been copied.
    moving_from: u64,
    moved: u64,
    /// The arena is free from here on.
    top: u64,
    reserved: [u64; 2],
}

const IDLE: u64 = 0;
const SAVING: u64 = 1;
const MOVING: u64 = 2;

/// Nothing that may be evicted would make room.
pub struct Full;

pub struct Stripe<'a> {
    journal: &'a mut Journal,
    sets: &'a mut [Set],
    arena: &'a mut [Entry],
    /// Live slots dropped while this lock was held.
    pub evictions: u64,
}

/// Keeps the writes before it ahead of the writes after it, as a killed process would leave them.
#[inline(always)]
fn in_order() {
    compiler_fence(Ordering::SeqCst);
}

impl<'a> Stripe<'a> {
    #[inline(always)]
    pub fn new(journal: &'a mut Journal, sets: &'a mut [Set], arena: &'a mut [Entry]) -> Self {
        let mut stripe = Self { journal, sets, arena, evictions: 0 };
        if stripe.journal.task != IDLE {
            stripe.recover();
        }
        stripe
    }

    /// Where the id is kept, if anywhere, and its slot, which is blank if absent or expired.
    #[inline(always)]
    pub fn load(&self, id: Id, now: Micros) -> (Option<usize>, Slot) {
        let [first, second] = self.homes(id);
        let place = self.find_in(first, id).or_else(|| self.find_in(second, id));
        let slot = place.filter(|&place| self.is_live(place, now)).map(|place| *self.slot(place));
        (place, slot.filter(|slot| slot.span.fits_in(self.arena)).unwrap_or(Slot { id, ..Slot::default() }))
    }

    #[inline(always)]
    pub fn log(&mut self, span: Span) -> Log<'_> {
        Log { arena: self.arena, span }
    }

    #[inline]
    pub fn mark(&self, place: usize) -> Mark {
        self.sets[place / WAYS].marks[place % WAYS]
    }

    /// Saves a slot where [`Self::load`] found it, or else where there is room.
    #[inline(always)]
    pub fn save(&mut self, place: Option<usize>, slot: &Slot, mark: Mark, now: Micros) -> Result<(), Full> {
        let place = place.map_or_else(|| self.vacancy(slot.id, mark, now), Ok)?;
        self.begin(SAVING, place, slot, mark);
        self.commit(place, slot, mark);
        Ok(())
    }

    #[inline]
    pub fn remove(&mut self, place: Option<usize>) {
        if let Some(place) = place {
            self.sets[place / WAYS].tags[place % WAYS] = 0;
            in_order();
        }
    }

    /// Gives the log at `place` room to grow. It may move any log, so load the slot again after.
    #[cold]
    pub fn grow(&mut self, place: usize, expired: usize, now: Micros) -> Result<(), Full> {
        let len = usize::from(self.slot(place).span.len) - expired;
        let size = len + (len / 4).max(2);
        if size > usize::from(u16::MAX) {
            return Err(Full);
        }
        if self.top() + size > self.arena.len() {
            self.collect(place, size, now)?;
        }
        let (mut slot, start) = (*self.slot(place), self.top());
        self.arena
            .copy_within(slot.span.start as usize + expired..slot.span.start as usize + expired + len, start);
        self.journal.top = (start + size) as u64;
        slot.span = Span { start: start as u32, len: len as u16, spare: (size - len) as u16 };
        self.save(Some(place), &slot, self.mark(place), now)
    }

    pub fn count_into(&self, census: &mut Census, now: Micros) {
        for place in self.places().filter(|&place| self.is_live(place, now)) {
            census.counters += 1;
            census.log_entries += self.slot(place).span.size();
        }
        census.slots += self.places().len();
        census.log_capacity += self.arena.len();
    }

    #[inline(always)]
    fn begin(&mut self, task: u64, place: usize, slot: &Slot, mark: Mark) {
        (self.journal.slot, self.journal.mark, self.journal.place) = (*slot, mark, place as u64);
        in_order();
        self.journal.task = task;
        in_order();
    }

    #[inline(always)]
    fn commit(&mut self, place: usize, slot: &Slot, mark: Mark) {
        let (set, way) = (&mut self.sets[place / WAYS], place % WAYS);
        (set.slots[way], set.marks[way]) = (*slot, mark);
        if set.tags[way] != slot.id.tag() {
            set.tags[way] = slot.id.tag();
        }
        in_order();
        self.journal.task = IDLE;
        in_order();
    }

    #[cold]
    fn recover(&mut self) {
        let Journal { slot, mark, place, task, moving_from, .. } = *self.journal;
        let source = Span { start: moving_from as u32, ..slot.span };
        let is_sound = self.places().contains(&(place as usize)) && slot.span.fits_in(self.arena);
        match task {
            SAVING if is_sound => self.commit(place as usize, &slot, mark),
            MOVING if is_sound && source.fits_in(self.arena) => self.finish_move(),
            _ => self.journal.task = IDLE,
        }
    }

    /// The two runs may overlap, so progress is recorded entry by entry.
    fn finish_move(&mut self) {
        let Journal { slot, mark, place, moving_from, moved, .. } = *self.journal;
        for index in moved as usize..slot.span.len.into() {
            self.arena[slot.span.start as usize + index] = self.arena[moving_from as u32 as usize + index];
            in_order();
            self.journal.moved = index as u64 + 1;
            in_order();
        }
        self.commit(place as usize, &slot, mark);
    }

    /// Packs the live logs at the arena's start. If they leave too little, the lowest ranked go, enough
    /// of them that the next collection is far off.
    fn collect(&mut self, grower: usize, needed: usize, now: Micros) -> Result<(), Full> {
        let mut owners = Vec::new();
        for place in self.places() {
            if self.is_live(place, now) && self.is_sound(place) {
                owners.extend((self.slot(place).span.size() > 0).then_some(place));
            } else {
                self.remove(Some(place));
            }
        }
        let mut kept: usize = owners.iter().map(|&place| self.slot(place).span.size()).sum();
        let room = self.arena.len().saturating_sub(needed);
        if kept > room - room / 16 {
            let grower_mark = self.mark(grower);
            owners.sort_unstable_by_key(|&place| self.mark(place).eviction_order());
            owners.retain(|&place| {
                let goes =
                    kept > room - room / 8 && place != grower && grower_mark.may_evict(self.mark(place));
                if goes {
                    kept -= self.slot(place).span.size();
                    self.evictions += 1;
                    self.remove(Some(place));
                }
                !goes
            });
        }
        if kept + needed > self.arena.len() {
            return Err(Full);
        }
        owners.sort_unstable_by_key(|&place| self.slot(place).span.start);
        let mut top = 0;
        for place in owners {
            let mut slot = *self.slot(place);
            if slot.span.start != top {
                (self.journal.moving_from, self.journal.moved) = (slot.span.start.into(), 0);
                slot.span.start = top;
                self.begin(MOVING, place, &slot, self.mark(place));
                self.finish_move();
            }
            top += slot.span.size() as u32;
        }
        self.journal.top = top.into();
        Ok(())
    }

    /// A free slot in the emptier of the id's two sets, or else the one that the eviction rule picks.
    #[inline(never)]
    fn vacancy(&mut self, id: Id, mark: Mark, now: Micros) -> Result<usize, Full> {
        let homes = self.homes(id);
        let free = homes.map(|home| {
            let set = &self.sets[home];
            (0..WAYS).fold(0u32, |free, way| {
                free | u32::from((set.tags[way] == 0) | !set.marks[way].is_live(now)) << way
            })
        });
        let emptier = usize::from(free[1].count_ones() > free[0].count_ones());
        if free[emptier] != 0 {
            return Ok(homes[emptier] * WAYS + free[emptier].trailing_zeros() as usize);
        }
        let candidates = homes.into_iter().flat_map(|home| home * WAYS..(home + 1) * WAYS);
        let evictable = candidates.clone().filter(|&place| mark.may_evict(self.mark(place)));
        let victim = evictable.min_by_key(|&place| self.mark(place).eviction_order());
        let victim =
            victim.or_else(|| candidates.clone().find(|&place| !self.is_sound(place))).ok_or(Full)?;
        self.evictions += u64::from(self.is_sound(victim));
        Ok(victim)
    }

    #[inline(always)]
    fn homes(&self, id: Id) -> [usize; 2] {
        [id.0[0] as u32, (id.0[0] >> 32) as u32].map(|bits| (bits as usize * self.sets.len()) >> 32)
    }

    #[inline(always)]
    fn find_in(&self, home: usize, id: Id) -> Option<usize> {
        let set = &self.sets[home];
        let way = (0..WAYS).find(|&way| set.tags[way] == id.tag() && set.slots[way].id == id)?;
        Some(home * WAYS + way)
    }

    #[inline(always)]
    fn slot(&self, place: usize) -> &Slot {
        &self.sets[place / WAYS].slots[place % WAYS]
    }

    #[inline(always)]
    fn is_live(&self, place: usize, now: Micros) -> bool {
        self.sets[place / WAYS].tags[place % WAYS] != 0 && self.mark(place).is_live(now)
    }

    /// False for what a damaged file left in a slot.
    fn is_sound(&self, place: usize) -> bool {
        let slot = self.slot(place);
        self.sets[place / WAYS].tags[place % WAYS] == slot.id.tag() && slot.span.fits_in(self.arena)
    }

    fn top(&self) -> usize {
        self.arena.len().min(self.journal.top as usize)
    }

    fn places(&self) -> std::ops::Range<usize> {
        0..self.sets.len() * WAYS
    }
}
