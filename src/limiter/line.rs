//! A waiter's place in line. It gives order and a length to those who wait for one bucket or queue without
//! a booked turn. It has no say in whether a limit is kept, so a line that cannot be reached is empty.

use std::cell::Cell;

use super::Limiter;
use crate::decision::{Hit, LineOp, counters};
use crate::error::{Error, Result};
use crate::time::{Micros, SECOND};

pub struct Waiter<'a> {
    limiter: &'a Limiter,
    hits: &'a [Hit<'a>],
    /// When it came. It keeps this rank in any line.
    ticket: Micros,
    /// Which of the call's counters it stands in line for.
    pub line: Option<usize>,
}

impl<'a> Waiter<'a> {
    pub fn new(limiter: &'a Limiter, hits: &'a [Hit<'a>]) -> Result<Self> {
        thread_local!(static LAST_TICKET: Cell<Micros> = const { Cell::new(0) });
        let now = limiter.clock.now()?;
        let ticket =
            if (now..now + SECOND).contains(&LAST_TICKET.get()) { LAST_TICKET.get() + 1 } else { now };
        LAST_TICKET.set(ticket);
        Ok(Self { limiter, hits, ticket, line: None })
    }

    /// Stands in that line and no other, for long enough to sleep for `nap`. Gives how many are ahead.
    pub fn stand(&mut self, line: usize, nap: Micros) -> Result<i64> {
        if self.line != Some(line) {
            self.leave()?;
        }
        self.line = Some(line);
        // The place of a waiter that was killed is free a second after it should have woken.
        self.tell(line, nap + SECOND)
    }

    /// How many are in that line, without joining it.
    pub fn look(&self, line: usize) -> Result<i64> {
        self.tell(line, 0)
    }

    pub fn leave(&mut self) -> Result<()> {
        self.line.take().map_or(Ok(()), |line| self.look(line).map(drop))
    }

    fn tell(&self, line: usize, ttl: Micros) -> Result<i64> {
        let (hit, policy) = counters(self.hits).nth(line).expect("the call has that counter");
        let op = LineOp { ticket: self.ticket, ttl };
        match self.limiter.store.line(&self.limiter.context()?, op, hit.key, policy) {
            Err(Error::Outage(_)) => Ok(0),
            ahead => ahead,
        }
    }
}
