//! Gives stripes their room.
//!
//! There is no list of free room that a killed process could spoil: whatever no stripe's head names is free.
//! A stripe claims a region, fills it, and moves there with one write, which also frees the old one.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::segment::Segment;
use super::table::{Head, Name};
use crate::time::{Micros, SECOND};

/// Regions start and end on cache lines.
pub const LINE: usize = 64;
/// Past what any ceiling allows, with room for a file that was carried over.
const MAX_BYTES: usize = 64 << 30;

/// A stripe has a region for each.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Sets,
    Arena,
}

/// A range of the segment's bytes, in one word.
#[repr(transparent)]
pub struct Region(AtomicU64);

impl Region {
    #[inline(always)]
    pub fn get(&self) -> Range<usize> {
        let word = self.0.load(Acquire);
        let start = (word >> 32) as usize * LINE;
        start..start + word as u32 as usize * LINE
    }

    pub fn set(&self, bytes: Range<usize>) {
        self.0.store(((bytes.start / LINE) << 32 | (bytes.len() / LINE)) as u64, Release);
    }
}

/// The right of a locked stripe to grow.
#[derive(Clone, Copy)]
pub struct Room<'a> {
    pub segment: &'a Segment,
    pub head: &'a Head,
    pub table: Name,
    pub timeout: Micros,
    /// For counters that must be carried over, whatever the ceiling.
    pub is_unbounded: bool,
}

impl Room<'_> {
    /// The start and length of a new region of zeroes, as long as `bytes.end` if it can be. It is this
    /// stripe's until it makes another claim.
    pub fn claim(&self, part: Part, bytes: Range<usize>, now: Micros) -> Option<(*mut u8, usize)> {
        let refused_at = &self.head.refused_at[part as usize];
        let is_recent = |time: Micros| time != 0 && now.abs_diff(time) < SECOND as u64;
        if !self.is_unbounded && is_recent(refused_at.load(Relaxed)) {
            return None;
        }
        let ceiling = if self.is_unbounded { MAX_BYTES } else { self.segment.ceiling() };
        let region = {
            let guard = self.segment.heap_lock().lock(self.segment.holder(), self.timeout / 2).ok()?;
            guard.ends_stall();
            self.head.claim.set(0..0);
            let most = bytes.end.next_multiple_of(LINE).min(self.allowance(part, ceiling));
            let region = self.find(bytes.start..most, ceiling);
            region.inspect(|region| self.head.claim.set(region.clone()))
        };
        let claimed = region.and_then(|region| Some((self.segment.allocate(region.clone())?, region.len())));
        if claimed.is_none() {
            self.head.claim.set(0..0);
            refused_at.store(now, Relaxed);
        }
        claimed
    }

    /// Makes the claimed region the stripe's own. The old one must not be touched again.
    pub fn occupy(&self, part: Part) {
        self.head.regions[part as usize].set(self.head.claim.get());
        self.head.claim.set(0..0);
    }

    /// The most that this stripe may have: an even part of its table's share. One arena may take more while
    /// the others take little, since a single log can be long.
    fn allowance(&self, part: Part, ceiling: usize) -> usize {
        let (share, heads) =
            (self.segment.share(self.table, part, ceiling), self.segment.heads_of(self.table));
        let taken = || heads.iter().map(|head| head.regions[part as usize].get().len()).sum();
        let unclaimed = if part == Part::Arena { (share / 2).saturating_sub(taken()) } else { 0 };
        (share / heads.len()).max(unclaimed) / LINE * LINE
    }

    /// The first gap that has room for `bytes.end`, or else the widest that has for `bytes.start`.
    fn find(&self, bytes: Range<usize>, ceiling: usize) -> Option<Range<usize>> {
        if bytes.end < bytes.start {
            return None;
        }
        // The last eighth is kept for the other tables.
        let start = self.segment.heap_start();
        let reserved = if self.table == Name::COUNTERS { ceiling.saturating_sub(start) / 8 } else { 0 };
        let end = (ceiling - reserved) / LINE * LINE;
        // A claim is read first, so a region that is being occupied is seen as one or the other.
        let of = |head: &Head| [head.claim.get(), head.regions[0].get(), head.regions[1].get()];
        // One that ends past any file is damage, which its stripe drops when it is next locked.
        let is_real =
            |region: &Range<usize>| !region.is_empty() && region.end <= MAX_BYTES && region.start >= start;
        let mut taken: Vec<_> = self.segment.heads().iter().flat_map(of).filter(is_real).collect();
        taken.sort_unstable_by_key(|region| region.start);
        let (mut free_from, mut widest) = (start, start..start);
        for region in taken.into_iter().chain(std::iter::once(end..end)) {
            let gap = free_from..region.start.min(end);
            if gap.len() >= bytes.end {
                return Some(gap.start..gap.start + bytes.end);
            }
            widest = std::cmp::max_by_key(widest, gap, Range::len);
            free_from = free_from.max(region.end);
        }
        (widest.len() >= bytes.start).then_some(widest)
    }
}

/// Drops the claims of killed processes, and whatever damage has put outside the file or over another
/// region. Nobody else may be using the segment.
pub fn repair(segment: &Segment) {
    segment.heads().iter().for_each(|head| head.claim.set(0..0));
    let mut regions: Vec<&Region> = segment.heads().iter().flat_map(|head| &head.regions).collect();
    regions.sort_unstable_by_key(|region| region.get().start);
    let mut free_from = segment.heap_start();
    for region in regions {
        match region.get() {
            bytes if bytes.start >= free_from && segment.reach(&bytes).is_some() => free_from = bytes.end,
            _ => region.set(0..0),
        }
    }
}
