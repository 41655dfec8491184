//! `RateLimiter\Limit`, and limits given as text.

use std::cell::RefCell;
use std::ffi::CStr;

use ext_php_rs::ffi::{IS_STRING, ZEND_ACC_PRIVATE};
use ext_php_rs::types::{ZendObject, Zval};

use super::zend::{
    self, Answer, Arguments, Class, Declaration, Fault, Method, Payload, Registered, Type, handler,
};
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::limit::{Algorithm, Calendar, Limit, Spec};
use crate::time::{Micros, from_seconds};

const NAME: &str = "RateLimiter\\Limit";
const OBJECT: Type = Type::class(NAME);
pub const PARAMETER: Type = OBJECT.or(IS_STRING);
const PARAMETER_TEXT: &CStr = c"RateLimiter\\Limit|string";

type Limits<K> = RefCell<Cache<K, Limit, 2048>>;

thread_local! {
    static BY_TEXT: Limits<Box<[u8]>> = RefCell::default();
    static BY_NUMBERS: Limits<(u8, i64, Micros)> = RefCell::default();
}

impl Payload for Limit {
    #[inline]
    fn class() -> &'static Class<Self> {
        static CLASS: Class<Limit> = Class::new();
        &CLASS
    }
}

/// Parses each text once in a process.
#[inline(always)]
pub fn from_text(text: &[u8]) -> Result<Limit> {
    match BY_TEXT.with_borrow(|known| known.get(text)) {
        Some(limit) => Ok(limit),
        None => parse_and_keep(text),
    }
}

#[cold]
fn parse_and_keep(text: &[u8]) -> Result<Limit> {
    Limit::parse(text).inspect(|limit| BY_TEXT.with_borrow_mut(|known| known.insert(text.into(), limit)))
}

#[inline]
pub fn window(algorithm: Algorithm, count: i64, period: Micros) -> Result<Limit> {
    BY_NUMBERS.with_borrow_mut(|known| {
        let numbers = (algorithm as u8, count, period);
        match known.get(&numbers) {
            Some(limit) => Ok(limit),
            None => single(Spec::new(algorithm, count, period))
                .map_err(invalid)
                .inspect(|limit| known.insert(numbers, limit)),
        }
    })
}

fn single(spec: Spec) -> Result<Limit> {
    Limit::new(vec![spec])
}

fn invalid(cause: Error) -> Error {
    Error::Value(format!("Invalid limit: {cause}"))
}

/// A `Limit|string` argument.
#[inline(always)]
pub fn argument(arguments: Arguments, index: usize) -> Answer<Limit> {
    match arguments.get(index).and_then(zend::payload_of::<Limit>) {
        Some(limit) => Ok(limit.clone()),
        None => Ok(from_text(arguments.text_as(index, PARAMETER_TEXT)?)?),
    }
}

/// The last text that an object was given, which a loop then need not look up.
#[derive(Default)]
pub struct Recent(RefCell<Option<(Zval, Limit)>>);

impl Recent {
    /// As [`argument`].
    #[inline(always)]
    pub fn argument(&self, arguments: Arguments, index: usize) -> Answer<Limit> {
        let Some(text) = arguments.get(index).filter(|value| zend::address(value).is_some()) else {
            return argument(arguments, index);
        };
        match &*self.0.borrow() {
            Some((known, limit)) if zend::address(known) == zend::address(text) => return Ok(limit.clone()),
            _ => {}
        }
        let limit = argument(arguments, index)?;
        self.0.replace(Some((text.shallow_clone(), limit.clone())));
        Ok(limit)
    }
}

/// A limit object or text inside an array. None for anything else.
pub fn from_value(value: &Zval) -> Option<Result<Limit>> {
    let object = zend::payload_of::<Limit>(value).cloned().map(Ok);
    object.or_else(|| value.zend_str().map(|text| from_text(text.as_bytes())))
}

/// The text is a property, so that `==`, `var_dump` and `var_export` see it.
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
        Method::new("__serialize", handler!(serialize)).returns(Type::ARRAY),
        Method::new("__unserialize", handler!(unserialize)).takes("data", Type::ARRAY).returns(Type::VOID),
        maker("__set_state", handler!(|given| Ok(to_object(saved(given)?)))).takes("properties", Type::ARRAY),
    ];
    Declaration::new(NAME, methods)
        .property("text", Type::STRING, ZEND_ACC_PRIVATE)
        .serializable()
        .json_serializable()
        .register::<Limit>()?;
    Limit::class().handle(|handlers| handlers.clone_obj = Some(same_object));
    Ok(())
}

/// A limit is immutable, so its clone can be itself.
unsafe extern "C" fn same_object(object: *mut ZendObject) -> *mut ZendObject {
    // SAFETY: the engine passes a live object, and owns the reference that it gets back.
    unsafe { (*object).gc.refcount += 1 };
    object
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
    let calendar = Calendar::parse(
        &String::from_utf8_lossy(unit),
        &String::from_utf8_lossy(zone),
        given.integer_or(3, 1)?,
    );
    made(calendar.and_then(|calendar| single(Spec::calendar(count, calendar))))
}

fn all(given: Arguments) -> Answer {
    let by_name = given.extra_named().map(|value| {
        Ok(from_value(value)
            .ok_or_else(|| Fault::type_error("Each limit must be a RateLimiter\\Limit or a string"))??)
    });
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

fn serialize(given: Arguments) -> Answer {
    let text = text(given)?;
    Ok(zend::array(1, |data| data.put("text", text)))
}

fn unserialize(given: Arguments) -> Answer {
    let limit = saved(given)?;
    let is_new = Limit::class().construct(given.this_value(), [zend::string(limit.text())], limit);
    if is_new { Ok(Zval::new()) } else { Err(Fault::error("A RateLimiter\\Limit cannot be changed")) }
}

fn saved(given: Arguments) -> Answer<Limit> {
    let text = given.array(0)?.get("text").and_then(Zval::zend_str);
    Ok(from_text(
        text.ok_or_else(|| Fault::type_error("A saved RateLimiter\\Limit needs its \"text\""))?.as_bytes(),
    )?)
}
