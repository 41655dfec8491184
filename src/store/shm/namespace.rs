//! One limiter's part of the host's memory, and how its troubles are reported.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use super::format1::OldFile;
use super::heap::Part;
use super::lock::Trouble;
use super::memory::View;
use super::migration;
use super::segment::Segment;
use super::slot::Id;
use super::stripe::{Set, Stripe, WAYS};
use super::table::{Locked, Name};
use crate::algorithm::Entry;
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

/// How full the table of counters is. Its room is what it would have at the ceiling.
#[derive(Default)]
pub struct Census {
    pub counters: usize,
    pub slots: usize,
    pub log_entries: usize,
    pub log_capacity: usize,
    pub ceiling: usize,
    /// Workers of format 1 are still running, so the counters are in their file.
    pub has_old_workers: bool,
}

/// Where one call finds its counters.
pub(super) struct Counters<'a> {
    memory: &'a Namespace,
    old: Option<Box<OldFile>>,
}

impl Counters<'_> {
    #[inline(always)]
    pub fn stripe_of(&self, key_hash: u128, id: Id) -> usize {
        match &self.old {
            None => self.memory.segment().table(Name::COUNTERS).stripe_of(id),
            Some(old) => old.stripe_of(key_hash),
        }
    }

    /// Take several in ascending order, and none twice.
    #[inline(always)]
    pub fn lock(&self, stripe: usize) -> std::result::Result<Locked<'_>, Trouble> {
        match &self.old {
            None => self.memory.segment().table(Name::COUNTERS).lock(stripe, self.memory.timeout),
            Some(old) => old.lock(stripe, self.memory.timeout),
        }
    }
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

    /// False where a fork would copy the memory.
    pub fn is_shared(&self) -> bool {
        self.segment().file().is_some()
    }

    /// An error if other memory stands in for the store's own.
    pub fn census(&self, now: Micros) -> Result<Census> {
        self.view.fault.clone().map_or(Ok(()), Err)?;
        let (segment, counters) = (self.segment(), self.counters(&[], now)?);
        let stripes = counters.old.as_ref().map_or(segment.heads_of(Name::COUNTERS).len(), |old| old.stripes);
        let mut census = Census { has_old_workers: counters.old.is_some(), ..Census::default() };
        for stripe in 0..stripes {
            let stripe = counters.lock(stripe).map_err(|trouble| self.report(trouble))?;
            for place in stripe.places().filter(|&place| stripe.is_live(place, now)) {
                census.counters += 1;
                census.log_entries += stripe.slot(place).span.size();
            }
            census.slots += stripe.places().len();
            census.log_capacity += stripe.arena.len();
        }
        census.ceiling = segment.ceiling();
        if !census.has_old_workers {
            let share = |part| segment.share(Name::COUNTERS, part, census.ceiling);
            census.slots = census.slots.max(share(Part::Sets) / size_of::<Set>() * WAYS);
            census.log_capacity = census.log_capacity.max(share(Part::Arena) / size_of::<Entry>());
        }
        Ok(census)
    }

    /// The counters of those keys, or of all if none is given.
    #[inline(always)]
    pub(super) fn counters(&self, key_hashes: &[u128], now: Micros) -> Result<Counters<'_>> {
        let is_current = self.segment().migration().is_done();
        Ok(Counters {
            memory: self,
            old: if is_current { None } else { migration::advance(self, key_hashes, now)? },
        })
    }

    /// Lends the stripe of one of a key's counters.
    #[inline(always)]
    pub(super) fn with_stripe<R>(
        &self,
        key_hash: u128,
        id: Id,
        now: Micros,
        work: impl FnOnce(&mut Stripe) -> R,
    ) -> Result<R> {
        let counters = self.counters(&[key_hash], now)?;
        let mut stripe =
            counters.lock(counters.stripe_of(key_hash, id)).map_err(|trouble| self.report(trouble))?;
        let result = work(&mut stripe);
        self.unlock([stripe]);
        Ok(result)
    }

    /// Lets go of the stripes and reports what happened in them.
    #[inline(always)]
    pub(super) fn unlock<'a>(&self, stripes: impl IntoIterator<Item = Locked<'a>>) {
        let (mut evictions, mut thinned, mut resumed) = (0, false, false);
        for stripe in stripes {
            evictions += stripe.evictions;
            thinned |= stripe.thinned > 0;
            resumed |= stripe.guard.ends_stall();
        }
        if evictions > 0 || thinned || resumed {
            self.announce(evictions, thinned, resumed);
        }
    }

    /// Call it with no lock held.
    #[cold]
    pub(super) fn announce(&self, evictions: u64, thinned: bool, resumed: bool) {
        self.segment().stats().count(Event::Eviction, evictions);
        if resumed {
            log::write("shared memory answers again");
        }
        if evictions > 0 {
            self.warn("the counters that have used least of their limits are being evicted");
        } else if thinned {
            self.warn("the longest sliding windows count their hits a little longer");
        }
    }

    /// Call it with no lock held.
    #[cold]
    pub(super) fn report(&self, trouble: Trouble) -> Error {
        self.segment().stats().count(Event::Error, 1);
        let Trouble::Stalled { is_news } = trouble else {
            return MemoryOutage::Unmapped("this process has no descriptor or addresses left".into()).into();
        };
        if is_news {
            log::write(&MemoryOutage::Stalled.to_string());
        }
        MemoryOutage::Stalled.into()
    }

    /// Logs at most once a minute on this host.
    pub(super) fn warn(&self, effect: &str) {
        let now = uptime();
        let is_due = |last: Micros| (last == 0 || now.abs_diff(last) >= MINUTE as u64).then_some(now);
        if self.segment().last_warning().fetch_update(Relaxed, Relaxed, is_due).is_ok() {
            let mebibytes = self.segment().ceiling() >> 20;
            log::write(&format!(
                "shared memory is full at {mebibytes}M: {effect}; give it a larger \"size\", or its folder more room"
            ));
        }
    }
}
