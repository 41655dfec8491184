//! `RateLimiter::stats()` and `RateLimiter\Internal\Probe`: what an operator can look at.

use ext_php_rs::types::Zval;

use super::limiter::LimiterObject;
use super::zend::{self, Answer, Arguments, Declaration, Method, Registered, Type, handler, record};
use crate::store::host::{Event, LATENCY_BOUNDS};
use crate::time::to_seconds;

pub fn register() -> Registered {
    let look = |name, handler| {
        Method::new(name, handler)
            .of_class()
            .takes("limiter", Type::class("RateLimiter"))
            .returns(Type::ARRAY)
    };
    let methods = [
        Method::private_constructor(),
        look("path", handler!(|given| Ok(path(LimiterObject::argument(given)?))))
            .returns(Type::STRING.or_null()),
        look("isRedis", handler!(|given| Ok(zend::boolean(LimiterObject::argument(given)?.is_redis()))))
            .returns(Type::BOOL),
        look("top", handler!(top)),
        look("segment", handler!(segment)),
        look("servers", handler!(servers)),
    ];
    Declaration::new("RateLimiter\\Internal\\Probe", methods).register_plain()
}

fn number(count: impl TryInto<i64>) -> Zval {
    zend::integer(count.try_into().unwrap_or(i64::MAX))
}

pub fn stats(given: Arguments) -> Answer {
    let totals = given.this::<LimiterObject>()?.stats()?;
    let buckets = zend::array(LATENCY_BOUNDS.len(), |array| {
        let mut within = 0u64;
        for (bound, count) in LATENCY_BOUNDS.into_iter().zip(totals.latency_buckets) {
            within = within.wrapping_add(count);
            array.put(&zend::string(to_seconds(bound).to_string()), number(within));
        }
    });
    let sum = to_seconds(totals.latency_sum);
    let mean = sum / totals.round_trips().max(1) as f64;
    Ok(record([
        ("allowed", number(totals.count(Event::Allowed))),
        ("denied", number(totals.count(Event::Denied))),
        ("shed", number(totals.count(Event::Shed))),
        ("degraded", number(totals.count(Event::Degraded))),
        ("round_trips", number(totals.round_trips())),
        ("errors", number(totals.count(Event::Error))),
        ("evictions", number(totals.count(Event::Eviction))),
        ("latency", record([("sum", zend::float(sum)), ("mean", zend::float(mean)), ("buckets", buckets)])),
    ]))
}

fn top(given: Arguments) -> Answer {
    Ok(zend::list(LimiterObject::argument(given)?.most_denied()?.into_iter().map(|row| {
        record([
            ("key", zend::string(row.key)),
            ("limit", zend::string(row.limit)),
            ("denied", number(row.times)),
        ])
    })))
}

fn path(limiter: &LimiterObject) -> Zval {
    zend::optional(limiter.path().map(|path| zend::string(path.as_os_str().as_encoded_bytes())))
}

fn segment(given: Arguments) -> Answer {
    let (bytes, census) = LimiterObject::argument(given)?.census()?;
    Ok(record([
        ("path", path(LimiterObject::argument(given)?)),
        ("bytes", number(bytes)),
        ("ceiling", number(census.ceiling)),
        ("has_old_workers", zend::boolean(census.has_old_workers)),
        ("counters", number(census.counters)),
        ("slots", number(census.slots)),
        ("log_entries", number(census.log_entries)),
        ("log_capacity", number(census.log_capacity)),
    ]))
}

fn servers(given: Arguments) -> Answer {
    Ok(zend::list(LimiterObject::argument(given)?.servers()?.into_iter().map(|server| {
        record([
            ("address", zend::string(server.address)),
            ("latency", zend::optional(server.latency.map(to_seconds).map(zend::float))),
            ("info", zend::optional(server.info.map(zend::string))),
            ("error", zend::optional(server.error.map(zend::string))),
        ])
    })))
}
