//! Time as whole microseconds, and where it comes from.

use std::rc::Rc;

use once_cell::sync::Lazy;
use rustix::time::{ClockId, clock_gettime};

use crate::error::Result;

pub type Micros = i64;

pub const MILLISECOND: Micros = 1_000;
pub const SECOND: Micros = 1_000_000;
pub const MINUTE: Micros = 60 * SECOND;
pub const HOUR: Micros = 60 * MINUTE;
pub const DAY: Micros = 24 * HOUR;
pub const WEEK: Micros = 7 * DAY;
/// A wait that no amount of time ends.
pub const NEVER: Micros = Micros::MAX;

#[derive(Clone, Default)]
pub enum Clock {
    #[default]
    System,
    /// Gives Unix time. It may call into PHP, so it is read before any lock is taken.
    Injected(Rc<dyn Fn() -> Result<Micros>>),
}

impl Clock {
    /// Unix time.
    #[inline]
    pub fn now(&self) -> Result<Micros> {
        match self {
            Self::System => Ok(read(ClockId::Realtime)),
            Self::Injected(now) => now(),
        }
    }

    /// Time that never steps, and is the same for every process on the host.
    #[inline]
    pub fn steady(&self) -> Result<Micros> {
        match self {
            Self::System => Ok(uptime()),
            Self::Injected(now) => now(),
        }
    }
}

/// Time since the host started, the same for every process on it, also in a container with a boot time of its own.
#[inline]
pub fn uptime() -> Micros {
    static OFFSET: Lazy<Micros> = Lazy::new(|| boot_time_offset().unwrap_or(0));
    #[cfg(target_os = "linux")]
    let clock = ClockId::Boottime;
    #[cfg(not(target_os = "linux"))]
    let clock = ClockId::Monotonic;
    read(clock) - *OFFSET
}

/// What this process's time namespace adds to the host's clock.
fn boot_time_offset() -> Option<Micros> {
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").ok()?;
    let line = offsets.lines().find_map(|line| line.strip_prefix("boottime"))?;
    let mut numbers = line.split_whitespace().map(|number| number.parse::<i64>().ok());
    Some(numbers.next()?? * SECOND + numbers.next()?? / 1_000)
}

#[inline]
fn read(clock: ClockId) -> Micros {
    let time = clock_gettime(clock);
    time.tv_sec * SECOND + time.tv_nsec / 1_000
}

/// Rounds to the nearest microsecond and saturates.
pub fn from_seconds(seconds: f64) -> Micros {
    (seconds * SECOND as f64).round() as Micros
}

#[inline]
pub fn to_seconds(span: Micros) -> f64 {
    if span == NEVER { f64::INFINITY } else { span as f64 / SECOND as f64 }
}

/// Whole seconds, rounded up.
#[inline]
pub fn whole_seconds(span: Micros) -> i64 {
    (span.max(0) as u64).div_ceil(SECOND as u64) as i64
}
