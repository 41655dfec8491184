//! Applies a call to the counters in this host's memory. The scripts in `redis/lua` are its twins.

use smallvec::SmallVec;

use super::namespace::Namespace;
use super::rank::Mark;
use super::slot::{Id, Slot};
use super::stripe::Stripe;
use super::table::Locked;
use crate::algorithm::{LogFull, Reading};
use crate::decision::{Hit, Op, Outcome};
use crate::error::Result;
use crate::limit::Policy;
use crate::time::Micros;

/// One counter's part in a call.
#[derive(Clone, Copy)]
struct Item<'a> {
    id: Id,
    policy: &'a Policy,
    cost: i64,
    charge: Option<&'a Reading>,
    /// Which of the call's locked stripes holds it.
    stripe: usize,
}

/// [`apply`] for a charge on one counter, into a blank outcome.
#[inline(always)]
pub fn consume_one(memory: &Namespace, hit: &Hit, now: Micros, outcome: &mut Outcome) -> Result<()> {
    let (hash, policy) = (memory.hash(hit.key), &hit.limit.policies()[0]);
    let item =
        Item { id: Id::new(hash ^ policy.counter_hash), policy, cost: hit.cost, charge: None, stripe: 0 };
    let (reading, admitted) = memory.with_stripe(
        hash,
        item.id,
        now,
        #[inline(always)]
        |stripe| item.update(stripe, Op::CONSUME, true, now),
    )?;
    outcome.readings.push(reading);
    outcome.admitted = admitted;
    Ok(())
}

/// A full table evicts other counters, and never refuses a call.
pub fn apply(memory: &Namespace, op: Op, hits: &[Hit], now: Micros) -> Result<Outcome> {
    let hashes: SmallVec<[u128; 4]> = hits.iter().map(|hit| memory.hash(hit.key)).collect();
    let table = memory.counters(&hashes, now)?;
    let (mut items, mut order) = (SmallVec::<[Item; 4]>::new(), SmallVec::<[usize; 4]>::new());
    for (hit, &hash) in hits.iter().zip(&hashes) {
        for (index, policy) in hit.limit.policies().iter().enumerate() {
            let (id, charge) = (Id::new(hash ^ policy.counter_hash), hit.charge.get(index));
            let stripe = table.stripe_of(hash, id);
            if let Err(place) = order.binary_search(&stripe) {
                order.insert(place, stripe);
            }
            items.push(Item { id, policy, cost: hit.cost, charge, stripe });
        }
    }
    items.iter_mut().for_each(|item| item.stripe = order.partition_point(|&stripe| stripe < item.stripe));

    let mut stripes: SmallVec<[Locked; 4]> = SmallVec::new();
    for &stripe in &order {
        match table.lock(stripe) {
            Ok(locked) => stripes.push(locked),
            Err(trouble) => {
                memory.unlock(stripes);
                return Err(memory.report(trouble));
            }
        }
    }
    let outcome =
        run(op, &items, &mut |item, op, writes| item.update(&mut stripes[item.stripe], op, writes, now));
    memory.unlock(stripes);
    Ok(outcome)
}

/// A counter's reading, and whether the cost fitted.
type Update = (Reading, bool);

/// A charge checks every counter and then writes; any other change writes and then reads.
fn run(op: Op, items: &[Item], update: &mut dyn FnMut(Item, Op, bool) -> Update) -> Outcome {
    let mut outcome = Outcome { admitted: true, ..Outcome::default() };
    let leaders = items.iter().copied().enumerate().filter(|(_, item)| !item.policy.follows);
    if !op.is_question() {
        leaders.clone().for_each(|(_, item)| _ = update(item, op, true));
    }
    for &item in items {
        let (reading, fits) = match op.is_question() {
            true => update(item, op, items.len() == 1),
            false => update(Item { cost: 0, ..item }, Op::Peek, false),
        };
        outcome.admitted &= fits;
        outcome.readings.push(reading);
    }
    if items.len() > 1 && outcome.admitted && op.is_charge() {
        leaders.for_each(|(index, item)| outcome.readings[index] = update(item, op, true).0);
    }
    outcome
}

impl Item<'_> {
    /// Reads the counter, and changes its usage only if it `writes`.
    #[inline(always)]
    fn update(&self, stripe: &mut Stripe, op: Op, writes: bool, now: Micros) -> Update {
        let Self { id, policy, cost, charge, .. } = *self;
        loop {
            let (place, slot) = stripe.load(id, now);
            let mut counter = slot.unpack(stripe.arena);
            let mut reading = counter.read(policy, now, cost.max(0));
            let fits = reading.admits(policy, cost, op.max_wait(now));
            let units = if op == Op::Adjust || (op.is_charge() && writes && fits) { cost } else { 0 };
            let Ok(is_changed) =
                counter.add(policy, &mut reading, units, op.turn(), charge).map_err(|LogFull| ())
            else {
                let slot = slot.packing(&counter);
                lengthen_log(stripe, place, &slot, Mark::of(policy, 0, now), now);
                continue;
            };
            let (slot, ends) = (slot.packing(&counter), counter.ends(policy, &reading));
            if !is_changed {
                return (self.hold(stripe, place, op, (reading, fits), ends), fits);
            }
            let mut mark = Mark::of_reading(policy, &reading, ends);
            if op == Op::Adjust && units > 0 && reading.usage(policy) > units {
                // Adding usage under a looser limit must not make the counter easier to evict.
                mark = place.map_or(mark, |place| mark.or_more(stripe.mark(place)));
            }
            match ends.max(reading.blocked_until) > now {
                true => stripe.save(place, &slot, mark, now),
                false => stripe.remove(place),
            }
            return (reading, fits);
        }
    }

    /// What a call does that changes no usage: a denial, a block or a reset.
    fn hold(
        &self,
        stripe: &mut Stripe,
        place: Option<usize>,
        op: Op,
        (reading, fits): (Reading, bool),
        ends: Micros,
    ) -> Reading {
        let (policy, now) = (self.policy, reading.now);
        let is_denial = !fits && op.is_question() && policy.can_ever_fit(self.cost);
        if let (true, Some(place), usage @ 1..) = (is_denial, place, reading.usage(policy)) {
            // A limit that has been tightened may need the usage for longer, or find it exhausted.
            stripe.raise(place, Mark::of(policy, usage, if op.is_charge() { ends } else { 0 }));
        }
        let span = match op {
            Op::Block(span) => span,
            _ if op.penalizes() && is_denial && !reading.is_blocked() => policy.penalty,
            _ => 0,
        };
        if op == Op::Reset {
            stripe.remove(place);
        } else if span > 0 && now + span > reading.blocked_until {
            // Usage stays as it is stored, and a block is never shortened.
            let slot = stripe.load(self.id, now).1;
            let mut counter = slot.unpack(stripe.arena);
            counter.state.blocked_until = now + span;
            let slot = slot.packing(&counter);
            let expires = place.map_or(0, |place| stripe.mark(place).expires()).max(now + span);
            stripe.save(place, &slot, Mark::pinned(expires, policy.period.max(span)), now);
            return Reading { blocked_until: now + span, ..reading };
        }
        reading
    }
}

/// Makes room for one more entry in the log of a slot that has just dropped its expired ones.
#[cold]
fn lengthen_log(stripe: &mut Stripe, place: Option<usize>, slot: &Slot, mark: Mark, now: Micros) {
    stripe.save(place, slot, place.map_or(mark, |place| stripe.mark(place)), now);
    if stripe.reserve(slot.id, 1, mark, now).is_err() {
        stripe.evictions += 1;
        stripe.remove(stripe.load(slot.id, now).0);
    }
}
