//! `RateLimiter\Internal\RuleSet`.

use std::cell::RefCell;
use std::rc::Rc;

use ext_php_rs::ffi::{IS_ARRAY, IS_STRING};
use ext_php_rs::types::Zval;

use super::{arrays, compiled, optional_text, required};
use crate::cache::Cache;
use crate::error::{Error, quoted};
use crate::http::address::{self, Ipv6Prefix};
use crate::http::charge;
use crate::http::key::{self, Identity};
use crate::http::request::{Facts, Request, Source};
use crate::http::router::path_of;
use crate::http::rule::{Question, RuleSet};
use crate::http::value::Value;
use crate::php::limit;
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
        Method::new("limits", handler!(limits))
            .takes("method", Type::STRING)
            .takes("path", Type::STRING.or_null())
            .takes("client", KEY)
            .takes("plan", Type::STRING.or_null())
            .takes("address", Type::STRING.or_null())
            .takes("input", Type::ARRAY)
            .takes("name", Type::STRING)
            .takes("ipv6Prefix", Type::INT)
            .returns(Type::ARRAY),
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
    let rules = Rc::new(RuleSet::compile(&Value::from_json(given.text(0)?)?, |_| false)?);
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
    let rules = &given.this::<RuleSetObject>()?.0;
    Ok(zend::list(rules.get(&rules.all()).map(|rule| {
        zend::record([
            ("rule", zend::string(&rule.id)),
            ("plans", zend::list(rule.plans().iter().map(zend::string))),
            ("dependsOn", zend::list(rule.depends_on().iter().map(zend::string))),
        ])
    })))
}

fn limits(given: Arguments) -> Answer {
    let rules = Rc::clone(&given.this::<RuleSetObject>()?.0);
    let path = optional_text(given, 1)?.map(path_of);
    let matches = match path {
        Some(path) => rules.matching(given.text(0)?, path, None),
        None => rules.all(),
    };
    let ipv6_prefix = Ipv6Prefix::new(given.integer(7)?)?;
    let mut facts = Facts { source: Source::Name, ..Facts::default() };
    (facts.identity, facts.address) = match given.key(2)? {
        KeyText::Text(text) => key::named_client(text, ipv6_prefix)?,
        number => (Some(Identity::user(&number.to_vec())), None),
    };
    if let Some(text) = optional_text(given, 4)? {
        let address = address::parse(text)
            .ok_or_else(|| Error::Value(format!("{} is not an address", quoted(text))))?;
        facts.address = Some(ipv6_prefix.network(address));
    }
    facts.params = path.map(|path| rules.params(&matches, path, None)).unwrap_or_default();
    facts.plan = optional_text(given, 3)?.map(Vec::from);
    if let Value::Map(fields) = arrays::to_value(required(given, 5))? {
        for (name, value) in fields {
            let part = name.split_once(':').and_then(|(kind, name)| Question::of_part(kind, name));
            facts.answers.push((part.unwrap_or(Question::Input(name)), value));
        }
    }
    let prefix = key::instance_prefix(given.text(6)?);
    let charges = Request { rules, matches, prefix, max_wait: 0, facts }.charges()?;
    let enforced = charge::enforced(&charges)?;
    Ok(zend::array(enforced.len(), |array| {
        for (key, limit, _) in enforced {
            array.put(&zend::string(key), limit::to_object(limit));
        }
    }))
}
