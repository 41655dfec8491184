//! A counter's entries, as a run in an arena that many counters share.

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    pub time: i64,
    /// For a sliding window, the running total before this hit. For a permit, its id.
    pub value: i64,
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

impl Span {
    pub fn size(self) -> usize {
        usize::from(self.len) + usize::from(self.spare)
    }

    /// Whether the span could be real; one read from a damaged file may not be.
    #[inline(always)]
    pub fn fits_in(self, arena: &[Entry]) -> bool {
        self.start as usize + self.size() <= arena.len()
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
