//! Byte strings by id, in tables of their own. One that lives is never evicted.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::namespace::Namespace;
use super::rank::Mark;
use super::slot::{Id, Slot};
use super::stripe::{Full, Stripe};
use super::table::{Head, Name, STRIPES};
use crate::error::{MemoryOutage, Result};
use crate::time::{MILLISECOND, Micros};

pub const MAX_BYTES: usize = 64 << 10;
/// How many slots a scan looks at, beyond those that it was asked for.
const SCANNED_SLOTS: usize = 16 << 10;
/// A scan passes over a stripe that stays locked for longer.
const PATIENCE: Micros = 5 * MILLISECOND;

#[derive(Clone, Copy)]
pub enum Shelf {
    Debts,
    Lines,
    Leases,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Record {
    pub bytes: Vec<u8>,
    pub expires: Micros,
}

impl Shelf {
    fn table(self) -> Name {
        match self {
            Self::Debts => Name::DEBTS,
            Self::Lines => Name::LINES,
            Self::Leases => Name::LEASES,
        }
    }
}

/// Lends the record, empty if absent or expired. Saves it whole if it was changed, and removes it if it is
/// left empty. An error after `edit` has run means that there was no room, and nothing was changed.
///
/// The id must be a hash, since all its bits place the record.
pub fn edit<R>(
    memory: &Namespace,
    shelf: Shelf,
    id: u128,
    now: Micros,
    edit: impl FnOnce(&mut Record) -> R,
) -> Result<R> {
    let (table, id) = (memory.segment().table(shelf.table()), Id::new(id));
    let index = table.stripe_of(id);
    let mut stripe = table.lock(index, memory.timeout).map_err(|trouble| memory.report(trouble))?;
    let (place, slot) = stripe.load(id, now);
    let [_, len, expires, ..] = slot.words;
    let before = match bytemuck::cast_slice::<_, u8>(stripe.log(slot.span)).get(..len as usize) {
        Some(bytes) if expires > now => Record { bytes: bytes.into(), expires },
        _ => Record::default(),
    };
    let mut record = before.clone();
    let result = edit(&mut record);
    let mut saved = Ok(());
    if record.bytes.is_empty() || record.expires <= now {
        stripe.remove(place);
    } else if record != before {
        let occupied = memory.segment().occupied(shelf.table());
        if occupied.load(Relaxed) & 1 << index == 0 {
            occupied.fetch_or(1 << index, SeqCst);
        }
        table.heads[index].is_clear.store(0, Relaxed);
        saved = save(&mut stripe, id, &record, now);
    }
    memory.unlock([stripe]);
    saved.map(|()| result).map_err(|Full| {
        memory.warn("new records cannot be kept");
        MemoryOutage::Full.into()
    })
}

/// The new bytes are written beside the old, so a kill leaves one or the other.
fn save(stripe: &mut Stripe, id: Id, record: &Record, now: Micros) -> std::result::Result<(), Full> {
    if record.bytes.len() > MAX_BYTES {
        return Err(Full);
    }
    let mut slot =
        Slot { id, words: [0, record.bytes.len() as i64, record.expires, 0, 0], ..Slot::default() };
    stripe.store_log(&mut slot, &record.bytes, now)?;
    let place = stripe.load(id, now).0.or_else(|| stripe.vacancy(id, now)).ok_or(Full)?;
    stripe.save(Some(place), &slot, Mark::pinned(record.expires, 0), now);
    Ok(())
}

/// May wrongly say false until [`scan`] has been round and found nothing. Never wrongly says true.
#[inline]
pub fn is_empty(memory: &Namespace, shelf: Shelf) -> bool {
    memory.segment().occupied(shelf.table()).load(Relaxed) == 0
}

/// The ids of up to `most` live records, from where the host's last scan stopped. In a large table that is
/// nearly empty, it may stop before it has found any.
pub fn scan(memory: &Namespace, shelf: Shelf, now: Micros, most: usize) -> Vec<u128> {
    let (segment, name) = (memory.segment(), shelf.table());
    let (table, occupied) = (segment.table(name), segment.occupied(name));
    let mut scan = Scan { ids: Vec::new(), most, slots_left: most.saturating_add(SCANNED_SLOTS), now };
    let (first, mut began_at) = (segment.scanned(name).load(Relaxed) as usize, 0);
    // The first stripe comes up again, for the places before the one at which this scan began.
    for turn in 0..=STRIPES {
        let index = (first + turn) % STRIPES;
        segment.scanned(name).store(index as u32, Relaxed);
        let is_occupied = occupied.load(Relaxed) & 1 << index != 0;
        let Some(Ok(stripe)) = is_occupied.then(|| table.lock(index, PATIENCE)) else { continue };
        let head = &table.heads[index];
        stripe.guard.ends_stall();
        if turn == 0 {
            began_at = head.scanned.load(Relaxed) as usize;
        }
        let end = if turn == STRIPES && !scan.ids.is_empty() { began_at } else { usize::MAX };
        if !scan.finishes(&stripe, head, end) {
            break;
        }
        if head.is_clear.load(Relaxed) != 0 {
            occupied.fetch_and(!(1 << index), SeqCst);
        }
    }
    scan.ids
}

struct Scan {
    ids: Vec<u128>,
    most: usize,
    slots_left: usize,
    now: Micros,
}

impl Scan {
    /// Goes on through a stripe, but not past `end`. Whether it reached the stripe's last place.
    fn finishes(&mut self, stripe: &Stripe, head: &Head, end: usize) -> bool {
        let start = head.scanned.load(Relaxed) as usize;
        if start == 0 {
            head.is_clear.store(1, Relaxed);
        }
        for place in start..stripe.places().end {
            if place >= end || self.ids.len() >= self.most || self.slots_left == 0 {
                head.scanned.store(place as u32, Relaxed);
                return false;
            }
            self.slots_left -= 1;
            if stripe.is_live(place, self.now) && stripe.slot(place).words[2] > self.now {
                head.is_clear.store(0, Relaxed);
                self.ids.push(stripe.slot(place).id.hash());
            }
        }
        head.scanned.store(0, Relaxed);
        true
    }
}
