//! Applies a call to the counters in this host's memory. `redis/counters.lua` is the twin of this file.

use smallvec::SmallVec;

use super::Local;
use super::rank::Mark;
use super::stripe::{Full, Id, Stripe};
use super::table::Locked;
use crate::algorithm::{self, LogFull, Reading};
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
    refunding: Option<&'a Reading>,
    /// Which of the call's locked stripes holds it.
    stripe: usize,
}

impl Local {
    /// [`Self::apply`] into a blank outcome, with a short way for a charge on one counter.
    #[inline(always)]
    pub fn apply_into(&self, op: Op, hits: &[Hit], now: Micros, outcome: &mut Outcome) -> Result<()> {
        let (Op::Take(_), [hit], [policy]) = (op, hits, hits[0].limit.policies()) else {
            *outcome = self.apply(op, hits, now)?;
            return Ok(());
        };
        let hash = self.hash(hit.key);
        let item = Item {
            id: Id::new(hash ^ policy.counter_hash),
            policy,
            cost: hit.cost,
            refunding: None,
            stripe: 0,
        };
        let stripe = self.lock(self.segment().counters().stripe_of(hash));
        let mut stripe = stripe.map_err(|trouble| self.report(trouble))?;
        let result = item.visit(&mut stripe, op, true, now);
        outcome.evicted = self.unlock([stripe]);
        match result {
            Ok((reading, admitted)) => {
                outcome.readings.push(reading);
                outcome.admitted = admitted;
            }
            Err(Full) => *outcome = self.refuse(op, hits, now)?,
        }
        Ok(())
    }

    /// A call that finds the table full is denied as unanswered, and a block fails.
    #[inline(never)]
    pub fn apply(&self, op: Op, hits: &[Hit], now: Micros) -> Result<Outcome> {
        let mut items: SmallVec<[Item; 4]> = SmallVec::new();
        let mut order: SmallVec<[usize; 4]> = SmallVec::new();
        for hit in hits {
            let hash = self.hash(hit.key);
            let stripe = self.segment().counters().stripe_of(hash);
            if let Err(place) = order.binary_search(&stripe) {
                order.insert(place, stripe);
            }
            for (index, policy) in hit.limit.policies().iter().enumerate() {
                let (id, refunding) = (Id::new(hash ^ policy.counter_hash), hit.refunding.get(index));
                items.push(Item { id, policy, cost: hit.cost, refunding, stripe });
            }
        }
        items.iter_mut().for_each(|item| item.stripe = order.partition_point(|&stripe| stripe < item.stripe));

        let mut stripes: SmallVec<[Locked; 4]> = SmallVec::new();
        for &stripe in &order {
            match self.lock(stripe) {
                Ok(locked) => stripes.push(locked),
                Err(trouble) => {
                    self.unlock(stripes);
                    return Err(self.report(trouble));
                }
            }
        }
        let result = run(op, &items, &mut stripes, now);
        let evicted = self.unlock(stripes);
        result.map_or_else(|Full| self.refuse(op, hits, now), |outcome| Ok(Outcome { evicted, ..outcome }))
    }

    #[cold]
    fn refuse(&self, op: Op, hits: &[Hit], now: Micros) -> Result<Outcome> {
        let full = self.warn_full();
        if let Op::Block(_) = op { Err(full) } else { Ok(Outcome::unanswered(hits, now, false)) }
    }
}

/// A charge checks every counter and then writes; any other change writes and then reads.
fn run(op: Op, items: &[Item], stripes: &mut [Locked], now: Micros) -> std::result::Result<Outcome, Full> {
    let mut outcome = Outcome { admitted: true, ..Outcome::default() };
    let is_question = op.is_question();
    if !is_question {
        for item in items.iter().filter(|item| !item.policy.follows) {
            item.visit_slowly(stripes, op, true, now)?;
        }
    }
    for item in items {
        let (item, op) = if is_question { (*item, op) } else { (Item { cost: 0, ..*item }, Op::Peek) };
        let (reading, fits) = item.visit_slowly(stripes, op, false, now)?;
        outcome.admitted &= fits;
        outcome.readings.push(reading);
    }
    if outcome.admitted && op.is_charge() {
        let leaders = items.iter().enumerate().filter(|(_, item)| !item.policy.follows);
        for (index, item) in leaders.clone() {
            let Ok((reading, _)) = item.visit_slowly(stripes, op, true, now) else {
                for (earlier, item) in leaders.take_while(|&(earlier, _)| earlier < index) {
                    let refunding = Some(&outcome.readings[earlier]);
                    Item { cost: -item.cost, refunding, ..*item }.visit_slowly(
                        stripes,
                        Op::Adjust,
                        true,
                        now,
                    )?;
                }
                return Err(Full);
            };
            outcome.readings[index] = reading;
        }
    }
    Ok(outcome)
}

type Visit = std::result::Result<(Reading, bool), Full>;

impl Item<'_> {
    /// The one copy of [`Self::visit`] that is not specialised for a lone charge.
    #[inline(never)]
    fn visit_slowly(&self, stripes: &mut [Locked], op: Op, write: bool, now: Micros) -> Visit {
        self.visit(&mut stripes[self.stripe], op, write, now)
    }

    /// Reads the counter and says whether the cost fits. Only with `write` does its usage change.
    #[inline(always)]
    fn visit(&self, stripe: &mut Stripe, op: Op, write: bool, now: Micros) -> Visit {
        let Self { id, policy, cost, refunding, .. } = *self;
        loop {
            let (place, mut slot) = stripe.load(id, now);
            let mut log = stripe.log(slot.span);
            let mut reading = algorithm::read(policy, &slot.state, &mut log, now, cost);
            let fits = reading.admits(policy, cost, op.max_wait());
            let amount = match op {
                Op::Take(_) | Op::Try(_) if write && fits => cost,
                Op::Adjust => cost,
                _ => 0,
            };
            let amount = algorithm::applicable(&slot.state, &reading, amount, refunding);
            if amount == 0 {
                let is_denial = !fits && op.is_question() && algorithm::can_ever_fit(policy, cost);
                if let (true, Some(place), usage @ 1..) = (is_denial, place, reading.usage(policy)) {
                    // A limit that has been tightened may need the usage for longer, or find it exhausted.
                    let ends =
                        if op.is_charge() { algorithm::ends(policy, &slot.state, &reading) } else { 0 };
                    stripe.raise(place, Mark::of(policy, usage, ends));
                }
                match op {
                    Op::Reset => stripe.remove(place),
                    Op::Block(span) => reading.blocked_until = self.block(stripe, now, span)?,
                    Op::Take(_) if is_denial && policy.penalty > 0 && !reading.is_blocked() => {
                        reading.blocked_until = self.block(stripe, now, policy.penalty)?;
                    }
                    _ => {}
                }
                return Ok((reading, fits));
            }
            if let Err(LogFull) =
                algorithm::change(policy, &mut slot.state, &mut log, &mut reading, amount, refunding)
            {
                let expired = usize::from(slot.span.len - log.span.len);
                stripe.grow(place.ok_or(Full)?, expired, now)?;
                continue;
            }
            slot.span = log.span;
            let ends = algorithm::ends(policy, &slot.state, &reading).max(reading.blocked_until);
            let used = if reading.is_blocked() { policy.capacity } else { reading.usage(policy) };
            let mut mark = Mark::of(policy, used, ends);
            if op == Op::Adjust && amount > 0 && reading.used > amount {
                // Adding usage under a looser limit must not make the counter easier to evict.
                mark = place.map_or(mark, |place| mark.or_more(stripe.mark(place)));
            }
            match ends > now {
                true => stripe.save(place, &slot, mark, now)?,
                false => stripe.remove(place),
            }
            return Ok((reading, fits));
        }
    }

    /// Leaves usage as it is stored, and never shortens a block. Returns when the block ends.
    #[cold]
    fn block(self, stripe: &mut Stripe, now: Micros, span: Micros) -> std::result::Result<Micros, Full> {
        let (until, (place, mut slot)) = (now + span, stripe.load(self.id, now));
        if span > 0 && until > slot.state.blocked_until {
            let expires = place.map_or(until, |place| until.max(stripe.mark(place).expires()));
            slot.state.blocked_until = until;
            stripe.save(place, &slot, Mark::pinned(expires, self.policy.period.max(span)), now)?;
        }
        Ok(slot.state.blocked_until)
    }
}
