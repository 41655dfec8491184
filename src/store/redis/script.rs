//! The Lua scripts, and the bytes that go to and come from them.

use std::collections::HashMap;

use once_cell::sync::Lazy;
use smallvec::SmallVec;

use super::client::Script;
use crate::algorithm::{MAX_GIVEN_BACK, MAX_LIFETIME, MAX_USAGE, Reading, can_ever_fit};
use crate::decision::{Hit, Op, Outcome, PermitOp, counters};
use crate::error::{Error, RedisOutage, Result};
use crate::limit::Algorithm;
use crate::time::{Clock, Micros};

pub static COUNTERS: Lazy<Script> = Lazy::new(|| Script::new(expand(include_str!("counters.lua")).leak()));
pub static PERMITS: Lazy<Script> = Lazy::new(|| Script::new(include_str!("permits.lua")));

/// Each comes after any file that includes it.
const INCLUDES: [(&str, &str); 10] = [
    ("sliding.lua", include_str!("../../algorithm/sliding.lua")),
    ("sliding_search.lua", include_str!("../../algorithm/sliding_search.lua")),
    ("sliding_refund.lua", include_str!("../../algorithm/sliding_refund.lua")),
    ("fixed.lua", include_str!("../../algorithm/fixed.lua")),
    ("bucket.lua", include_str!("../../algorithm/bucket.lua")),
    ("approximate.lua", include_str!("../../algorithm/approximate.lua")),
    ("decide.lua", include_str!("../../algorithm/decide.lua")),
    ("divmod.lua", include_str!("../../algorithm/divmod.lua")),
    ("block.lua", include_str!("block.lua")),
    ("save.lua", include_str!("save.lua")),
];

/// Operations. Those up to `Lease` charge, and the first two of them punish.
enum Code {
    Take = 1,
    Tentative,
    Try,
    Lease,
    Peek,
    Adjust,
    Resolve,
    Block,
    Reset,
}

/// The script goes over a group's counters up to twice.
#[derive(Clone, Copy)]
enum Pass {
    Check = 1,
    Write,
    Report,
}

/// A stored header, and each record of a reply: a tag and six doubles.
const RECORD_BYTES: usize = 49;
const RULE_BYTES: u8 = 35;
const RARE_BYTES: u8 = 73;
/// Tags of a reply's records, beside a stored header's 1.
const FULL: u8 = 0;
const FITS: u8 = 2;

/// Puts the included files and the constants in place, and drops what Redis need not be sent.
fn expand(source: &str) -> String {
    let numbers = [
        ("TAKE", Code::Take as i64),
        ("TENTATIVE", Code::Tentative as i64),
        ("LEASE", Code::Lease as i64),
        ("ADJUST", Code::Adjust as i64),
        ("RESOLVE", Code::Resolve as i64),
        ("BLOCK", Code::Block as i64),
        ("RESET", Code::Reset as i64),
        ("CHECK", Pass::Check as i64),
        ("WRITE", Pass::Write as i64),
        ("REPORT", Pass::Report as i64),
        ("SLIDING", Algorithm::Sliding as i64),
        ("FIXED", Algorithm::Fixed as i64),
        ("UNALIGNED", Algorithm::Unaligned as i64),
        ("BUCKET", Algorithm::Bucket as i64),
        ("QUEUE", Algorithm::Queue as i64),
        ("MAX_USAGE", MAX_USAGE),
        ("MAX_LIFETIME", MAX_LIFETIME),
        ("RULES_START", 22),
        ("RULE_BYTES", RULE_BYTES.into()),
        ("HEADER_BYTES", RECORD_BYTES as i64),
        ("BUCKET_HEADER_BYTES", 57),
        ("LOG_START", 71),
        ("MAX_GIVEN_BACK", MAX_GIVEN_BACK),
        ("FULL", FULL.into()),
        ("FITS", FITS.into()),
    ];
    let layouts = [
        ("HEADER", "'<Bdddddd'".into()),
        ("BUCKET_HEADER", "'<Bddddddd'".into()),
        ("LOG_HEADER", "'<BddddddHHHdd'".into()),
    ];
    let constants: HashMap<&str, String> =
        numbers.into_iter().map(|(name, number)| (name, number.to_string())).chain(layouts).collect();
    let include =
        |source: String, (name, text): &(&str, &str)| source.replace(&format!("--#include {name}"), text);
    let source = INCLUDES.iter().fold(source.into(), include);
    let code = source.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("--"));
    let source = code.collect::<Vec<_>>().join("\n");
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let words = source.as_bytes().chunk_by(|a, b| is_word(a) == is_word(b)).map(String::from_utf8_lossy);
    words.map(|word| constants.get(&*word).map_or(word.clone(), |value| value.into())).collect()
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

/// Numbers travel as doubles, which Lua reads fastest and which hold them all exactly.
fn put<const N: usize>(bytes: &mut Bytes, numbers: [i64; N]) {
    bytes.extend_from_slice(numbers.map(|number| (number as f64).to_le_bytes()).as_flattened());
}

/// Zero tells a script to use the server's clock.
fn script_time(clock: &Clock) -> Result<Micros> {
    if let Clock::System = clock { Ok(0) } else { clock.now() }
}

pub fn counters_request(command: Command, hits: &[Hit], clock: &Clock) -> Result<Bytes> {
    let size = counters(hits).count() as u8;
    let (charge, change) =
        ([if size == 1 { Pass::Write } else { Pass::Check }, Pass::Write], [Pass::Write, Pass::Report]);
    let (code, [first_pass, last_pass], span) = match command {
        Command::Plain(Op::Take(max_wait)) => (Code::Take, charge, max_wait),
        Command::Tentative { max_wait } => (Code::Tentative, charge, max_wait),
        Command::Plain(Op::Try(max_wait)) => (Code::Try, charge, max_wait),
        Command::Lease { .. } => (Code::Lease, charge, 0),
        Command::Plain(Op::Peek) => (Code::Peek, [Pass::Check; 2], 0),
        Command::Plain(Op::Adjust) => (Code::Adjust, change, 0),
        Command::Resolve => (Code::Resolve, change, 0),
        Command::Plain(Op::Block(span)) => (Code::Block, change, span),
        Command::Plain(Op::Reset) => (Code::Reset, [Pass::Report; 2], 0),
    };
    let has_rare_fields = counters(hits)
        .any(|(_, hit, policy)| policy.penalty > 0 || policy.calendar.is_some() || !hit.refunding.is_empty());
    let stride = RULE_BYTES + if has_rare_fields { RARE_BYTES } else { 0 };

    let mut bytes = Bytes::from_slice(&[code as u8, size, first_pass as u8, last_pass as u8, stride]);
    put(&mut bytes, [span, script_time(clock)?]);
    for hit in hits {
        for (index, policy) in hit.limit.policies().iter().enumerate() {
            bytes.extend_from_slice(&[
                policy.algorithm as u8,
                policy.follows.into(),
                can_ever_fit(policy, hit.cost).into(),
            ]);
            put(&mut bytes, [policy.count, policy.period, policy.capacity, hit.cost]);
            if has_rare_fields {
                let charge = hit.refunding.get(index).copied().unwrap_or_default();
                put(&mut bytes, [policy.penalty]);
                bytes.push(policy.calendar.is_some().into());
                put(&mut bytes, [charge.at, charge.used, charge.extra, charge.given_back]);
                let now = clock.now()?;
                put(&mut bytes, policy.calendar.as_ref().map_or([0; 4], |calendar| calendar.boundaries(now)));
            }
        }
    }
    if let Command::Lease { wanted, least } = command {
        put(&mut bytes, [wanted, least]);
    }
    Ok(bytes)
}

/// Reads the answers to `groups` groups of `size` counters. After a lease, `given_back` is what it
/// was granted.
pub fn counters_replies(bytes: &[u8], groups: usize, size: usize) -> Result<impl Iterator<Item = Outcome>> {
    let (records, rest) = bytes.as_chunks::<RECORD_BYTES>();
    if records.len() != groups * size
        || !rest.is_empty()
        || !records.iter().all(|record| read(record).is_some())
    {
        return Err(unexpected());
    }
    Ok(records.chunks_exact(size).map(|group| Outcome {
        admitted: group.iter().all(|[tag, ..]| *tag != FULL),
        ..Outcome::of(group.iter().filter_map(read).collect())
    }))
}

/// A record is a reading, or a header just written.
#[inline]
fn read([tag, fields @ ..]: &[u8; RECORD_BYTES]) -> Option<Reading> {
    let fields: [f64; 6] = std::array::from_fn(|index| f64::from_le_bytes(fields.as_chunks().0[index]));
    let is_exact = fields.iter().all(|number| number.abs() <= (1u64 << 53) as f64);
    let [given_back, now, at, blocked_until, used, extra] = match (*tag, fields.map(|number| number as i64)) {
        (FULL | FITS, answer) => answer,
        (1, [stamp, blocked_until, _, used, extra, _]) => [0, stamp, stamp, blocked_until, used, extra],
        _ => return None,
    };
    is_exact.then_some(Reading { now, at, blocked_until: blocked_until.max(0), used, extra, given_back })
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
    RedisOutage::Nonsense.into()
}
