//! A counter's entries, as a run in an arena that many counters share.

use std::sync::atomic::{Ordering, compiler_fence};

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    pub time: i64,
    /// For a sliding window, the running total before this hit. For a permit, its id.
    pub value: i64,
}

/// Keeps the writes before it ahead of the writes after it, as a killed process would leave them.
#[inline(always)]
pub fn in_order() {
    compiler_fence(Ordering::SeqCst);
}

/// Where a log is in its arena.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    pub start: u32,
    pub len: u16,
    /// Unused entries after the last that belong to this log.
    pub spare: u16,
}

const NO_LOG: u16 = 1 << 15;

impl Span {
    /// A bucket has no log, and keeps a number below 2^63 in the span's place.
    #[inline(always)]
    pub fn holding(number: i64) -> Self {
        Self { start: number as u32, len: (number >> 32) as u16, spare: (number >> 48) as u16 | NO_LOG }
    }

    #[inline(always)]
    pub fn number(self) -> i64 {
        i64::from(self.start) | i64::from(self.len) << 32 | i64::from(self.spare & !NO_LOG) << 48
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        if self.spare < NO_LOG { usize::from(self.len) + usize::from(self.spare) } else { 0 }
    }

    /// Whether the span could be real; one read from a damaged file may not be.
    #[inline(always)]
    pub fn fits_in(self, arena: &[Entry]) -> bool {
        self.spare >= NO_LOG || self.start as usize + self.size() <= arena.len()
    }
}

/// Changes to `span`, and so additions, are not seen by others until the store saves it.
#[derive(Default)]
pub struct Log<'a> {
    pub arena: &'a mut [Entry],
    pub span: Span,
}

impl Log<'_> {
    #[inline(always)]
    pub fn entries(&mut self) -> &mut [Entry] {
        &mut self.arena[self.span.start as usize..][..self.span.len.into()]
    }

    #[inline(always)]
    pub fn drop_oldest(&mut self, count: usize) {
        self.span.start += count as u32;
        self.span.len -= count as u16;
    }

    pub fn truncate(&mut self, len: usize) {
        self.span.spare += self.span.len - len as u16;
        self.span.len = len as u16;
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry) -> Result<(), super::LogFull> {
        self.span.spare = self.span.spare.checked_sub(1).ok_or(super::LogFull)?;
        self.arena[self.span.start as usize + usize::from(self.span.len)] = entry;
        self.span.len += 1;
        Ok(())
    }
}
