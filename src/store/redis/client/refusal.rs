//! What an error reply means.

use redis::ServerError;

use crate::dsn::Address;
use crate::error::{Error, RedisOutage, quoted};

#[derive(Debug, PartialEq)]
pub enum Refusal {
    NoScript,
    /// The server refuses `TIME` in scripts, so the script stopped before its first write.
    NoTime,
    CrossSlot,
    Redirect(Redirect),
    /// The call's keys are on two nodes for a moment.
    TryAgain,
    /// The server is a replica, so the script stopped before its first write.
    Demoted,
    /// The server is up but takes no writes.
    Unwritable,
    /// A fault in the set-up, with what to do about it.
    Mistake(&'static str),
    /// The script stopped at this line, for a reason that we do not know. It may have written.
    ScriptError(u32),
    Unavailable,
}

/// The slot is on another node: for good after `MOVED`, or for this call alone after `ASK`.
#[derive(Debug, PartialEq)]
pub struct Redirect {
    pub to: Address,
    pub is_ask: bool,
}

const PASSWORD: &str =
    "check the username and password, or for a sentinel \"sentinel_username\" and \"sentinel_password\"";
const ACL: &str = "its ACL must allow the user this command and these keys";
const FOREIGN_KEY: &str = "check that nothing else writes keys under this prefix";
pub const USE_CLUSTER: &str = "it is a Cluster node, so use redis+cluster://";
const UNFIT: &str = "the limiter needs the Lua scripts and the commands of Redis 6.0 or later";
/// Phrases of a plain `ERR`, in lower case, each with its advice.
const MISTAKES: [(&str, &str); 4] = [
    ("cluster support disabled", "it is not a Cluster node, so use redis://"),
    ("unknown command", "check that the DSN's scheme fits this kind of server, and that it runs scripts"),
    ("unsupported command", UNFIT),
    ("command is not available", UNFIT),
];
/// Phrases, in lower case, with which a server says that it lacks something that a script uses.
const LACKS: [&str; 11] = [
    "command called from",
    "not allowed from script",
    "unknown command",
    "unsupported command",
    "after non deterministic",
    "global variable",
    "attempt to index global",
    "attempt to call field",
    "error compiling script",
    "syntax error",
    "noclock",
];

impl Refusal {
    pub fn of(error: &ServerError, from: &Address) -> Self {
        let details = error.details().unwrap_or_default();
        let lower_case = format!("{} {details}", error.code()).to_ascii_lowercase();
        let says = |phrase: &str| lower_case.contains(phrase);
        let line = script_line(details);
        match if error.code() == "ERR" && line.is_some() { wrapped_code(details) } else { error.code() } {
            "NOSCRIPT" if line.is_none() => Self::NoScript,
            "TRYAGAIN" if line.is_none() => Self::TryAgain,
            code @ ("MOVED" | "ASK") if line.is_none() => redirection(details, from)
                .map_or(Self::Unavailable, |to| Self::Redirect(Redirect { to, is_ask: code == "ASK" })),
            "READONLY" | "MASTERDOWN" => Self::Demoted,
            "OOM" | "MISCONF" | "NOREPLICAS" => Self::Unwritable,
            "WRONGTYPE" | "RATELIMITER" => Self::Mistake(FOREIGN_KEY),
            "NOAUTH" | "WRONGPASS" => Self::Mistake(PASSWORD),
            "NOPERM" => Self::Mistake(ACL),
            "DENIED" => Self::Mistake("its protected mode needs a password to be set"),
            _ if says("acl failure") || says("the user executing the script") => Self::Mistake(ACL),
            _ if says("notime") => Self::NoTime,
            _ if says("crossslot") && line.is_none() => Self::CrossSlot,
            _ if line.is_some() && LACKS.into_iter().any(says) => Self::Mistake(UNFIT),
            _ if let Some(line) = line => Self::ScriptError(line),
            _ => MISTAKES.iter().find(|it| says(it.0)).map_or(Self::Unavailable, |it| Self::Mistake(it.1)),
        }
    }

    pub fn into_error(self, error: &ServerError, from: &Address) -> Error {
        let (address, reply) = (from.to_string().into(), text(error).into());
        match self {
            Self::Mistake(hint) => Error::Configuration(format!("Redis at {from} answered {reply}; {hint}")),
            Self::ScriptError(line) => RedisOutage::Script { address, reply, line }.into(),
            _ => RedisOutage::Refused { address, reply }.into(),
        }
    }

    /// For the reply to `SELECT`, which each service that has only database 0 words in its own way.
    pub fn of_select(error: &ServerError, from: &Address, database: u32) -> Error {
        let (refusal, text) = (Self::of(error, from), text(error));
        let is_about_databases =
            ["select", "database", "db index"].iter().any(|it| text.to_ascii_lowercase().contains(it));
        if !is_about_databases || refusal == Self::Mistake(ACL) {
            return refusal.into_error(error, from);
        }
        no_database(from, database, &format!("it answered {text}"))
    }

    /// For the reply to `AUTH`, whose text may repeat the password and is never shown.
    pub fn of_login(error: &ServerError, from: &Address) -> Error {
        let details = error.details().unwrap_or_default();
        let address = from.to_string().into();
        let mistake = |cause| Error::Configuration(format!("Redis at {from} refused the login: {cause}"));
        match Self::of(error, from) {
            Self::Mistake(advice) => mistake(advice),
            _ if details.contains("without any password") => mistake("it has no password, so give none"),
            _ if details.contains("password") => mistake(PASSWORD),
            _ if details.contains("max number of clients") => RedisOutage::TooManyClients { address }.into(),
            _ => RedisOutage::LoginUnavailable { address }.into(),
        }
    }
}

pub fn no_database(at: &Address, database: u32, sign: &str) -> Error {
    Error::Configuration(format!(
        "Redis at {at} has no database {database}: {sign}; use database 0, and keep applications apart with \"prefix\""
    ))
}

/// The error, fit for a message.
fn text(error: &ServerError) -> String {
    quoted(format!("{} {}", error.code(), gist(error.details().unwrap_or_default())))
}

/// The line that an error from inside a script names, as in "on @user_script:12."
fn script_line(details: &str) -> Option<u32> {
    details.split_once("user_script:")?.1.split([':', '.']).next()?.trim().parse().ok()
}

/// The text of an error, less an unknown command's arguments and the preamble that scripts had before Redis 7.
fn gist(details: &str) -> &str {
    let details = details.split(", with args").next().unwrap_or_default();
    details.strip_prefix("Error running").and_then(|rest| rest.split_once("): ")).map_or(details, |it| it.1)
}

/// The code that an `ERR` from inside a script may wrap, as in "@user_script:1: -OOM command not allowed".
fn wrapped_code(details: &str) -> &str {
    gist(details).split(' ').find(|word| !word.ends_with(':')).unwrap_or_default().trim_start_matches('-')
}

/// Reads "3999 127.0.0.1:6381".
fn redirection(details: &str, from: &Address) -> Option<Address> {
    let (host, port) = details.split_once(' ')?.1.rsplit_once(':')?;
    announced(host.trim_matches(['[', ']']), port.parse().ok()?, from)
}

/// An address that a server gave. One that does not know its own host leaves it out.
pub fn announced(host: &str, port: u16, by: &Address) -> Option<Address> {
    match (host, by) {
        ("" | "?", Address::Tcp { host, .. }) => Some(Address::Tcp { host: host.clone(), port }),
        _ if host.len() > 253 || !host.bytes().all(|byte| byte.is_ascii_graphic()) => None,
        _ => Some(Address::Tcp { host: host.to_ascii_lowercase(), port }),
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn tcp(host: &str, port: u16) -> Address {
        Address::Tcp { host: host.into(), port }
    }

    pub fn error(line: &str) -> ServerError {
        match redis::parse_redis_value(format!("-{line}\r\n").as_bytes()) {
            Ok(redis::Value::ServerError(error)) => error,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn replies_of_every_version_are_sorted() {
        const WRAPPED: &str = "ERR Error running script (call to f_1): @user_script:1: @user_script: 1:";
        for (line, expected) in [
            ("MOVED 1 ::1:7000".into(), Refusal::Redirect(Redirect { to: tcp("::1", 7000), is_ask: false })),
            ("ASK 1 :7000".into(), Refusal::Redirect(Redirect { to: tcp("seed", 7000), is_ask: true })),
            ("MOVED nowhere".into(), Refusal::Unavailable),
            ("READONLY You can't write script: 1, on @user_script:1.".into(), Refusal::Demoted),
            (format!("{WRAPPED} -READONLY You can't write"), Refusal::Demoted),
            (format!("{WRAPPED} -OOM command not allowed"), Refusal::Unwritable),
            (
                format!("{WRAPPED} The user executing the script can't run this command"),
                Refusal::Mistake(ACL),
            ),
            ("ERR ACL failure in script: No permissions to access a key".into(), Refusal::Mistake(ACL)),
            ("LOADING Redis is loading the dataset in memory".into(), Refusal::Unavailable),
            ("ERR max number of clients reached".into(), Refusal::Unavailable),
        ] {
            assert_eq!(Refusal::of(&error(&line), &tcp("seed", 1)), expected, "{line}");
        }
    }

    #[test]
    fn only_a_value_that_is_not_ours_is_blamed_on_the_keys() {
        for line in [
            "WRONGTYPE Operation against a key script: 1f, on @user_script:4.",
            "ERR Error running script (call to f_1): @user_script:4: WRONGTYPE Operation against a key",
            "RATELIMITER rate_limit:{unknown command} is not a counter of format 1",
            "RATELIMITER k is not a counter script: 1f, on @user_script:4.",
            "ERR user_script:4: RATELIMITER {a: -READONLY b} is not a counter script: 1f, on @user_script:4.",
            "ERR Error running script (call to f_1): @user_script:4: user_script:4: RATELIMITER k is not",
        ] {
            assert_eq!(Refusal::of(&error(line), &tcp("seed", 1)), Refusal::Mistake(FOREIGN_KEY), "{line}");
        }
    }

    #[test]
    fn a_server_that_can_never_run_the_script_is_a_mistake() {
        for line in [
            "ERR Unknown Redis command called from script script: 1f, on @user_script:4.",
            "ERR Unknown command called from script script: 1f, on @user_script:4.",
            "ERR This Redis command is not allowed from script script: 1f, on @user_script:13.",
            "ERR user_script:4: Script attempted to access nonexistent global variable 'struct'",
            "ERR Error running script (call to f_1): @user_script:4: Write commands not allowed after non deterministic",
            "ERR Error compiling script (new function): user_script:112: unexpected symbol",
            "unsupported command 'EVALSHA'",
        ] {
            assert_eq!(Refusal::of(&error(line), &tcp("seed", 1)), Refusal::Mistake(UNFIT), "{line}");
        }
    }

    #[test]
    fn any_other_error_of_a_script_is_an_outage_that_keeps_its_line() {
        let hash = "f".repeat(40);
        for (start, cause) in [
            ("", "Script attempted to access a non local key in a cluster node"),
            ("user_script:112: ", "attempt to compare nil with number"),
            (
                "Error running script (call to f_1): @user_script:112: @user_script: 112: ",
                "Lua script attempted",
            ),
        ] {
            let reply = error(&format!("ERR {start}{cause} script: {hash}, on @user_script:112."));
            let outage = Refusal::of(&reply, &tcp("seed", 1)).into_error(&reply, &tcp("seed", 1));
            let message = outage.to_string();
            assert!(matches!(outage, Error::Outage(_)), "{message}");
            assert!(message.contains(cause) && message.ends_with("from line 112 of the script"), "{message}");
        }
    }

    #[test]
    fn a_missing_database_is_a_mistake_in_any_words() {
        let of_select = |line| Refusal::of_select(&error(line), &tcp("seed", 1), 1);
        for line in [
            "ERR DB index is out of range",
            "ERR SELECT is not allowed in cluster mode",
            "ERR Only 0th database is supported! Selected DB: 1",
            "ERR unknown command 'SELECT'",
            "unsupported command 'select'",
        ] {
            assert!(
                matches!(of_select(line), Error::Configuration(text) if text.contains("has no database 1"))
            );
        }
        assert!(matches!(of_select("ERR max number of clients reached"), Error::Outage(_)));
        assert!(of_select("NOPERM no permissions to run the 'select' command").to_string().ends_with(ACL));
    }

    #[test]
    fn a_password_that_the_server_repeats_is_not_shown() {
        for line in ["ERR unknown command 'AUTH', with args beginning with: 'hunter2'", "hunter2 hunter2"] {
            assert!(!Refusal::of_login(&error(line), &tcp("seed", 1)).to_string().contains("hunter2"));
        }
    }
}
