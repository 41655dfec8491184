//! Puts [`Guard`] before each script that a server runs.
//!
//! It decides when the engine asks for the request's first file. So what runs no script, such as FPM's status
//! page, never meets it.

mod answers;
mod check;
mod ini;
mod response;

use std::cell::{Cell, RefCell};
use std::hash::BuildHasher;
use std::panic::catch_unwind;
use std::rc::Rc;
use std::sync::OnceLock;

use foldhash::quality::FixedState;

pub use self::check::register;
use self::response::HeaderLines;
use super::zend::{self, Hooks, server_variable};
use super::{clock, limiter};
use crate::cache::Cache;
use crate::decision::Decision;
use crate::error::Result;
use crate::http::admission::Admission;
use crate::http::guard::{Guard, Server};
use crate::http::matcher::Head;
use crate::http::problem::Problem;
use crate::http::request::Request;
use crate::http::router::path_of;
use crate::limiter::Limiter;
use crate::time::{Clock, Micros, uptime};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Undecided,
    Passed,
    Refused,
}

/// A request that has been to the limiter.
struct Admitted {
    admission: Admission,
    decision: Option<Decision>,
    limiter: Rc<Limiter>,
}

static SERVER: OnceLock<Server> = OnceLock::new();

thread_local! {
    /// By a hash of the settings, which differ between Apache's virtual hosts.
    static GUARDS: RefCell<Cache<u64, Option<Rc<Guard>>>> = RefCell::default();
    static STAGE: Cell<Stage> = const { Cell::new(Stage::Passed) };
    static ADMITTED: Cell<Option<Box<Admitted>>> = const { Cell::new(None) };
    /// They outlive the request's end, since an empty response is sent after it.
    static HEADER_LINES: Cell<HeaderLines> = const { Cell::new(Vec::new()) };
}

pub fn start(module: i32) {
    ini::register(module);
    zend::forget_hooks();
    SERVER.get_or_init(|| Server {
        folder: std::env::current_dir().unwrap_or_default(),
        started: Clock::System.now().unwrap_or_default(),
        complete: limiter::add_php_authorities,
    });
}

pub fn start_request() {
    ini::dsn();
    HEADER_LINES.take();
    if ini::has_rules() && zend::method().is_some() {
        zend::install_hooks::<Guard>();
        zend::forget_exit_status();
        STAGE.set(Stage::Undecided);
    }
}

/// The engine calls this after a fatal error or a timeout too.
pub fn end_request() {
    let is_refused = STAGE.replace(Stage::Passed) == Stage::Refused;
    if let Some(mut admitted) = ADMITTED.take() {
        let status = zend::response_status().filter(|_| !is_refused);
        // There is nobody left to tell, and a permit runs out by itself.
        _ = admitted.admission.finish(&admitted.limiter, admitted.decision.as_ref(), status, &[]);
    }
}

impl Hooks for Guard {
    fn may_compile() -> bool {
        if STAGE.get() == Stage::Undecided {
            STAGE.set(Stage::Passed);
            if let Ok(Some(body)) = catch_unwind(refusal) {
                STAGE.set(Stage::Refused);
                zend::write_output(&body);
            }
        }
        STAGE.get() == Stage::Passed
    }

    fn before_headers() {
        _ = catch_unwind(|| response::add_unless_app_has(&HEADER_LINES.take()));
    }
}

fn guard() -> Option<Rc<Guard>> {
    let settings = ini::settings();
    let key = FixedState::default().hash_one(&settings);
    GUARDS.with_borrow(|guards| guards.get(&key)).unwrap_or_else(|| {
        let guard = Guard::new(&settings, SERVER.get()?).map(Rc::new);
        GUARDS.with_borrow_mut(|guards| guards.insert(key, &guard));
        guard
    })
}

/// The body of the response, if the request may not go on.
fn refusal() -> Option<String> {
    let (guard, now) = (guard()?, uptime());
    let matcher = guard.matcher(now)?;
    let head = Head {
        method: zend::method()?,
        path: path_of(server_variable("REQUEST_URI").or_else(|| server_variable("SCRIPT_NAME"))?),
        forwarded: server_variable(&guard.options.forwarded_variable).unwrap_or_default(),
        server: &|name| server_variable(name),
    };
    let mut request = matcher.matching(&head)?;
    if request.facts.is_proxy_warning_due {
        let origin = matcher.origin(head.server, head.forwarded);
        response::log_proxy_counted_as_client(&origin, &guard.options.forwarded_header);
    }
    for question in request.questions() {
        match answers::answer(&question) {
            Ok(answer) => request.facts.answers.push((question, answer)),
            Err(problem) => return Some(response::refuse(&problem, &guard.options)),
        }
    }
    admit(&guard, &request, now).inspect_err(|cause| guard.log_undecided(cause)).ok()?
}

fn admit(guard: &Guard, request: &Request, now: Micros) -> Result<Option<String>> {
    let mut admission = Admission::new(request.charges()?);
    let (decision, limiter) = guard.admit(&mut admission, now, |span| clock::pass(None, span))?;
    admission.notices.iter().filter(|notice| !notice.verdict.allowed).for_each(response::log_shadow);

    let style = guard.options.style;
    HEADER_LINES.set(decision.as_ref().map(|it| response::header_lines(it, style)).unwrap_or_default());
    let body = decision.as_ref().filter(|decision| !decision.verdict.allowed).map(|denial| {
        response::refuse(&Problem::of_denial(admission.refusal_status(denial), denial, style), &guard.options)
    });
    ADMITTED.set(Some(Box::new(Admitted { admission, decision, limiter })));
    Ok(body)
}
