//! `RateLimiter\Internal\Field`.

use ext_php_rs::types::Zval;

use crate::http::body::{Field, FormSettings};
use crate::http::value::Value;
use crate::php::zend::{
    self, Answer, Arguments, Class, Declaration, Fault, Method, Payload, Registered, Type, handler,
};

impl Payload for Field {
    fn class() -> &'static Class<Self> {
        static CLASS: Class<Field> = Class::new();
        &CLASS
    }
}

pub fn register() -> Registered {
    let methods = [
        Method::new("__construct", handler!(construct)).takes("name", Type::STRING),
        Method::new("paths", handler!(paths)).returns(Type::ARRAY),
        Method::new("inJson", handler!(in_json)).takes("body", Type::STRING).returns(Type::ARRAY),
        Method::new("inBody", handler!(in_body))
            .takes("contentType", Type::STRING)
            .takes("body", Type::STRING)
            .takes("maxPairs", Type::INT)
            .takes("maxDepth", Type::INT)
            .takes("separators", Type::STRING)
            .returns(Type::ARRAY.or_null()),
    ];
    Declaration::new("RateLimiter\\Internal\\Field", methods).register::<Field>()
}

fn construct(given: Arguments) -> Answer {
    let field = Field::new(&String::from_utf8_lossy(given.text(0)?));
    let is_new = Field::class().construct(given.this_value(), [], field);
    if is_new { Ok(Zval::new()) } else { Err(Fault::error("A Field cannot be constructed twice")) }
}

fn paths(given: Arguments) -> Answer {
    let paths = given.this::<Field>()?.paths();
    Ok(zend::list(paths.iter().map(|path| zend::list(path.iter().map(zend::string)))))
}

fn in_json(given: Arguments) -> Answer {
    Ok(texts(&given.this::<Field>()?.in_json(given.text(0)?).unwrap_or_default()))
}

fn in_body(given: Arguments) -> Answer {
    let count = |index| given.integer(index).map(|count| count.try_into().unwrap_or(0));
    let settings = FormSettings { max_pairs: count(2)?, max_depth: count(3)?, separators: given.text(4)? };
    let values = given.this::<Field>()?.in_body(given.text(0)?, given.text(1)?, &settings);
    Ok(zend::optional(values.as_deref().map(texts)))
}

fn texts(values: &[Value]) -> Zval {
    zend::list(values.iter().map(|value| match value {
        Value::Float(number) => zend::string(number.to_string()),
        _ => zend::string(value.bytes().unwrap_or_default()),
    }))
}
