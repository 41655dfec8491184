//! A counter as it is packed in the table.

use bytemuck::{Pod, Zeroable};

use crate::algorithm::{Counter, Entry, Log, Numbers, State};
use crate::time::Micros;

/// A keyed hash of a key and a counter's name, wide enough that none collide.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Id(pub u64, pub u64);

impl Id {
    #[inline]
    pub fn new(hash: u128) -> Self {
        Self(hash as u64, (hash >> 64) as u64)
    }

    pub fn hash(self) -> u128 {
        u128::from(self.1) << 64 | u128::from(self.0)
    }

    /// Never zero, which marks a free slot.
    #[inline]
    pub fn tag(self) -> u32 {
        self.1 as u32 | 1
    }
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Slot {
    pub id: Id,
    /// A counter's stamp, block, opening and first two numbers; or a note.
    pub words: [i64; 5],
    pub span: Span,
}

/// Where a log is in its stripe's arena. A counter with a third number has no log, and keeps that here.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    pub start: u32,
    pub len: u16,
    /// Unused entries after the last that belong to this log.
    pub spare: u16,
}

const NO_LOG: u16 = 1 << 15;

impl Slot {
    #[inline(always)]
    pub fn unpack<'a>(&self, arena: &'a mut [Entry]) -> Counter<'a> {
        let ([stamp, blocked_until, opened, first, second], Span { start, len, spare }) =
            (self.words, self.span);
        let (third, log) = match spare & NO_LOG {
            0 => (0, Log { room: &mut arena[start as usize..][..self.span.size()], live: 0..len.into() }),
            _ => (i64::from(start) | i64::from(len) << 32 | i64::from(spare & !NO_LOG) << 48, Log::default()),
        };
        Counter {
            state: State { stamp, blocked_until, opened, numbers: Numbers([first, second, third]) },
            log,
        }
    }

    /// This slot with a counter that was unpacked from it.
    #[inline(always)]
    pub fn packing(&self, Counter { state, log }: &Counter) -> Self {
        let Numbers([first, second, third]) = state.numbers;
        let span = match third {
            0 if log.room.is_empty() => Span::default(),
            0 => Span {
                start: self.span.start + log.live.start as u32,
                len: log.live.len() as u16,
                spare: (log.room.len() - log.live.end) as u16,
            },
            _ => {
                Span { start: third as u32, len: (third >> 32) as u16, spare: (third >> 48) as u16 | NO_LOG }
            }
        };
        Self { id: self.id, words: [state.stamp, state.blocked_until, state.opened, first, second], span }
    }

    /// Permits have no stamp. Nor has a record, whose bytes are likewise never thinned.
    pub fn holds_permits(&self) -> bool {
        self.words[0] == 0
    }

    pub fn is_blocked(&self, now: Micros) -> bool {
        self.words[1] > now
    }
}

impl Span {
    /// The most entries that a log can have room for.
    pub const MAX_SIZE: usize = NO_LOG as usize - 1;

    /// Whether this is a log at all, and not a counter's third number.
    pub fn is_log(self) -> bool {
        self.spare < NO_LOG
    }

    #[inline]
    pub fn size(self) -> usize {
        if self.spare < NO_LOG { usize::from(self.len) + usize::from(self.spare) } else { 0 }
    }

    /// Whether the span could be real; one read from a damaged file may not be.
    #[inline]
    pub fn fits_in(self, arena: &[Entry]) -> bool {
        self.spare >= NO_LOG || self.start as usize + self.size() <= arena.len()
    }
}

/// A log on its way down the arena. The two runs may overlap, so progress is recorded entry by entry.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Move {
    pub from: Span,
    /// Entries read, in the high half, and written.
    pub progress: u32,
    /// Hits merge if their times differ only in this many low bits.
    pub blur: u32,
}
