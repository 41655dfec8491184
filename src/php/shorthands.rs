//! `check`, `hit` and `increment`, and living beside Laravel's global `RateLimiter` alias.
//!
//! The extension's class hides that alias, so its static calls are forwarded to the facade. PHP does
//! that only for names that the class does not declare, and the facade has `hit` and `increment`.
//! Those two are therefore declared on a class of their own, where objects find them.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use ext_php_rs::ffi::{self, zend_function};
use ext_php_rs::types::{ZendObject, ZendStr, Zval};
use ext_php_rs::zend::ClassEntry;

use super::limiter::{KEY, LimiterObject};
use super::zend::{self, Answer, Arguments, Declaration, Fault, Method, Payload, Registered, Type, handler};
use super::{decision, limit};
use crate::decision::Decision;
use crate::decision::Hit;
use crate::limit::Algorithm;
use crate::time::SECOND;

const FACADE: &str = "Illuminate\\Support\\Facades\\RateLimiter";
const DEFAULT_LIMIT: i64 = 100;
const DEFAULT_WINDOW_SECONDS: i64 = 60;

static UNDECLARED: [(&str, AtomicPtr<zend_function>); 2] =
    [("hit", AtomicPtr::new(ptr::null_mut())), ("increment", AtomicPtr::new(ptr::null_mut()))];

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
    let class = Declaration::new("RateLimiter\\Internal\\Shorthands", methods).register_plain()?;
    for (name, slot) in &UNDECLARED {
        let function = zend::method_of(class, name);
        // So that errors and traces name the class that the caller used.
        function.common.scope = LimiterObject::class().entry();
        slot.store(function, Relaxed);
    }
    LimiterObject::class().handle(|handlers| handlers.get_method = Some(find_method));
    Ok(())
}

fn counting(method: Method) -> Method {
    windowed(method.takes("key", KEY).may_take("limit", Type::INT, &DEFAULT_LIMIT.to_string()))
        .returns(Type::ARRAY)
}

fn windowed(method: Method) -> Method {
    method.may_take("windowSeconds", Type::INT, &DEFAULT_WINDOW_SECONDS.to_string())
}

unsafe extern "C" fn find_method(
    object: *mut *mut ZendObject,
    name: *mut ZendStr,
    key: *const Zval,
) -> *mut zend_function {
    // SAFETY: these are the engine's own arguments, passed on to its standard handler.
    unsafe {
        let undeclared =
            UNDECLARED.iter().find(|(known, _)| known.as_bytes().eq_ignore_ascii_case((*name).as_bytes()));
        match (undeclared, ffi::std_object_handlers.get_method) {
            (Some((_, function)), _) => function.load(Relaxed),
            (None, standard) => standard.map_or(ptr::null_mut(), |standard| standard(object, name, key)),
        }
    }
}

#[inline(always)]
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
        return Err(Fault::error(format!(
            "Call to undefined method RateLimiter::{}()",
            String::from_utf8_lossy(name)
        )));
    }
    let mut callable = zend::list([zend::string(FACADE), zend::string(name)]);
    let (mut result, arguments) = (Zval::new(), ptr::from_ref(arguments).cast_mut());
    // SAFETY: the engine only reads the table, whose keys are positions and names, and sets the result.
    unsafe {
        ffi::_call_user_function_impl(
            ptr::null_mut(),
            &mut callable,
            &mut result,
            0,
            ptr::null_mut(),
            arguments,
        )
    };
    if ext_php_rs::zend::ExecutorGlobals::has_exception() { Err(Fault::thrown()) } else { Ok(result) }
}
