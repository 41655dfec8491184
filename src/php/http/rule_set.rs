//! `RateLimiter\Internal\RuleSet`.

use std::cell::RefCell;
use std::rc::Rc;

use ext_php_rs::ffi::{IS_ARRAY, IS_STRING};
use ext_php_rs::types::Zval;

use super::{arrays, compiled, optional_text, required, visit};
use crate::cache::Cache;
use crate::error::{Error, quoted};
use crate::http::address::{self, Ipv6Prefix};
use crate::http::charge::{Answers, Visit};
use crate::http::key::{self, Identity};
use crate::http::router::path_of;
use crate::http::rule::RuleSet;
use crate::http::value::Value;
use crate::php::limiter::KEY;
use crate::php::zend::{
    self, Answer, Arguments, Class, Declaration, KeyText, Method, Payload, Registered, Type, handler,
};

const NAME: &str = "RateLimiter\\Internal\\RuleSet";
const OBJECT: Type = Type::class(NAME);

thread_local! {
    static BY_VERSION: RefCell<Cache<u64, Rc<RuleSet>>> = RefCell::default();
}

pub struct RuleSetObject(pub Rc<RuleSet>);

impl Payload for RuleSetObject {
    fn class() -> &'static Class<Self> {
        static CLASS: Class<RuleSetObject> = Class::new();
        &CLASS
    }
}

pub fn register() -> Registered {
    let version = Type::INT.or_null();
    let methods = [
        Method::private_constructor(),
        Method::new("compile", handler!(compile))
            .of_class()
            .takes("rules", Type::class("RateLimiter\\Limit").or(IS_ARRAY).or(IS_STRING))
            .returns(OBJECT),
        Method::new("fromJson", handler!(from_json))
            .of_class()
            .takes("json", Type::STRING)
            .takes("version", version)
            .returns(OBJECT),
        Method::new("cached", handler!(cached))
            .of_class()
            .takes("version", version)
            .returns(OBJECT.or_null()),
        Method::new("splitKey", handler!(split_key))
            .of_class()
            .takes("key", Type::STRING)
            .returns(Type::ARRAY.or_null()),
        Method::new("outline", handler!(outline)).returns(Type::ARRAY),
        Method::new("visit", handler!(visit))
            .takes("method", Type::STRING)
            .takes("path", Type::STRING.or_null())
            .takes("client", KEY)
            .may_take("plan", Type::STRING.or_null(), "null")
            .may_take("address", Type::STRING.or_null(), "null")
            .may_take("input", Type::ARRAY, "[]")
            .may_take("name", Type::STRING, "''")
            .may_take("ipv6Prefix", Type::INT, "64")
            .returns(visit::OBJECT),
    ];
    Declaration::new(NAME, methods).register::<RuleSetObject>()
}

fn to_object(rules: Rc<RuleSet>) -> Zval {
    RuleSetObject::class().object([], RuleSetObject(rules))
}

fn version(given: Arguments, index: usize) -> Option<u64> {
    given.get(index)?.long().map(i64::cast_unsigned)
}

fn compile(given: Arguments) -> Answer {
    Ok(to_object(compiled::rules(required(given, 0))?))
}

fn from_json(given: Arguments) -> Answer {
    let rules = Rc::new(RuleSet::compile(&Value::from_json(given.text(0)?)?)?);
    if let Some(version) = version(given, 1) {
        BY_VERSION.with_borrow_mut(|known| known.insert(version, &rules));
    }
    Ok(to_object(rules))
}

fn cached(given: Arguments) -> Answer {
    let rules = version(given, 0).and_then(|version| BY_VERSION.with_borrow(|known| known.get(&version)));
    Ok(zend::optional(rules.map(to_object)))
}

fn split_key(given: Arguments) -> Answer {
    Ok(zend::optional(key::split(given.text(0)?).map(|(rule, client)| {
        zend::record([("rule", zend::string(rule)), ("client", zend::string(client))])
    })))
}

fn outline(given: Arguments) -> Answer {
    Ok(zend::list(given.this::<RuleSetObject>()?.0.outline().map(|outline| {
        zend::record([
            ("rule", zend::string(outline.rule)),
            ("plans", zend::list(outline.plans.iter().map(zend::string))),
            ("dependsOn", zend::list(outline.depends_on.iter().map(zend::string))),
        ])
    })))
}

fn visit(given: Arguments) -> Answer {
    let rules = &given.this::<RuleSetObject>()?.0;
    let matches = match optional_text(given, 1)?.map(path_of) {
        Some(path) => rules.matching(given.text(0)?, path, None),
        None => rules.all(),
    };
    let ipv6_prefix = Ipv6Prefix::new(given.integer_or(7, 64)?)?;

    let mut visit = Visit::new(Rc::clone(rules), matches, key::instance_prefix(given.text(6)?));
    (visit.identity, visit.address) = match given.key(2)? {
        KeyText::Text(text) => key::named_client(text, ipv6_prefix)?,
        number => (Some(Identity::user(&number.to_vec())), None),
    };
    visit.plan = optional_text(given, 3)?.map(Vec::from);
    if let Some(text) = optional_text(given, 4)? {
        let address = address::parse(text)
            .ok_or_else(|| Error::Value(format!("{} is not an address", quoted(text))))?;
        visit.address = Some(ipv6_prefix.network(address));
    }
    let input = given.array_or_none(5)?.map(|_| arrays::to_value(required(given, 5))).transpose()?;
    visit.answers = Answers::Fields(if let Some(Value::Map(fields)) = input { fields } else { Vec::new() });
    Ok(visit::to_object(visit))
}
