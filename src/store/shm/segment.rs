//! The layout of a store's shared memory.

use std::io;
use std::sync::atomic::{AtomicI64, AtomicU8, AtomicU32, AtomicU64, Ordering};

use memmap2::{MmapMut, MmapRaw};
use siphasher::sip128::SipHasher13;

use super::table::{Shape, Table};
use super::top::Top;
use crate::store::host::{Breakers, Stats};

pub const MIN_BYTES: usize = 1 << 20;
const MAGIC: u64 = u64::from_le_bytes(*b"ratelim1");
const FRONT_BYTES: usize = size_of::<Front>();
const _: () = assert!(FRONT_BYTES == 176 << 10, "the stored layout has changed");

#[repr(C, align(4096))]
struct Header {
    /// Written last, so a file whose maker was killed is not taken for a whole one.
    magic: AtomicU64,
    bytes: AtomicU64,
    hash_key: [AtomicU64; 2],
    /// When a full table was last logged.
    last_warning: AtomicI64,
    /// For each kind of note, when the last one expires.
    horizons: [AtomicI64; 3],
    shelved: [AtomicI64; 2],
    clock_skew: AtomicI64,
    paying_until: AtomicI64,
}

/// The parts of fixed size. After them come the notes, and then the counters.
#[repr(C)]
struct Front {
    header: Header,
    lanes: [Stats; 64],
    breakers: Breakers,
    reserved: [AtomicU8; (16 << 10) - size_of::<Breakers>()],
    epochs: [AtomicU32; 4096],
    top: Top,
}

pub struct Segment {
    map: MmapRaw,
    hasher: SipHasher13,
    lane: usize,
    notes: Shape,
    counters: Shape,
}

impl Segment {
    /// Memory of this process alone. Its pages are taken as they are touched.
    pub fn private(bytes: usize) -> io::Result<Self> {
        Self::format(MmapMut::map_anon(bytes)?.into())
    }

    /// Makes a new segment of a mapping that is all zeroes.
    pub fn format(map: MmapRaw) -> io::Result<Self> {
        let mut key = [0u64; 2];
        rustix::rand::getrandom(bytemuck::bytes_of_mut(&mut key), rustix::rand::GetRandomFlags::empty())?;
        let segment = Self::over(map, key);
        let header = &segment.front().header;
        header.bytes.store(segment.bytes() as u64, Ordering::Relaxed);
        header.hash_key.iter().zip(key).for_each(|(word, key)| word.store(key, Ordering::Relaxed));
        header.magic.store(MAGIC, Ordering::Release);
        Ok(segment)
    }

    /// The segment in a mapping, unless it is truncated or is none.
    pub fn adopt(map: MmapRaw) -> Option<Self> {
        let mut segment = (map.len() >= MIN_BYTES).then(|| Self::over(map, [0; 2]))?;
        let header = &segment.front().header;
        let is_whole = header.magic.load(Ordering::Acquire) == MAGIC
            && header.bytes.load(Ordering::Relaxed) == segment.bytes() as u64;
        let [first, second] = header.hash_key.each_ref().map(|word| word.load(Ordering::Relaxed));
        segment.hasher = SipHasher13::new_with_keys(first, second);
        is_whole.then_some(segment)
    }

    fn over(map: MmapRaw, key: [u64; 2]) -> Self {
        assert!(map.len() >= MIN_BYTES);
        let notes_bytes = notes_bytes(map.len());
        Self {
            hasher: SipHasher13::new_with_keys(key[0], key[1]),
            lane: std::process::id() as usize,
            notes: Shape::new(notes_bytes, 32 << 10, 16),
            counters: Shape::new(map.len() - FRONT_BYTES - notes_bytes, 448 << 10, 7),
            map,
        }
    }

    /// Makes every lock new, whatever a power cut or a damaged file left in it.
    ///
    /// # Safety
    /// No other mapping of this segment may be in use.
    pub unsafe fn renew_locks(&self) {
        let of = |table| Table::stripes(table).map(move |stripe| table.lock_of(stripe));
        for lock in of(self.notes()).chain(of(self.counters())).chain(self.top().locks()) {
            // SAFETY: the caller is the only user.
            unsafe { lock.share() };
        }
    }

    pub fn bytes(&self) -> usize {
        self.map.len()
    }

    /// Keyed, so that clients cannot choose keys that collide.
    #[inline]
    pub fn hash(&self, key: &[u8]) -> u128 {
        self.hasher.hash(key).as_u128()
    }

    #[inline]
    pub fn counters(&self) -> Table<'_> {
        // SAFETY: the counters' shape was made from the rest of the mapping, which starts on a page.
        unsafe {
            Table::new(self.map.as_mut_ptr().add(FRONT_BYTES + notes_bytes(self.bytes())), &self.counters)
        }
    }

    /// What this host remembers of Redis's answers, apart from any real counter.
    #[inline]
    pub fn notes(&self) -> Table<'_> {
        // SAFETY: the notes' shape was made from the pages that follow the front.
        unsafe { Table::new(self.map.as_mut_ptr().add(FRONT_BYTES), &self.notes) }
    }

    /// This process's lane of the counts.
    #[inline]
    pub fn stats(&self) -> &Stats {
        &self.lanes()[self.lane % self.lanes().len()]
    }

    #[inline]
    pub fn lanes(&self) -> &[Stats] {
        &self.front().lanes
    }

    pub fn breakers(&self) -> &Breakers {
        &self.front().breakers
    }

    /// Changes whenever this host resets, blocks or adjusts the key, or one that shares the number.
    #[inline]
    pub fn epoch(&self, key_hash: u128) -> &AtomicU32 {
        let epochs = &self.front().epochs;
        &epochs[key_hash as usize % epochs.len()]
    }

    #[inline]
    pub fn top(&self) -> &Top {
        &self.front().top
    }

    #[inline]
    pub fn horizon(&self, kind: usize) -> &AtomicI64 {
        &self.front().header.horizons[kind]
    }

    #[inline]
    pub(super) fn shelved(&self, shelf: usize) -> &AtomicI64 {
        &self.front().header.shelved[shelf]
    }

    /// How far Redis's clock is from this host's.
    #[allow(dead_code)]
    #[inline]
    pub fn clock_skew(&self) -> &AtomicI64 {
        &self.front().header.clock_skew
    }

    /// Until when one worker has the task of paying an outage's hits into Redis.
    #[allow(dead_code)]
    #[inline]
    pub fn paying_until(&self) -> &AtomicI64 {
        &self.front().header.paying_until
    }

    pub fn last_warning(&self) -> &AtomicI64 {
        &self.front().header.last_warning
    }

    #[inline(always)]
    fn front(&self) -> &Front {
        // SAFETY: the mapping is page-aligned and longer than the front, which holds only atomics and
        // cells under locks, for which any bytes are valid.
        unsafe { &*self.map.as_ptr().cast() }
    }
}

#[inline]
fn notes_bytes(segment_bytes: usize) -> usize {
    (segment_bytes / 16) & !4095
}
