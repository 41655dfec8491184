//! The layout of a store's shared memory: a front of fixed size, the heads of all stripes, and then the heap.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU8, AtomicU32, AtomicU64};

use siphasher::sip128::SipHasher13;

use super::ceiling;
use super::format1::OldFile;
use super::heap::Part;
use super::holder::Holder;
use super::lock::Lock;
use super::mapping::{self, Mapping};
use super::migration::Migration;
use super::stripe::Set;
use super::table::{Head, Name, STRIPES, Table};
use super::top::{Tallies, Top};
use crate::store::host::{Breakers, Stats};

pub const MAGIC: [u8; 8] = *b"ratelim2";
const LANES: usize = 64;
/// One for each 2 MiB of the ceiling, so that moving one is quick.
const COUNTER_STRIPES: Range<usize> = 32..513;
/// What each stripe of counters starts with, by [`Part`]. So none is ever without room.
const FIRST_REGIONS: [usize; 2] = [2 * size_of::<Set>(), 2048];
const _: () = assert!(size_of::<Front>() == 256 << 10, "the stored layout has changed");

/// Its unused bytes are zeroes, for fields to come.
#[repr(C, align(4096))]
struct Header {
    /// Written first, so that the file is known to be ours.
    magic: AtomicU64,
    /// Written last, so that a file whose maker was killed is not taken for a whole one.
    counter_stripes: AtomicU64,
    hash_key: [AtomicU64; 2],
    /// For each kind of note, when the last one expires.
    horizons: [AtomicI64; 4],
    /// For each table of records, a bit for each stripe that may hold one.
    occupied: [AtomicU32; 16],
    /// For each table of records, the stripe at which a scan goes on.
    scanned: [AtomicU32; 16],
    /// When a full table was last logged.
    last_warning: AtomicI64,
    clock_skew: AtomicI64,
    paying_until: AtomicI64,
    heap_lock: Lock,
}

#[repr(C)]
struct Front {
    header: Header,
    migration: Migration,
    /// The last holds the counts of format 1.
    lanes: [Stats; LANES + 1],
    after_lanes: [AtomicU8; (16 << 10) - (LANES + 1) * size_of::<Stats>()],
    breakers: Breakers,
    after_breakers: [AtomicU8; (16 << 10) - size_of::<Breakers>()],
    epochs: [AtomicU32; 4096],
    tallies: Tallies,
    /// Zeroes, kept for counts by rule.
    spare: [AtomicU8; 68 << 10],
}

pub struct Segment {
    front: *const Front,
    mapping: Mapping,
    holder: Holder,
    hasher: SipHasher13,
    lane: usize,
    counter_stripes: usize,
    /// The ceiling that this process was given. Another may have a higher one.
    size: usize,
}

impl Segment {
    /// Memory of this process alone.
    pub fn private(size: usize) -> io::Result<Self> {
        let stripes = stripes_for(size);
        Self::over(Mapping::private(first_len(stripes), size)?, Holder::alone(), size).format(stripes, None)
    }

    /// Makes a new segment in a file that nobody else is using. It goes on from a file of format 1 beside it.
    pub fn create(file: File, path: &Path, size: usize) -> io::Result<Self> {
        let old = OldFile::open(&path.with_extension("v1"))?;
        let stripes = stripes_for(size.max(old.as_ref().map_or(0, OldFile::len)));
        if first_len(stripes) > ceiling::longest_file() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        file.set_len(0)?;
        let written = file.write_all_at(&MAGIC, 0);
        let written = written.and_then(|()| mapping::allocate(&file, MAGIC.len()..first_len(stripes)));
        written.inspect_err(|_| _ = file.set_len(0))?;
        Self::over(Mapping::of(&file, size)?, Holder::of(file, path.into())?, size).format(stripes, old)
    }

    /// The segment in a file, unless it is unfinished or cut short, or is none.
    pub fn adopt(file: File, path: &Path, size: usize) -> io::Result<Option<Self>> {
        let mut words = [0u64; 2];
        let is_read = file.read_exact_at(bytemuck::bytes_of_mut(&mut words), 0).is_ok();
        let stripes = words[1] as usize;
        let is_ours = is_read && words[0].to_ne_bytes() == MAGIC && COUNTER_STRIPES.contains(&stripes);
        if !is_ours || (file.metadata()?.len() as usize) < first_len(stripes) {
            return Ok(None);
        }
        Ok(Some(
            Self::over(Mapping::of(&file, size)?, Holder::of(file, path.into())?, size).with_header(stripes),
        ))
    }

    fn over(mapping: Mapping, holder: Holder, size: usize) -> Self {
        let (front, lane) = (mapping.start().cast(), std::process::id() as usize % LANES);
        Self { front, mapping, holder, hasher: SipHasher13::new(), lane, counter_stripes: 0, size }
    }

    fn with_header(self, counter_stripes: usize) -> Self {
        assert!(self.mapping.len() >= first_len(counter_stripes));
        let [first, second] = self.hash_key();
        Self { hasher: SipHasher13::new_with_keys(first, second), counter_stripes, ..self }
    }

    fn format(self, stripes: usize, old: Option<OldFile>) -> io::Result<Self> {
        let random = || getrandom::u64().map_err(io::Error::other);
        let key =
            old.as_ref().map_or_else(|| io::Result::Ok([random()?, random()?]), |old| Ok(old.hash_key))?;
        self.front().header.hash_key.iter().zip(key).for_each(|(word, key)| word.store(key, Relaxed));
        let segment = self.with_header(stripes);
        let mut start = segment.heap_start();
        for head in segment.heads_of(Name::COUNTERS) {
            for (region, len) in head.regions.iter().zip(FIRST_REGIONS) {
                region.set(start..start + len);
                start += len;
            }
        }
        if let Some(old) = old {
            segment.migration().begin();
            old.copy_stats(segment.carried_stats());
        }
        segment.front().header.counter_stripes.store(stripes as u64, Release);
        Ok(segment)
    }

    /// The file and its path, unless the memory is private.
    pub fn file(&self) -> Option<&(File, PathBuf)> {
        self.holder.file()
    }

    /// How far it has grown.
    pub fn bytes(&self) -> usize {
        let ends = self.heads().iter().flat_map(|head| &head.regions).map(|region| region.get().end);
        ends.max().unwrap_or(0)
    }

    /// How far it may grow, as things are now.
    pub fn ceiling(&self) -> usize {
        let Some((file, _)) = self.file() else { return self.mapping.len() };
        _ = self.mapping.follow(file);
        let len = self.mapping.len();
        self.size.min(ceiling::room_for(file, len)).max(len)
    }

    /// The bytes under a ceiling that one part of a table may take. Together the shares are more than all, so
    /// that what one leaves serves another.
    pub(super) fn share(&self, table: Name, part: Part, ceiling: usize) -> usize {
        let sixteenths = match (table, part) {
            (Name::COUNTERS, Part::Sets) => 10,
            (Name::COUNTERS, Part::Arena) => 8,
            (Name::NOTES, _) => 1,
            (_, Part::Sets) => 3,
            (_, Part::Arena) => 5,
        };
        ceiling.saturating_sub(self.heap_start()) / 16 * sixteenths
    }

    /// Where those bytes of the heap are, if they exist. They stay there for as long as `self` lives.
    #[inline(always)]
    pub(super) fn reach(&self, bytes: &Range<usize>) -> Option<*mut u8> {
        if bytes.end > self.mapping.len() {
            self.mapping.follow(&self.file()?.0).ok().filter(|()| bytes.end <= self.mapping.len())?;
        }
        Some(self.mapping.start().wrapping_add(bytes.start))
    }

    /// Makes claimed bytes exist, as zeroes.
    pub(super) fn allocate(&self, bytes: Range<usize>) -> Option<*mut u8> {
        match self.file() {
            Some(_) if bytes.end > ceiling::longest_file() => return None,
            Some((file, _)) => mapping::allocate(file, bytes.clone()).ok()?,
            // SAFETY: the bytes are mapped, and their claim keeps them from any other use.
            None => unsafe { self.reach(&bytes)?.write_bytes(0, bytes.len()) },
        }
        self.reach(&bytes)
    }

    #[inline(always)]
    pub(super) fn heads(&self) -> &[Head] {
        // SAFETY: `with_header` saw that they are mapped, right after the front. Any bytes are a valid head.
        unsafe { std::slice::from_raw_parts(self.front.add(1).cast(), heads(self.counter_stripes)) }
    }

    #[inline(always)]
    pub(super) fn heads_of(&self, table: Name) -> &[Head] {
        let stripes = if table == Name::COUNTERS { self.counter_stripes } else { STRIPES };
        &self.heads()[table.0 * STRIPES..][..stripes]
    }

    pub(super) fn heap_start(&self) -> usize {
        heap_start(self.counter_stripes)
    }

    #[inline(always)]
    pub(super) fn table(&self, name: Name) -> Table<'_> {
        Table::new(self, name)
    }

    #[inline(always)]
    pub(super) fn holder(&self) -> &Holder {
        &self.holder
    }

    pub(super) fn heap_lock(&self) -> &Lock {
        &self.front().header.heap_lock
    }

    #[inline(always)]
    pub(super) fn migration(&self) -> &Migration {
        &self.front().migration
    }

    pub(super) fn hash_key(&self) -> [u64; 2] {
        self.front().header.hash_key.each_ref().map(|word| word.load(Acquire))
    }

    /// Keyed, so that clients cannot choose keys that collide.
    #[inline]
    pub fn hash(&self, key: &[u8]) -> u128 {
        self.hasher.hash(key).as_u128()
    }

    /// This process's lane of the counts.
    #[inline]
    pub fn stats(&self) -> &Stats {
        &self.lanes()[self.lane]
    }

    pub(super) fn carried_stats(&self) -> &Stats {
        &self.lanes()[LANES]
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
    pub fn top(&self) -> Top<'_> {
        Top { tallies: &self.front().tallies, holder: &self.holder }
    }

    #[inline]
    pub(super) fn horizon(&self, kind: usize) -> &AtomicI64 {
        &self.front().header.horizons[kind]
    }

    #[inline]
    pub(super) fn occupied(&self, table: Name) -> &AtomicU32 {
        &self.front().header.occupied[table.0]
    }

    pub(super) fn scanned(&self, table: Name) -> &AtomicU32 {
        &self.front().header.scanned[table.0]
    }

    /// How far Redis's clock is from this host's.
    #[inline]
    pub fn clock_skew(&self) -> &AtomicI64 {
        &self.front().header.clock_skew
    }

    /// Until when one worker has the task of paying an outage's hits into Redis.
    #[inline]
    pub fn paying_until(&self) -> &AtomicI64 {
        &self.front().header.paying_until
    }

    pub(super) fn last_warning(&self) -> &AtomicI64 {
        &self.front().header.last_warning
    }

    #[inline(always)]
    fn front(&self) -> &Front {
        // SAFETY: the mapping is page-aligned and longer than the front, which holds only atomics and
        // cells under locks, for which any bytes are valid.
        unsafe { &*self.front }
    }
}

fn stripes_for(size: usize) -> usize {
    (size >> 21).clamp(COUNTER_STRIPES.start, COUNTER_STRIPES.end - 1)
}

#[inline(always)]
fn heads(counter_stripes: usize) -> usize {
    Name::COUNTERS.0 * STRIPES + counter_stripes
}

fn heap_start(counter_stripes: usize) -> usize {
    size_of::<Front>() + heads(counter_stripes) * size_of::<Head>()
}

/// The length of a new segment.
fn first_len(counter_stripes: usize) -> usize {
    heap_start(counter_stripes) + counter_stripes * FIRST_REGIONS.iter().sum::<usize>()
}
