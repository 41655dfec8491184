//! One limit as plain numbers: its bounds and its canonical text.

use std::cmp::Ordering;
use std::fmt;

use super::calendar::{Calendar, Unit};
use super::units;
use crate::error::{Error, Result, quoted};
use crate::time::{DAY, MILLISECOND, Micros, WEEK};

pub const MAX_COUNT: i64 = 1 << 47;
pub const MAX_PERIOD: Micros = 400 * DAY;
const MAX_NAME_BYTES: usize = 64;

/// The numbers are what the Lua script is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Sliding = 1,
    Fixed = 2,
    Unaligned = 3,
    Bucket = 4,
    Queue = 5,
    Approximate = 6,
}

/// Unchecked until it is put in a [`Limit`](super::Limit).
#[derive(Clone, Debug)]
pub struct Spec {
    pub algorithm: Algorithm,
    /// Units per period.
    pub count: i64,
    /// For a calendar month or year, a typical length.
    pub period: Micros,
    /// The count for a window, a bucket's burst, or a queue's length plus the hit being served.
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

    pub fn queue(rate: i64, period: Micros, length: i64) -> Result<Self> {
        check_count("a queue's length", length)?;
        let capacity = if rate == 0 { 0 } else { length + 1 };
        Ok(Self { capacity, ..Self::new(Algorithm::Queue, rate, period) })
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

    pub(super) fn check(&self) -> Result<()> {
        check_count("a count", self.count)?;
        check_span("a period", self.period)?;
        if self.algorithm == Algorithm::Bucket {
            check_count("a burst", self.capacity)?;
        }
        if self.drains() && !self.drains_in_time(self.capacity) {
            return Err(Error::Value("a bucket must refill, and a queue empty, within 400 days".into()));
        }
        self.name.as_deref().map_or(Ok(()), check_name)
    }

    /// Whether that many units drain within [`MAX_PERIOD`].
    #[inline]
    pub fn drains_in_time(&self, units: i64) -> bool {
        i128::from(units) * i128::from(self.period) <= i128::from(self.count) * i128::from(MAX_PERIOD)
    }

    /// Orders policies on one counter by how long they remember a hit, and then by how strict they are.
    pub(super) fn compare_memory(&self, other: &Self) -> Ordering {
        let weigh = |own: &Self, other: &Self| {
            i128::from(own.period) * if own.drains() { i128::from(other.count) } else { 1 }
        };
        weigh(self, other).cmp(&weigh(other, self)).then(other.capacity.cmp(&self.capacity))
    }

    pub(super) fn counter(&self) -> String {
        let letter = match self.algorithm {
            Algorithm::Sliding => 's',
            Algorithm::Fixed => 'f',
            Algorithm::Unaligned => 'u',
            Algorithm::Bucket => 'b',
            Algorithm::Queue => 'q',
            Algorithm::Approximate => 'a',
        };
        match (&self.name, self.month_or_year()) {
            (Some(name), _) => format!("{letter}={}", name.to_ascii_lowercase()),
            (None, Some(unit)) => format!("{letter}:{unit}"),
            (None, None) => format!("{letter}:{}", units::short(self.period)),
        }
    }

    /// All that decides how a counter's usage goes away.
    pub(super) fn pace(&self) -> String {
        let rate = if self.drains() { format!("{}/", self.count) } else { String::new() };
        let calendar = self.calendar.as_ref().map(|calendar| calendar.to_string().replace(' ', ":"));
        format!(
            "{rate}{}{}",
            self.month_or_year().map_or_else(|| units::short(self.period), Into::into),
            calendar.unwrap_or_default()
        )
    }

    fn month_or_year(&self) -> Option<&'static str> {
        match self.calendar.as_ref()?.unit {
            Unit::Month => Some("month"),
            Unit::Year => Some("year"),
            Unit::Day | Unit::Week => None,
        }
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let real_unit = self.month_or_year();
        write!(out, "{}/{}", self.count, real_unit.map_or_else(|| units::period(self.period), Into::into))?;
        match self.algorithm {
            Algorithm::Sliding => {}
            Algorithm::Fixed if real_unit.is_some() => {}
            Algorithm::Fixed => out.write_str(" fixed")?,
            Algorithm::Unaligned => out.write_str(" fixed unaligned")?,
            Algorithm::Bucket if self.capacity == self.count => out.write_str(" bucket")?,
            Algorithm::Bucket => write!(out, " burst {}", self.capacity)?,
            Algorithm::Queue => write!(out, " queue {}", (self.capacity - 1).max(0))?,
            Algorithm::Approximate => out.write_str(" approximate")?,
        }
        if let Some(calendar) = &self.calendar {
            write!(out, "{calendar}")?;
        }
        if self.penalty > 0 {
            write!(out, " penalty {}", units::short(self.penalty))?;
        }
        self.name.iter().try_for_each(|name| write!(out, " as {name}"))
    }
}

pub fn check_count(what: &str, count: i64) -> Result<()> {
    if (0..=MAX_COUNT).contains(&count) {
        return Ok(());
    }
    Err(Error::Value(format!("{what} must be from 0 to 2^47 ({MAX_COUNT})")))
}

pub fn check_span(what: &str, span: Micros) -> Result<()> {
    if (MILLISECOND..=MAX_PERIOD).contains(&span) {
        return Ok(());
    }
    Err(Error::Value(format!("{what} must be from 1 ms to 400 days")))
}

fn check_name(name: &str) -> Result<()> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte);
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_plain) {
        return Ok(());
    }
    let name = quoted(name);
    Err(Error::Value(format!("a name is 1 to {MAX_NAME_BYTES} letters, digits or _ - . : and {name} is not")))
}
