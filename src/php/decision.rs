//! `RateLimiter\Decision`.

use ext_php_rs::ffi::{IS_ARRAY, ZEND_ACC_PUBLIC};
use ext_php_rs::types::Zval;

use super::limiter::{Costs, LimiterObject};
use super::zend::{
    self, Answer, Arguments, Class, Declaration, Interned, Method, Payload, Registered, Type, handler,
};
use crate::decision::{Decision, Header, Style, Verdict};
use crate::error::Result;
use crate::time::{NEVER, to_seconds};

const NAME: &str = "RateLimiter\\Decision";
pub const OBJECT: Type = Type::class(NAME);

const FIELDS: [(&str, Type); 7] = [
    ("allowed", Type::BOOL),
    ("limit", Type::INT),
    ("remaining", Type::INT),
    ("retryAfter", Type::INT.or_null()),
    ("reset", Type::INT),
    ("delay", Type::FLOAT),
    ("degraded", Type::BOOL),
];
static FIELD_NAMES: [Interned; FIELDS.len()] = [const { Interned::new() }; FIELDS.len()];
static HEADER_NAMES: [Interned; Header::NAMES.len()] = [const { Interned::new() }; Header::NAMES.len()];

pub struct DecisionObject {
    pub decision: Decision,
    /// The `RateLimiter` that settles it.
    limiter: Zval,
}

impl Payload for DecisionObject {
    #[inline]
    fn class() -> &'static Class<Self> {
        static CLASS: Class<DecisionObject> = Class::new();
        &CLASS
    }

    fn held(&self) -> Option<&Zval> {
        Some(&self.limiter)
    }
}

/// `limiter` is a counted reference to the `RateLimiter` that decided.
#[inline(always)]
pub fn to_object(decision: Decision, limiter: Zval) -> Zval {
    DecisionObject::class().object(fields(&decision.verdict), DecisionObject { decision, limiter })
}

/// [`to_object`] for a decision that `decide` makes inside the object.
#[inline(always)]
pub fn build(limiter: Zval, decide: impl FnOnce(&mut Decision) -> Result<()>) -> Answer {
    DecisionObject::class().build(
        DecisionObject { decision: Decision::blank(), limiter },
        #[inline(always)]
        |object| {
            decide(&mut object.decision)?;
            Ok(fields(&object.decision.verdict))
        },
    )
}

/// In the order of [`FIELDS`].
#[inline(always)]
fn fields(verdict: &Verdict) -> [Zval; FIELDS.len()] {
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

#[inline]
pub fn to_array(verdict: &Verdict) -> Zval {
    let [allowed, _, remaining, retry_after, reset, ..] = fields(verdict);
    zend::array(4, |array| {
        array.put(&FIELD_NAMES[0], allowed);
        array.put(&FIELD_NAMES[2], remaining);
        array.put(&FIELD_NAMES[4], reset);
        array.put(&FIELD_NAMES[3], retry_after);
    })
}

#[inline]
pub fn headers(decision: &Decision, style: Style) -> Zval {
    zend::array(4, |array| {
        decision
            .headers(style, |header, value| array.put(&HEADER_NAMES[header as usize], zend::string(value)));
    })
}

pub fn register() -> Registered {
    FIELD_NAMES.iter().zip(FIELDS).for_each(|(slot, (name, _))| slot.set(name));
    HEADER_NAMES.iter().zip(Header::NAMES).for_each(|(slot, name)| slot.set(name));
    let methods = [
        Method::private_constructor(),
        Method::new("violated", handler!(violated)).returns(Type::ARRAY),
        Method::new("byKey", handler!(by_key)).returns(Type::ARRAY),
        Method::new(
            "headers",
            handler!(|given| Ok(headers(this(given)?, Style::parse(given.text_or(0, "ratelimit")?)?))),
        )
        .may_take("style", Type::STRING, "'ratelimit'")
        .returns(Type::ARRAY),
        Method::new("settle", handler!(|given| settle(given, &Costs::argument(given, 0, 0)?)))
            .takes("actualCost", Type::INT.or(IS_ARRAY))
            .returns(Type::BOOL),
        Method::new("refund", handler!(|given| settle(given, &Costs::Each(0)))).returns(Type::BOOL),
        Method::new("toArray", handler!(|given| Ok(to_array(&this(given)?.verdict)))).returns(Type::ARRAY),
        Method::new("jsonSerialize", handler!(json)).returns(Type::ARRAY),
    ];
    let class = Declaration::new(NAME, methods).json_serializable();
    FIELDS
        .iter()
        .fold(class, |class, &(name, kind)| class.property(name, kind, ZEND_ACC_PUBLIC))
        .register::<DecisionObject>()
}

fn this(given: Arguments<'_>) -> Answer<&Decision> {
    Ok(&given.this::<DecisionObject>()?.decision)
}

fn violated(given: Arguments) -> Answer {
    let mut labels: Vec<&str> = Vec::new();
    for (_, rule) in this(given)?.violated() {
        if !labels.contains(&rule.label.as_str()) {
            labels.push(&rule.label);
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
    actual.check_keys(|key| decision.hits().any(|ask| ask.key == key))?;
    let limiter = LimiterObject::held_as(limiter)?;
    Ok(zend::boolean(limiter.settle(decision, |key| actual.of(key))?))
}

fn json(given: Arguments) -> Answer {
    let verdict = &this(given)?.verdict;
    let mut fields = fields(verdict);
    if verdict.delay == NEVER {
        fields[5].set_null();
    }
    Ok(zend::array(FIELDS.len(), |array| {
        FIELD_NAMES.iter().zip(fields).for_each(|(name, value)| array.put(name, value))
    }))
}
