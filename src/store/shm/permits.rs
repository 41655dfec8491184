//! A key's permits in this host's memory: a log of (expiry, id), in which an expired entry is free.
//! `redis/permits.lua` is the twin of this file.

use super::Local;
use super::rank::Mark;
use super::stripe::{Full, Id, Stripe};
use crate::algorithm::{Entry, in_order};
use crate::decision::PermitOp;
use crate::error::Result;
use crate::time::Micros;

/// Takes the place of a counter's hash in the slot's id.
const PERMITS: u128 = u128::from_le_bytes(*b"a key's permits.");

impl Local {
    /// Whether the permit was acquired, renewed or released. None if the table is too full to tell.
    pub fn permit(&self, op: PermitOp, key: &[u8], permit: i64, now: Micros) -> Result<Option<bool>> {
        let hash = self.hash(key);
        let stripe = self.lock(self.segment().counters().stripe_of(hash));
        let mut stripe = stripe.map_err(|trouble| self.report(trouble))?;
        let result = apply(&mut stripe, op, Id::new(hash ^ PERMITS), permit, now);
        self.unlock([stripe]);
        Ok(result.map_err(|Full| self.warn_full()).ok())
    }
}

fn apply(
    stripe: &mut Stripe,
    op: PermitOp,
    id: Id,
    permit: i64,
    now: Micros,
) -> std::result::Result<bool, Full> {
    loop {
        let (place, mut slot) = stripe.load(id, now);
        let mut log = stripe.log(slot.span);
        let entries = log.entries();
        let is_held = |entry: &Entry| entry.time > now;
        let own = || entries.iter().position(|entry| entry.value == permit && is_held(entry));
        let (index, time) = match op {
            PermitOp::Acquire { max, .. }
                if entries.iter().filter(|entry| is_held(entry)).count() as i64 >= max =>
            {
                return Ok(false);
            }
            PermitOp::Acquire { ttl, .. } => (entries.iter().position(|entry| !is_held(entry)), now + ttl),
            PermitOp::Renew { ttl } => (own(), now + ttl),
            PermitOp::Release => (own(), 0),
        };
        let mark = |expires: Micros| Mark::pinned(expires, expires - now);
        if let Some(index) = index {
            entries[index].value = permit;
            in_order();
            entries[index].time = time;
        } else if !matches!(op, PermitOp::Acquire { .. }) {
            return Ok(false);
        } else if log.push(Entry { time, value: permit }).is_err() {
            match place.filter(|&place| stripe.mark(place).is_live(now)) {
                Some(place) => stripe.grow(place, 0, now)?,
                None => stripe.save(place, &slot, mark(time), now)?,
            }
            continue;
        }
        slot.span = log.span;
        match log.entries().iter().map(|entry| entry.time).max().filter(|&last| last > now) {
            Some(last) => stripe.save(place, &slot, mark(last), now)?,
            None => stripe.remove(place),
        }
        return Ok(true);
    }
}
