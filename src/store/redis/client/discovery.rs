//! Asks a sentinel or a Cluster node where the primaries are.

use std::ops::RangeInclusive;

use redis::{Value, from_redis_value_ref};

use super::node::Node;
use super::refusal::announced;
use super::reply;
use crate::dsn::{Address, Topology};
use crate::error::{Error, RedisOutage, Result, quoted};
use crate::time::Micros;

pub const SLOTS: usize = 16_384;

pub struct SlotRange {
    pub slots: RangeInclusive<usize>,
    pub primary: Address,
}

/// At least one range. The node must be open.
pub fn ask(node: &mut Node, topology: &Topology, until: Micros) -> Result<Vec<SlotRange>> {
    let ranges = if let Topology::Sentinel { master } = topology {
        let reply = node.query(redis::cmd("SENTINEL").arg("get-master-addr-by-name").arg(master), until)?;
        if reply == Value::Nil {
            let message =
                format!("The sentinel at {} knows no master named {}", node.address, quoted(master));
            return Err(Error::Configuration(message));
        }
        endpoint(&reply, &node.address).map(|primary| vec![SlotRange { slots: 0..=0, primary }])
    } else {
        let reply: Value = node.query(redis::cmd("CLUSTER").arg("SLOTS"), until)?;
        reply.as_sequence().and_then(|all| all.iter().map(|it| slot_range(it, &node.address)).collect())
    };
    let ranges: Vec<SlotRange> = ranges.ok_or_else(|| node.fail(&reply::garbage()))?;
    let no_slots = || RedisOutage::NoSlots { address: node.address.to_string().into() };
    if ranges.is_empty() { Err(no_slots().into()) } else { Ok(ranges) }
}

fn slot_range(reply: &Value, informer: &Address) -> Option<SlotRange> {
    let [first, last, primary, ..] = reply.as_sequence()? else { return None };
    let (first, last) = (from_redis_value_ref(first).ok()?, from_redis_value_ref(last).ok()?);
    (first <= last && last < SLOTS)
        .then_some(SlotRange { slots: first..=last, primary: endpoint(primary, informer)? })
}

fn endpoint(reply: &Value, informer: &Address) -> Option<Address> {
    let [host, port, ..] = reply.as_sequence()? else { return None };
    let host: Option<String> = from_redis_value_ref(host).ok()?;
    announced(&host.unwrap_or_default(), from_redis_value_ref(port).ok()?, informer)
}
