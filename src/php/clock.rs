//! Time as a script sees it: the `clock` option, and sleeping.

use std::cell::Cell;

use ext_php_rs::types::Zval;
use rustix::thread::{Timespec, nanosleep};

use super::zend;
use crate::error::{Error, Outage, Result};
use crate::time::{MILLISECOND, Micros, SECOND, from_seconds, uptime};

/// The start of 2200, which keeps every time and its longest TTL within 53 bits.
const LATEST: Micros = 7_258_118_400 * SECOND;

pub struct UserClock {
    pub callable: Zval,
    /// What `wait` would have slept. The limiter's time runs ahead of the callable's by this much.
    skipped: Cell<Micros>,
}

impl UserClock {
    /// Takes a closure of the callable, which may be private to the caller.
    pub fn new(callable: &Zval) -> Result<Self> {
        let closure = callable
            .is_callable()
            .then(|| zend::string("Closure::fromCallable").try_call(vec![callable]).ok());
        let refusal = || Error::Configuration("The option \"clock\" must be a callable".into());
        Ok(Self { callable: closure.flatten().ok_or_else(refusal)?, skipped: Cell::new(0) })
    }

    /// If the callable throws, its exception is the one that the caller sees.
    pub fn now(&self) -> Result<Micros> {
        let time = self.callable.try_call(Vec::new()).ok();
        let seconds = time.and_then(|time| time.double().or_else(|| time.long().map(|whole| whole as f64)));
        let now = seconds
            .filter(|&seconds| seconds >= 0.0)
            .map(|seconds| from_seconds(seconds).saturating_add(self.skipped.get()));
        now.filter(|&now| now < LATEST)
            .ok_or_else(|| Error::Value("The clock must return Unix seconds, from 1970 to 2199".into()))
    }
}

/// Lets time pass. A user's clock is skipped ahead instead, so that a test does not sleep.
pub fn pass(clock: Option<&UserClock>, span: Micros) -> Result<()> {
    if let Some(clock) = clock {
        clock.skipped.set(clock.skipped.get() + span);
        return Ok(());
    }
    let end = uptime() + span;
    loop {
        // The caller sees a handler's exception, or the timeout, and not this error.
        if !zend::handle_signals() {
            return Err(Outage::Interrupted.into());
        }
        // A signal cuts a sleep short, unless it came just before; so no one sleep is long.
        let nap = (end - uptime()).min(100 * MILLISECOND);
        if nap <= 0 {
            return Ok(());
        }
        _ = nanosleep(&Timespec { tv_sec: 0, tv_nsec: nap * 1_000 });
    }
}
