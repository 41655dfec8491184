//! A key's permits in this host's memory: a log of (expiry, id), in which an expired entry is free.
//! `redis/lua/permits.lua` is the twin of this file.

use super::namespace::Namespace;
use super::rank::Mark;
use super::slot::Id;
use super::stripe::Stripe;
use crate::algorithm::{Entry, in_order};
use crate::decision::PermitOp;
use crate::error::Result;
use crate::time::Micros;

/// Takes the place of a counter's hash in the slot's id.
const PERMITS: u128 = u128::from_le_bytes(*b"a key's permits.");

/// Whether the permit was acquired, renewed or released. A full table always has an answer.
pub fn apply(memory: &Namespace, op: PermitOp, key: &[u8], permit: i64, now: Micros) -> Result<bool> {
    let hash = memory.hash(key);
    let id = Id::new(hash ^ PERMITS);
    memory.with_stripe(hash, id, now, |stripe| change(stripe, op, id, permit, now))
}

fn change(stripe: &mut Stripe, op: PermitOp, id: Id, permit: i64, now: Micros) -> bool {
    let mut is_full = false;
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
                return false;
            }
            // The permit that is nearest to its end is evicted.
            PermitOp::Acquire { ttl, .. } if is_full => {
                ((0..entries.len()).min_by_key(|&index| entries[index].time), now + ttl)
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
            return false;
        } else if !is_full && counter.log.push(Entry { time, value: permit }).is_err() {
            is_full = stripe.reserve(id, 1, mark(time), now).is_err();
            stripe.evictions += u64::from(is_full);
            continue;
        }
        let slot = slot.packing(&counter);
        match counter.log.entries().iter().map(|entry| entry.time).max().filter(|&last| last > now) {
            Some(last) => stripe.save(place, &slot, mark(last), now),
            None => stripe.remove(place),
        }
        return true;
    }
}
