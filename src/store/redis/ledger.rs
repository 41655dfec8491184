//! The host's debts from an outage, and paying them in. Each is paid once, however often it is sent.

use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::client::Call;
use super::debt::{Debt, InFlight};
use super::keys::push_name;
use super::script;
use super::session::Session;
use super::wire::{Arguments, Command};
use crate::algorithm::Algorithm;
use crate::decision::{Hit, Op};
use crate::error::{Error, Result};
use crate::limit::{Limit, Policy};
use crate::store::host::Event;
use crate::store::shm::Namespace;
use crate::store::shm::records::{self, Record, Shelf};
use crate::time::{Clock, MILLISECOND, Micros, uptime};

/// One call spends about this long on other keys' debts.
const PAYING_TIME: Micros = 4 * MILLISECOND;
/// After a payment fails, as on a shard that is still out, no call pays others' debts for this long.
const PAUSE: Micros = 100 * MILLISECOND;
const DEBTS_PER_TRIP: usize = 128;
/// Paying into a sliding window rewrites its log. One trip rewrites about this many entries at most.
const ENTRIES_PER_TRIP: i64 = 8000;

pub struct Ledger<'a> {
    memory: &'a Namespace,
    prefix: &'a [u8],
}

impl<'a> Ledger<'a> {
    pub fn of(session: &Session<'a>) -> Self {
        Self { memory: &session.context.memory, prefix: session.prefix }
    }

    pub fn is_empty(&self) -> bool {
        records::is_empty(self.memory, Shelf::Debts)
    }

    pub fn owes(&self, key: &[u8], policy: &Policy, now: Micros) -> bool {
        !self.is_empty() && self.get(self.id(key, policy), now).is_some()
    }

    /// Changes the counter's debt, which starts afresh if it has none or it has ended. With no room for it
    /// the hit still stands, and that counts as an eviction.
    pub fn edit(&self, key: &[u8], policy: &Policy, now: Micros, edit: impl FnOnce(&mut Debt)) {
        let saved = self.replace(self.id(key, policy), now, |debt| {
            let debt = debt.get_or_insert_default();
            if debt.ends <= now {
                let mut name = Arguments::default();
                push_name(&mut name, self.prefix, key, &policy.counter);
                let id = Clock::System.now().unwrap_or(now).max(debt.id + 1);
                *debt = Debt {
                    name: name.list()[0].into(),
                    id,
                    blocked_until: debt.blocked_until,
                    ..Debt::default()
                };
            }
            debt.policy = policy.to_string();
            edit(debt);
        });
        self.memory.segment().stats().count(Event::Eviction, saved.is_err().into());
    }

    /// Pays the debts on these hits' counters, which must come before Redis is asked about them. Gives the
    /// keys whose debts still stand, each with the reason.
    pub fn pay_own<'h>(
        &self,
        session: &mut Session,
        hits: impl Iterator<Item = &'h Hit<'h>>,
    ) -> Vec<(&'h [u8], Error)> {
        let (false, Ok(timing)) = (self.is_empty(), session.timing()) else { return Vec::new() };
        let leaders = hits.flat_map(|hit| {
            hit.limit
                .policies()
                .iter()
                .filter(|policy| !policy.follows)
                .map(|policy| (hit.key, self.id(hit.key, policy)))
        });
        let (keys, debts): (Vec<_>, Vec<_>) =
            leaders.filter_map(|(key, id)| Some((key, self.payment(id, timing.now)?))).unzip();
        keys.into_iter()
            .zip(self.pay(session, &debts))
            .filter_map(|(key, paid)| Some((key, paid.err()?)))
            .collect()
    }

    /// Pays some of the other debts, if the call has time to spare and no other is doing so.
    pub fn pay_some(&self, session: &mut Session) -> Result<()> {
        let (clock, paying_until) = (session.context.clock, self.memory.segment().paying_until());
        if self.is_empty()
            || session.deadline.time_left().is_some_and(|left| left < self.memory.timeout * 3 / 4)
        {
            return Ok(());
        }
        let (started, now) = (uptime(), clock.now()?);
        let claim = |until: Micros| (!(1..=PAUSE).contains(&(until - now))).then_some(now + PAUSE);
        if paying_until.fetch_update(Relaxed, Relaxed, claim).is_err() {
            return Ok(());
        }
        while !self.is_empty() && uptime() - started < PAYING_TIME.min(self.memory.timeout / 4) {
            let (now, mut entries) = (session.timing()?.now, 0);
            let ids = records::scan(self.memory, Shelf::Debts, now, DEBTS_PER_TRIP);
            let debts = ids.into_iter().filter_map(|id| self.payment(id, now)).take_while(
                |Payment { limit, .. }| {
                    let (policy, has_room) = (&limit.policies()[0], entries < ENTRIES_PER_TRIP);
                    entries +=
                        if policy.algorithm == Algorithm::Sliding { policy.capacity.min(1000) } else { 0 };
                    has_room
                },
            );
            let debts: Vec<Payment> = debts.collect();
            if !debts.is_empty() && self.pay(session, &debts).iter().all(Result::is_err) {
                // The claim stands, as the pause.
                return Ok(());
            }
        }
        paying_until.store(0, Relaxed);
        Ok(())
    }

    fn pay(&self, session: &mut Session, payments: &[Payment]) -> Vec<Result<()>> {
        let (false, Ok(timing)) = (payments.is_empty(), session.timing()) else { return Vec::new() };
        let receipt = format!(":paid:{:016x}", self.memory.segment().hash(b"host") as u64);
        let (mut names, mut arguments) = (Arguments::default(), Arguments::default());
        for Payment { debt, limit, .. } in payments {
            for suffix in ["", &receipt] {
                names.extend(&debt.name);
                names.extend(suffix.as_bytes());
                names.close();
            }
            arguments.push_policies(
                Command::Plain(Op::Peek),
                &Hit::new(b"", limit, 0),
                timing.without_deadline(),
            );
            let InFlight { units, sent, given_up } = debt.in_flight;
            arguments.numbers([debt.id, debt.ends, debt.empty_at, debt.blocked_until, units, sent, given_up]);
            arguments.close();
            for series in [&debt.hits, &debt.credits] {
                arguments.numbers([series.settled]);
                series.entries.iter().for_each(|&(time, total)| arguments.numbers([time, total]));
                arguments.close();
            }
        }
        let (names, arguments) = (names.list(), arguments.list());
        let calls = payments.iter().zip(names.chunks(2).zip(arguments.chunks(4))).map(
            |(payment, (keys, arguments))| {
                let script = script::PAY.script([payment.limit.policies()[0].algorithm].into_iter());
                Call { script, slot: session.client.slot(keys[0]), keys, arguments }
            },
        );
        let answers = session.run(&calls.collect::<SmallVec<[Call; 1]>>());
        let note_paid = |Payment { id, debt: sent, .. }: &Payment| {
            self.replace(*id, timing.now, |debt| {
                _ = debt.take_if(|debt| debt.id == sent.id && debt.settle(sent))
            })
        };
        answers
            .into_iter()
            .zip(payments)
            .map(|(answer, payment)| answer.and_then(|_| note_paid(payment)))
            .collect()
    }

    fn payment(&self, id: u128, now: Micros) -> Option<Payment> {
        let debt = self.get(id, now)?;
        let limit = Limit::parse(debt.policy.as_bytes()).ok()?;
        Some(Payment { id, debt, limit })
    }

    fn id(&self, key: &[u8], policy: &Policy) -> u128 {
        self.memory.hash(key) ^ policy.counter_hash
    }

    fn get(&self, id: u128, now: Micros) -> Option<Debt> {
        records::edit(self.memory, Shelf::Debts, id, now, |record| postcard::from_bytes(&record.bytes).ok())
            .ok()?
    }

    fn replace<R>(&self, id: u128, now: Micros, edit: impl FnOnce(&mut Option<Debt>) -> R) -> Result<R> {
        records::edit(self.memory, Shelf::Debts, id, now, |record| {
            let mut debt = postcard::from_bytes(&record.bytes).ok();
            let result = edit(&mut debt);
            *record = debt.map_or_else(Record::default, |debt| Record {
                bytes: postcard::to_allocvec(&debt).expect("a debt is plain data"),
                expires: debt.ends.max(debt.blocked_until),
            });
            result
        })
    }
}

struct Payment {
    id: u128,
    debt: Debt,
    limit: Limit,
}
