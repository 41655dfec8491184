//! A moving average of about the last eight times.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::time::Micros;

#[derive(Default)]
pub struct Mean(AtomicI64);

impl Mean {
    pub fn get(&self) -> Option<Micros> {
        Some(self.0.load(Relaxed)).filter(|&mean| mean > 0)
    }

    pub fn add(&self, time: Micros) {
        self.0.store(self.get().map_or(time, |mean| mean + (time - mean) / 8), Relaxed);
    }
}
