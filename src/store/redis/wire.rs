//! The bytes that go to the scripts and come from them. `lua/request.lua` reads the first, and
//! `lua/counter.lua` makes the second. Numbers travel as doubles, which hold them all exactly.

use smallvec::SmallVec;

use super::script::{self, Driver};
use crate::algorithm::{Algorithm, Counter, Entry, Log, MAX_USAGE, Numbers, Reading, State};
use crate::decision::{Hit, LineOp, Op, Outcome, PermitOp, counters};
use crate::limit::Policy;
use crate::time::Micros;

/// The first byte of a stored value, and of the two kinds of record that wrap one.
const STORED: u8 = 1;
const DID_NOT_FIT: u8 = 0;
const FITTED: u8 = 2;

/// What the scripts are asked: any store's operation, or one that only Redis needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Plain(Op),
    /// A charge that may be given back, and until then earns other callers no penalty.
    Tentative(Op),
    /// An adjustment that gives back a charge. Running late does it no harm.
    Refund,
    /// A refund, perhaps of nothing, that ends a tentative charge.
    Resolve,
    /// A charge of up to `wanted` more than the cost, after raising a bucket to `margin`.
    Lease {
        wanted: i64,
        margin: i64,
    },
}

impl Command {
    pub fn op(self) -> Op {
        match self {
            Self::Plain(op) | Self::Tentative(op) => op,
            Self::Refund | Self::Resolve => Op::Adjust,
            Self::Lease { .. } => Op::CONSUME,
        }
    }

    pub fn has_deadline(self) -> bool {
        !matches!(self, Self::Refund | Self::Resolve | Self::Plain(Op::Peek))
    }

    pub fn driver(self, hits: &[Hit]) -> &'static Driver {
        match self {
            Self::Lease { .. } => &script::LEASE,
            _ if !self.op().is_charge() => &script::CHANGE,
            _ if counters(hits).any(|(_, policy)| policy.penalty > 0) => &script::CONSUME_WITH_PENALTIES,
            _ if matches!(hits, [hit] if hit.limit.policies().len() == 1) => &script::CONSUME,
            _ => &script::CONSUME_ALL,
        }
    }
}

/// A script's times, by Redis's clock.
#[derive(Clone, Copy)]
pub struct Timing {
    /// What the host takes the time to be.
    pub now: Micros,
    /// Whether the script is to take that time too, in place of the server's.
    pub is_simulated: bool,
    /// A script that starts after this changes nothing.
    pub deadline: Micros,
}

impl Timing {
    pub fn without_deadline(self) -> Self {
        Self { deadline: 1 << 53, ..self }
    }

    fn test_time(self) -> Micros {
        if self.is_simulated { self.now } else { 0 }
    }
}

/// Arguments of scripts, end to end.
pub struct Arguments {
    bytes: Vec<u8>,
    ends: SmallVec<[usize; 4]>,
}

impl Default for Arguments {
    fn default() -> Self {
        Self { bytes: Vec::with_capacity(256), ends: SmallVec::new() }
    }
}

impl Arguments {
    pub fn extend(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Ends one argument.
    pub fn close(&mut self) {
        self.ends.push(self.bytes.len());
    }

    pub fn list(&self) -> SmallVec<[&[u8]; 4]> {
        let mut start = 0;
        self.ends.iter().map(|&end| &self.bytes[std::mem::replace(&mut start, end)..end]).collect()
    }

    pub fn numbers<const N: usize>(&mut self, numbers: [i64; N]) {
        self.extend(numbers.map(|number| (number as f64).to_le_bytes()).as_flattened());
    }

    fn option(&mut self, name: &str, number: i64) {
        self.extend(name.as_bytes());
        self.extend(&[0, false.into()]);
        self.numbers([number]);
    }

    fn option_if(&mut self, is_set: bool, name: &str, number: i64) {
        if is_set {
            self.option(name, number);
        }
    }

    fn list_option(&mut self, name: &str, numbers: [i64; 4]) {
        self.extend(name.as_bytes());
        self.extend(&[0, true.into()]);
        self.numbers(numbers);
    }

    /// One argument for each policy of the hit.
    pub fn push_policies(&mut self, command: Command, hit: &Hit, timing: Timing) {
        let op = command.op();
        for (index, policy) in hit.limit.policies().iter().enumerate() {
            let cost = op.cost_in_question(hit);
            self.numbers([timing.test_time(), timing.deadline]);
            self.extend(&[policy.algorithm.letter() as u8]);
            self.numbers([cost, policy.room(cost), policy.count, policy.period, policy.capacity]);
            if let Some(calendar) = &policy.calendar {
                self.list_option("calendar", calendar.boundaries(timing.now));
            }
            match op {
                Op::Consume { .. } | Op::Book { .. } => {
                    let may_wait = policy.drains() && policy.can_ever_fit(cost);
                    if let Op::Consume { max_wait: max_wait @ 1.., .. } = op {
                        self.option_if(may_wait, "max_wait", max_wait);
                    }
                    self.option_if(op.turn() > 0, "turn", op.turn());
                    self.option_if(op.turn() > 0 && may_wait, "latest_turn", op.turn());
                    self.option_if(op.penalizes() && policy.penalty > 0, "penalty", policy.penalty);
                    self.option_if(policy.follows, "follows", 1);
                }
                _ if policy.follows => {}
                Op::Peek => {}
                Op::Adjust => self.option("amount", hit.cost),
                Op::Block(span) => self.option("block_for", span),
                Op::Reset => self.option("reset", 1),
            }
            if let Some(charge) = hit.charge.get(index).filter(|_| hit.cost < 0) {
                self.option("charged_at", charge.at);
                let Numbers([first, second, third]) = charge.meter;
                self.list_option("charge", [first, second, third, 0]);
            }
            match command {
                Command::Plain(_) | Command::Refund => {}
                Command::Tentative(_) => self.option("tentative", 1),
                Command::Resolve => self.option_if(!policy.follows, "resolve", 1),
                Command::Lease { wanted, margin } => {
                    self.option("wanted", wanted);
                    self.option("margin", margin);
                }
            }
            self.close();
        }
    }

    pub fn push_permit(&mut self, op: PermitOp, id: i64, timing: Timing) {
        let (verb, max, ttl) = match op {
            PermitOp::Acquire { max, ttl } => (b'a', max, ttl),
            PermitOp::Renew { ttl } => (b'n', 0, ttl),
            PermitOp::Release => (b'r', 0, 0),
        };
        self.extend(&[verb]);
        self.numbers([timing.test_time(), timing.deadline, max, ttl]);
        self.extend(&id.to_le_bytes());
        self.close();
    }

    pub fn push_place(&mut self, op: LineOp, timing: Timing) {
        self.numbers([timing.test_time(), op.ticket, op.ttl]);
        self.close();
    }
}

/// The answer to a command.
pub struct Reply {
    pub outcome: Outcome,
    /// The units that a lease took beyond the cost.
    pub ahead: i64,
}

/// None if it is not what the command's script would send.
pub fn reply(command: Command, hits: &[Hit], mut bytes: &[u8]) -> Option<Reply> {
    let outcome = outcome(hits, &mut bytes)?;
    let [ahead] = if let Command::Lease { .. } = command { numbers(&mut bytes)? } else { [0] };
    bytes.is_empty().then_some(Reply { outcome, ahead })
}

/// When the script ran, which follows the first byte of every record and of a permit's reply.
pub fn time_of(reply: &[u8]) -> Option<Micros> {
    numbers(&mut reply.get(1..)?).map(|[time]| time)
}

/// A sliding window's state and entries, from the whole of its value.
pub fn log(bytes: &[u8]) -> Option<(State, Vec<Entry>)> {
    let (start, slots) = bytes.split_at_checked(71)?;
    let ((state, _), index) =
        (value(start)?, |at: usize| usize::from(u16::from_le_bytes([start[at], start[at + 1]])));
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |number, &byte| number << 8 | i64::from(byte));
    let entries = slots.get(12 * index(49)..12 * index(51))?.chunks(12).map(|entry| Entry {
        time: state.stamp - ((state.stamp - number(&entry[..6])) & MAX_USAGE),
        value: number(&entry[6..]),
    });
    Some((state, entries.collect()))
}

/// Takes a record for each counter of the hits.
pub fn outcome(hits: &[Hit], bytes: &mut &[u8]) -> Option<Outcome> {
    let mut outcome = Outcome { admitted: true, ..Outcome::default() };
    for (_, policy) in counters(hits) {
        let (fitted, reading) = record(policy, bytes)?;
        outcome.admitted &= fitted;
        outcome.readings.push(reading);
    }
    Some(outcome)
}

/// A record is the value that a charge has just written, or else wraps the value with what the script found.
fn record(policy: &Policy, bytes: &mut &[u8]) -> Option<(bool, Reading)> {
    let (found, size) = match *bytes.first()? {
        STORED => (None, if policy.algorithm == Algorithm::Sliding { 71 } else { 49 }),
        DID_NOT_FIT | FITTED => {
            (Some((*bytes.split_off_first()? == FITTED, numbers(bytes)?)), *bytes.split_off_first()?)
        }
        _ => return None,
    };
    let (state, mut oldest) = value(bytes.split_off(..size.into())?)?;
    let (fitted, [now, usage, awaited]) = found.unwrap_or((true, [state.stamp, 0, 0]));
    if awaited != 0 {
        // This one entry stands for all of a sliding window's that were left in Redis.
        oldest = Some(Entry { time: awaited, value: state.numbers.0[0] - usage });
    }
    let log = Log { live: 0..oldest.iter().len(), room: oldest.as_mut_slice() };
    Some((fitted, Counter { state, log }.read(policy, now, 0)))
}

/// Reads the start of a stored value, as docs/stored-formats.md describes it, with a log's oldest entry.
fn value(mut bytes: &[u8]) -> Option<(State, Option<Entry>)> {
    if bytes.split_off_first().is_none() {
        return Some((State::default(), None));
    }
    let [stamp, block, opened, first, second, _expires] = numbers(&mut bytes)?;
    let (third, oldest) = match bytes.len() {
        0 => (0, None),
        8 => (numbers::<1>(&mut bytes)?[0], None),
        22 => (0, Some(numbers(&mut &bytes[6..]).map(|[time, value]| Entry { time, value })?)),
        _ => return None,
    };
    let state =
        State { stamp, blocked_until: block.max(0), opened, numbers: Numbers([first, second, third]) };
    (stamp | first | second | third >= 0).then_some((state, oldest))
}

pub fn numbers<const N: usize>(bytes: &mut &[u8]) -> Option<[i64; N]> {
    let (doubles, _) = bytes.split_off(..8 * N)?.as_chunks();
    let doubles: [f64; N] = std::array::from_fn(|index| f64::from_le_bytes(doubles[index]));
    doubles
        .iter()
        .all(|number| number.abs() <= (1u64 << 53) as f64)
        .then(|| doubles.map(|number| number as i64))
}
