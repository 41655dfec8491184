//! A file of format 1, as release 0.1.0 made it.
//!
//! Its stripes have today's journal, sets and arena. But they never grow, a key's hash alone chooses among
//! them, and each starts with a robust mutex.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::MmapRaw;

use super::file;
use super::lock::{Trouble, poll};
use super::stripe::{Journal, Set, Stripe};
use super::table::{self, Locked};
use crate::algorithm::Entry;
use crate::store::host::Stats;
use crate::time::Micros;

const MAGIC: [u8; 8] = *b"ratelim1";
const LANES_OFFSET: usize = 4 << 10;
const FRONT_BYTES: usize = 176 << 10;
const JOURNAL_OFFSET: usize = 64;
const SETS_OFFSET: usize = JOURNAL_OFFSET + size_of::<Journal>();
const _: () = assert!(SETS_OFFSET == 192, "format 1 needs its own journal now");

type Lane = [AtomicU64; 24];

pub struct OldFile {
    pub file: File,
    map: MmapRaw,
    pub hash_key: [u64; 2],
    pub stripes: usize,
    first_stripe: usize,
    stripe_bytes: usize,
}

pub struct Guard<'a>(*mut libc::pthread_mutex_t, PhantomData<&'a OldFile>);

impl OldFile {
    /// None unless there is a whole one, private to this user.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let file = match file::open_private(path, false) {
            Err(error) if error.kind() == ErrorKind::NotFound || file::is_misconfigured(&error) => {
                return Ok(None);
            }
            file => file?,
        };
        let (len, mut header) = (file.metadata()?.len() as usize, [0u64; 4]);
        if !(1 << 20..=16 << 30).contains(&len) {
            return Ok(None);
        }
        file.read_exact_at(bytemuck::bytes_of_mut(&mut header), 0)?;
        if header[0].to_ne_bytes() != MAGIC || header[1] != len as u64 {
            return Ok(None);
        }
        let first_stripe = FRONT_BYTES + ((len / 16) & !4095);
        let stripes = ((len - first_stripe) / (448 << 10)).max(1);
        let stripe_bytes = (len - first_stripe) / stripes / 64 * 64;
        let (map, hash_key) = (MmapRaw::map_raw(&file)?, [header[2], header[3]]);
        Ok(Some(Self { file, map, hash_key, stripes, first_stripe, stripe_bytes }))
    }

    pub fn len(&self) -> usize {
        self.map.len()
    }

    pub fn stripe_of(&self, key_hash: u128) -> usize {
        ((key_hash >> 96) as usize * self.stripes) >> 32
    }

    /// Sets `total` to the sum of the file's counts, so doing it again doubles nothing.
    pub fn copy_stats(&self, total: &Stats) {
        const { assert!(size_of::<Stats>() == size_of::<Lane>()) };
        // SAFETY: both are aligned lanes of atomic words, and the file is longer than its front.
        let (lanes, total) = unsafe {
            (&*self.map.as_ptr().add(LANES_OFFSET).cast::<[Lane; 64]>(), &*(&raw const *total).cast::<Lane>())
        };
        for (index, word) in total.iter().enumerate() {
            word.fetch_max(
                lanes.iter().fold(0, |sum, lane| lane[index].load(Relaxed).wrapping_add(sum)),
                Relaxed,
            );
        }
    }

    /// Locks a stripe as the old workers do. The caller holds a shared `flock`, which keeps them from
    /// renewing the mutex.
    pub fn lock(&self, stripe: usize, timeout: Micros) -> Result<Locked<'_>, Trouble> {
        let mutex = self.start_of(stripe).cast();
        // SAFETY: the workers that have the file open have initialised its mutexes.
        let attempt = || unsafe {
            match libc::pthread_mutex_trylock(mutex) {
                0 => Some(()),
                #[cfg(target_os = "linux")]
                libc::EOWNERDEAD => Some(_ = libc::pthread_mutex_consistent(mutex)),
                _ => None,
            }
        };
        poll(timeout, attempt).ok_or(Trouble::Stalled { is_news: true })?;
        let guard = table::Guard::Format1(Guard(mutex, PhantomData));
        // SAFETY: the mutex is held until `Locked` is dropped.
        Ok(Locked { stripe: unsafe { self.stripe(stripe) }, guard })
    }

    /// # Safety
    /// Nobody else uses the stripe while the result lives.
    pub unsafe fn stripe(&self, stripe: usize) -> Stripe<'_> {
        let (start, bytes) = (self.start_of(stripe), self.stripe_bytes - SETS_OFFSET);
        let sets = bytes * 7 / 16 / size_of::<Set>();
        let entries = (bytes - sets * size_of::<Set>()) / size_of::<Entry>();
        // SAFETY: the three parts lie apart and aligned inside the stripe, and any bytes are valid for them.
        unsafe {
            let first_set = start.add(SETS_OFFSET).cast::<Set>();
            Stripe::new(
                &mut *start.add(JOURNAL_OFFSET).cast(),
                slice::from_raw_parts_mut(first_set, sets),
                slice::from_raw_parts_mut(first_set.add(sets).cast(), entries),
                None,
            )
        }
    }

    /// Gives a stripe's room back to the folder, which may have none for both files.
    pub fn discard(&self, stripe: usize) {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{FallocateFlags, fallocate};
            let start = (self.first_stripe + stripe * self.stripe_bytes) as u64;
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            _ = fallocate(&self.file, hole, start, self.stripe_bytes as u64);
        }
    }

    fn start_of(&self, stripe: usize) -> *mut u8 {
        assert!(stripe < self.stripes);
        self.map.as_mut_ptr().wrapping_add(self.first_stripe + stripe * self.stripe_bytes)
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        // SAFETY: a guard exists only while its thread holds the mutex.
        unsafe { libc::pthread_mutex_unlock(self.0) };
    }
}
