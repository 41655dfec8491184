//! The entries that some counters keep beside their state.

use std::ops::Range;
use std::sync::atomic::{Ordering, compiler_fence};

use bytemuck::{Pod, Zeroable};

use crate::time::Micros;

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    pub time: Micros,
    /// For a sliding window, the running total before this hit.
    pub value: i64,
}

/// The log needs one more entry and has no room. Nothing was changed.
#[derive(Debug)]
pub struct LogFull;

/// Entries in room that a store lends. Others see a change of `live`, and so an addition, only once the
/// store has saved it.
#[derive(Default)]
pub struct Log<'a> {
    pub room: &'a mut [Entry],
    pub live: Range<usize>,
}

impl Log<'_> {
    #[inline]
    pub fn entries(&mut self) -> &mut [Entry] {
        &mut self.room[self.live.clone()]
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.live.end = self.live.start + len;
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) -> Result<(), LogFull> {
        *self.room.get_mut(self.live.end).ok_or(LogFull)? = entry;
        self.live.end += 1;
        Ok(())
    }
}

/// Keeps the writes before it ahead of the writes after it, as a killed process would leave them.
#[inline]
pub fn in_order() {
    compiler_fence(Ordering::SeqCst);
}
