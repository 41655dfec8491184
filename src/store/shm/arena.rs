//! Room for a stripe's logs: taken from the top of the arena, which is packed again when it runs out.
//!
//! When the logs no longer fit, none is dropped. The longest are thinned: hits that are close in time
//! join the latest of them, so they count a little longer and no key is admitted more.

use super::rank::Mark;
use super::slot::{Id, Move, Slot, Span};
use super::stripe::{Full, MOVING, Stripe};
use crate::algorithm::{Entry, in_order};
use crate::time::Micros;

/// A move that merges nothing.
const WHOLE: u32 = 0;

impl Stripe<'_> {
    /// Makes headway towards one more entry in the log at `place`, whose first `expired` entries may go.
    /// Any log may have moved, so load the slot and try again.
    #[cold]
    pub fn grow(&mut self, place: usize, expired: usize, now: Micros) -> Result<(), Full> {
        let mut slot = *self.slot(place);
        let (from, len) = (slot.span.start as usize + expired, usize::from(slot.span.len) - expired);
        let (start, size) = (self.arena.len().min(self.journal.top as usize), len + (len / 4).max(2));
        if size > usize::from(u16::MAX) {
            return Err(Full);
        }
        if start + size > self.arena.len() {
            return self.pack(size, now);
        }
        self.arena.copy_within(from..from + len, start);
        self.journal.top = (start + size) as u64;
        slot.span = Span { start: start as u32, len: len as u16, spare: (size - len) as u16 };
        self.save(Some(place), &slot, self.mark(place), now)
    }

    /// Gives the id's log `spare` free entries. A slot that is absent is saved blank, with `mark`.
    pub fn reserve(&mut self, id: Id, spare: usize, mark: Mark, now: Micros) -> Result<(), Full> {
        let span = self.load(id, now).1.span;
        let size = usize::from(span.len) + spare;
        if spare == 0 || span.size() >= size {
            return Ok(());
        }
        let size = u16::try_from(size + size / 4).ok().filter(|&size| size < 1 << 15).ok_or(Full)?;
        let start = self.take(size.into(), now)?;
        let (place, mut slot) = self.load(id, now);
        let (from, len) = (slot.span.start as usize, slot.span.len);
        self.arena.copy_within(from..from + usize::from(len), start);
        slot.span = Span { start: start as u32, len, spare: size - len };
        let mark = place.map(|place| self.mark(place)).filter(|mark| mark.is_live(now)).unwrap_or(mark);
        self.save(place, &slot, mark, now)
    }

    /// The start of that many free entries. Any log may have moved.
    pub fn take(&mut self, size: usize, now: Micros) -> Result<usize, Full> {
        if self.journal.top as usize + size > self.arena.len() {
            self.pack(size, now)?;
        }
        self.journal.top += size as u64;
        Ok(self.journal.top as usize - size)
    }

    /// Leaves `needed` entries free, and enough more that the next packing is far off.
    fn pack(&mut self, needed: usize, now: Micros) -> Result<(), Full> {
        let mut owners = Vec::new();
        for place in self.places() {
            if self.is_live(place, now) && self.is_sound(place) {
                owners.extend((self.slot(place).span.size() > 0).then_some(place));
            } else {
                self.remove(Some(place));
            }
        }
        let room = self.arena.len().checked_sub(needed).ok_or(Full)?;
        let total =
            |longest| owners.iter().map(|&place| size_within(self.slot(place), longest)).sum::<usize>();
        let mut longest = owners.iter().map(|&place| self.slot(place).span.size()).max().unwrap_or(0);
        while longest > 1 && total(longest) > room - room / 8 {
            longest -= longest.div_ceil(8);
        }
        if total(longest) > room {
            return Err(Full);
        }
        owners.sort_unstable_by_key(|&place| self.slot(place).span.start);
        let mut top = 0;
        for place in owners {
            top += self.move_log(place, top as u32, size_within(self.slot(place), longest));
        }
        self.journal.top = top as u64;
        Ok(())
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
