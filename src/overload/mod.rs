//! Keeping a pool of workers useful when more is asked of it than it can do.
//!
//! [`shedder`], [`clients`] and [`sleepers`] decide. They are given the time and what the backlog holds, and
//! keep their state in atomics that start as zeroes. A race between workers may lose an update to an
//! estimate, and a worker that is killed leaves nothing locked. [`worker`] and [`listener`] watch the real pool.

mod clients;
#[allow(unsafe_code, reason = "the server's sockets are known only by their numbers")]
mod listener;
mod mean;
#[allow(unsafe_code, reason = "it maps the memory that workers share")]
mod pool;
pub mod shedder;
pub mod sleepers;
pub mod worker;

use crate::time::{MILLISECOND, Micros};

/// FPM and Apache start workers once a second. A pool that has started none for this long has stopped growing.
const GROWS_WITHIN: Micros = 1200 * MILLISECOND;

/// What goes first under overload, lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Low,
    Normal,
    High,
    Critical,
}

impl Priority {
    pub fn named(name: &str) -> Option<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "low" => Some(Self::Low),
            "normal" => Some(Self::Normal),
            "high" => Some(Self::High),
            "critical" => Some(Self::Critical),
            _ => None,
        }
    }
}

/// A request's claim on a worker.
#[derive(Clone, Copy)]
pub struct Claim {
    pub priority: Priority,
    /// A hash of who sent it.
    pub client: u64,
}

/// The connections that wait for a worker.
pub trait Backlog {
    fn is_empty(&self) -> bool;
    /// Slower to ask for. `None` where the system does not say.
    fn length(&self) -> Option<i64>;
}
