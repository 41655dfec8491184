//! `RateLimiter\Internal\Admission`.

use std::cell::{RefCell, RefMut};
use std::mem;
use std::rc::Rc;

use ext_php_rs::ffi::IS_STRING;
use ext_php_rs::types::Zval;

use super::{arrays, optional_text, required};
use crate::decision::{Decision, Style};
use crate::http::admission::Admission;
use crate::http::body::variable_name;
use crate::http::charge::{Charge, Kind};
use crate::http::key::Identity;
use crate::http::problem::Problem;
use crate::http::request::{Request, Source};
use crate::http::rule::{Question, RefundWhen, Rule};
use crate::limiter::Limiter;
use crate::php::decision::{self, DecisionObject};
use crate::php::limiter::LimiterObject;
use crate::php::zend::{
    self, Answer, Arguments, Class, Declaration, Fault, KeyText, Method, Payload, Registered, Type, handler,
};
use crate::php::{clock, limit};
use crate::time::from_seconds;

const NAME: &str = "RateLimiter\\Internal\\Admission";
pub const OBJECT: Type = Type::class(NAME);

#[derive(Default)]
struct State {
    /// None where the caller names the keys and limits itself.
    request: Option<Request>,
    admission: Admission,
    /// Releases the permits of a script that exits or dies before `finish`.
    permits_from: Option<Box<Limiter>>,
}

impl Drop for State {
    fn drop(&mut self) {
        if let Some(limiter) = &self.permits_from {
            // There is nobody left to tell, and a permit runs out by itself.
            _ = self.admission.release(limiter);
        }
    }
}

struct AdmissionObject(RefCell<State>);

impl Payload for AdmissionObject {
    fn class() -> &'static Class<Self> {
        static CLASS: Class<AdmissionObject> = Class::new();
        &CLASS
    }
}

pub fn to_object(request: Option<Request>, admission: Admission) -> Zval {
    AdmissionObject::class()
        .object([], AdmissionObject(RefCell::new(State { request, admission, permits_from: None })))
}

pub fn register() -> Registered {
    let with_limiter =
        |name, handler| Method::new(name, handler).takes("limiter", Type::class("RateLimiter"));
    let test = |name, handler| Method::new(name, handler).returns(Type::BOOL);
    let methods = [
        Method::private_constructor(),
        Method::new("ofLimits", handler!(of_limits))
            .of_class()
            .takes("limitsByKey", Type::ARRAY)
            .takes("maxWait", Type::FLOAT)
            .returns(OBJECT),
        test("isByClient", handler!(|given| holds(given, |request| request.rules().any(Rule::is_by_client)))),
        test("isByPlan", handler!(|given| holds(given, |request| request.rules().any(Rule::is_by_plan)))),
        test("isPlain", handler!(|given| holds(given, Request::is_plain))),
        test("isProxyWarningDue", handler!(|given| holds(given, |it| it.facts.is_proxy_warning_due))),
        Method::new("questions", handler!(questions)).returns(Type::ARRAY),
        with_limiter("admit", handler!(admit))
            .takes("client", Type::STRING.or_null())
            .takes("plan", Type::STRING.or_null())
            .takes("answers", Type::ARRAY)
            .returns(decision::OBJECT.or_null()),
        with_limiter("notices", handler!(notices)).returns(Type::ARRAY),
        Method::new("refusalStatus", handler!(refusal_status))
            .takes("denial", decision::OBJECT)
            .returns(Type::INT),
        Method::new("problem", handler!(problem))
            .of_class()
            .takes("status", Type::INT)
            .takes("cause", decision::OBJECT.or(IS_STRING))
            .takes("headers", Type::STRING)
            .returns(Type::STRING),
        Method::new("refundCallables", handler!(refund_callables)).returns(Type::ARRAY),
        with_limiter("finish", handler!(finish))
            .takes("decision", decision::OBJECT.or_null())
            .takes("status", Type::INT.or_null())
            .takes("refunds", Type::ARRAY)
            .returns(Type::VOID),
        with_limiter("replay", handler!(replay))
            .takes("plan", Type::STRING.or_null())
            .takes("status", Type::INT)
            .takes("query", Type::STRING.or_null())
            .returns(Type::ARRAY),
        Method::new("decidingKey", handler!(deciding_key))
            .of_class()
            .takes("decision", decision::OBJECT)
            .returns(Type::STRING),
    ];
    Declaration::new(NAME, methods).register::<AdmissionObject>()
}

fn this(given: Arguments<'_>) -> Answer<RefMut<'_, State>> {
    given.this::<AdmissionObject>()?.0.try_borrow_mut().map_err(|_| Fault::error("The admission is in use"))
}

fn decision(given: Arguments<'_>) -> Answer<&Decision> {
    Ok(&given.object::<DecisionObject>(0, c"RateLimiter\\Decision")?.decision)
}

fn texts(texts: &[String]) -> Zval {
    zend::list(texts.iter().map(zend::string))
}

fn of_limits(given: Arguments) -> Answer {
    let max_wait = from_seconds(given.float_or(1, 0.0)?);
    let charges = zend::entries(given.array(0)?).enumerate().map(|(index, (key, limit))| {
        let limit =
            limit::from_value(limit).ok_or_else(|| Fault::type_error("A limit is a Limit or a string"))??;
        Ok(Charge {
            key: KeyText::of_array_key(&key).to_vec(),
            kind: Kind::Limit(limit),
            cost: 1,
            is_cost_body_size: false,
            max_wait,
            on_failure: None,
            refund_when: Some(Rc::new(RefundWhen::Callable(vec![index.to_string()]))),
        })
    });
    Ok(to_object(None, Admission::new(charges.collect::<Answer<_>>()?)))
}

fn holds(given: Arguments, test: fn(&Request) -> bool) -> Answer {
    Ok(zend::boolean(this(given)?.request.as_ref().is_some_and(test)))
}

fn questions(given: Arguments) -> Answer {
    Ok(zend::list(this(given)?.request.iter().flat_map(Request::questions).map(|question| {
        let (kind, path) = match question {
            Question::BodySize => ("size", Vec::new()),
            Question::Input(name) => ("input", vec![name]),
            Question::Header(name) => ("header", vec![name]),
            Question::Cookie(name) => ("cookie", vec![variable_name(&name), name]),
            Question::Query(name) => ("query", vec![variable_name(&name), name]),
            Question::Callable(path) => ("callable", path),
        };
        zend::list([zend::string(kind), texts(&path)])
    })))
}

fn admit(given: Arguments) -> Answer {
    let (limiter, state) = (LimiterObject::argument(given)?, &mut *this(given)?);
    if let Some(request) = &mut state.request {
        request.facts.identity = optional_text(given, 1)?.and_then(Identity::named);
        request.facts.plan = optional_text(given, 2)?.map(Vec::from);
        let answers = given.array(3)?;
        if !answers.is_empty() {
            for (question, (_, answer)) in request.questions().into_iter().zip(zend::entries(answers)) {
                request.facts.answers.push((question, arrays::to_value(answer)?));
            }
        }
        state.admission.charges = request.charges()?;
    }
    // A test's clock is not skipped ahead: requests sent while it stands still arrive together.
    let decision = state.admission.admit(limiter, |span| clock::pass(None, span))?;
    // A private store may have the script's clock, which cannot be called while the engine frees objects.
    if state.admission.holds_permits() && !limiter.is_private() {
        state.permits_from = Some(Box::new(Limiter::clone(limiter)));
    }
    Ok(zend::optional(
        decision.map(|decision| decision::to_object(decision, required(given, 0).shallow_clone())),
    ))
}

fn notices(given: Arguments) -> Answer {
    LimiterObject::argument(given)?;
    let notices = mem::take(&mut this(given)?.admission.notices).into_iter();
    Ok(zend::list(notices.map(|notice| decision::to_object(notice, required(given, 0).shallow_clone()))))
}

fn refusal_status(given: Arguments) -> Answer {
    Ok(zend::integer(this(given)?.admission.refusal_status(decision(given)?)))
}

fn problem(given: Arguments) -> Answer {
    let status = given.integer(0)?;
    let problem = match zend::payload_of::<DecisionObject>(required(given, 1)) {
        Some(denial) => Problem::of_denial(status, &denial.decision, Style::parse(given.text(2)?)?),
        None => Problem::new(status, String::from_utf8_lossy(given.text(1)?)),
    };
    Ok(zend::string(problem.json()))
}

fn refund_callables(given: Arguments) -> Answer {
    Ok(zend::list(this(given)?.admission.refund_callables().into_iter().map(|path| texts(path))))
}

fn finish(given: Arguments) -> Answer {
    let decision = zend::payload_of::<DecisionObject>(required(given, 1)).map(|object| &object.decision);
    let refunds: Vec<bool> = zend::entries(given.array(3)?).map(|(_, refund)| refund.is_true()).collect();
    this(given)?.admission.finish(
        LimiterObject::argument(given)?,
        decision,
        required(given, 2).long(),
        &refunds,
    )?;
    Ok(Zval::new())
}

fn replay(given: Arguments) -> Answer {
    let limiter = LimiterObject::argument(given)?;
    let mut request =
        this(given)?.request.take().ok_or_else(|| Fault::error("There is no request to replay"))?;
    request.facts.source = Source::Log;
    request.facts.plan = optional_text(given, 1)?.map(Vec::from);
    if let Some(query) = optional_text(given, 3)? {
        request.read_query(query);
    }
    let mut admission = Admission::new(request.charges()?);
    let decision = admission.admit(limiter, |_| Ok(()))?;
    admission.finish(limiter, decision.as_ref(), Some(given.integer(2)?), &[])?;

    Ok(zend::array(0, |denied_by_key| {
        for decision in decision.iter().chain(&admission.shadows).chain(&admission.notices) {
            for hit in decision.hits() {
                let is_denied = decision.violated().any(|(key, _)| key == hit.key);
                denied_by_key.put(&zend::string(hit.key), zend::boolean(is_denied));
            }
        }
    }))
}

fn deciding_key(given: Arguments) -> Answer {
    Ok(zend::string(decision(given)?.decider().map(|(key, _)| key).unwrap_or_default()))
}
