//! Real days, weeks, months and years in a time zone.

use std::cell::Cell;
use std::fmt;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::error::{Error, Result, quoted};
use crate::time::{DAY, Micros, WEEK};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Day,
    Week,
    Month,
    Year,
}

impl Unit {
    /// Reads a lower-case word.
    pub fn parse(word: &str) -> Option<Self> {
        match word.strip_suffix('s').unwrap_or(word) {
            "day" => Some(Self::Day),
            "week" => Some(Self::Week),
            "month" | "mo" | "mon" => Some(Self::Month),
            "year" | "y" | "yr" => Some(Self::Year),
            _ => None,
        }
    }

    pub fn typical_length(self) -> Micros {
        match self {
            Self::Day => DAY,
            Self::Week => WEEK,
            Self::Month => 30 * DAY,
            Self::Year => 365 * DAY,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Calendar {
    pub(crate) unit: Unit,
    zone: TimeZone,
    /// The day on which a month starts.
    from: i8,
    /// The last answer of [`Self::boundaries`], which holds for a whole period.
    known: Cell<[Micros; 4]>,
}

impl Calendar {
    pub fn parse(unit: &str, zone: &str, from: i64) -> Result<Self> {
        let unit = Unit::parse(&unit.trim().to_ascii_lowercase()).ok_or_else(|| {
            Error::Value(format!("a calendar period is day, week, month or year, not {}", quoted(unit)))
        })?;
        Self::new(unit, zone.trim(), from)
    }

    pub(crate) fn new(unit: Unit, zone: &str, from: i64) -> Result<Self> {
        if !(1..=31).contains(&from) {
            return Err(Error::Value(format!("a month starts on a day from 1 to 31, not {from}")));
        }
        if from != 1 && unit != Unit::Month {
            return Err(Error::Value("only a month can start \"from\" a day".into()));
        }
        let zone = TimeZone::get(zone).ok().filter(|zone| zone.iana_name().is_some()).ok_or_else(|| {
            Error::Value(format!("unknown time zone {}; give a name such as Europe/Berlin", quoted(zone)))
        })?;
        Ok(Self { zone, from: from as i8, ..Self::utc(unit) })
    }

    pub(crate) fn utc(unit: Unit) -> Self {
        Self { unit, zone: TimeZone::UTC, from: 1, known: Cell::default() }
    }

    pub(crate) fn is_utc_day(&self) -> bool {
        self.unit == Unit::Day && self.zone_name().is_none()
    }

    fn zone_name(&self) -> Option<&str> {
        self.zone.iana_name().filter(|&name| name != "UTC")
    }

    /// Four starts of periods in a row; `now` is at or after the second and before the third.
    #[inline]
    pub fn boundaries(&self, now: Micros) -> [Micros; 4] {
        let known = self.known.get();
        if !(known[1]..known[2]).contains(&now) {
            self.known.set(self.find_boundaries(now).expect("a clock is within the calendar's range"));
        }
        self.known.get()
    }

    #[cold]
    fn find_boundaries(&self, now: Micros) -> std::result::Result<[Micros; 4], jiff::Error> {
        let today = self.zone.to_datetime(Timestamp::from_microsecond(now)?).date();
        let starts = (-2..=3).map(|offset| {
            Ok(self.zone.to_timestamp(self.first_day(today, offset)?.into())?.as_microsecond())
        });
        let starts = starts.collect::<std::result::Result<Vec<_>, jiff::Error>>()?;
        let next = starts.partition_point(|&start| start <= now).clamp(2, 4);
        Ok(std::array::from_fn(|index| starts[next - 2 + index]))
    }

    /// The first day of the period `offset` periods after the one that starts in today's unit.
    fn first_day(&self, today: Date, offset: i64) -> std::result::Result<Date, jiff::Error> {
        match self.unit {
            Unit::Day => today.checked_add(offset.days()),
            Unit::Week => {
                today.checked_add((7 * offset - i64::from(today.weekday().to_monday_zero_offset())).days())
            }
            Unit::Month => {
                let month = today.first_of_month().checked_add(offset.months())?;
                month.with().day(self.from.min(month.days_in_month())).build()
            }
            Unit::Year => today.first_of_year().checked_add(offset.years()),
        }
    }
}

/// What follows the period in a limit's text.
impl fmt::Display for Calendar {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.from != 1 {
            write!(out, " from {}", self.from)?;
        }
        self.zone_name().iter().try_for_each(|name| write!(out, " {name}"))
    }
}
