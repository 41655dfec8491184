//! Small records of Redis's answers, shared by the host's workers. Any of them may be lost.

use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;

use super::namespace::Namespace;
use super::rank::Mark;
use super::slot::Id;
use super::table::Name;
use crate::time::{MILLISECOND, Micros, SECOND};

/// A note is not worth a long wait for its lock.
const PATIENCE: Micros = 5 * MILLISECOND;

/// When there is no room, the kinds go in this order.
#[derive(Clone, Copy)]
pub enum Kind {
    Denial,
    Lease,
}

/// Forty bytes, the size of a counter's state.
pub trait Note: Pod {
    const KIND: Kind;

    /// When the note is of no more use, by the steady clock.
    fn expires(&self) -> Micros;
}

/// False if no note of that kind is live, which is cheaper to find out than that one is not.
#[inline]
pub fn may_have(memory: &Namespace, kind: Kind, now: Micros) -> bool {
    memory.segment().horizon(kind as usize).load(Relaxed) >= now
}

pub fn get<N: Note>(memory: &Namespace, subject: u128, now: Micros) -> Option<N> {
    may_have(memory, N::KIND, now).then(|| edit(memory, subject, now, |note| *note))??
}

/// Lets `edit` read, change or remove a note, atomically. None if its lock could not be had.
#[inline]
pub fn edit<N: Note, R>(
    memory: &Namespace,
    subject: u128,
    now: Micros,
    edit: impl FnOnce(&mut Option<N>) -> R,
) -> Option<R> {
    let (table, id) = (memory.segment().table(Name::NOTES), Id::new(subject ^ (N::KIND as u128 + 1) << 32));
    let mut stripe = table.lock(table.stripe_of(id), PATIENCE).ok()?;
    stripe.guard.ends_stall();
    let (place, mut slot) = stripe.load(id, now);
    let before = slot.words;
    let mut note = (before != [0; 5]).then(|| bytemuck::cast(before));
    let result = edit(&mut note);
    match note {
        None => stripe.remove(place),
        Some(note) if bytemuck::cast::<N, [i64; 5]>(note) == before => {}
        Some(note) => {
            if !may_have(memory, N::KIND, note.expires()) {
                // A second to spare keeps this write to a shared line rare.
                memory.segment().horizon(N::KIND as usize).fetch_max(note.expires() + SECOND, Relaxed);
            }
            slot.words = bytemuck::cast(note);
            stripe.save(place, &slot, Mark::new(note.expires(), 0, N::KIND as u64), now);
        }
    }
    Some(result)
}
