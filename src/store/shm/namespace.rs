//! One limiter's part of the host's memory, and how its troubles are reported.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use super::lock;
use super::memory::View;
use super::segment::Segment;
use super::stripe::Census;
use super::table::Locked;
use crate::error::{Error, MemoryOutage, Result};
use crate::log;
use crate::store::host::Event;
use crate::time::{MINUTE, Micros, uptime};

/// This host's memory as one call of one limiter sees it.
pub struct Namespace {
    pub view: Rc<View>,
    /// The hash of the limiter's prefix, which keeps its keys apart from others'.
    pub salt: u128,
    pub timeout: Micros,
}

impl Namespace {
    #[inline]
    pub fn segment(&self) -> &Segment {
        &self.view.segment
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> u128 {
        self.segment().hash(key) ^ self.salt
    }

    /// False where the file cannot be had, and private memory stands in for it.
    pub fn is_shared(&self) -> bool {
        self.view.fault.is_none()
    }

    pub fn census(&self, now: Micros) -> Result<Census> {
        let mut census = Census::default();
        for stripe in self.segment().counters().stripes() {
            self.lock(stripe).map_err(|trouble| self.report(trouble))?.count_into(&mut census, now);
        }
        Ok(census)
    }

    #[inline(always)]
    pub(super) fn lock(&self, stripe: usize) -> std::result::Result<Locked<'_>, Trouble> {
        if self.view.fault.is_some() {
            return Err(Trouble::Unavailable);
        }
        self.segment().counters().lock(stripe, self.timeout).map_err(Trouble::Stalled)
    }

    /// Lets go of the stripes and reports what happened in them. True if a live counter was evicted.
    #[inline(always)]
    pub(super) fn unlock<'a>(&self, stripes: impl IntoIterator<Item = Locked<'a>>) -> bool {
        let (mut evictions, mut thinned, mut resumed) = (0, false, false);
        for stripe in stripes {
            evictions += stripe.evictions;
            thinned |= stripe.thinned > 0;
            resumed |= stripe.guard.ends_stall();
        }
        if evictions > 0 || thinned || resumed {
            self.announce(evictions, thinned, resumed);
        }
        evictions > 0
    }

    #[cold]
    fn announce(&self, evictions: u64, thinned: bool, resumed: bool) {
        self.segment().stats().count(Event::Eviction, evictions);
        if resumed {
            log::write("shared memory answers again");
        }
        if evictions > 0 {
            self.warn("the counters that have used least of their limits are being dropped");
        } else if thinned {
            self.warn("the longest sliding windows count their hits a little longer");
        }
    }

    /// Call it with no lock held.
    #[cold]
    pub(super) fn report(&self, trouble: Trouble) -> Error {
        self.segment().stats().count(Event::Error, 1);
        match trouble {
            Trouble::Unavailable => self.view.fault.clone().expect("only a view with a fault is unavailable"),
            Trouble::Stalled(stalled) => {
                if stalled.is_news {
                    log::write(&MemoryOutage::Stalled.to_string());
                }
                MemoryOutage::Stalled.into()
            }
        }
    }

    #[cold]
    pub(super) fn warn_full(&self) -> Error {
        self.warn("nothing in it may be evicted, so new counters are denied");
        MemoryOutage::Full.into()
    }

    /// Logs at most once a minute on this host.
    fn warn(&self, effect: &str) {
        let (message, now) = (format!("the table is full: {effect}; give it a larger \"size\""), uptime());
        let is_due = |last: Micros| (last == 0 || now.abs_diff(last) >= MINUTE as u64).then_some(now);
        if self.segment().last_warning().fetch_update(Relaxed, Relaxed, is_due).is_ok() {
            log::write(&message);
        }
    }
}

pub(super) enum Trouble {
    Unavailable,
    Stalled(lock::Stalled),
}
