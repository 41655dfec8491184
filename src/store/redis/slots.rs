//! Calls on keys that a Cluster or a proxy keeps apart. Each slot decides for itself, and if one denies, the
//! others give back what they took.

use smallvec::SmallVec;

use super::fallback::Fallback;
use super::session::{Request, Session};
use super::wire::Command;
use crate::decision::{Hit, Op, Outcome, Source, counters};
use crate::error::Result;

/// The hits of one slot, and where each stands in the call.
struct Group<'a> {
    id: u64,
    hits: SmallVec<[Hit<'a>; 2]>,
    places: SmallVec<[usize; 2]>,
}

pub fn consume(session: &mut Session, fallback: &Fallback, op: Op, hits: &[Hit]) -> Result<Outcome> {
    let groups = groups(session, hits);
    let is_tentative =
        |group: &Group| groups.len() > 1 && counters(&group.hits).any(|(_, policy)| policy.penalty > 0);
    let command = |group| if is_tentative(group) { Command::Tentative(op) } else { Command::Plain(op) };
    let requests: Vec<Request> = groups.iter().map(|group| (command(group), &group.hits[..])).collect();
    let answers = fallback.send(session, &requests).into_iter().zip(&groups);
    let outcomes: Vec<Result<Outcome>> = answers
        .map(|(answer, group)| {
            answer
                .map(|reply| reply.outcome)
                .or_else(|error| fallback.stand_in(session, error, op, &group.hits))
        })
        .collect();
    let admitted = outcomes.iter().all(|outcome| outcome.as_ref().is_ok_and(|outcome| outcome.admitted));

    // A give-back that fails leaves a charge, which can only deny.
    let mut endings = Vec::new();
    for (group, outcome) in groups.iter().zip(&outcomes) {
        let Some(outcome) = outcome.as_ref().ok().filter(|outcome| outcome.admitted) else { continue };
        let corrections = outcome
            .by_hit(&group.hits)
            .map(|(hit, charge)| hit.corrected(if admitted { 0 } else { -hit.cost }, charge));
        let corrections: Vec<Hit> = corrections.collect();
        match outcome.source(0) {
            Source::Store if is_tentative(group) => endings.push((Command::Resolve, corrections)),
            Source::Store if !admitted => endings.push((Command::Refund, corrections)),
            Source::Fallback if !admitted => _ = fallback.settle(session, &corrections),
            _ => {}
        }
    }
    if !endings.is_empty() {
        session.deadline.grace();
        fallback
            .send(session, &endings.iter().map(|(command, hits)| (*command, &hits[..])).collect::<Vec<_>>());
    }
    Ok(merge(hits.len(), &groups, outcomes.into_iter().collect::<Result<_>>()?, admitted))
}

/// Corrects charges that Redis took.
pub fn settle(session: &mut Session, fallback: &Fallback, corrections: &[Hit]) -> Result<()> {
    session.survey(corrections);
    let (refunds, excesses): (Vec<Hit>, Vec<Hit>) = corrections.iter().partition(|hit| hit.cost < 0);
    let (refunds, excesses) = (groups(session, &refunds), groups(session, &excesses));
    let refunds = refunds.iter().map(|group| (Command::Refund, &group.hits[..]));
    let requests: Vec<Request> =
        refunds.chain(excesses.iter().map(|group| (Command::Plain(Op::Adjust), &group.hits[..]))).collect();
    let answers = fallback.send(session, &requests).into_iter().zip(&requests);
    let results = answers
        .map(|(answer, (_, hits))| answer.map(drop).or_else(|error| fallback.correct(session, error, hits)));
    results.fold(Ok(()), Result::and)
}

fn groups<'a>(session: &Session, hits: &[Hit<'a>]) -> SmallVec<[Group<'a>; 1]> {
    let mut groups: SmallVec<[Group; 1]> = SmallVec::new();
    for (place, hit) in hits.iter().enumerate() {
        let id = session.group(hit.key);
        let index = groups.iter().position(|group| group.id == id).unwrap_or_else(|| {
            groups.push(Group { id, hits: SmallVec::new(), places: SmallVec::new() });
            groups.len() - 1
        });
        groups[index].hits.push(*hit);
        groups[index].places.push(place);
    }
    groups
}

/// One outcome in the call's own order, without the charges that were given back.
fn merge(hits: usize, groups: &[Group], outcomes: Vec<Outcome>, admitted: bool) -> Outcome {
    let mut merged = Outcome { admitted, ..Outcome::default() };
    let mut readings = vec![Vec::new(); hits];
    for (group, outcome) in groups.iter().zip(&outcomes) {
        let was_given_back = !admitted && outcome.admitted && outcome.unanswered == 0;
        for ((hit, own), &place) in outcome.by_hit(&group.hits).zip(&group.places) {
            merged.fallback |= u32::from(outcome.fallback != 0) << place;
            merged.unanswered |= u32::from(outcome.unanswered != 0) << place;
            readings[place] = own.to_vec();
            for (reading, policy) in readings[place].iter_mut().zip(hit.limit.policies()) {
                *reading = reading.with_more(if was_given_back && !policy.follows { -hit.cost } else { 0 });
            }
        }
    }
    merged.readings = readings.concat().into();
    merged
}
