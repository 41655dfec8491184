//! Calls on keys that a Cluster keeps apart. Each slot decides for itself, and if one denies, the
//! others give back what they took.

use smallvec::SmallVec;

use super::Trip;
use crate::decision::{Hit, Op, Outcome, counters};
use crate::error::Result;
use crate::store::redis::{Command, Request};

/// The hits of one slot, and where each stands in the call.
struct Group<'a> {
    slot: u16,
    hits: SmallVec<[Hit<'a>; 2]>,
    places: SmallVec<[usize; 2]>,
}

impl Trip<'_> {
    pub(super) fn take_across_slots(&mut self, op: Op, hits: &[Hit]) -> Result<Outcome> {
        let groups = self.groups(hits);
        let is_tentative =
            |group: &Group| groups.len() > 1 && counters(&group.hits).any(|(.., policy)| policy.penalty > 0);
        let command = |group| match is_tentative(group) {
            true => Command::Tentative { max_wait: op.max_wait() },
            false => Command::Plain(op),
        };
        let requests: Vec<Request> =
            groups.iter().map(|group| Request { command: command(group), hits: &group.hits }).collect();
        let answers = self.redis.send(&requests)?.into_iter().zip(&groups);
        let outcomes: Vec<Result<Outcome>> =
            answers.map(|(answer, group)| self.or_fall_back(answer, op, &group.hits)).collect();
        let admitted = outcomes.iter().all(|outcome| outcome.as_ref().is_ok_and(|outcome| outcome.admitted));

        let mut endings = Vec::new();
        for (group, outcome) in groups.iter().zip(&outcomes) {
            let Some(outcome) =
                outcome.as_ref().ok().filter(|outcome| outcome.admitted && outcome.unanswered == 0)
            else {
                continue;
            };
            let amount = |hit: &Hit| if admitted { 0 } else { -hit.cost };
            let corrections: Vec<Hit> =
                outcome.by_hit(&group.hits).map(|(hit, charge)| hit.corrected(amount(hit), charge)).collect();
            match (outcome.local != 0, is_tentative(group), admitted) {
                (true, _, false) => _ = self.local.apply(Op::Adjust, &corrections, self.clock.now()?),
                (false, true, _) => endings.push((Command::Resolve, corrections)),
                (false, false, false) => endings.push((Command::Plain(Op::Adjust), corrections)),
                _ => {}
            }
        }
        self.finish(endings)?;
        Ok(merge(hits.len(), &groups, outcomes.into_iter().collect::<Result<_>>()?, admitted))
    }

    /// Corrects charges that Redis took. There is no fallback: no other store has them.
    pub fn correct(&mut self, hits: &[Hit]) -> Result<()> {
        let groups = self.groups(hits);
        let request = |group| Request { command: Command::Plain(Op::Adjust), hits: group };
        let requests: SmallVec<[Request; 2]> = groups.iter().map(|group| request(&group.hits[..])).collect();
        let answers = self.redis.send(&requests)?;
        self.drop_shortcuts(hits);
        answers
            .into_iter()
            .zip(&groups)
            .try_for_each(|(answer, group)| self.remember(Op::Adjust, &group.hits, &answer?))
    }

    /// A give-back that fails leaves a charge, which can only deny.
    fn finish(&mut self, endings: Vec<(Command, Vec<Hit>)>) -> Result<()> {
        if endings.is_empty() {
            return Ok(());
        }
        let requests: Vec<Request> =
            endings.iter().map(|(command, hits)| Request { command: *command, hits }).collect();
        self.redis.deadline.grace();
        self.redis.send(&requests).map(drop)
    }

    fn groups<'a>(&self, hits: &[Hit<'a>]) -> SmallVec<[Group<'a>; 1]> {
        let mut groups: SmallVec<[Group; 1]> = SmallVec::new();
        for (place, hit) in hits.iter().enumerate() {
            let slot = self.redis.slot(hit.key);
            let index = groups.iter().position(|group| group.slot == slot).unwrap_or_else(|| {
                groups.push(Group { slot, hits: SmallVec::new(), places: SmallVec::new() });
                groups.len() - 1
            });
            groups[index].hits.push(*hit);
            groups[index].places.push(place);
        }
        groups
    }
}

/// One outcome in the call's own order, without the charges that were given back.
fn merge(hits: usize, groups: &[Group], outcomes: Vec<Outcome>, admitted: bool) -> Outcome {
    let mut merged = Outcome { admitted, ..Outcome::default() };
    let mut readings = vec![Vec::new(); hits];
    for (group, outcome) in groups.iter().zip(&outcomes) {
        let was_given_back = !admitted && outcome.admitted && outcome.unanswered == 0;
        merged.evicted |= outcome.evicted;
        for ((hit, own), &place) in outcome.by_hit(&group.hits).zip(&group.places) {
            merged.local |= u32::from(outcome.local != 0) << place;
            merged.unanswered |= u32::from(outcome.unanswered != 0) << place;
            readings[place] = own.to_vec();
            for (reading, policy) in readings[place].iter_mut().zip(hit.limit.policies()) {
                reading.used -= if was_given_back && !policy.follows { hit.cost } else { 0 };
            }
        }
    }
    merged.readings = readings.concat().into();
    merged
}
