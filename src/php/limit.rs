//! `RateLimiter\Limit`, and limits given as text.

use std::cell::RefCell;
use std::ptr;

use ext_php_rs::ffi::{IS_STRING, ZEND_ACC_PRIVATE};
use ext_php_rs::types::Zval;

use super::zend::{
    self, Answer, Arguments, Class, Declaration, Fault, Method, Payload, Property, Registered, Type, handler,
};
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::limit::{Algorithm, Calendar, Limit, Spec};
use crate::time::{Micros, from_seconds};

const NAME: &str = "RateLimiter\\Limit";
const OBJECT: Type = Type::class(NAME);
pub const PARAMETER: Type = OBJECT.or(IS_STRING);

thread_local! {
    static BY_TEXT: RefCell<Cache<Vec<u8>, Limit, 2048>> = RefCell::default();
    static BY_NUMBERS: RefCell<Cache<(u8, i64, Micros), Limit, 2048>> = RefCell::default();
}

impl Payload for Limit {
    /// So that `==`, `var_dump` and `var_export` see the text.
    const PROPERTIES: &[Property] = &[("text", Type::STRING, ZEND_ACC_PRIVATE)];
    const IS_ITS_OWN_CLONE: bool = true;

    fn class() -> &'static Class<Self> {
        static CLASS: Class<Limit> = Class::new();
        &CLASS
    }
}

/// Parses each text once in a process.
pub fn from_text(text: &[u8]) -> Result<Limit> {
    BY_TEXT.with(|known| Cache::get_or_make(known, text, || Limit::parse(text)))
}

pub fn window(algorithm: Algorithm, count: i64, period: Micros) -> Result<Limit> {
    let make = || single(Spec::new(algorithm, count, period)).map_err(invalid);
    BY_NUMBERS.with(|known| Cache::get_or_make(known, &(algorithm as u8, count, period), make))
}

fn single(spec: Spec) -> Result<Limit> {
    Limit::new(vec![spec])
}

fn invalid(cause: Error) -> Error {
    Error::Value(format!("Invalid limit: {cause}"))
}

/// A `Limit|string` argument.
pub fn argument(arguments: Arguments, index: usize) -> Answer<Limit> {
    match arguments.get(index).and_then(zend::payload_of::<Limit>) {
        Some(limit) => Ok(limit.clone()),
        None => Ok(from_text(arguments.text_as(index, c"RateLimiter\\Limit|string")?)?),
    }
}

/// The last text that an object was given, which a loop then need not look up: 8% of a `consume`'s instructions.
#[derive(Default)]
pub struct Recent(RefCell<Option<(Zval, Limit)>>);

impl Recent {
    /// As [`argument`].
    pub fn argument(&self, arguments: Arguments, index: usize) -> Answer<Limit> {
        let Some(text) = arguments.get(index).and_then(Zval::zend_str) else {
            return argument(arguments, index);
        };
        // A string cannot change or move while it has a second owner.
        if let Some((known, limit)) = &*self.0.borrow()
            && known.zend_str().is_some_and(|known| ptr::eq(known, text))
        {
            return Ok(limit.clone());
        }
        let limit = from_text(text.as_bytes())?;
        self.0.replace(arguments.get(index).map(|text| (text.shallow_clone(), limit.clone())));
        Ok(limit)
    }
}

/// A limit object or text inside an array. None for anything else.
pub fn from_value(value: &Zval) -> Option<Result<Limit>> {
    let object = zend::payload_of::<Limit>(value).cloned().map(Ok);
    object.or_else(|| value.zend_str().map(|text| from_text(text.as_bytes())))
}

pub fn to_object(limit: Limit) -> Zval {
    Limit::class().object([zend::string(limit.text())], limit)
}

pub fn register() -> Registered {
    let maker = |name, handler| Method::new(name, handler).of_class().returns(OBJECT);
    let window = |name, handler| maker(name, handler).takes("limit", Type::INT).takes("seconds", Type::FLOAT);
    let bucket = |name, handler| maker(name, handler).takes("rate", Type::INT).takes("seconds", Type::FLOAT);
    let methods = [
        Method::private_constructor(),
        maker("parse", handler!(|given| Ok(to_object(from_text(given.text(0)?)?))))
            .takes("text", Type::STRING),
        window("slidingWindow", handler!(|given| make_window(given, Algorithm::Sliding))),
        window("fixedWindow", handler!(fixed_window)).may_take("aligned", Type::BOOL, "true"),
        window("approximateWindow", handler!(|given| make_window(given, Algorithm::Approximate))),
        bucket("tokenBucket", handler!(token_bucket)).may_take("burst", Type::INT.or_null(), "null"),
        bucket("leakyBucket", handler!(leaky_bucket)).may_take("queue", Type::INT, "0"),
        maker("calendar", handler!(calendar))
            .takes("limit", Type::INT)
            .takes("period", Type::STRING)
            .may_take("timezone", Type::STRING, "'UTC'")
            .may_take("from", Type::INT, "1"),
        maker("all", handler!(all)).takes_any_number("limits", PARAMETER),
        Method::new("withPenalty", handler!(with_penalty)).takes("seconds", Type::FLOAT).returns(OBJECT),
        Method::new("named", handler!(named)).takes("name", Type::STRING).returns(OBJECT),
        Method::new("__toString", handler!(text)).returns(Type::STRING),
        Method::new("jsonSerialize", handler!(text)).returns(Type::STRING),
        Method::new("__serialize", handler!(|given| Ok(zend::record([("text", text(given)?)]))))
            .returns(Type::ARRAY),
        Method::new("__unserialize", handler!(unserialize)).takes("data", Type::ARRAY).returns(Type::VOID),
        maker("__set_state", handler!(|given| Ok(to_object(saved(given)?)))).takes("properties", Type::ARRAY),
    ];
    Declaration::new(NAME, methods).serializable().json_serializable().register::<Limit>()
}

fn count_and_period(given: Arguments) -> Answer<(i64, Micros)> {
    Ok((given.integer(0)?, from_seconds(given.float_or(1, 0.0)?)))
}

fn made(limit: Result<Limit>) -> Answer {
    Ok(to_object(limit.map_err(invalid)?))
}

fn make_window(given: Arguments, algorithm: Algorithm) -> Answer {
    let (count, period) = count_and_period(given)?;
    Ok(to_object(window(algorithm, count, period)?))
}

fn fixed_window(given: Arguments) -> Answer {
    make_window(given, if given.boolean_or(2, true)? { Algorithm::Fixed } else { Algorithm::Unaligned })
}

fn token_bucket(given: Arguments) -> Answer {
    let (rate, period) = count_and_period(given)?;
    let burst = if given.get(2).is_some_and(Zval::is_null) { rate } else { given.integer_or(2, rate)? };
    made(single(Spec::bucket(rate, period, burst)))
}

fn leaky_bucket(given: Arguments) -> Answer {
    let (rate, period) = count_and_period(given)?;
    made(Spec::queue(rate, period, given.integer_or(2, 0)?).and_then(single))
}

fn calendar(given: Arguments) -> Answer {
    let (count, unit, zone) = (given.integer(0)?, given.text(1)?, given.text_or(2, "UTC")?);
    let (unit, zone) = (String::from_utf8_lossy(unit), String::from_utf8_lossy(zone));
    let calendar = Calendar::parse(&unit, &zone, given.integer_or(3, 1)?);
    made(calendar.and_then(|calendar| single(Spec::calendar(count, calendar))))
}

fn all(given: Arguments) -> Answer {
    let wrong_type = || Fault::type_error("Each limit must be a RateLimiter\\Limit or a string");
    let by_name = given.extra_named().map(|value| Ok(from_value(value).ok_or_else(wrong_type)??));
    let limits = (0..given.count()).map(|index| argument(given, index)).chain(by_name);
    made(Limit::all(&limits.collect::<Answer<Vec<_>>>()?))
}

fn with_penalty(given: Arguments) -> Answer {
    made(given.this::<Limit>()?.with_penalty(from_seconds(given.float_or(0, 0.0)?)))
}

fn named(given: Arguments) -> Answer {
    made(given.this::<Limit>()?.named(&String::from_utf8_lossy(given.text(0)?)))
}

fn text(given: Arguments) -> Answer {
    Ok(zend::string(given.this::<Limit>()?.text()))
}

fn unserialize(given: Arguments) -> Answer {
    let limit = saved(given)?;
    let is_new = Limit::class().construct(given.this_value(), [zend::string(limit.text())], limit);
    if is_new { Ok(Zval::new()) } else { Err(Fault::error("A RateLimiter\\Limit cannot be changed")) }
}

fn saved(given: Arguments) -> Answer<Limit> {
    let text = given.array(0)?.get("text").and_then(Zval::zend_str);
    let text = text.ok_or_else(|| Fault::type_error("A saved RateLimiter\\Limit needs its \"text\""))?;
    Ok(from_text(text.as_bytes())?)
}
