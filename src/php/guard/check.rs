//! `RateLimiter\Internal\Guard`, for `ratelimiter check`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use ext_php_rs::types::Zval;

use crate::http::guard;
use crate::php::zend::{self, Answer, Arguments, Declaration, Method, Registered, Type, handler};

pub fn register() -> Registered {
    let methods = [
        Method::private_constructor(),
        Method::new("check", handler!(check)).of_class().takes("json", Type::STRING).returns(Type::VOID),
        Method::new("defaultDsn", handler!(default_dsn))
            .of_class()
            .takes("path", Type::STRING)
            .returns(Type::STRING),
    ];
    Declaration::new("RateLimiter\\Internal\\Guard", methods).register_plain()
}

fn check(given: Arguments) -> Answer {
    guard::compile(given.text(0)?)?;
    Ok(Zval::new())
}

fn default_dsn(given: Arguments) -> Answer {
    Ok(zend::string(guard::default_dsn(OsStr::from_bytes(given.text(0)?).as_ref())))
}
