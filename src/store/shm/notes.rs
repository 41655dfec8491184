//! Small records of Redis's answers, shared by the host's workers. Any of them may be lost.

use bytemuck::Pod;

use super::Local;
use super::rank::Mark;
use super::stripe::Id;
use crate::time::{MILLISECOND, Micros};

/// A note is not worth a long wait for its lock.
const PATIENCE: Micros = 5 * MILLISECOND;

/// The less important go first when there is no room.
pub enum Importance {
    Low = 1,
    Medium,
    High,
}

/// Forty bytes, the size of a counter's state.
pub trait Note: Pod {
    /// Keeps the kinds of note on one subject apart.
    const KIND: u128;
    const IMPORTANCE: Importance;

    /// When the note is of no more use, by the steady clock.
    fn expires(&self) -> Micros;
}

impl Local {
    /// Lets `edit` read, change or remove a note, atomically. None if its lock could not be had.
    #[inline]
    pub fn note<N: Note, R>(
        &self,
        subject: u128,
        now: Micros,
        edit: impl FnOnce(&mut Option<N>) -> R,
    ) -> Option<R> {
        let (table, id) = (self.segment().notes(), Id::new(subject ^ N::KIND));
        let mut stripe = table.lock(table.stripe_of(subject), PATIENCE).ok()?;
        stripe.guard.ends_stall();
        let (place, mut slot) = stripe.load(id, now);
        let before = bytemuck::cast::<_, [i64; 5]>(slot.state);
        let mut note = (before != [0; 5]).then(|| bytemuck::cast(before));
        let result = edit(&mut note);
        match note {
            None => stripe.remove(place),
            Some(note) if bytemuck::cast::<N, [i64; 5]>(note) == before => {}
            Some(note) => {
                slot.state = bytemuck::cast(note);
                _ = stripe.save(place, &slot, Mark::new(note.expires(), 0, N::IMPORTANCE as u64), now);
            }
        }
        Some(result)
    }
}
