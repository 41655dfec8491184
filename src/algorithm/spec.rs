//! One policy as plain numbers.

use super::Algorithm;
use super::meter::MAX_USAGE;
use crate::calendar::{Calendar, Unit};
use crate::time::{DAY, Micros, WEEK};

pub const MAX_COUNT: i64 = 1 << 47;
pub const MAX_PERIOD: Micros = 400 * DAY;

/// Unchecked until it is put in a limit.
#[derive(Clone, Debug)]
pub struct Spec {
    pub algorithm: Algorithm,
    /// Units per period.
    pub count: i64,
    /// For a calendar month or year, a typical length.
    pub period: Micros,
    /// The most that may be in use: a window's count, a bucket's burst, or a queue's length plus one.
    pub capacity: i64,
    /// Zero for none.
    pub penalty: Micros,
    pub name: Option<String>,
    /// Set where a fixed window's boundaries are not multiples of its period.
    pub calendar: Option<Calendar>,
}

impl Spec {
    /// A window, or a bucket whose burst is its rate.
    pub fn new(algorithm: Algorithm, count: i64, period: Micros) -> Self {
        let is_real_week = algorithm == Algorithm::Fixed && period == WEEK;
        let calendar = is_real_week.then(|| Calendar::utc(Unit::Week));
        Self { algorithm, count, period, capacity: count, penalty: 0, name: None, calendar }
    }

    pub fn bucket(rate: i64, period: Micros, burst: i64) -> Self {
        Self { capacity: burst, ..Self::new(Algorithm::Bucket, rate, period) }
    }

    pub fn calendar(count: i64, calendar: Calendar) -> Self {
        let window = Self::new(Algorithm::Fixed, count, calendar.unit.typical_length());
        Self { calendar: (!calendar.is_utc_day()).then_some(calendar), ..window }
    }

    /// Whether usage drains at a rate, so that a hit can be given a later turn.
    #[inline]
    pub fn drains(&self) -> bool {
        matches!(self.algorithm, Algorithm::Bucket | Algorithm::Queue)
    }

    /// Whether that many units drain within [`MAX_PERIOD`].
    #[inline]
    pub fn drains_in_time(&self, units: i64) -> bool {
        i128::from(units) * i128::from(self.period) <= i128::from(self.count) * i128::from(MAX_PERIOD)
    }

    /// The most usage at which a hit of that cost may go, or -1 if no wait could make room for it.
    #[inline]
    pub fn room(&self, cost: i64) -> i64 {
        match self.algorithm {
            _ if self.capacity == 0 => -1,
            Algorithm::Queue if cost <= MAX_USAGE - self.capacity && self.drains_in_time(cost) => 0,
            Algorithm::Queue => -1,
            _ => (self.capacity - cost).max(-1),
        }
    }

    #[inline]
    pub fn can_ever_fit(&self, cost: i64) -> bool {
        self.room(cost) >= 0
    }
}
