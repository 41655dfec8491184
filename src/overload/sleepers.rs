//! How many of a pool's workers may sleep in a queue limit.
//!
//! Any number may, until a connection has to wait in a pool that cannot grow. Then the later half give way, and so
//! on until nothing waits. The room that is left holds for a moment, so that a flood cannot fill the pool again at once.

use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};

use super::GROWS_WITHIN;
use crate::time::{MILLISECOND, Micros, SECOND};

/// A sleeper looks up this often.
pub const NAP: Micros = 10 * MILLISECOND;
const PATIENCE: Micros = 40 * MILLISECOND;
const ROOM_HOLDS_FOR: Micros = SECOND;
/// The place of a sleeper that was killed is free after this.
const PLACE_LASTS: Micros = SECOND;
const PLACES: usize = 2048;

pub struct Sleepers {
    places: [Place; PLACES],
    /// No place past this many has been taken.
    most: AtomicUsize,
    room: AtomicUsize,
    halved_at: AtomicI64,
    grown_at: AtomicI64,
    asked_at: AtomicI64,
}

pub struct Place {
    since: AtomicI64,
    until: AtomicI64,
}

impl Default for Sleepers {
    fn default() -> Self {
        Self {
            places: [const { Place { since: AtomicI64::new(0), until: AtomicI64::new(0) } }; PLACES],
            most: AtomicUsize::new(0),
            room: AtomicUsize::new(0),
            halved_at: AtomicI64::new(0),
            grown_at: AtomicI64::new(0),
            asked_at: AtomicI64::new(0),
        }
    }
}

impl Sleepers {
    pub fn has_room(&self, now: Micros) -> bool {
        self.room(now).is_none_or(|room| self.asleep(now).count() < room)
    }

    pub fn take_place(&self, now: Micros) -> Option<&Place> {
        let take = |until| (until <= now).then_some(now + PLACE_LASTS);
        let at =
            self.places.iter().position(|place| place.until.try_update(Relaxed, Relaxed, take).is_ok())?;
        self.places[at].since.store(now, Relaxed);
        self.most.fetch_max(at + 1, Relaxed);
        Some(&self.places[at])
    }

    /// Whether that sleeper may take another nap. The latest give way, since theirs are the last turns.
    /// `is_full` asks the server whether the pool has all the workers that it may have.
    pub fn may_stay(
        &self,
        now: Micros,
        place: &Place,
        queued_since: Option<Micros>,
        is_full: fn() -> bool,
    ) -> bool {
        place.until.store(now + PLACE_LASTS, Relaxed);
        let (halved_at, grown_at) = (self.halved_at.load(Relaxed), self.grown_at.load(Relaxed));
        let stood = queued_since.map_or(0, |since| now - since.max(halved_at).max(grown_at));
        let was_full = self.room(now).is_some() && halved_at > grown_at;
        let ask = |asked_at| (now - asked_at >= NAP).then_some(now);
        if stood >= PATIENCE
            && self.asked_at.try_update(Relaxed, Relaxed, ask).is_ok()
            && (was_full || stood >= GROWS_WITHIN || is_full())
        {
            self.halved_at.store(now, Relaxed);
            self.room.store(self.asleep(now).count() / 2, Relaxed);
        }
        let is_earlier = |other: &&Place| other.since.load(Relaxed) < place.since.load(Relaxed);
        self.room(now).is_none_or(|room| self.asleep(now).filter(is_earlier).count() < room)
    }

    /// The pool has a new worker, so it may not be at its size yet.
    pub fn note_growth(&self, now: Micros) {
        self.grown_at.store(now, Relaxed);
    }

    fn room(&self, now: Micros) -> Option<usize> {
        let halved_at = self.halved_at.load(Relaxed);
        (halved_at != 0 && now - halved_at < ROOM_HOLDS_FOR).then(|| self.room.load(Relaxed))
    }

    fn asleep(&self, now: Micros) -> impl Iterator<Item = &Place> {
        self.places.iter().take(self.most.load(Relaxed)).filter(move |place| place.until.load(Relaxed) > now)
    }
}

impl Place {
    pub fn leave(&self) {
        self.until.store(0, Relaxed);
    }
}
