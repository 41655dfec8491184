//! Room for a stripe's logs: taken from the top of the arena, which grows or is packed when it runs out.
//!
//! At the ceiling the longest logs are thinned first: hits that are close in time join the latest of them,
//! so they count a little longer and no key is admitted more. Only then are counters evicted.

use super::rank::Mark;
use super::slot::{Id, Move, Slot, Span};
use super::stripe::{Full, MOVING, Stripe};
use crate::algorithm::{Entry, in_order};
use crate::time::Micros;

/// A move that merges nothing.
const WHOLE: u32 = 0;
/// No log is thinned to fewer entries, so a hit counts up to about a sixteenth of its window longer.
const THINNEST: usize = 32;

impl Stripe<'_> {
    /// Gives the id's log `spare` free entries. A slot that is absent is saved blank, with `mark`. Any log or
    /// slot may have moved. It fails only for a log that the arena could not hold by itself.
    #[cold]
    pub fn reserve(&mut self, id: Id, spare: usize, mark: Mark, now: Micros) -> Result<(), Full> {
        let size_for = |slot: Slot| {
            let len = usize::from(slot.span.len);
            let size = (len + (len / 4).max(spare).max(2)).min(Span::MAX_SIZE);
            if slot.span.is_log() && len + spare <= size { Ok(size) } else { Err(Full) }
        };
        let mut size = size_for(self.load(id, now).1)?;
        // An eighth to spare keeps the next packing far off.
        if !self.make_room(size, self.arena.len() / 8, now) {
            self.squeeze(id, spare, size, mark, now)?;
            size = size_for(self.load(id, now).1)?.min(self.free());
        }
        let (place, mut slot) = self.load(id, now);
        let (from, len) = (slot.span.start as usize, slot.span.len);
        if usize::from(len) + spare > size {
            return Err(Full);
        }
        let start = self.take(size);
        self.arena.copy_within(from..from + usize::from(len), start);
        slot.span = Span { start: start as u32, len, spare: size as u16 - len };
        let mark = place.map(|place| self.mark(place)).filter(|mark| mark.is_live(now)).unwrap_or(mark);
        self.save(place, &slot, mark, now);
        Ok(())
    }

    /// Writes `bytes` as a new log for a slot that is about to be saved. Nothing is thinned or evicted.
    pub fn store_log(&mut self, slot: &mut Slot, bytes: &[u8], now: Micros) -> Result<(), Full> {
        let len = u16::try_from(bytes.len().div_ceil(size_of::<Entry>())).map_err(|_| Full)?;
        if !self.make_room(len.into(), 0, now) {
            return Err(Full);
        }
        let start = self.take(len.into());
        bytemuck::cast_slice_mut(&mut self.arena[start..])[..bytes.len()].copy_from_slice(bytes);
        slot.span = Span { start: start as u32, len, spare: 0 };
        Ok(())
    }

    fn free(&self) -> usize {
        self.arena.len().saturating_sub(self.journal.top as usize)
    }

    fn take(&mut self, size: usize) -> usize {
        let start = self.arena.len() - self.free();
        self.journal.top = (start + size) as u64;
        in_order();
        start
    }

    /// Frees `size` entries without loss, unless that takes a packing which would not free `slack` more.
    fn make_room(&mut self, size: usize, slack: usize, now: Micros) -> bool {
        if size <= self.free() {
            return true;
        }
        let owners = self.owners(now);
        let needed = size + self.total(&owners, usize::MAX);
        // A packing looks at every slot, so an arena that is small beside the sets would cost dear.
        let roomy = (needed + needed / 2).max(self.places().len() / 4);
        if roomy > self.arena.len() {
            self.enlarge_arena(roomy, now);
        }
        if size > self.free() && needed + slack <= self.arena.len() {
            self.pack(owners, usize::MAX);
        }
        size <= self.free()
    }

    /// Frees `size` entries, or half the arena, for the log of `id`, which may be thinned but is not evicted.
    fn squeeze(&mut self, id: Id, spare: usize, size: usize, mark: Mark, now: Micros) -> Result<(), Full> {
        let (own, slot) = self.load(id, now);
        let room = self.arena.len() - size.min(self.arena.len() / 2);
        if size_within(&slot, THINNEST) + spare > self.arena.len() / 2 {
            return Err(Full);
        }
        let (mut owners, room) = (self.owners(now), room - room / 8);
        let mut longest = owners.iter().map(|&place| self.slot(place).span.size()).max().unwrap_or(0);
        while longest > THINNEST && self.total(&owners, longest) > room {
            longest = THINNEST.max(longest - longest.div_ceil(8));
        }
        let mut total = self.total(&owners, longest);
        if total > room {
            let order = mark.eviction_order(&mut owners.iter().map(|&place| self.mark(place)));
            owners.sort_unstable_by_key(|&place| order(self.mark(place)));
            owners.retain(|&place| {
                let stays = total <= room || Some(place) == own;
                if !stays {
                    total -= size_within(self.slot(place), longest);
                    self.evictions += 1;
                    self.remove(Some(place));
                }
                stays
            });
        }
        self.pack(owners, longest);
        Ok(())
    }

    /// The places that have a log. Expired slots are removed, since their logs are about to be overwritten.
    fn owners(&mut self, now: Micros) -> Vec<usize> {
        let mut owners = Vec::new();
        for place in self.places() {
            if self.is_live(place, now) && self.is_sound(place) {
                owners.extend((self.slot(place).span.size() > 0).then_some(place));
            } else {
                self.remove(Some(place));
            }
        }
        owners
    }

    fn total(&self, owners: &[usize], longest: usize) -> usize {
        owners.iter().map(|&place| size_within(self.slot(place), longest)).sum()
    }

    /// Moves the logs down to the start, with none of more than `longest` entries.
    fn pack(&mut self, mut owners: Vec<usize>, longest: usize) {
        owners.sort_unstable_by_key(|&place| self.slot(place).span.start);
        let mut top = 0;
        for place in owners {
            match self.slot(place).span.start as usize >= top {
                true => top += self.move_log(place, top as u32, size_within(self.slot(place), longest)),
                // Only damage makes logs overlap.
                false => self.remove(Some(place)),
            }
        }
        self.journal.top = top as u64;
    }

    fn move_log(&mut self, place: usize, start: u32, size: usize) -> usize {
        let mut slot = *self.slot(place);
        let from = slot.span;
        if start == from.start && size == from.size() {
            return size;
        }
        let entries = &self.arena[from.start as usize..][..from.len.into()];
        let merged = |blur| entries.chunk_by(|a, b| merges(a, b, blur)).count();
        let blurs: [u32; 64] = std::array::from_fn(|blur| blur as u32);
        let blur = if entries.len() <= size {
            WHOLE
        } else {
            blurs.partition_point(|&blur| merged(blur) > size).min(63) as u32
        };
        let len = if blur == WHOLE { entries.len() } else { merged(blur).min(size) };
        self.thinned += u64::from(blur != WHOLE);
        slot.span = Span { start, len: len as u16, spare: (size - len) as u16 };
        self.journal.moving = Move { from, progress: 0, blur };
        self.begin(MOVING, place, &slot, self.mark(place));
        self.finish_move();
        size
    }

    /// Doing any one step twice gives the same result.
    pub(super) fn finish_move(&mut self) {
        let (slot, Move { from, progress, blur }) = (self.journal.slot, self.journal.moving);
        let (mut read, mut written) = (progress >> 16, progress & 0xffff);
        while read < from.len.into() && written < slot.span.len.into() {
            let rest = &self.arena[(from.start + read) as usize..][..(u32::from(from.len) - read) as usize];
            let run = 1 + rest[1..].iter().take_while(|later| merges(&rest[0], later, blur)).count();
            self.arena[(slot.span.start + written) as usize] =
                Entry { time: rest[run - 1].time, value: rest[0].value };
            (read, written) = (read + run as u32, written + 1);
            in_order();
            self.journal.moving.progress = read << 16 | written;
            in_order();
        }
        self.commit(self.journal.place as usize, &slot, self.journal.mark);
    }
}

fn merges(earlier: &Entry, later: &Entry, blur: u32) -> bool {
    blur != WHOLE && (earlier.time ^ later.time).wrapping_shr(blur) == 0
}

/// Permits are never thinned.
fn size_within(slot: &Slot, longest: usize) -> usize {
    if slot.holds_permits() { slot.span.size() } else { slot.span.size().min(longest) }
}
