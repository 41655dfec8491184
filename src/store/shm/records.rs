//! Byte strings by id, which are never evicted while they live.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::namespace::Namespace;
use super::rank::Mark;
use super::slot::{Id, Slot, Span};
use super::stripe::{Full, Stripe};
use crate::algorithm::Entry;
use crate::error::Result;
use crate::time::Micros;

pub const MAX_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub enum Shelf {
    Debts,
    Lines,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Record {
    pub bytes: Vec<u8>,
    pub expires: Micros,
}

impl Shelf {
    fn salt(self) -> u128 {
        u128::from_le_bytes(*b"a shelf's record") + self as u128
    }
}

/// Lends the record, empty if absent or expired. Saves it whole if it was changed, and removes it if it is
/// left empty. An error after `edit` has run means that there was no room, and nothing was changed.
pub fn edit<R>(
    memory: &Namespace,
    shelf: Shelf,
    id: u128,
    now: Micros,
    edit: impl FnOnce(&mut Record) -> R,
) -> Result<R> {
    let stripe = memory.lock(memory.segment().counters().stripe_of(id));
    let mut stripe = stripe.map_err(|trouble| memory.report(trouble))?;
    let id = Id::new(id ^ shelf.salt());
    let (place, slot) = stripe.load(id, now);
    let [_, len, expires, ..] = slot.words;
    let stored: &[u8] = bytemuck::cast_slice(&stripe.arena[slot.span.start as usize..][..slot.span.size()]);
    let before = match stored.get(..len as usize) {
        Some(bytes) if expires > now => Record { bytes: bytes.into(), expires },
        _ => Record::default(),
    };
    let mut record = before.clone();
    let result = edit(&mut record);
    let mut saved = Ok(());
    if record.bytes.is_empty() || record.expires <= now {
        stripe.remove(place);
    } else if record != before {
        memory.segment().shelved(shelf as usize).fetch_max(record.expires, SeqCst);
        saved = save(&mut stripe, shelf, id, &record, now);
    }
    memory.unlock([stripe]);
    saved.map(|()| result).map_err(|Full| memory.warn_full())
}

fn save(
    stripe: &mut Stripe,
    shelf: Shelf,
    id: Id,
    record: &Record,
    now: Micros,
) -> std::result::Result<(), Full> {
    if record.bytes.len() > MAX_BYTES {
        return Err(Full);
    }
    let len = record.bytes.len().div_ceil(size_of::<Entry>());
    let start = stripe.take(len, now)?;
    bytemuck::cast_slice_mut(&mut stripe.arena[start..])[..record.bytes.len()].copy_from_slice(&record.bytes);
    let words = [0, record.bytes.len() as i64, record.expires, shelf.salt() as i64, 0];
    let slot = Slot { id, words, span: Span { start: start as u32, len: len as u16, spare: 0 } };
    stripe.save(stripe.load(id, now).0, &slot, Mark::pinned(record.expires, Micros::MAX), now)
}

/// May wrongly say false until a [`scan`] has found nothing, and never wrongly says true.
#[inline]
pub fn is_empty(memory: &Namespace, shelf: Shelf) -> bool {
    memory.segment().shelved(shelf as usize).load(Relaxed) == 0
}

/// The ids of up to `most` live records.
pub fn scan(memory: &Namespace, shelf: Shelf, now: Micros, most: usize) -> Vec<u128> {
    let stripes = memory.segment().counters().stripes().map(|stripe| memory.lock(stripe).ok());
    let Some(stripes) = stripes.collect::<Option<Vec<_>>>() else { return Vec::new() };
    let live = stripes.iter().flat_map(|stripe| {
        stripe.places().filter(|&place| stripe.is_live(place, now)).map(|place| stripe.slot(place))
    });
    let own = live.filter(|slot| slot.words[3] == shelf.salt() as i64 && slot.words[2] > now);
    let mut ids: Vec<u128> = own.map(|slot| bytemuck::cast::<Id, u128>(slot.id) ^ shelf.salt()).collect();
    if ids.is_empty() {
        memory.segment().shelved(shelf as usize).store(0, SeqCst);
    }
    ids.truncate(most);
    ids
}
