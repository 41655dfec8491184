//! `RateLimiter`: each method reads its arguments and calls the verb of its name.

use std::ops::Deref;
use std::rc::Rc;

use ext_php_rs::ffi::{IS_ARRAY, IS_LONG};
use ext_php_rs::types::Zval;
use smallvec::SmallVec;

use super::clock::{self, UserClock};
use super::zend::{
    self, Answer, Arguments, Class, Declaration, Fault, KeyText, Method, Payload, Registered, Type, handler,
};
use super::{decision, limit, open, permit, probe, shorthands};
use crate::decision::Decision;
use crate::decision::Hit;
use crate::error::{Error, Result, quoted};
use crate::limit::{Limit, MAX_PERIOD, MAX_POLICIES, check_policy_count};
use crate::limiter::Limiter;
use crate::time::{Micros, from_seconds};

pub const KEY: Type = Type::STRING.or(IS_LONG);

pub struct LimiterObject {
    pub limiter: Rc<Limiter>,
    /// The `clock` option, which the limiter calls.
    pub clock: Option<Rc<UserClock>>,
    pub recent: limit::Recent,
}

impl LimiterObject {
    /// The `RateLimiter` that an internal method takes first.
    pub fn argument(given: Arguments<'_>) -> Answer<&Self> {
        given.object(0, c"RateLimiter")
    }

    /// The limiter that a decision or a permit holds.
    pub fn held_as(value: &Zval) -> Answer<&Self> {
        zend::payload_of(value).ok_or_else(|| Fault::error("The limiter is gone"))
    }
}

impl Deref for LimiterObject {
    type Target = Limiter;

    #[inline]
    fn deref(&self) -> &Limiter {
        &self.limiter
    }
}

impl Payload for LimiterObject {
    #[inline]
    fn class() -> &'static Class<Self> {
        static CLASS: Class<LimiterObject> = Class::new();
        &CLASS
    }

    fn held(&self) -> Option<&Zval> {
        self.clock.as_ref().map(|clock| &clock.callable)
    }
}

pub fn register() -> Registered {
    let verb = |name, handler| Method::new(name, handler).takes("key", KEY).takes("limit", limit::PARAMETER);
    let decides = |method: Method| method.may_take("cost", Type::INT, "1").returns(decision::OBJECT);
    let methods = [
        Method::new("__construct", handler!(open::construct))
            .takes("dsn", Type::STRING)
            .may_take("options", Type::ARRAY, "[]")
            .secret(),
        decides(verb("consume", handler!(consume))),
        Method::new("consumeAll", handler!(consume_all))
            .takes("limitsByKey", Type::ARRAY)
            .may_take("cost", Type::INT.or(IS_ARRAY), "1")
            .may_take("maxWait", Type::FLOAT, "0")
            .returns(decision::OBJECT),
        decides(
            Method::new("consumeEach", handler!(consume_each))
                .takes("keys", Type::ARRAY)
                .takes("limit", limit::PARAMETER),
        )
        .returns(Type::ARRAY),
        decides(verb("peek", handler!(|given| on_key(given, 2, Limiter::peek)))),
        decides(verb("reserve", handler!(reserve)).takes("maxWait", Type::FLOAT)),
        decides(verb("wait", handler!(wait)).takes("maxWait", Type::FLOAT)),
        verb("adjust", handler!(|given| on_key(given, 2, Limiter::adjust)))
            .takes("amount", Type::INT)
            .returns(decision::OBJECT),
        verb("block", handler!(block)).takes("seconds", Type::FLOAT).returns(Type::VOID),
        verb("reset", handler!(reset)).returns(Type::VOID),
        permit::acquire_method(),
        shorthands::check_method(),
        probe::stats_method(),
        shorthands::facade_method(),
    ];
    Declaration::new("RateLimiter", methods).register::<LimiterObject>()
}

#[inline(always)]
fn consume(given: Arguments) -> Answer {
    let limiter = given.this::<LimiterObject>()?;
    let (key, limit, cost) = (given.key(0)?, limiter.recent.argument(given, 1)?, given.integer_or(2, 1)?);
    let mut digits = itoa::Buffer::new();
    let ask = Hit::new(key.bytes(&mut digits), &limit, cost);
    decision::build(
        given.this_reference(),
        #[inline(always)]
        |decision| limiter.consume(ask, decision),
    )
}

/// Runs a verb whose arguments are a key, a limit and, at `cost_index`, a cost.
#[inline(always)]
fn on_key(
    given: Arguments,
    cost_index: usize,
    verb: impl FnOnce(&Limiter, Hit) -> Result<Decision>,
) -> Answer {
    let (key, limit, cost) = (given.key(0)?, limit::argument(given, 1)?, given.integer_or(cost_index, 1)?);
    let mut digits = itoa::Buffer::new();
    let decision = verb(given.this::<LimiterObject>()?, Hit::new(key.bytes(&mut digits), &limit, cost))?;
    Ok(decision::to_object(decision, given.this_reference()))
}

/// Seconds that are neither negative nor NAN.
pub fn span(given: Arguments, index: usize, name: &str, default: f64) -> Answer<Micros> {
    let seconds = given.float_or(index, default)?;
    if seconds >= 0.0 {
        return Ok(from_seconds(seconds));
    }
    Err(Error::Value(format!("${name} must be zero or more seconds, not {seconds}")).into())
}

fn max_wait(given: Arguments) -> Answer<Micros> {
    Ok(span(given, 2, "maxWait", 0.0)?.min(MAX_PERIOD))
}

fn reserve(given: Arguments) -> Answer {
    let max_wait = max_wait(given)?;
    on_key(given, 3, |limiter, ask| limiter.consume_all(&[ask], max_wait))
}

fn wait(given: Arguments) -> Answer {
    let max_wait = max_wait(given)?;
    let user_clock = given.this::<LimiterObject>()?.clock.as_deref();
    on_key(given, 3, |limiter, ask| limiter.wait(ask, max_wait, |span| clock::pass(user_clock, span)))
}

fn block(given: Arguments) -> Answer {
    let (key, limit, span) =
        (given.key(0)?.to_vec(), limit::argument(given, 1)?, span(given, 2, "seconds", 0.0)?);
    given.this::<LimiterObject>()?.block(&key, &limit, span)?;
    Ok(Zval::new())
}

fn reset(given: Arguments) -> Answer {
    let (key, limit) = (given.key(0)?.to_vec(), limit::argument(given, 1)?);
    given.this::<LimiterObject>()?.reset(&key, &limit)?;
    Ok(Zval::new())
}

fn consume_all(given: Arguments) -> Answer {
    let (limits, costs, max_wait) = (given.array(0)?, Costs::argument(given, 1, 1)?, max_wait(given)?);
    // A huge array is refused before its limits are parsed.
    if limits.len() > MAX_POLICIES {
        check_policy_count(limits.len())?;
    }
    let mut parts: SmallVec<[(OwnedKey, Limit); 4]> = SmallVec::new();
    for (key, limit) in zend::entries(limits) {
        let key = owned_key(&key);
        let wrong_type = || {
            Fault::type_error(format!(
                "The limit for {} must be a RateLimiter\\Limit or a string",
                quoted(&key)
            ))
        };
        let limit = limit::from_value(limit).ok_or_else(wrong_type)??;
        parts.push((key, limit));
    }
    costs.check_keys(|key| parts.iter().any(|part| *part.0 == *key))?;
    let asks: SmallVec<[Hit; 4]> =
        parts.iter().map(|(key, limit)| Hit::new(key, limit, costs.of(key).unwrap_or(1))).collect();
    let decision = given.this::<LimiterObject>()?.consume_all(&asks, max_wait)?;
    Ok(decision::to_object(decision, given.this_reference()))
}

fn consume_each(given: Arguments) -> Answer {
    let (keys, limit, cost) = (given.array(0)?, limit::argument(given, 1)?, given.integer_or(2, 1)?);
    let (mut places, mut texts) = (Vec::with_capacity(keys.len()), Vec::with_capacity(keys.len()));
    for (place, key) in zend::entries(keys) {
        let Some(key) = KeyText::of(key) else {
            return Err(Fault::type_error(format!(
                "The key at {} must be a string or an int",
                quoted(owned_key(&place))
            )));
        };
        texts.push(OwnedKey::from_slice(key.bytes(&mut itoa::Buffer::new())));
        places.push(place);
    }
    let texts: Vec<&[u8]> = texts.iter().map(|text| &text[..]).collect();
    let decisions = given.this::<LimiterObject>()?.consume_each(&texts, &limit, cost)?;
    Ok(zend::array(places.len(), |array| {
        for (place, decision) in places.iter().zip(decisions) {
            array.put(place, decision::to_object(decision, given.this_reference()));
        }
    }))
}

/// A copy, because a clock's callback could change an array's string while it is in use.
type OwnedKey = SmallVec<[u8; 48]>;

fn owned_key(array_key: &Zval) -> OwnedKey {
    let key = KeyText::of_array_key(array_key);
    OwnedKey::from_slice(key.bytes(&mut itoa::Buffer::new()))
}

/// An `int|array` argument: one cost for each key, or costs by key.
pub enum Costs {
    Each(i64),
    ByKey(Vec<(OwnedKey, i64)>),
}

impl Costs {
    pub fn argument(given: Arguments, index: usize, default: i64) -> Answer<Self> {
        let Some(costs) = given.get(index).and_then(Zval::array) else {
            return given.integer_as(index, default, c"array|int").map(Self::Each);
        };
        let by_key = zend::entries(costs).take(MAX_POLICIES + 1).map(|(key, cost)| {
            let key = owned_key(&key);
            let cost = whole_number(cost)
                .ok_or_else(|| Fault::type_error(format!("The cost for {} must be an int", quoted(&key))))?;
            Ok((key, cost))
        });
        by_key.collect::<Answer<_>>().map(Self::ByKey)
    }

    pub fn of(&self, key: &[u8]) -> Option<i64> {
        match self {
            Self::Each(cost) => Some(*cost),
            Self::ByKey(costs) => costs.iter().find(|(named, _)| **named == *key).map(|(_, cost)| *cost),
        }
    }

    /// A cost for a key that the call does not have is a mistake, which would leave the right key at 1.
    pub fn check_keys(&self, is_known: impl Fn(&[u8]) -> bool) -> Result<()> {
        let Self::ByKey(costs) = self else { return Ok(()) };
        costs.iter().find(|(key, _)| !is_known(key)).map_or(Ok(()), |(key, _)| {
            Err(Error::Value(format!(
                "A cost is given for {}, which is not one of the call's keys",
                quoted(key)
            )))
        })
    }
}

/// An int, or a string or a float that is exactly one, as a header's value or JSON's is.
fn whole_number(value: &Zval) -> Option<i64> {
    let exact = || value.double().filter(|number| number.fract() == 0.0).map(|number| number as i64);
    value.long().or_else(|| value.str()?.parse().ok()).or_else(exact)
}
