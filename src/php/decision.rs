//! `RateLimiter\Decision`.

use ext_php_rs::ffi::{IS_ARRAY, ZEND_ACC_PUBLIC};
use ext_php_rs::types::Zval;

use super::costs::Costs;
use super::limiter::LimiterObject;
use super::zend::{
    self, Answer, Arguments, Class, Declaration, Interned, Method, Payload, Property, Registered, Type,
    handler,
};
use crate::decision::{Decision, Header, Style, Verdict};
use crate::error::Result;
use crate::time::to_seconds;

const NAME: &str = "RateLimiter\\Decision";
pub const OBJECT: Type = Type::class(NAME);

static ARRAY_KEYS: Interned<4> = Interned::new();
static HEADER_NAMES: Interned<{ Header::NAMES.len() }> = Interned::new();

pub struct DecisionObject {
    pub decision: Decision,
    /// The `RateLimiter` that settles it.
    limiter: Zval,
}

impl Payload for DecisionObject {
    const PROPERTIES: &[Property] = &[
        ("allowed", Type::BOOL, ZEND_ACC_PUBLIC),
        ("limit", Type::INT, ZEND_ACC_PUBLIC),
        ("remaining", Type::INT, ZEND_ACC_PUBLIC),
        ("retryAfter", Type::INT.or_null(), ZEND_ACC_PUBLIC),
        ("reset", Type::INT, ZEND_ACC_PUBLIC),
        ("delay", Type::FLOAT, ZEND_ACC_PUBLIC),
        ("degraded", Type::BOOL, ZEND_ACC_PUBLIC),
    ];

    fn class() -> &'static Class<Self> {
        static CLASS: Class<DecisionObject> = Class::new();
        &CLASS
    }

    fn held(&self) -> Option<&Zval> {
        Some(&self.limiter)
    }
}

/// `limiter` is a counted reference to the `RateLimiter` that decided.
pub fn to_object(decision: Decision, limiter: Zval) -> Zval {
    DecisionObject::class().object(properties(&decision.verdict), DecisionObject { decision, limiter })
}

/// [`to_object`] for a decision that `decide` makes inside the object.
#[inline(always)]
pub fn build(limiter: Zval, decide: impl FnOnce(&mut Decision) -> Result<()>) -> Answer {
    let blank = DecisionObject { decision: Decision::blank(), limiter };
    DecisionObject::class().build(
        blank,
        #[inline(always)]
        |object| {
            decide(&mut object.decision)?;
            Ok(properties(&object.decision.verdict))
        },
    )
}

/// The values of [`DecisionObject::PROPERTIES`].
#[inline(always)]
fn properties(verdict: &Verdict) -> [Zval; 7] {
    [
        zend::boolean(verdict.allowed),
        zend::integer(verdict.limit),
        zend::integer(verdict.remaining),
        zend::optional(verdict.retry_after().map(zend::integer)),
        zend::integer(verdict.reset_seconds()),
        zend::float(to_seconds(verdict.delay)),
        zend::boolean(verdict.degraded),
    ]
}

pub fn to_array(verdict: &Verdict) -> Zval {
    let [allowed, _, remaining, retry_after, reset, ..] = properties(verdict);
    let values = [allowed, remaining, reset, retry_after].into_iter().enumerate();
    zend::array(4, |array| values.for_each(|(index, value)| ARRAY_KEYS.put(index, array, value)))
}

fn headers(given: Arguments) -> Answer {
    let (decision, style) = (this(given)?, Style::parse(given.text_or(0, "ratelimit")?)?);
    Ok(zend::array(4, |array| {
        decision
            .headers(style, |header, value| HEADER_NAMES.put(header as usize, array, zend::string(value)));
    }))
}

pub fn register() -> Registered {
    ARRAY_KEYS.set(["allowed", "remaining", "reset", "retryAfter"]);
    HEADER_NAMES.set(Header::NAMES);
    let methods = [
        Method::private_constructor(),
        Method::new("violated", handler!(violated)).returns(Type::ARRAY),
        Method::new("byKey", handler!(by_key)).returns(Type::ARRAY),
        Method::new("headers", handler!(headers))
            .may_take("style", Type::STRING, "'ratelimit'")
            .returns(Type::ARRAY),
        Method::new("settle", handler!(|given| settle(given, &Costs::argument(given, 0, 0)?)))
            .takes("actualCost", Type::INT.or(IS_ARRAY))
            .returns(Type::BOOL),
        Method::new("refund", handler!(|given| settle(given, &Costs::Each(0)))).returns(Type::BOOL),
        Method::new("toArray", handler!(|given| Ok(to_array(&this(given)?.verdict)))).returns(Type::ARRAY),
        Method::new("jsonSerialize", handler!(json)).returns(Type::ARRAY),
    ];
    Declaration::new(NAME, methods).json_serializable().register::<DecisionObject>()
}

fn this(given: Arguments<'_>) -> Answer<&Decision> {
    Ok(&given.this::<DecisionObject>()?.decision)
}

fn violated(given: Arguments) -> Answer {
    let mut labels: Vec<&str> = Vec::new();
    for (_, policy) in this(given)?.violated() {
        if !labels.contains(&policy.label.as_str()) {
            labels.push(&policy.label);
        }
    }
    Ok(zend::list(labels.into_iter().map(zend::string)))
}

fn by_key(given: Arguments) -> Answer {
    let DecisionObject { decision, limiter } = given.this()?;
    Ok(zend::array(0, |array| {
        decision.by_key(|key, part| array.put(&zend::string(key), to_object(part, limiter.shallow_clone())));
    }))
}

fn settle(given: Arguments, actual: &Costs) -> Answer {
    let DecisionObject { decision, limiter } = given.this()?;
    actual.check_keys(|key| decision.hits().any(|hit| hit.key == key))?;
    let limiter = LimiterObject::held_as(limiter)?;
    Ok(zend::boolean(limiter.settle(decision, |key| actual.of(key))?))
}

fn json(given: Arguments) -> Answer {
    let verdict = &this(given)?.verdict;
    Ok(zend::array(0, |array| {
        for (&(name, ..), value) in DecisionObject::PROPERTIES.iter().zip(properties(verdict)) {
            // JSON has no infinity.
            array.put(
                &zend::string(name),
                if value.double() == Some(f64::INFINITY) { Zval::new() } else { value },
            );
        }
    }))
}
