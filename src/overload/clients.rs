//! The worker time that each client has lately asked for, in fixed memory: a count-min sketch.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::mean::Mean;
use super::{Claim, Priority};
use crate::time::{Micros, SECOND};

/// Clients are told apart by their share of their priority's time: over 1/2, over 1/4, and so on.
pub const SHARES: usize = 6;
const CELLS: usize = 2048;
const HALF_LIFE: Micros = SECOND;

pub struct Clients {
    rows: [[AtomicI64; CELLS]; 2],
    mean_times: [Mean; CELLS],
    by_priority: [AtomicI64; Priority::Critical as usize],
    /// The number of the half-life that the cells are in.
    age: AtomicI64,
}

impl Default for Clients {
    fn default() -> Self {
        let rows = [const { [const { AtomicI64::new(0) }; CELLS] }; 2];
        Self {
            rows,
            mean_times: std::array::from_fn(|_| Mean::default()),
            by_priority: Default::default(),
            age: AtomicI64::new(0),
        }
    }
}

impl Clients {
    /// A negative time takes back too high a guess.
    pub fn add(&self, now: Micros, claim: Claim, time: Micros) {
        self.decay(now);
        for cell in self.cells(claim).into_iter().chain([&self.by_priority[claim.priority as usize]]) {
            _ = cell.try_update(Relaxed, Relaxed, |held| Some((held + time).max(0)));
        }
    }

    /// 0 for the largest share, and below [`SHARES`].
    pub fn share(&self, claim: Claim) -> usize {
        let [first, second] = self.cells(claim).map(|cell| cell.load(Relaxed));
        let total = self.by_priority[claim.priority as usize].load(Relaxed);
        (0..SHARES - 1).find(|halvings| first.min(second) > total >> (halvings + 1)).unwrap_or(SHARES - 1)
    }

    /// Of one of its requests.
    pub fn mean_time(&self, claim: Claim) -> &Mean {
        &self.mean_times[column(claim, 0)]
    }

    fn cells(&self, claim: Claim) -> [&AtomicI64; 2] {
        [0, 1].map(|row| &self.rows[row][column(claim, row)])
    }

    fn decay(&self, now: Micros) {
        let halvings = (now / HALF_LIFE - self.age.fetch_max(now / HALF_LIFE, Relaxed)).min(63);
        if halvings > 0 {
            for cell in self.rows.iter().flatten().chain(&self.by_priority) {
                cell.store(cell.load(Relaxed) >> halvings, Relaxed);
            }
        }
    }
}

fn column(claim: Claim, row: usize) -> usize {
    ((claim.client >> (32 * row)) as u32 as usize ^ claim.priority as usize) % CELLS
}
