//! `RateLimiter::consumeEach()`. It checks every key first, and then decides a batch at a time.

use std::vec::IntoIter;

use ext_php_rs::types::{ZendHashTable, Zval};
use ext_php_rs::zend::BailoutGuard;

use super::decision::{self, DecisionObject};
use super::limit;
use super::limiter::LimiterObject;
use super::zend::{self, Answer, Arguments, Class, Fault, Filling, KeyText};
use crate::decision::Decision;
use crate::error::{Error, quoted};
use crate::limit::Limit;
use crate::limiter::check_key;

const MAX_KEYS: usize = 10_000_000;
const MAX_KEY_BYTES: usize = 256 << 20;
/// A batch has one deadline on Redis.
const BATCH_COUNTERS: usize = 4000;
const BATCH_KEY_BYTES: usize = 4 << 20;
/// The object, and its slots in the answer and in the engine's list of objects.
const DECISION_BYTES: usize = Class::<DecisionObject>::OBJECT_BYTES + size_of::<Zval>() + size_of::<usize>();
/// A decision keeps a longer key, and its readings of further policies, outside PHP's heap.
const INLINE_KEY_BYTES: usize = 56;
const READING_BYTES: usize = 64;

pub fn consume_each(given: Arguments) -> Answer {
    let (keys, limit, cost) = (given.array(0)?, limit::argument(given, 1)?, given.integer_or(2, 1)?);
    check(keys, &limit)?;
    zend::with_bailout_guards(|| {
        let (limit, mut outcome) = (BailoutGuard::new(limit), Ok(()));
        let answer = zend::array(keys.len(), |answer| outcome = fill(answer, given, keys, &limit, cost));
        outcome.map(|()| answer)
    })
}

/// Refuses a bad key, or a call that is too large, before anything is charged.
fn check(keys: &ZendHashTable, limit: &Limit) -> Answer<()> {
    let refuse = |why: String| Err(Error::Value(format!("{why}; pass fewer keys at a time")).into());
    let count = keys.len();
    if count > MAX_KEYS {
        return refuse(format!("A call takes at most {MAX_KEYS} keys, and this one has {count}"));
    }
    let mut needed = count * (DECISION_BYTES + (limit.policies().len() - 1) * READING_BYTES);
    let (mut key_bytes, mut digits) = (0, itoa::Buffer::new());
    for (place, key) in zend::entries(keys) {
        let key = key_at(&place, key)?.bytes(&mut digits);
        check_key(key)?;
        key_bytes += key.len();
        needed += if key.len() > INLINE_KEY_BYTES { key.len() } else { 0 };
    }
    if key_bytes > MAX_KEY_BYTES {
        return refuse(format!("A call takes at most 256 MiB of keys, and this one has {key_bytes} bytes"));
    }
    match zend::free_memory() {
        free if free < needed => {
            refuse(format!("{count} decisions need {needed} bytes, and memory_limit leaves {free}"))
        }
        _ => Ok(()),
    }
}

fn fill(
    answer: &mut Filling,
    given: Arguments,
    keys: &ZendHashTable,
    limit: &Limit,
    cost: i64,
) -> Answer<()> {
    let (limiter, mut unread) = (given.this()?, zend::entries(keys).peekable());
    loop {
        let mut batch = BailoutGuard::new(decide_batch(limiter, &mut unread, limit, cost)?);
        let (places, decisions) = &mut *batch;
        for place in places {
            // A decision leaves the guard only once PHP has found the memory for it.
            let object = decision::build(given.this_reference(), |blank| {
                *blank = decisions.next().expect("each key has a decision");
                Ok(())
            });
            answer.put(place, object?);
        }
        if unread.peek().is_none() {
            return Ok(());
        }
    }
}

/// Gives the next keys' places in their array, and their decisions.
fn decide_batch<'a>(
    limiter: &LimiterObject,
    unread: &mut impl Iterator<Item = (Zval, &'a Zval)>,
    limit: &Limit,
    cost: i64,
) -> Answer<(Vec<Zval>, IntoIter<Decision>)> {
    // The keys are copied, because a clock's callback could change one that is a reference.
    let (mut places, mut spans, mut text) = (Vec::new(), Vec::new(), Vec::new());
    for (place, key) in unread.take(BATCH_COUNTERS / limit.policies().len()) {
        let start = text.len();
        text.extend_from_slice(key_at(&place, key)?.bytes(&mut itoa::Buffer::new()));
        spans.push(start..text.len());
        places.push(place);
        if text.len() >= BATCH_KEY_BYTES {
            break;
        }
    }
    let keys: Vec<&[u8]> = spans.into_iter().map(|span| &text[span]).collect();
    Ok((places, limiter.consume_each(&keys, limit, cost)?.into_iter()))
}

fn key_at<'a>(place: &Zval, key: &'a Zval) -> Answer<KeyText<'a>> {
    let place = || quoted(KeyText::of_array_key(place).to_vec());
    KeyText::of(key)
        .ok_or_else(|| Fault::type_error(format!("The key at {} must be a string or an int", place())))
}
