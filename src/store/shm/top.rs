//! Who is denied most on this host: a frequent-items summary of fixed size, which only denials touch.

use std::cell::UnsafeCell;
use std::cmp::Reverse;

use super::holder::Holder;
use super::lock::Lock;
use crate::time::{MILLISECOND, MINUTE, Micros};

const KEY_BYTES: usize = 160;
const LIMIT_BYTES: usize = 58;

#[derive(Clone, Copy)]
#[repr(C)]
struct Tally {
    id: u64,
    minute: u32,
    /// Denials in `minute` and in the one before.
    counts: [u32; 2],
    key_len: u8,
    limit_len: u8,
    key: [u8; KEY_BYTES],
    limit: [u8; LIMIT_BYTES],
}

#[repr(C, align(1024))]
struct Group {
    lock: Lock,
    tallies: UnsafeCell<[Tally; 4]>,
}

#[repr(C)]
pub struct Tallies([Group; 128]);

pub struct Top<'a> {
    pub(super) tallies: &'a Tallies,
    pub(super) holder: &'a Holder,
}

pub struct Denied {
    pub key: Vec<u8>,
    pub limit: Vec<u8>,
    /// At least this many, in this minute and the one before.
    pub times: u64,
}

impl Tally {
    #[inline]
    fn recent(&self, minute: u32) -> [u32; 2] {
        match minute.wrapping_sub(self.minute) {
            0 => self.counts,
            1 => [0, self.counts[0]],
            _ => [0, 0],
        }
    }

    fn total(&self, minute: u32) -> u64 {
        self.recent(minute).map(u64::from).iter().sum()
    }
}

impl Top<'_> {
    /// Never sleeps: a denial that would have to goes uncounted.
    #[inline]
    pub fn count(&self, id: u128, key: &[u8], limit: &str, now: Micros) {
        let group = &self.tallies.0[(id >> 64) as usize % self.tallies.0.len()];
        let Some(_guard) = group.lock.try_lock(self.holder) else { return };
        // SAFETY: the group's lock is held.
        let tallies = unsafe { &mut *group.tallies.get() };
        let (id, minute) = (id as u64, (now / MINUTE) as u32);
        let known = tallies.iter().position(|tally| tally.id == id);
        let least = || (0..tallies.len()).min_by_key(|&index| tallies[index].total(minute)).unwrap_or(0);
        let tally = &mut tallies[known.unwrap_or_else(least)];
        (tally.counts, tally.minute) = (tally.recent(minute), minute);
        if known.is_some() {
            tally.counts[0] = tally.counts[0].saturating_add(1);
        } else if let Some(count) = tally.counts.iter_mut().rfind(|count| **count > 0) {
            *count -= 1;
        } else {
            tally.key_len = copy_start(key, &mut tally.key);
            tally.limit_len = copy_start(limit.as_bytes(), &mut tally.limit);
            (tally.id, tally.counts) = (id, [1, 0]);
        }
    }

    /// Most denied first.
    pub fn list(&self, now: Micros) -> Vec<Denied> {
        let copies = self.tallies.0.iter().filter_map(|group| {
            let _guard = group.lock.lock(self.holder, MILLISECOND).ok()?;
            // SAFETY: the group's lock is held.
            Some(unsafe { *group.tallies.get() })
        });
        let rows = copies.flatten().filter_map(|tally| {
            Some(Denied {
                key: tally.key.get(..tally.key_len.into())?.into(),
                limit: tally.limit.get(..tally.limit_len.into())?.into(),
                times: Some(tally.total((now / MINUTE) as u32)).filter(|&times| times > 0)?,
            })
        });
        let mut rows: Vec<Denied> = rows.collect();
        rows.sort_by_key(|row| Reverse(row.times));
        rows
    }
}

fn copy_start(text: &[u8], field: &mut [u8]) -> u8 {
    let len = text.len().min(field.len());
    field[..len].copy_from_slice(&text[..len]);
    len as u8
}
