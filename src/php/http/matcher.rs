//! `RateLimiter\Internal\Matcher`.

use std::rc::Rc;

use ext_php_rs::ffi::IS_STRING;
use ext_php_rs::types::{ZendHashTable, Zval};

use super::rule_set::RuleSetObject;
use super::{admission, compiled, required};
use crate::decision::Style;
use crate::http::address::Ipv6Prefix;
use crate::http::compile::seconds;
use crate::http::forwarded::Syntax;
use crate::http::key::instance_prefix;
use crate::http::matcher::{Head, Matcher};
use crate::http::value::{Value, within};
use crate::php::zend::{
    self, Answer, Arguments, Class, Declaration, Fault, Method, Payload, Registered, Type, handler,
};
use crate::time::SECOND;

impl Payload for Matcher {
    fn class() -> &'static Class<Self> {
        static CLASS: Class<Matcher> = Class::new();
        &CLASS
    }
}

pub fn register() -> Registered {
    let ranges = Type::ARRAY.or(IS_STRING);
    let methods = [
        Method::new("__construct", handler!(construct))
            .takes("rules", Type::MIXED)
            .takes("trustedProxies", ranges)
            .takes("forwardedHeader", Type::STRING)
            .takes("ipv6Prefix", Type::INT)
            .takes("exempt", ranges)
            .takes("headers", Type::STRING)
            .takes("name", Type::STRING)
            .takes("maxWait", Type::FLOAT),
        Method::new("match", handler!(matching))
            .takes("method", Type::STRING)
            .takes("path", Type::STRING)
            .takes("server", Type::ARRAY)
            .takes("forwarded", Type::STRING)
            .returns(admission::OBJECT.or_null()),
        Method::new("origin", handler!(origin))
            .takes("server", Type::ARRAY)
            .takes("forwarded", Type::STRING)
            .returns(Type::ARRAY),
    ];
    Declaration::new("RateLimiter\\Internal\\Matcher", methods).register::<Matcher>()
}

fn construct(given: Arguments) -> Answer {
    Style::parse(given.text(5)?)?;
    let matcher = Matcher {
        rules: match zend::payload_of::<RuleSetObject>(required(given, 0)) {
            Some(object) => Rc::clone(&object.0),
            None => compiled::rules(required(given, 0))?,
        },
        trusted_proxies: compiled::ranges("trustedProxies", required(given, 1))?,
        syntax: Syntax::of_header(given.text(2)?)?,
        ipv6_prefix: Ipv6Prefix::new(given.integer(3)?)?,
        exempt: compiled::ranges("exempt", required(given, 4))?,
        prefix: instance_prefix(given.text(6)?),
        max_wait: match given.float_or(7, 0.0)? {
            // The default needs no rounding, whose code is cold in each request under FPM.
            1.0 => SECOND,
            other => within("maxWait", seconds(&Value::Float(other), 0.0))?,
        },
    };
    let is_new = Matcher::class().construct(given.this_value(), [], matcher);
    if is_new { Ok(Zval::new()) } else { Err(Fault::error("A Matcher cannot be constructed twice")) }
}

fn matching(given: Arguments) -> Answer {
    let (method, path, server, forwarded) = (given.text(0)?, given.text(1)?, given.array(2)?, given.text(3)?);
    let head = Head { method, path, forwarded, server: &|name| variable(server, name) };
    let request = given.this::<Matcher>()?.matching(&head);
    Ok(zend::optional(request.map(|request| admission::to_object(Some(request), Default::default()))))
}

fn origin(given: Arguments) -> Answer {
    let server = given.array(0)?;
    let origin = given.this::<Matcher>()?.origin(&|name| variable(server, name), given.text(1)?);
    let address = origin.address.map_or("unix:".into(), |address| address.to_string());
    Ok(zend::list([zend::string(address), zend::boolean(origin.is_trusted)]))
}

fn variable<'a>(server: &'a ZendHashTable, name: &str) -> Option<&'a [u8]> {
    Some(server.get(name)?.dereference().zend_str()?.as_bytes())
}
