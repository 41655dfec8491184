//! Those who wait for one counter, in this host's memory. `redis/lua/line.lua` is the twin of this file.

use super::namespace::Namespace;
use super::records::{self, Shelf};
use crate::decision::LineOp;
use crate::error::Result;
use crate::limit::Policy;
use crate::time::Micros;

/// Gives how many are ahead.
pub fn apply(memory: &Namespace, op: LineOp, key: &[u8], policy: &Policy, now: Micros) -> Result<i64> {
    records::edit(memory, Shelf::Lines, memory.hash(key) ^ policy.counter_hash, now, |record| {
        let mut places: Vec<(i64, Micros)> = postcard::from_bytes(&record.bytes).unwrap_or_default();
        places.retain(|&(ticket, expires)| ticket != op.ticket && expires > now);
        places.extend((op.ttl > 0).then_some((op.ticket, now + op.ttl)));
        record.expires = places.iter().map(|&(_, expires)| expires).max().unwrap_or(0);
        record.bytes = if places.is_empty() {
            Vec::new()
        } else {
            postcard::to_allocvec(&places).expect("it is plain data")
        };
        places.iter().filter(|&&(ticket, _)| ticket < op.ticket).count() as i64
    })
}
