//! `check`, `hit` and `increment`, and living beside Laravel's global `RateLimiter` alias.
//!
//! The extension's class hides that alias, so its static calls are forwarded to the facade. PHP does
//! that only for names that the class does not declare, and the facade has `hit` and `increment`.
//! Those two are therefore declared on a class of their own, where objects find them.

use ext_php_rs::types::Zval;
use ext_php_rs::zend::ClassEntry;

use super::limiter::{KEY, LimiterObject};
use super::zend::{self, Answer, Arguments, Declaration, Fault, Method, Registered, Type, handler};
use super::{decision, limit};
use crate::decision::{Decision, Hit};
use crate::limit::Algorithm;
use crate::time::SECOND;

const FACADE: &str = "Illuminate\\Support\\Facades\\RateLimiter";
const DEFAULT_LIMIT: i64 = 100;
const DEFAULT_WINDOW_SECONDS: i64 = 60;

pub fn check_method() -> Method {
    counting(Method::new("check", handler!(|given| count(given, Algorithm::Sliding))))
}

pub fn facade_method() -> Method {
    let method = Method::new("__callStatic", handler!(forward_to_facade)).of_class();
    method.takes("name", Type::STRING).takes("arguments", Type::ARRAY).returns(Type::MIXED)
}

pub fn register() -> Registered {
    let methods = [
        Method::private_constructor(),
        counting(Method::new("hit", handler!(|given| count(given, Algorithm::Fixed)))),
        windowed(Method::new("increment", handler!(increment)).takes("key", KEY)).returns(Type::VOID),
    ];
    Declaration::new("RateLimiter\\Internal\\Shorthands", methods).register_as_lender_to::<LimiterObject>()
}

fn counting(method: Method) -> Method {
    windowed(method.takes("key", KEY).may_take("limit", Type::INT, &DEFAULT_LIMIT.to_string()))
        .returns(Type::ARRAY)
}

fn windowed(method: Method) -> Method {
    method.may_take("windowSeconds", Type::INT, &DEFAULT_WINDOW_SECONDS.to_string())
}

fn count(given: Arguments, algorithm: Algorithm) -> Answer {
    let (key, count) = (given.key(0)?, given.integer_or(1, DEFAULT_LIMIT)?);
    let limit =
        limit::window(algorithm, count, given.integer_or(2, DEFAULT_WINDOW_SECONDS)?.saturating_mul(SECOND))?;
    let mut digits = itoa::Buffer::new();
    let mut decision = Decision::blank();
    given.this::<LimiterObject>()?.consume(Hit::new(key.bytes(&mut digits), &limit, 1), &mut decision)?;
    Ok(decision::to_array(&decision.verdict))
}

fn increment(given: Arguments) -> Answer {
    let (key, period) = (given.key(0)?, given.integer_or(1, DEFAULT_WINDOW_SECONDS)?.saturating_mul(SECOND));
    let limit = limit::window(Algorithm::Sliding, DEFAULT_LIMIT, period)?;
    given.this::<LimiterObject>()?.adjust(Hit::new(key.bytes(&mut itoa::Buffer::new()), &limit, 1))?;
    Ok(Zval::new())
}

fn forward_to_facade(given: Arguments) -> Answer {
    let (name, arguments) = (given.text(0)?, given.array(1)?);
    if ClassEntry::try_find(FACADE).is_none() {
        let name = String::from_utf8_lossy(name);
        return Err(Fault::error(format!("Call to undefined method RateLimiter::{name}()")));
    }
    let method = zend::list([zend::string(FACADE), zend::string(name)]);
    zend::string("call_user_func_array")
        .try_call(vec![&method, &arguments.to_owned()])
        .map_err(|_| Fault::thrown())
}
