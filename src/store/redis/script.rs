//! The Lua scripts, and the bytes that go to and come from them.

use once_cell::sync::Lazy;
use smallvec::SmallVec;

use super::client::Script;
use crate::algorithm::{Reading, can_ever_fit};
use crate::error::{Error, Result};
use crate::store::call::{Ask, Op, Outcome, PermitOp, counters};
use crate::time::{Clock, Micros};

pub static COUNTERS: Lazy<Script> = Lazy::new(|| Script::new(expand(include_str!("counters.lua")).leak()));
pub static PERMITS: Lazy<Script> = Lazy::new(|| Script::new(include_str!("permits.lua")));

const INCLUDES: [(&str, &str); 8] = [
    ("sliding.lua", include_str!("../../algorithm/sliding.lua")),
    ("fixed.lua", include_str!("../../algorithm/fixed.lua")),
    ("bucket.lua", include_str!("../../algorithm/bucket.lua")),
    ("approximate.lua", include_str!("../../algorithm/approximate.lua")),
    ("decide.lua", include_str!("../../algorithm/decide.lua")),
    ("divmod.lua", include_str!("../../algorithm/divmod.lua")),
    ("block.lua", include_str!("block.lua")),
    ("save.lua", include_str!("save.lua")),
];

/// Puts each included file in place, after any file that includes it.
fn expand(source: &str) -> String {
    INCLUDES
        .iter()
        .fold(source.into(), |source, (name, text)| source.replace(&format!("--#include {name}"), text))
}

/// What the counters' script is asked: any store's operation, or one that only Redis needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Plain(Op),
    /// A charge that may be given back, and until then earns other callers no penalty.
    Tentative {
        max_wait: Micros,
    },
    /// An adjustment that ends a tentative charge.
    Resolve,
    /// A charge of up to `wanted` more than the cost, after raising usage to `least`.
    Lease {
        wanted: i64,
        least: i64,
    },
}

pub type Bytes = SmallVec<[u8; 192]>;

const RULE_BYTES: u8 = 35;
const RARE_BYTES: u8 = 57;
const READING_BYTES: usize = 48;

/// Numbers travel as doubles, which Lua reads fastest and which hold them all exactly.
fn put<const N: usize>(bytes: &mut Bytes, numbers: [i64; N]) {
    bytes.extend_from_slice(numbers.map(|number| (number as f64).to_le_bytes()).as_flattened());
}

/// Zero tells a script to use the server's clock.
fn script_time(clock: &Clock) -> Result<Micros> {
    if let Clock::System = clock { Ok(0) } else { clock.now() }
}

pub fn counters_request(command: Command, asks: &[Ask], clock: &Clock) -> Result<Bytes> {
    const CHECK: u8 = 1;
    const WRITE: u8 = 2;
    const REPORT: u8 = 3;
    let size = counters(asks).count() as u8;
    let charge = [if size == 1 { WRITE } else { CHECK }, WRITE];
    let (code, [first_pass, last_pass], span) = match command {
        Command::Plain(Op::Take(max_wait)) => (1, charge, max_wait),
        Command::Tentative { max_wait } => (2, charge, max_wait),
        Command::Plain(Op::Try(max_wait)) => (3, charge, max_wait),
        Command::Lease { .. } => (4, charge, 0),
        Command::Plain(Op::Peek) => (5, [CHECK, CHECK], 0),
        Command::Plain(Op::Adjust) => (6, [WRITE, REPORT], 0),
        Command::Resolve => (7, [WRITE, REPORT], 0),
        Command::Plain(Op::Block(span)) => (8, [WRITE, REPORT], span),
        Command::Plain(Op::Reset) => (9, [REPORT, REPORT], 0),
    };
    let has_rare_fields = counters(asks)
        .any(|(_, ask, rule)| rule.penalty > 0 || rule.calendar.is_some() || !ask.refunding.is_empty());
    let stride = RULE_BYTES + if has_rare_fields { RARE_BYTES } else { 0 };

    let mut bytes = Bytes::from_slice(&[code, size, first_pass, last_pass, stride]);
    put(&mut bytes, [span, script_time(clock)?]);
    for ask in asks {
        for (index, rule) in ask.limit.rules().iter().enumerate() {
            bytes.extend_from_slice(&[
                rule.algorithm as u8,
                rule.follows.into(),
                can_ever_fit(rule, ask.cost).into(),
            ]);
            put(&mut bytes, [rule.count, rule.period, rule.capacity, ask.cost]);
            if has_rare_fields {
                let (charged_at, level) =
                    ask.refunding.get(index).map_or((0, 0), |charge| (charge.at, charge.level));
                put(&mut bytes, [rule.penalty, charged_at, level]);
                bytes.push(rule.calendar.is_some().into());
                let now = clock.now()?;
                put(&mut bytes, rule.calendar.as_ref().map_or([0; 4], |calendar| calendar.boundaries(now)));
            }
        }
    }
    if let Command::Lease { wanted, least } = command {
        put(&mut bytes, [wanted, least]);
    }
    Ok(bytes)
}

/// One group's answer.
pub struct Reply {
    pub outcome: Outcome,
    /// What the last counter was charged.
    pub granted: i64,
}

/// Reads the answers to `groups` groups of `size` counters.
pub fn counters_replies(bytes: &[u8], groups: usize, size: usize) -> Result<impl Iterator<Item = Reply>> {
    let is_whole_number = |field: &[u8; 8]| {
        let number = f64::from_le_bytes(*field);
        number.abs() <= (1u64 << 53) as f64 && number == number as i64 as f64
    };
    if bytes.len() != groups * size * READING_BYTES || !bytes.as_chunks().0.iter().all(is_whole_number) {
        return Err(unexpected());
    }
    Ok(bytes.chunks_exact(size * READING_BYTES).map(|group| {
        let mut reply = Reply { outcome: Outcome { admitted: true, ..Outcome::default() }, granted: 0 };
        for fields in group.as_chunks::<8>().0.as_chunks::<6>().0 {
            let [granted, now, at, blocked_until, used, extra] =
                fields.map(|field| f64::from_le_bytes(field) as i64);
            reply.outcome.admitted &= granted >= 0;
            reply.outcome.readings.push(Reading {
                now,
                at,
                blocked_until: blocked_until.max(0),
                used,
                extra,
            });
            reply.granted = granted;
        }
        reply
    }))
}

pub fn permits_request(op: PermitOp, permit: i64, clock: &Clock) -> Result<Bytes> {
    let (code, max, ttl) = match op {
        PermitOp::Acquire { max, ttl } => (1, max, ttl),
        PermitOp::Renew { ttl } => (2, 0, ttl),
        PermitOp::Release => (3, 0, 0),
    };
    let mut bytes = Bytes::from_slice(&[code]);
    put(&mut bytes, [script_time(clock)?, max, ttl]);
    bytes.extend_from_slice(&permit.to_le_bytes());
    Ok(bytes)
}

pub fn permits_reply(bytes: &[u8]) -> Result<bool> {
    match bytes {
        b"0" => Ok(false),
        b"1" => Ok(true),
        _ => Err(unexpected()),
    }
}

fn unexpected() -> Error {
    Error::Outage("Redis gave an answer that is not the script's".into())
}
