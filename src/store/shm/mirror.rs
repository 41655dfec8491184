//! Lends a counter to code that keeps it in step with another store's.

use super::namespace::Namespace;
use super::rank::Mark;
use super::slot::Id;
use crate::algorithm::Counter;
use crate::error::Result;
use crate::limit::Policy;
use crate::time::Micros;

/// Lends the counter that [`super::counters::apply`] uses, blank if absent, with `spare` free entries after
/// its log where there is room. Then saves it, or removes it if neither usage nor a block is left.
pub fn edit<R>(
    memory: &Namespace,
    key_hash: u128,
    policy: &Policy,
    now: Micros,
    spare: usize,
    edit: impl FnOnce(&mut Counter) -> R,
) -> Result<R> {
    let id = Id::new(key_hash ^ policy.counter_hash);
    memory.with_stripe(key_hash, id, now, |stripe| {
        let (mut place, mut slot) = stripe.load(id, now);
        if usize::from(slot.span.spare) < spare {
            _ = stripe.reserve(id, spare, Mark::of(policy, 0, now), now);
            (place, slot) = stripe.load(id, now);
        }
        let mut counter = slot.unpack(stripe.arena);
        let result = edit(&mut counter);
        let reading = counter.read(policy, now, 0);
        let (slot, ends) = (slot.packing(&counter), counter.ends(policy, &reading));
        match ends.max(reading.blocked_until) > now {
            true => stripe.save(place, &slot, Mark::of_reading(policy, &reading, ends), now),
            false => stripe.remove(place),
        }
        result
    })
}
