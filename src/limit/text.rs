//! A policy's bounds, its canonical text, and the name of its counter.

use std::cmp::Ordering;
use std::fmt;

use super::units;
use crate::algorithm::{Algorithm, MAX_COUNT, MAX_PERIOD, Spec};
use crate::calendar::Unit;
use crate::error::{Error, Result, quoted};
use crate::time::{MILLISECOND, Micros};

const MAX_NAME_BYTES: usize = 64;

impl Spec {
    pub fn queue(rate: i64, period: Micros, length: i64) -> Result<Self> {
        check_count("a queue's length", length)?;
        let capacity = if rate == 0 { 0 } else { length + 1 };
        Ok(Self { capacity, ..Self::new(Algorithm::Queue, rate, period) })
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

    /// Orders policies on one counter by how long they remember a hit, and then by how strict they are.
    pub(super) fn compare_memory(&self, other: &Self) -> Ordering {
        let weigh = |own: &Self, other: &Self| {
            i128::from(own.period) * if own.drains() { i128::from(other.count) } else { 1 }
        };
        weigh(self, other).cmp(&weigh(other, self)).then(other.capacity.cmp(&self.capacity))
    }

    pub(super) fn counter(&self) -> String {
        let letter = self.algorithm.letter();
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
            Algorithm::Bucket if self.capacity != self.count => write!(out, " burst {}", self.capacity)?,
            Algorithm::Queue => write!(out, " queue {}", (self.capacity - 1).max(0))?,
            other => write!(out, " {}", other.words())?,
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
