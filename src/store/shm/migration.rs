//! Carries the counters of format 1 over, in steps that may each be killed and done again.
//!
//! 1. While old workers have their file open, new ones count in it too, so the two never count apart.
//! 2. The first call that finds none left renames the file, which keeps any others out.
//! 3. Each call then copies the stripes of its own keys, and one more. The last removes the file.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::file::{self, took};
use super::format1::OldFile;
use super::heap::Room;
use super::lock::{Lock, Trouble, poll};
use super::namespace::Namespace;
use super::table::Name;
use crate::error::{MemoryOutage, Result, quoted};
use crate::time::Micros;

const DONE: u64 = 0;
const SHARING: u64 = 1;
const COPYING: u64 = 2;

#[repr(C, align(4096))]
pub struct Migration {
    stage: AtomicU64,
    /// For copying the old stripes whose numbers leave that remainder.
    locks: [Lock; 64],
    /// A bit for each old stripe that has been copied. The largest file has 35,108.
    copied: [AtomicU64; 576],
}

impl Migration {
    pub fn begin(&self) {
        self.stage.store(SHARING, Release);
    }

    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.stage.load(Acquire) == DONE
    }

    fn is_copied(&self, stripe: usize) -> bool {
        self.copied[stripe / 64].load(Acquire) >> (stripe % 64) & 1 != 0
    }
}

/// The old file, if the keys' counters are still to be counted there. Otherwise they are in the new one now.
/// With no keys, all counters are.
#[cold]
pub fn advance(memory: &Namespace, key_hashes: &[u128], now: Micros) -> Result<Option<Box<OldFile>>> {
    let (segment, migration) = (memory.segment(), memory.segment().migration());
    let Some((new, path)) = segment.file() else { return Ok(None) };
    let path = path.with_extension("v1");
    // A name that no other file has.
    let aside = path.with_added_extension(format!("{:016x}", segment.hash(b"the old file") as u64));
    let unusable = |error: io::Error| MemoryOutage::Unusable {
        file: quoted(path.as_os_str().as_encoded_bytes()),
        cause: error.to_string(),
    };
    // A process that has changed its user cannot open the old file, and must not take it for gone.
    file::check_private_file(new).map_err(unusable)?;
    if migration.stage.load(Acquire) == SHARING {
        if let Some(old) = join(memory, &path, &aside).map_err(unusable)? {
            return Ok(Some(Box::new(old)));
        }
        _ = migration.stage.compare_exchange(SHARING, COPYING, AcqRel, Acquire);
    }
    if let Some(old) = open(memory, &aside).map_err(unusable)? {
        let left = || (0..old.stripes).filter(|&stripe| !migration.is_copied(stripe));
        let needed: Vec<usize> = match key_hashes {
            [] => left().collect(),
            hashes => hashes.iter().map(|&hash| old.stripe_of(hash)).collect(),
        };
        for stripe in needed.into_iter().filter(|&stripe| !migration.is_copied(stripe)) {
            let guard = lock_for(migration, stripe).lock(segment.holder(), memory.timeout);
            let guard = guard.map_err(|trouble| memory.report(trouble))?;
            guard.ends_stall();
            let evictions = copy(memory, &old, stripe, now);
            drop(guard);
            memory.announce(evictions.map_err(|trouble| memory.report(trouble))?, false, false);
        }
        if let Some(stripe) = left().next() {
            let guard = lock_for(migration, stripe).try_lock(segment.holder());
            let evictions = guard.and_then(|_guard| copy(memory, &old, stripe, now).ok());
            memory.announce(evictions.unwrap_or(0), false, false);
        }
        if left().next().is_some() {
            return Ok(None);
        }
        _ = fs::remove_file(&aside);
    }
    migration.stage.store(DONE, Release);
    Ok(None)
}

fn lock_for(migration: &Migration, stripe: usize) -> &Lock {
    &migration.locks[stripe % migration.locks.len()]
}

/// The file that this segment goes on from, with its counts brought up to date.
fn open(memory: &Namespace, path: &Path) -> io::Result<Option<OldFile>> {
    let old = OldFile::open(path)?.filter(|old| old.hash_key == memory.segment().hash_key());
    Ok(old.inspect(|old| old.copy_stats(memory.segment().carried_stats())))
}

/// The old file with a shared `flock`, if others have one. If none has, it is put aside.
fn join(memory: &Namespace, path: &Path, aside: &Path) -> io::Result<Option<OldFile>> {
    let Some(old) = open(memory, path)? else { return Ok(None) };
    let attempt = || -> io::Result<Option<bool>> {
        let is_alone = took(old.file.try_lock())?;
        Ok((is_alone || took(old.file.try_lock_shared())?).then_some(is_alone))
    };
    let is_alone = poll(memory.timeout, || attempt().transpose()).ok_or(ErrorKind::TimedOut)??;
    // It may have been put aside before the lock was had, but cannot be from now on.
    if !file::names(path, &old.file) {
        return Ok(None);
    }
    if is_alone { fs::rename(path, aside).map(|()| None) } else { Ok(Some(old)) }
}

/// Call it under [`lock_for`]. No call uses the stripe's counters until it is marked as copied, so what a
/// killed process had copied is simply written again. Gives the number that the folder had no room for.
fn copy(memory: &Namespace, old: &OldFile, stripe: usize, now: Micros) -> std::result::Result<u64, Trouble> {
    let (migration, table) = (memory.segment().migration(), memory.segment().table(Name::COUNTERS));
    if migration.is_copied(stripe) {
        return Ok(0);
    }
    // SAFETY: the file was put aside while nobody used it, and the caller's lock keeps other copiers out.
    let (from, mut evictions) = (unsafe { old.stripe(stripe) }, 0);
    for place in from.places().filter(|&place| from.is_live(place, now) && from.is_sound(place)) {
        let (mut slot, mut mark) = (*from.slot(place), from.mark(place));
        if !slot.holds_permits() && !slot.is_blocked(now) {
            // Format 1 ranked a spent counter with the blocks.
            mark = mark.unpinned();
        }
        let mut locked = table.lock(table.stripe_of(slot.id), memory.timeout)?;
        let to = &mut locked.stripe;
        to.room = to.room.map(|room| Room { is_unbounded: true, ..room });
        let log = bytemuck::cast_slice(from.log(slot.span));
        match !slot.span.is_log() || to.store_log(&mut slot, log, now).is_ok() {
            true => to.save(to.load(slot.id, now).0, &slot, mark, now),
            false => evictions += 1,
        }
        evictions += to.evictions;
    }
    migration.copied[stripe / 64].fetch_or(1 << (stripe % 64), Release);
    old.discard(stripe);
    Ok(evictions)
}
