//! A key's permits in this host's memory: a log of (expiry, id), in which an expired entry is free.
//! `redis/lua/permits.lua` is the twin of this file.

use super::namespace::Namespace;
use super::rank::Mark;
use super::slot::Id;
use super::stripe::{Full, Stripe};
use crate::algorithm::{Entry, in_order};
use crate::decision::PermitOp;
use crate::error::Result;
use crate::time::Micros;

/// Takes the place of a counter's hash in the slot's id.
const PERMITS: u128 = u128::from_le_bytes(*b"a key's permits.");

/// Whether the permit was acquired, renewed or released. None if the table is too full to tell.
pub fn apply(memory: &Namespace, op: PermitOp, key: &[u8], permit: i64, now: Micros) -> Result<Option<bool>> {
    let hash = memory.hash(key);
    let stripe = memory.lock(memory.segment().counters().stripe_of(hash));
    let mut stripe = stripe.map_err(|trouble| memory.report(trouble))?;
    let result = change(&mut stripe, op, Id::new(hash ^ PERMITS), permit, now);
    memory.unlock([stripe]);
    Ok(result.map_err(|Full| memory.warn_full()).ok())
}

fn change(
    stripe: &mut Stripe,
    op: PermitOp,
    id: Id,
    permit: i64,
    now: Micros,
) -> std::result::Result<bool, Full> {
    loop {
        let (place, slot) = stripe.load(id, now);
        let mut counter = slot.unpack(stripe.arena);
        let entries = counter.log.entries();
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
        } else if counter.log.push(Entry { time, value: permit }).is_err() {
            match place.filter(|&place| stripe.mark(place).is_live(now)) {
                Some(place) => stripe.grow(place, 0, now)?,
                None => stripe.save(place, &slot, mark(time), now)?,
            }
            continue;
        }
        let slot = slot.packing(&counter);
        match counter.log.entries().iter().map(|entry| entry.time).max().filter(|&last| last > now) {
            Some(last) => stripe.save(place, &slot, mark(last), now)?,
            None => stripe.remove(place),
        }
        return Ok(true);
    }
}
