//! The names of a rule's options, and what to say of one that is not among them.

use super::value::Value;
use crate::error::hint::likely;
use crate::error::{Error, Result, quoted};

const OPTIONS: [&str; 12] = [
    "limit",
    "windowSeconds",
    "by",
    "cost",
    "concurrency",
    "ttl",
    "shadow",
    "refundWhen",
    "onFailure",
    "maxWait",
    "name",
    "priority",
];

/// Words that other limiters have taught people, and how each is said here.
const HINTS: [(&str, &str); 11] = [
    (
        "deny block blocked ban reject blacklist blocklist denylist",
        r#"to refuse every request, give the rule the limit "0/minute"; to refuse in an outage, set onFailure"#,
    ),
    (
        "allow exempt skip except exclude whitelist allowlist unlimited enabled disabled",
        "to exempt a path, make the rule null; to exempt addresses, use the middleware's exempt argument",
    ),
    (
        "burst nodelay delay queue algorithm strategy penalty blockduration",
        r#"that goes in the limit's text, as in "10/second burst 20", "10/second queue 5" or "5/15m penalty 1h""#,
    ),
    (
        "window windowms period interval duration per seconds decay decayminutes decayseconds",
        r#"write the period in the limit, as in "100/minute", or set windowSeconds"#,
    ),
    ("rate max maxattempts maxrequests attempts requests points quota plans", "did you mean limit?"),
    ("key keyby keygenerator identifier scope", "did you mean by?"),
    ("refund refundon refundif skipsuccessfulrequests skipfailedrequests", "did you mean refundWhen?"),
    ("weight tokens", "did you mean cost?"),
    ("method methods path paths route url pattern", r#"that goes in the pattern, as in "POST /login""#),
    ("message status statuscode response", "the middleware's onDenied argument makes the response"),
    (
        "trustedproxies forwardedheader ipv6prefix apikey plan headers logger ondenied",
        "that is an argument of the middleware, and holds for all rules",
    ),
];

pub fn check_names(options: &[(String, Value)]) -> Result<()> {
    let mut names = options.iter().map(|(name, _)| name.as_str());
    let Some(unknown) = names.clone().find(|name| !OPTIONS.contains(name)) else { return Ok(()) };
    if names.any(|name| name == "default") {
        return Err(Error::Value(r#"a map of plans goes under "limit""#.into()));
    }
    let word = folded(unknown);
    let hint = HINTS.iter().find(|(words, _)| words.split(' ').any(|known| known == word));
    let hint = hint.map_or_else(|| suggestion(unknown, &OPTIONS), |(_, hint)| (*hint).into());
    Err(Error::Value(format!("unknown option {}; {hint}", quoted(unknown))))
}

/// Names the choice that was mistyped, or all of them if none is close.
pub fn suggestion(typed: &str, choices: &[&str]) -> String {
    let words: Vec<String> = choices.iter().map(|choice| folded(choice)).collect();
    let guess = likely(&folded(typed), words.iter().map(String::as_str));
    match choices.iter().find(|choice| guess == Some(&folded(choice))) {
        Some(choice) => format!("did you mean {choice}?"),
        None => format!("expected one of {}", choices.join(", ")),
    }
}

fn folded(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).take(64).flat_map(char::to_lowercase).collect()
}
