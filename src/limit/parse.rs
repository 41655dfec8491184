//! Reads limits as people type them.

use jiff::tz::TimeZone;

use super::text::check_span;
use super::units;
use crate::algorithm::{Algorithm, Spec};
use crate::calendar::{Calendar, Unit};
use crate::error::hint::hint;
use crate::error::{Error, Result, quoted};
use crate::time::{DAY, Micros, WEEK};

const MAX_TEXT_BYTES: usize = 8192;
const KEYWORDS: [&str; 10] =
    ["sliding", "fixed", "unaligned", "bucket", "burst", "queue", "approximate", "from", "penalty", "as"];

const NOT_WHO: &str = "a limit has one period, and does not say who is counted; the key does that";
const NOUNS: [&str; 12] = [
    "req", "reqs", "request", "requests", "hit", "hits", "call", "calls", "attempt", "attempts", "tries",
    "tokens",
];

pub fn specs(text: &[u8]) -> Result<Vec<Spec>> {
    if text.len() > MAX_TEXT_BYTES {
        return refuse(format!("it is longer than {MAX_TEXT_BYTES} bytes"));
    }
    let text = String::from_utf8_lossy(text);
    if has_thousands_mark(&text, b',') {
        return refuse("a comma between digits could mark thousands or a second limit; write 1000 or 1_000");
    }
    // A comma before a word only sets that word off, as in "5/15m, penalty 1h".
    let ends_limit = |&(at, mark): &(usize, &str)| {
        mark != "," || !text[at + 1..].trim_start().starts_with(char::is_alphabetic)
    };
    let ends =
        text.match_indices([',', ';', '|', '\n']).filter(ends_limit).map(|(at, _)| at).chain([text.len()]);
    let mut start = 0;
    let parts = ends.map(|end| Reader { rest: &text[std::mem::replace(&mut start, end + 1)..end] });
    parts.filter(|part| !part.is_done()).map(Reader::spec).collect()
}

pub fn refusal(text: &[u8], cause: &Error) -> Error {
    Error::Value(format!("Invalid limit {}: {cause}", quoted(text)))
}

fn refuse<T>(cause: impl Into<String>) -> Result<T> {
    Err(Error::Value(cause.into()))
}

fn ambiguous_point(digits: &str) -> String {
    format!("the point in {digits} could mark thousands or a fraction; write 1000 or 1_000")
}

fn unknown<'a, T>(what: &str, word: &str, known: impl Iterator<Item = &'a str> + Clone) -> Result<T> {
    refuse(format!("unknown {what} {}; {}", quoted(word), hint(word, known)))
}

/// A digit, the mark, and exactly three digits.
fn has_thousands_mark(text: &str, mark: u8) -> bool {
    let bytes = text.as_bytes();
    let digits_from = |index: usize| bytes[index..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    (1..bytes.len()).any(|at| bytes[at] == mark && bytes[at - 1].is_ascii_digit() && digits_from(at + 1) == 3)
}

enum Period {
    Span(Micros),
    Real(Unit),
}

/// The words after the period.
#[derive(Default)]
struct Modifiers<'a> {
    algorithm: Option<(Algorithm, &'a str)>,
    size: Option<i64>,
    from: Option<i64>,
    zone: Option<&'a str>,
    penalty: Option<Micros>,
    name: Option<&'a str>,
    nodelay: bool,
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn spec(mut self) -> Result<Spec> {
        let says_rate = self.skip_word(&["rate"]);
        let count = self.whole_number("a count, as in 100/minute")?;
        let counts_in_r = self.skip_word(&["r"]);
        self.skip_word(&NOUNS);
        if self.is_done() {
            return refuse(format!(
                "{count} has no period; write {count}/second, {count}/minute or the like"
            ));
        }
        if self.take(|next| next == '/') != "/" && !self.skip_word(&["per", "every", "in"]) {
            return refuse(format!(
                "expected \"/\" or \"per\" after the count {count}, which is written in full"
            ));
        }
        let period = self.period()?;
        let mut modifiers = self.modifiers()?;
        if counts_in_r
            && (says_rate || modifiers.algorithm.is_some_and(|(_, word)| word.eq_ignore_ascii_case("burst")))
        {
            modifiers.read_as_nginx();
        } else if modifiers.nodelay {
            return refuse("\"nodelay\" belongs to nginx's form, as in rate=10r/s burst=5 nodelay");
        }
        modifiers.apply(count, period)
    }

    fn period(&mut self) -> Result<Period> {
        let digits = self.digits();
        let amount = if digits.is_empty() { Ok(1.0) } else { digits.replace('_', "").parse::<f64>() };
        let Ok(amount) = amount else { return refuse(format!("{} is not a number", quoted(digits))) };
        let word = self.take(char::is_alphabetic).to_lowercase();
        let is_fine_fraction = digits.starts_with("0.") || (word == "ms" && !digits.ends_with('0'));
        if has_thousands_mark(digits, b'.') && !is_fine_fraction {
            return refuse(ambiguous_point(digits));
        }
        match (units::length(&word), Unit::parse(&word)) {
            (Some(length), _) => Ok(Period::Span((amount * length as f64).round() as Micros)),
            (None, Some(unit)) if amount == 1.0 => Ok(Period::Real(unit)),
            (None, Some(_)) => {
                refuse("a calendar period is one month or one year; give a longer one in days")
            }
            (None, None) if word.is_empty() => refuse("a time needs a unit, such as s, m, h or d"),
            (None, None) => unknown("unit", &word, units::names().chain(["month", "year"])),
        }
    }

    fn modifiers(&mut self) -> Result<Modifiers<'a>> {
        let mut found = Modifiers::default();
        while !self.is_done() {
            let before = *self;
            let typed = self.take(char::is_alphabetic);
            match typed.to_lowercase().as_str() {
                "sliding" => found.choose(Algorithm::Sliding, typed)?,
                "fixed" => found.choose(Algorithm::Fixed, typed)?,
                "unaligned" => found.choose(Algorithm::Unaligned, typed)?,
                "approximate" | "approx" => found.choose(Algorithm::Approximate, typed)?,
                "bucket" => found.choose(Algorithm::Bucket, typed)?,
                "token" if self.skip_word(&["bucket"]) => found.choose(Algorithm::Bucket, "token bucket")?,
                "leaky" if self.skip_word(&["bucket"]) => found.choose(Algorithm::Queue, "leaky bucket")?,
                "window" if found.algorithm.is_some() => {}
                keyword @ ("burst" | "queue") => {
                    found.choose(
                        if keyword == "burst" { Algorithm::Bucket } else { Algorithm::Queue },
                        typed,
                    )?;
                    let size = self.whole_number(&format!("a number after \"{keyword}\""))?;
                    set_once(&mut found.size, size, keyword)?;
                }
                "from" => {
                    set_once(
                        &mut found.from,
                        self.whole_number("a day of the month after \"from\"")?,
                        "from",
                    )?;
                    self.skip_word(&["st", "nd", "rd", "th"]);
                }
                "penalty" => set_once(&mut found.penalty, self.penalty()?, "penalty")?,
                "nodelay" => found.nodelay = true,
                "delay" => {
                    return refuse(
                        "nginx's two stages have no equal; use \"burst\" alone, or with \"nodelay\"",
                    );
                }
                "and" | "or" => return refuse("put \";\" between limits, all of which a hit must fit"),
                "per" | "by" => return refuse(NOT_WHO),
                "as" => set_once(&mut found.name, self.take(|next| !is_blank(next)), "as")?,
                _ => {
                    *self = before;
                    set_once(&mut found.zone, self.zone()?, "a time zone")?;
                }
            }
        }
        Ok(found)
    }

    fn penalty(&mut self) -> Result<Micros> {
        match self.period()? {
            Period::Span(span) => check_span("a penalty", span).map(|()| span),
            Period::Real(_) => refuse("months and years vary in length; give a penalty in days"),
        }
    }

    fn zone(&mut self) -> Result<&'a str> {
        let word = self.take(|next| !is_blank(next));
        if word.starts_with('/') {
            return refuse(NOT_WHO);
        }
        let is_joiner = |character| matches!(character, '+' | '&');
        if word.starts_with(|first: char| first.is_ascii_digit() || is_joiner(first)) {
            return refuse(format!(
                "unexpected {}; put \";\" between limits, and one unit in a time",
                quoted(word)
            ));
        }
        if word.starts_with(char::is_alphabetic) && word.contains('/') || TimeZone::get(word).is_ok() {
            return Ok(word);
        }
        unknown("word or time zone", word, KEYWORDS.into_iter())
    }

    fn whole_number(&mut self, expected: &str) -> Result<i64> {
        if self.take(|next| next == '-') == "-" {
            return refuse("a number in a limit cannot be negative");
        }
        let digits = self.digits();
        if !digits.starts_with(|first: char| first.is_ascii_digit()) {
            return refuse(format!("expected {expected}"));
        }
        if has_thousands_mark(digits, b'.') {
            return refuse(ambiguous_point(digits));
        }
        if digits.contains('.') {
            return refuse(format!("{digits} is not a whole number; for a slower rate, lengthen the period"));
        }
        // Only overflow can fail here, and the range check refuses that by name.
        Ok(digits.replace('_', "").parse().unwrap_or(i64::MAX))
    }

    fn digits(&mut self) -> &'a str {
        self.take(|next| next.is_ascii_digit() || next == '_' || next == '.')
    }

    fn skip_word(&mut self, words: &[&str]) -> bool {
        let mut ahead = *self;
        let word = ahead.take(char::is_alphabetic);
        let is_listed = words.iter().any(|listed| listed.eq_ignore_ascii_case(word));
        if is_listed {
            *self = ahead;
        }
        is_listed
    }

    fn take(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest.trim_start_matches(is_blank);
        let taken;
        (taken, self.rest) = rest.split_at(rest.find(|next| !wanted(next)).unwrap_or(rest.len()));
        taken
    }

    fn is_done(&self) -> bool {
        self.rest.chars().all(is_blank)
    }
}

/// Space of any kind, a byte-order mark, the `=` of `burst=5`, or a comma inside a limit.
fn is_blank(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '=' | ',')
}

fn set_once<T>(field: &mut Option<T>, value: T, what: &str) -> Result<()> {
    match field.replace(value) {
        Some(_) => refuse(format!("{what} is given twice")),
        None => Ok(()),
    }
}

impl<'a> Modifiers<'a> {
    fn choose(&mut self, algorithm: Algorithm, word: &'a str) -> Result<()> {
        match (self.algorithm, algorithm) {
            (Some((Algorithm::Unaligned, _)), Algorithm::Fixed) => {}
            (None, _) | (Some((Algorithm::Fixed, _)), Algorithm::Unaligned) => {
                self.algorithm = Some((algorithm, word))
            }
            (Some((chosen, _)), _) if chosen == algorithm => {}
            (Some((_, earlier)), _) => {
                return refuse(format!("\"{earlier}\" and \"{word}\" are different algorithms"));
            }
        }
        Ok(())
    }

    /// nginx spaces requests evenly, and its `burst` is how many may wait. With `nodelay` they go at once,
    /// after the one whose turn it is.
    fn read_as_nginx(&mut self) {
        if matches!(self.algorithm, None | Some((Algorithm::Bucket, _))) {
            let algorithm = if self.nodelay { Algorithm::Bucket } else { Algorithm::Queue };
            self.algorithm = Some((algorithm, "burst"));
            self.size = Some(self.size.unwrap_or(0).saturating_add(self.nodelay.into()));
        }
    }

    fn apply(self, count: i64, period: Period) -> Result<Spec> {
        let algorithm = self.algorithm.map(|(algorithm, _)| algorithm);
        let real = |unit| -> Result<Spec> {
            Ok(Spec::calendar(
                count,
                Calendar::new(unit, self.zone.unwrap_or("UTC"), self.from.unwrap_or(1))?,
            ))
        };
        let spec = match (period, algorithm) {
            (Period::Real(unit), None | Some(Algorithm::Fixed)) => real(unit)?,
            (Period::Real(_), _) => {
                return refuse(
                    "months and years follow the calendar; for another algorithm give days, as in 30d",
                );
            }
            (Period::Span(DAY), Some(Algorithm::Fixed)) => real(Unit::Day)?,
            (Period::Span(WEEK), Some(Algorithm::Fixed)) => real(Unit::Week)?,
            _ if self.from.is_some() => return refuse("only a month can start \"from\" a day"),
            _ if self.zone.is_some() => {
                return refuse("a time zone needs a month, a year, or a day or week marked \"fixed\"");
            }
            (Period::Span(span), Some(Algorithm::Bucket)) => {
                Spec::bucket(count, span, self.size.unwrap_or(count))
            }
            (Period::Span(span), Some(Algorithm::Queue)) => Spec::queue(count, span, self.size.unwrap_or(0))?,
            (Period::Span(span), window) => Spec::new(window.unwrap_or(Algorithm::Sliding), count, span),
        };
        Ok(Spec { penalty: self.penalty.unwrap_or(0), name: self.name.map(Into::into), ..spec })
    }
}
