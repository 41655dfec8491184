//! The methods of `RateLimiter`: each reads its arguments and calls the verb of its name.

use ext_php_rs::ffi::IS_ARRAY;
use ext_php_rs::types::Zval;

use super::costs::Costs;
use super::limiter::{self, KEY, LimiterObject};
use super::zend::{self, Answer, Arguments, Declaration, Fault, KeyText, Method, Registered, Type, handler};
use super::{bulk, clock, decision, limit, permit, probe, shorthands};
use crate::decision::{Decision, Hit};
use crate::error::{Error, Result, quoted};
use crate::limit::{MAX_PERIOD, MAX_POLICIES, check_policy_count};
use crate::limiter::{Limiter, Patience};
use crate::time::{Micros, from_seconds};

pub fn register() -> Registered {
    let verb = |name, handler| Method::new(name, handler).takes("key", KEY).takes("limit", limit::PARAMETER);
    let decides = |method: Method| method.may_take("cost", Type::INT, "1").returns(decision::OBJECT);
    let methods = [
        Method::new("__construct", handler!(limiter::construct))
            .takes("dsn", Type::STRING)
            .may_take("options", Type::ARRAY, "[]")
            .secret(),
        decides(verb("consume", handler!(consume))),
        Method::new("consumeAll", handler!(consume_all))
            .takes("limitsByKey", Type::ARRAY)
            .may_take("cost", Type::INT.or(IS_ARRAY), "1")
            .may_take("maxWait", Type::FLOAT, "0")
            .returns(decision::OBJECT),
        Method::new("waitAll", handler!(wait_all))
            .takes("limitsByKey", Type::ARRAY)
            .takes("maxWait", Type::FLOAT)
            .may_take("cost", Type::INT.or(IS_ARRAY), "1")
            .returns(decision::OBJECT),
        Method::new("consumeEach", handler!(bulk::consume_each))
            .takes("keys", Type::ARRAY)
            .takes("limit", limit::PARAMETER)
            .may_take("cost", Type::INT, "1")
            .returns(Type::ARRAY),
        decides(verb("peek", handler!(|given| on_key(given, 2, Limiter::peek)))),
        decides(verb("reserve", handler!(reserve)).takes("maxWait", Type::FLOAT)),
        decides(verb("wait", handler!(wait)).takes("maxWait", Type::FLOAT)),
        verb("adjust", handler!(|given| on_key(given, 2, Limiter::adjust)))
            .takes("amount", Type::INT)
            .returns(decision::OBJECT),
        verb("block", handler!(block)).takes("seconds", Type::FLOAT).returns(Type::VOID),
        verb("reset", handler!(reset)).returns(Type::VOID),
        Method::new("acquire", handler!(acquire))
            .takes("key", KEY)
            .takes("max", Type::INT)
            .may_take("ttl", Type::FLOAT, "60")
            .returns(permit::OBJECT.or_null()),
        shorthands::check_method(),
        Method::new("stats", handler!(probe::stats)).returns(Type::ARRAY),
        shorthands::facade_method(),
    ];
    Declaration::new("RateLimiter", methods).register::<LimiterObject>()
}

/// Each `inline(always)` in the binding is on this path. Together they save 5% of a call on shared memory.
#[inline(always)]
fn consume(given: Arguments) -> Answer {
    let limiter = given.this::<LimiterObject>()?;
    let (key, limit, cost) = (given.key(0)?, limiter.recent.argument(given, 1)?, given.integer_or(2, 1)?);
    let mut digits = itoa::Buffer::new();
    let hit = Hit::new(key.bytes(&mut digits), &limit, cost);
    decision::build(
        given.this_reference(),
        #[inline(always)]
        |decision| limiter.consume(hit, decision),
    )
}

/// Runs a verb whose arguments are a key, a limit and, at `cost_index`, a cost.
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
fn span(given: Arguments, index: usize, name: &str, default: f64) -> Answer<Micros> {
    let seconds = given.float_or(index, default)?;
    if seconds >= 0.0 {
        return Ok(from_seconds(seconds));
    }
    Err(Error::Value(format!("${name} must be zero or more seconds, not {seconds}")).into())
}

fn max_wait(given: Arguments, index: usize) -> Answer<Micros> {
    Ok(span(given, index, "maxWait", 0.0)?.min(MAX_PERIOD))
}

fn reserve(given: Arguments) -> Answer {
    let max_wait = max_wait(given, 2)?;
    on_key(given, 3, |limiter, hit| limiter.consume_all(&[hit], max_wait))
}

fn wait(given: Arguments) -> Answer {
    let (max_wait, limiter) = (max_wait(given, 2)?, given.this()?);
    on_key(given, 3, |_, hit| sleep_until_admitted(limiter, &[hit], max_wait))
}

fn wait_all(given: Arguments) -> Answer {
    let (max_wait, limiter) = (max_wait(given, 1)?, given.this()?);
    on_keys(given, 2, |_, hits| sleep_until_admitted(limiter, hits, max_wait))
}

fn sleep_until_admitted(limiter: &LimiterObject, hits: &[Hit], max_wait: Micros) -> Result<Decision> {
    let patience = Patience { max_wait, only_for_queues: false };
    limiter.wait(hits, patience, |span| clock::pass(limiter.clock.as_deref(), span))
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
    let max_wait = max_wait(given, 2)?;
    on_keys(given, 1, |limiter, hits| limiter.consume_all(hits, max_wait))
}

/// Runs a verb whose arguments are limits by key and, at `cost_index`, their costs.
fn on_keys(
    given: Arguments,
    cost_index: usize,
    verb: impl FnOnce(&Limiter, &[Hit]) -> Result<Decision>,
) -> Answer {
    let (limits, costs) = (given.array(0)?, Costs::argument(given, cost_index, 1)?);
    // A huge array is refused before its limits are parsed.
    if limits.len() > MAX_POLICIES {
        check_policy_count(limits.len())?;
    }
    let mut parts = Vec::with_capacity(limits.len());
    for (key, limit) in zend::entries(limits) {
        let key = KeyText::of_array_key(&key).to_vec();
        let refusal = || format!("The limit for {} must be a RateLimiter\\Limit or a string", quoted(&key));
        let limit = limit::from_value(limit).ok_or_else(|| Fault::type_error(refusal()))??;
        parts.push((key, limit));
    }
    costs.check_keys(|key| parts.iter().any(|part| *part.0 == *key))?;
    let hits: Vec<Hit> =
        parts.iter().map(|(key, limit)| Hit::new(key, limit, costs.of(key).unwrap_or(1))).collect();
    let decision = verb(given.this::<LimiterObject>()?, &hits)?;
    Ok(decision::to_object(decision, given.this_reference()))
}

fn acquire(given: Arguments) -> Answer {
    let (key, max, ttl) = (given.key(0)?.to_vec(), given.integer(1)?, span(given, 2, "ttl", 60.0)?);
    let permit = given.this::<LimiterObject>()?.acquire(&key, max, ttl)?.permit;
    Ok(zend::optional(permit.map(|permit| permit::to_object(permit, given.this_reference()))))
}
