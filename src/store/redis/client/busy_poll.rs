//! Stays awake for a reply that is only microseconds away.
//!
//! Waking a processor that has gone idle can take longer than a nearby Redis takes to answer. Staying awake
//! helps only while the server is near and nothing else wants the processor, so a connection that finds
//! otherwise tries less and less often.

use crate::time::{Micros, uptime};

const LONGEST: Micros = 80;
/// A turn of the loop that takes longer than this has let another process run.
const INTERRUPTION: Micros = 8;
const MOST_SKIPPED: u16 = 1023;

#[derive(Default)]
pub struct BusyPoll {
    /// Calls that will sleep before the next try.
    skipping: u16,
    /// What the last failure set `skipping` to.
    backoff: u16,
}

impl BusyPoll {
    /// Returns when the reply has come, or when it is better to sleep for it.
    #[inline]
    pub fn wait(&mut self, has_come: impl Fn() -> bool) {
        if self.skipping > 0 {
            self.skipping -= 1;
        } else if pays(has_come) {
            self.backoff /= 2;
        } else {
            self.backoff = (2 * self.backoff + 1).min(MOST_SKIPPED);
            self.skipping = self.backoff;
        }
    }
}

/// Whether the reply came soon, though not at once, to a processor that was otherwise idle.
fn pays(has_come: impl Fn() -> bool) -> bool {
    let start = uptime();
    let (mut last, mut has_waited) = (start, false);
    while !has_come() {
        std::thread::yield_now();
        let now = uptime();
        if now - last > INTERRUPTION || now - start > LONGEST {
            return false;
        }
        (last, has_waited) = (now, true);
    }
    has_waited
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_distant_server_or_an_instant_one_is_rarely_watched() {
        for comes in [false, true] {
            let (mut busy_poll, mut watched) = (BusyPoll::default(), 0);
            for _ in 0..10_000 {
                let looked = Cell::new(false);
                busy_poll.wait(|| {
                    looked.set(true);
                    comes
                });
                watched += u32::from(looked.get());
            }
            // Ten tries at doubling distances, and then one in 1,024.
            assert_eq!(watched, 10 + 8);
        }
    }
}
