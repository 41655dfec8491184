//! Small records of Redis's answers, shared by the host's workers. Any of them may be lost.

use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;

use super::Local;
use super::rank::Mark;
use super::stripe::Id;
use crate::time::{MILLISECOND, Micros, SECOND};

/// A note is not worth a long wait for its lock.
const PATIENCE: Micros = 5 * MILLISECOND;

/// When there is no room, the kinds go in this order.
#[derive(Clone, Copy)]
pub enum Kind {
    Denial,
    Hold,
    Lease,
}

/// Forty bytes, the size of a counter's state.
pub trait Note: Pod {
    const KIND: Kind;

    /// When the note is of no more use, by the steady clock.
    fn expires(&self) -> Micros;
}

impl Local {
    /// False if no note of that kind is live, which is cheaper to find out than that one is not.
    #[inline]
    pub fn may_have(&self, kind: Kind, now: Micros) -> bool {
        self.segment().horizon(kind as usize).load(Relaxed) >= now
    }

    /// Lets `edit` read, change or remove a note, atomically. None if its lock could not be had.
    #[inline]
    pub fn note<N: Note, R>(
        &self,
        subject: u128,
        now: Micros,
        edit: impl FnOnce(&mut Option<N>) -> R,
    ) -> Option<R> {
        let (table, id) = (self.segment().notes(), Id::new(subject ^ (N::KIND as u128 + 1) << 32));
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
                if !self.may_have(N::KIND, note.expires()) {
                    // A second to spare keeps this write to a shared line rare.
                    self.segment().horizon(N::KIND as usize).fetch_max(note.expires() + SECOND, Relaxed);
                }
                slot.state = bytemuck::cast(note);
                _ = stripe.save(place, &slot, Mark::new(note.expires(), 0, N::KIND as u64), now);
            }
        }
        Some(result)
    }
}
