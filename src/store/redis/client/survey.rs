//! Finds out whether one endpoint keeps keys apart, as a service that checks slots or a proxy that shards does.
//!
//! A proxy runs a script on the shard of its first key and says nothing of the rest, so this has to be tried.
//! One script writes many keys, each is then deleted by a call of its own, and the first shard is asked which
//! it still has. Only a key that is there counts as evidence, so eviction cannot make one server look sharded.

use std::hash::BuildHasher;

use once_cell::sync::Lazy;
use rustix::rand::{GetRandomFlags, getrandom};

use super::batch::Answers;
use super::call::{CROSS_SLOT, Call, Script};
use crate::error::{Error, Outage, RedisOutage, Result};

/// Of each kind. Two shards pass for one server once in 2 to this power.
const KEYS: usize = 24;

static WRITE: Lazy<Script> = Lazy::new(|| {
    Script::new("for _, key in ipairs(KEYS) do redis.call('SET', key, '', 'PX', '60000') end return ''")
});
/// Replies with a digit for each key: 1 if it was there.
static DELETE: Lazy<Script> = Lazy::new(|| {
    Script::new(
        "local had = '' for _, key in ipairs(KEYS) do had = had .. redis.call('DEL', key) end return had",
    )
});

/// True if a script may have only keys with one hash tag. It takes one round trip, and leaves no key behind.
pub fn keeps_keys_apart(prefix: &[u8], run: impl FnOnce(&[Call]) -> Answers) -> Result<bool> {
    let names = names(prefix)?;
    let keys: Vec<&[u8]> = names.iter().map(Vec::as_slice).collect();
    // The first and last calls share a slot, and so every slot is sent its sources: no call waits for one.
    let call = |script, slot, keys| Call { script, slot, keys, arguments: &[] };
    let mut calls = vec![call(&WRITE, 0, &keys[..])];
    calls.extend(keys.chunks(1).zip(1..).map(|(key, slot)| call(&DELETE, slot, key)));
    calls.push(call(&DELETE, 0, &keys));

    let left = run(&calls).into_iter().collect::<Result<Vec<_>>>()?.pop().expect("each call has an answer");
    if left == CROSS_SLOT {
        return Ok(true);
    }
    if left.len() != keys.len() {
        return Err(RedisOutage::Nonsense.into());
    }
    if left[..KEYS].contains(&b'1') {
        return Err(Error::Configuration(
            "Redis is behind a proxy that shards without hash tags, so a call with several counters cannot be \
             exact; turn them on, as with twemproxy's hash_tag: \"{}\" or Envoy's enable_hashtagging"
                .into(),
        ));
    }
    Ok(left.contains(&b'1'))
}

/// Names with one hash tag, and then names with a tag each. No counter's name has `%?`.
fn names(prefix: &[u8]) -> Result<Vec<Vec<u8>>> {
    let mut seed = [0; 8];
    getrandom(&mut seed, GetRandomFlags::empty()).map_err(Outage::NoRandomness)?;
    let hasher = foldhash::quality::FixedState::with_seed(u64::from_le_bytes(seed));
    let name = |index: usize| {
        let (tag, counter) = (hasher.hash_one(if index < KEYS { 0 } else { index }), hasher.hash_one(index));
        [prefix, format!("{{%?{tag:x}}}:{counter:x}").as_bytes()].concat()
    };
    Ok((0..2 * KEYS).map(name).collect())
}
