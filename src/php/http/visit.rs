//! `RateLimiter\Internal\Visit`.

use std::cell::{Ref, RefCell};
use std::ffi::c_char;

use ext_php_rs::types::Zval;
use ext_php_rs::zend::ClassEntry;

use super::{arrays, optional_text, required};
use crate::decision::Decision;
use crate::error::Result;
use crate::http::charge::{Answers, Charge, Kind, Visit};
use crate::http::key::Identity;
use crate::http::rule::{Needs, Question, RefundWhen};
use crate::php::decision::{self, DecisionObject};
use crate::php::limiter::LimiterObject;
use crate::php::zend::{
    self, Answer, Arguments, Class, Declaration, Method, Payload, Registered, Type, handler,
};
use crate::php::{limit, permit};

unsafe extern "C" {
    fn zend_declare_class_constant_long(
        class: *mut ClassEntry,
        name: *const c_char,
        length: usize,
        value: i64,
    );
}

const NAME: &str = "RateLimiter\\Internal\\Visit";
pub const OBJECT: Type = Type::class(NAME);

struct VisitObject(RefCell<Visit>);

impl Payload for VisitObject {
    #[inline]
    fn class() -> &'static Class<Self> {
        static CLASS: Class<VisitObject> = Class::new();
        &CLASS
    }
}

#[inline]
pub fn to_object(visit: Visit) -> Zval {
    VisitObject::class().object([], VisitObject(RefCell::new(visit)))
}

pub fn register() -> Registered {
    let setter = |name, handler, parameter, kind| {
        Method::new(name, handler).takes(parameter, kind).returns(Type::VOID)
    };
    let limiter = Type::class("RateLimiter");
    let methods = [
        Method::private_constructor(),
        Method::new("needs", handler!(|given| Ok(zend::integer(this(given)?.needs.bits().into()))))
            .returns(Type::INT),
        setter("setUser", handler!(|given| identify(given, Identity::user)), "id", Type::STRING),
        setter("setApiKey", handler!(|given| identify(given, Identity::api_key)), "key", Type::STRING),
        setter("setPlan", handler!(set_plan), "plan", Type::STRING.or_null()),
        Method::new("questions", handler!(questions)).returns(Type::ARRAY),
        setter("answer", handler!(answer), "answers", Type::ARRAY),
        Method::new("limits", handler!(limits)).returns(Type::ARRAY),
        Method::new("charges", handler!(charges)).returns(Type::ARRAY),
        Method::new("consume", handler!(consume))
            .takes("limiter", limiter)
            .returns(decision::OBJECT.or_null()),
        Method::new("acquire", handler!(acquire))
            .takes("limiter", limiter)
            .takes("charge", Type::INT)
            .returns(Type::ARRAY),
        Method::new("decidingKey", handler!(deciding_key))
            .of_class()
            .takes("decision", decision::OBJECT)
            .returns(Type::STRING),
        Method::new(
            "isTooLarge",
            handler!(|given| Ok(zend::boolean(this(given)?.is_too_large(decision(given)?)?))),
        )
        .takes("decision", decision::OBJECT)
        .returns(Type::BOOL),
    ];
    Declaration::new(NAME, methods).register::<VisitObject>()?;
    for (name, flag) in Needs::all().iter_names() {
        let class = VisitObject::class().entry();
        // SAFETY: the class was just registered, and the engine copies the name.
        unsafe {
            zend_declare_class_constant_long(class, name.as_ptr().cast(), name.len(), flag.bits().into())
        };
    }
    Ok(())
}

#[inline]
fn this(given: Arguments<'_>) -> Answer<Ref<'_, Visit>> {
    Ok(given.this::<VisitObject>()?.0.borrow())
}

fn update(given: Arguments, change: impl FnOnce(&mut Visit)) -> Answer {
    change(&mut given.this::<VisitObject>()?.0.borrow_mut());
    Ok(Zval::new())
}

fn decision(given: Arguments<'_>) -> Answer<&Decision> {
    Ok(&given.object::<DecisionObject>(0, c"RateLimiter\\Decision")?.decision)
}

fn identify(given: Arguments, identity: fn(&[u8]) -> Identity) -> Answer {
    let identity = identity(given.text(0)?);
    update(given, |visit| visit.identity = Some(identity))
}

fn set_plan(given: Arguments) -> Answer {
    let plan = optional_text(given, 0)?.map(Vec::from);
    update(given, |visit| visit.plan = plan)
}

fn texts(texts: &[String]) -> Zval {
    zend::list(texts.iter().map(zend::string))
}

fn questions(given: Arguments) -> Answer {
    Ok(zend::list(this(given)?.questions().map(|question| {
        let (kind, path) = match question {
            Question::Input(name) => ("input", std::slice::from_ref(name)),
            Question::BodySize => ("size", &[][..]),
            Question::Callable(path) => ("callable", path.as_slice()),
        };
        zend::list([zend::string(kind), texts(path)])
    })))
}

fn answer(given: Arguments) -> Answer {
    let answers =
        zend::entries(given.array(0)?).map(|(_, answer)| arrays::to_value(answer)).collect::<Result<_>>()?;
    update(given, |visit| visit.answers = Answers::Request(answers))
}

fn limits(given: Arguments) -> Answer {
    let items = this(given)?.bill()?.items;
    Ok(zend::array(items.len(), |array| {
        items.into_iter().for_each(|item| array.put(item.key.as_str(), limit::to_object(item.limit)));
    }))
}

fn charges(given: Arguments) -> Answer {
    let visit = this(given)?;
    Ok(zend::list(visit.charges()?.into_iter().map(|Charge { rule, key, cost, kind }| {
        let (kind, limit) = match kind {
            Kind::Limit(limit) => ("limit", Some(limit)),
            Kind::Shadow(limit) => ("shadow", Some(limit)),
            Kind::Permit(_) => ("permit", None),
        };
        let max_wait = limit.as_ref().and_then(|limit| visit.max_wait(rule, limit));
        let (statuses, callable) = match &rule.refund_when {
            Some(RefundWhen::Statuses(statuses)) => (statuses.as_slice(), None),
            Some(RefundWhen::Callable(path)) => (&[][..], Some(texts(path))),
            None => (&[][..], None),
        };
        zend::record([
            ("kind", zend::string(kind)),
            ("key", zend::string(key)),
            ("limit", zend::optional(limit.map(limit::to_object))),
            ("cost", zend::integer(cost)),
            ("maxWait", zend::optional(max_wait.map(zend::float))),
            ("refundStatuses", zend::list(statuses.iter().copied().map(zend::integer))),
            ("refundCallable", zend::optional(callable)),
        ])
    })))
}

fn consume(given: Arguments) -> Answer {
    let decision = this(given)?.consume(LimiterObject::argument(given)?)?;
    Ok(zend::optional(
        decision.map(|decision| decision::to_object(decision, required(given, 0).shallow_clone())),
    ))
}

fn deciding_key(given: Arguments) -> Answer {
    Ok(zend::string(decision(given)?.decider().map(|(key, _)| key).unwrap_or_default()))
}

fn acquire(given: Arguments) -> Answer {
    let (permit, decision) =
        this(given)?.acquire(LimiterObject::argument(given)?, given.integer(1)? as usize)?;
    let owner = || required(given, 0).shallow_clone();
    let permit = permit.map(|permit| permit::to_object(permit, owner()));
    Ok(zend::list([zend::optional(permit), decision::to_object(decision, owner())]))
}
