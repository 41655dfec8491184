//! Calls on keys that a Cluster keeps apart. Each slot decides for itself, and if one denies, the
//! others give back what they took.

use smallvec::SmallVec;

use super::Trip;
use crate::error::Result;
use crate::store::call::{Ask, Op, Outcome, counters};
use crate::store::redis::{Command, Request};

/// The asks of one slot, and where each stands in the call.
struct Group<'a> {
    slot: u16,
    asks: SmallVec<[Ask<'a>; 2]>,
    places: SmallVec<[usize; 2]>,
}

impl Trip<'_> {
    pub(super) fn take_across_slots(&mut self, op: Op, asks: &[Ask]) -> Result<Outcome> {
        let groups = self.groups(asks);
        let is_tentative =
            |group: &Group| groups.len() > 1 && counters(&group.asks).any(|(.., rule)| rule.penalty > 0);
        let command = |group| match is_tentative(group) {
            true => Command::Tentative { max_wait: op.max_wait() },
            false => Command::Plain(op),
        };
        let requests: Vec<Request> =
            groups.iter().map(|group| Request { command: command(group), asks: &group.asks }).collect();
        let answers = self.redis.send(&requests)?.into_iter().zip(&groups);
        let outcomes: Vec<Result<Outcome>> =
            answers.map(|(answer, group)| self.or_fall_back(answer, op, &group.asks)).collect();
        let admitted = outcomes.iter().all(|outcome| outcome.as_ref().is_ok_and(|outcome| outcome.admitted));

        let mut endings = Vec::new();
        for (group, outcome) in groups.iter().zip(&outcomes) {
            let Some(outcome) =
                outcome.as_ref().ok().filter(|outcome| outcome.admitted && outcome.unanswered == 0)
            else {
                continue;
            };
            let amount = |ask: &Ask| if admitted { 0 } else { -ask.cost };
            let corrections: Vec<Ask> =
                outcome.by_ask(&group.asks).map(|(ask, charge)| ask.corrected(amount(ask), charge)).collect();
            match (outcome.local != 0, is_tentative(group), admitted) {
                (true, _, false) => _ = self.local.apply(Op::Adjust, &corrections, self.clock.now()?),
                (false, true, _) => endings.push((Command::Resolve, corrections)),
                (false, false, false) => endings.push((Command::Plain(Op::Adjust), corrections)),
                _ => {}
            }
        }
        self.finish(endings)?;
        Ok(merge(asks.len(), &groups, outcomes.into_iter().collect::<Result<_>>()?, admitted))
    }

    /// Corrects charges that Redis took. There is no fallback: no other store has them.
    pub fn correct(&mut self, asks: &[Ask]) -> Result<()> {
        let groups = self.groups(asks);
        let request = |group| Request { command: Command::Plain(Op::Adjust), asks: group };
        let requests: SmallVec<[Request; 2]> = groups.iter().map(|group| request(&group.asks[..])).collect();
        let answers = self.redis.send(&requests)?;
        self.drop_shortcuts(asks);
        answers
            .into_iter()
            .zip(&groups)
            .try_for_each(|(answer, group)| self.remember(Op::Adjust, &group.asks, &answer?))
    }

    /// A give-back that fails leaves a charge, which can only deny.
    fn finish(&mut self, endings: Vec<(Command, Vec<Ask>)>) -> Result<()> {
        if endings.is_empty() {
            return Ok(());
        }
        let requests: Vec<Request> =
            endings.iter().map(|(command, asks)| Request { command: *command, asks }).collect();
        self.redis.deadline.grace();
        self.redis.send(&requests).map(drop)
    }

    fn groups<'a>(&self, asks: &[Ask<'a>]) -> SmallVec<[Group<'a>; 1]> {
        let mut groups: SmallVec<[Group; 1]> = SmallVec::new();
        for (place, ask) in asks.iter().enumerate() {
            let slot = self.redis.slot(ask.key);
            let index = groups.iter().position(|group| group.slot == slot).unwrap_or_else(|| {
                groups.push(Group { slot, asks: SmallVec::new(), places: SmallVec::new() });
                groups.len() - 1
            });
            groups[index].asks.push(*ask);
            groups[index].places.push(place);
        }
        groups
    }
}

/// One outcome in the call's own order, without the charges that were given back.
fn merge(asks: usize, groups: &[Group], outcomes: Vec<Outcome>, admitted: bool) -> Outcome {
    let mut merged = Outcome { admitted, ..Outcome::default() };
    let mut readings = vec![Vec::new(); asks];
    for (group, outcome) in groups.iter().zip(&outcomes) {
        let was_given_back = !admitted && outcome.admitted && outcome.unanswered == 0;
        merged.evicted |= outcome.evicted;
        for ((ask, own), &place) in outcome.by_ask(&group.asks).zip(&group.places) {
            merged.local |= u32::from(outcome.local != 0) << place;
            merged.unanswered |= u32::from(outcome.unanswered != 0) << place;
            readings[place] = own.to_vec();
            for (reading, rule) in readings[place].iter_mut().zip(ask.limit.rules()) {
                reading.used -= if was_given_back && !rule.follows { ask.cost } else { 0 };
            }
        }
    }
    merged.readings = readings.concat().into();
    merged
}
