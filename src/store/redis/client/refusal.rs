//! What an error reply means.

use redis::ServerError;

use crate::dsn::Address;
use crate::error::{Error, RedisOutage, quoted};

#[derive(Debug, PartialEq)]
pub enum Refusal {
    NoScript,
    /// The slot is on another node: for good, or for this call alone while it `migrates`.
    Redirect {
        to: Address,
        migrates: bool,
    },
    /// The call's keys are on two nodes for a moment.
    TryAgain,
    /// The server is a replica, so the script stopped before its first write.
    Demoted,
    /// The server is up but takes no writes.
    Unwritable,
    /// A fault in the set-up, with what to do about it.
    Mistake(&'static str),
    Unavailable,
}

const PASSWORD: &str = "check the username and password, or for a sentinel \"sentinel_password\"";
const ACL: &str = "its ACL must allow the user this command and these keys";
pub const USE_CLUSTER: &str = "it is a Cluster node, so use redis+cluster://";

impl Refusal {
    pub fn of(error: &ServerError, from: &Address) -> Self {
        let details = error.details().unwrap_or_default();
        // Before Redis 7, an error from inside a script comes wrapped in an ERR.
        let is = |code: &str| {
            error.code() == code || error.code() == "ERR" && details.contains(&format!("-{code} "))
        };
        let says = |phrase: &str| details.contains(phrase);
        match error.code() {
            "NOSCRIPT" => Self::NoScript,
            "TRYAGAIN" => Self::TryAgain,
            code @ ("MOVED" | "ASK") => redirection(details, from)
                .map_or(Self::Unavailable, |to| Self::Redirect { to, migrates: code == "ASK" }),
            "NOAUTH" | "WRONGPASS" => Self::Mistake(PASSWORD),
            "NOPERM" => Self::Mistake(ACL),
            "CROSSSLOT" => Self::Mistake(USE_CLUSTER),
            "DENIED" => Self::Mistake("its protected mode needs a password to be set"),
            _ if is("READONLY") || is("MASTERDOWN") => Self::Demoted,
            _ if is("OOM") || is("MISCONF") || is("NOREPLICAS") => Self::Unwritable,
            _ if says("ACL failure") || says("The user executing the script") => Self::Mistake(ACL),
            _ if says("not allowed in cluster mode") => Self::Mistake(USE_CLUSTER),
            _ if says("cluster support disabled") => {
                Self::Mistake("it is not a Cluster node, so use redis://")
            }
            _ if says("unknown command") => {
                Self::Mistake("check that the DSN's scheme fits this kind of server")
            }
            _ if says("DB index") => Self::Mistake("check the DSN's database"),
            _ if is("WRONGTYPE") || is("RATELIMITER") || says("RATELIMITER ") || says("user_script") => {
                Self::Mistake("check that nothing else writes keys under this prefix")
            }
            _ => Self::Unavailable,
        }
    }

    pub fn into_error(self, error: &ServerError, from: &Address) -> Error {
        // Leaves out an unknown command's arguments, and the long preamble of a script's error before Redis 7.
        let details = error.details().and_then(|text| text.split(", with args").next()).unwrap_or_default();
        let details = details
            .split_once("): ")
            .filter(|(start, _)| start.starts_with("Error running"))
            .map_or(details, |it| it.1);
        let answer = format!("Redis at {from} answered {}", quoted(format!("{} {details}", error.code())));
        match self {
            Self::Mistake(advice) => Error::Configuration(format!("{answer}; {advice}")),
            _ => Error::from(RedisOutage::Client(answer)),
        }
    }

    /// For the reply to `AUTH`, whose text may repeat the password and is never shown.
    pub fn of_login(error: &ServerError, from: &Address) -> Error {
        let details = error.details().unwrap_or_default();
        let mistake = |cause| Error::Configuration(format!("Redis at {from} refused the login: {cause}"));
        match Self::of(error, from) {
            Self::Mistake(advice) => mistake(advice),
            _ if details.contains("without any password") => mistake("it has no password, so give none"),
            _ if details.contains("password") => mistake(PASSWORD),
            _ if details.contains("max number of clients") => Error::from(RedisOutage::Client(format!(
                "Redis at {from} has reached its max number of clients"
            ))),
            _ => Error::from(RedisOutage::Client(format!("Redis at {from} cannot take a login now"))),
        }
    }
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
mod tests {
    use super::*;

    fn tcp(host: &str, port: u16) -> Address {
        Address::Tcp { host: host.into(), port }
    }

    fn error(line: &str) -> ServerError {
        match redis::parse_redis_value(format!("-{line}\r\n").as_bytes()) {
            Ok(redis::Value::ServerError(error)) => error,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn replies_of_every_version_are_sorted() {
        const WRAPPED: &str = "ERR Error running script (call to f_1): @user_script:1: @user_script: 1:";
        for (line, expected) in [
            ("MOVED 1 ::1:7000".into(), Refusal::Redirect { to: tcp("::1", 7000), migrates: false }),
            ("ASK 1 :7000".into(), Refusal::Redirect { to: tcp("seed", 7000), migrates: true }),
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
    fn a_password_that_the_server_repeats_is_not_shown() {
        for line in ["ERR unknown command 'AUTH', with args beginning with: 'hunter2'", "hunter2 hunter2"] {
            assert!(!Refusal::of_login(&error(line), &tcp("seed", 1)).to_string().contains("hunter2"));
        }
    }
}
