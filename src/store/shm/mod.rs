//! Shared memory: the embedded store, and where a host keeps what it knows of Redis.
#![allow(unsafe_code)]

mod counters;
mod file;
mod lock;
mod memory;
mod notes;
mod permits;
mod rank;
mod segment;
mod stripe;
mod table;
mod top;

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

pub use self::file::Location;
pub use self::memory::{Memory, View};
pub use self::notes::{Importance, Note};
pub use self::segment::Segment;
use self::table::Locked;
pub use self::top::Denied;
use crate::error::{Error, Result};
use crate::log;
use crate::stats::Event;
use crate::time::{MINUTE, Micros};

/// This host's memory as one call of one limiter sees it.
pub struct Local {
    pub view: Rc<View>,
    /// The hash of the limiter's prefix, which keeps its keys apart from others'.
    pub salt: u128,
    pub timeout: Micros,
}

/// How full the counters' table is.
#[derive(Default)]
pub struct Census {
    pub counters: usize,
    pub slots: usize,
    pub log_entries: usize,
    pub log_capacity: usize,
}

impl Local {
    #[inline]
    pub fn segment(&self) -> &Segment {
        &self.view.segment
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> u128 {
        self.segment().hash(key) ^ self.salt
    }

    pub fn census(&self, now: Micros) -> Result<Census> {
        let mut census = Census::default();
        for stripe in self.segment().counters().stripes() {
            self.lock(stripe).map_err(|trouble| self.report(trouble))?.count_into(&mut census, now);
        }
        Ok(census)
    }

    #[inline(always)]
    fn lock(&self, stripe: usize) -> std::result::Result<Locked<'_>, Trouble> {
        if self.view.fault.is_some() {
            return Err(Trouble::Unavailable);
        }
        self.segment().counters().lock(stripe, self.timeout).map_err(Trouble::Stalled)
    }

    /// Lets go of the stripes and reports what happened in them. True if a live counter was evicted.
    #[inline(always)]
    fn unlock<'a>(&self, stripes: impl IntoIterator<Item = Locked<'a>>) -> bool {
        let (evictions, resumed) = stripes.into_iter().fold((0, false), |(evictions, resumed), stripe| {
            (evictions + stripe.evictions, resumed | stripe.guard.ends_stall())
        });
        if resumed {
            log::write("shared memory answers again");
        }
        if evictions > 0 {
            self.segment().stats().count(Event::Eviction, evictions);
        }
        evictions > 0
    }

    /// Call it with no lock held.
    #[cold]
    fn report(&self, trouble: Trouble) -> Error {
        self.segment().stats().count(Event::Error, 1);
        match trouble {
            Trouble::Unavailable => self.view.fault.clone().expect("only a view with a fault is unavailable"),
            Trouble::Stalled(stalled) => {
                let message = "shared memory is locked by a process that is not running";
                if stalled.is_news {
                    log::write(message);
                }
                Error::Outage(message.into())
            }
        }
    }

    /// Logs at most once a minute on this host.
    #[cold]
    fn warn_full(&self, now: Micros) -> Error {
        let message = "shared memory is full of counters that may not be evicted, so new ones are denied; \
                       raise the \"size\" option and delete the file";
        let is_due = |last: Micros| (now.abs_diff(last) >= MINUTE as u64).then_some(now);
        if self.segment().last_warning().fetch_update(Relaxed, Relaxed, is_due).is_ok() {
            log::write(message);
        }
        Error::Outage(message.into())
    }
}

enum Trouble {
    Unavailable,
    Stalled(lock::Stalled),
}
