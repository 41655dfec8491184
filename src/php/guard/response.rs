//! What the guard sends, and what it logs of a request.

use ext_php_rs::zend::{add_header, set_header, set_response_code};

use crate::decision::{Decision, Header, Style};
use crate::http::forwarded::Origin;
use crate::http::guard::Options;
use crate::http::key;
use crate::http::problem::Problem;
use crate::log;
use crate::php::zend;

/// Gives the body, for the caller to write once it holds nothing that must be dropped.
pub fn refuse(problem: &Problem, options: &Options) -> String {
    // Each of these fails only if another extension has sent the headers.
    _ = set_response_code(problem.status as u16);
    let fixed = ["Content-Type: application/problem+json", "Cache-Control: no-store"];
    for line in fixed.into_iter().chain(options.refusal_headers.iter().map(String::as_str)) {
        _ = set_header(line);
    }
    problem.json()
}

/// Each header's name, and its whole line.
pub type HeaderLines = Vec<(&'static str, String)>;

pub fn header_lines(decision: &Decision, style: Style) -> HeaderLines {
    let mut lines = Vec::new();
    decision.headers(style, |header, value| {
        let name = Header::NAMES[header as usize];
        lines.push((name, [name, ": ", value].concat()));
    });
    lines
}

/// Adds all of the lines or none, so that the app's values are never mixed with the guard's.
pub fn add_unless_app_has(lines: &HeaderLines) {
    if !lines.iter().any(|(name, _)| zend::has_response_header(name)) {
        lines.iter().for_each(|(_, line)| _ = add_header(line));
    }
}

pub fn log_shadow(denial: &Decision) {
    if let Some((rule, client)) = denial.decider().and_then(|(key, _)| key::split(key)) {
        log::write(&format!(
            "Rate limit would have denied: {} for {}",
            rule.escape_ascii(),
            client.escape_ascii()
        ));
    }
}

pub fn log_proxy_counted_as_client(origin: &Origin, header: &str) {
    let peer = origin.address.map_or("unix:".into(), |address| address.to_string());
    let (finding, advice) = match origin.is_trusted {
        true => {
            ("finds no address in", "Set ratelimiter.forwarded_header to the header that this proxy writes")
        }
        false => ("ignores", "If it is your proxy, add it to ratelimiter.trusted_proxies"),
    };
    log::write(&format!(
        "The guard {finding} {header} from {peer}, so all clients behind it share one limit. {advice}."
    ));
}
