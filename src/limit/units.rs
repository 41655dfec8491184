//! Units of time, read and written.

use crate::time::{DAY, HOUR, MILLISECOND, MINUTE, Micros, SECOND, WEEK};

/// Longest first. Of each unit's spellings, the first two are the ones written.
const UNITS: [(Micros, &[&str]); 6] = [
    (WEEK, &["w", "week", "wk"]),
    (DAY, &["d", "day"]),
    (HOUR, &["h", "hour", "hr"]),
    (MINUTE, &["m", "minute", "min"]),
    (SECOND, &["s", "second", "sec"]),
    (MILLISECOND, &["ms", "millisecond", "msec"]),
];

/// The length of a lower-case unit, singular or plural.
pub fn length(word: &str) -> Option<Micros> {
    let find = |word: &str| UNITS.iter().find(|(_, spellings)| spellings.contains(&word));
    find(word).or_else(|| find(word.strip_suffix('s').filter(|word| word.len() > 1)?)).map(|unit| unit.0)
}

pub fn names() -> impl Iterator<Item = &'static str> + Clone {
    UNITS.iter().map(|(_, spellings)| spellings[1])
}

/// `1m`, `90s`, `1.5ms`. It is part of the stored format.
pub fn short(span: Micros) -> String {
    match UNITS.iter().find(|(length, _)| span % length == 0) {
        Some((length, spellings)) => format!("{}{}", span / length, spellings[0]),
        None => format!("{}ms", span as f64 / MILLISECOND as f64),
    }
}

/// `minute` for one whole unit, else as [`short`].
pub fn period(span: Micros) -> String {
    UNITS.iter().find(|(length, _)| span == *length).map_or_else(|| short(span), |unit| unit.1[1].into())
}
