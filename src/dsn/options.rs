//! Options, from a DSN's query and from the constructor.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use super::foreign::{self, Setting};
use super::location::{decode, path, split};
use super::{OnFailure, Verify, invalid};
use crate::error::hint::{hint, likely};
use crate::error::{Result, quoted};
use crate::time::{Micros, from_seconds, to_seconds};

const NAMES: [&str; 19] = [
    "prefix",
    "timeout",
    "connect_timeout",
    "on_failure",
    "deny_cache",
    "lease",
    "size",
    "shm_dir",
    "clock",
    "db",
    "username",
    "password",
    "sentinel_username",
    "sentinel_password",
    "tls_ca",
    "tls_cert",
    "tls_key",
    "tls_name",
    "tls_verify",
];
const MAX_PREFIX_BYTES: usize = 256;
const MEBIBYTE: f64 = (1 << 20) as f64;

pub struct Options<'a> {
    /// Later ones win.
    own: Vec<(&'a [u8], Cow<'a, [u8]>)>,
    /// Those of the query that are in another client's words.
    pub foreign: Vec<Setting>,
}

impl<'a> Options<'a> {
    pub fn parse(query: &'a [u8], given: &[(&'a [u8], &'a [u8])]) -> Result<Self> {
        let mut options = Self { own: Vec::new(), foreign: Vec::new() };
        let mut after_password = false;
        for pair in query.split(|&byte| byte == b'&').filter(|pair| !pair.is_empty()) {
            let (name, value) = split(pair, b'=');
            if let Some(setting) = Setting::parse(name, value) {
                after_password |= setting.is_password();
                options.foreign.push(setting);
                continue;
            }
            if after_password && !is_known(name) {
                return invalid(
                    "The DSN has an unknown option after a password. If that is a part of the password, \
                     write & as %26",
                );
            }
            if !is_word(name) || name.len() == pair.len() {
                return invalid("The DSN's options must have the form ?name=value&name=value");
            }
            if !is_known(name) {
                return unknown(name, likely(&String::from_utf8_lossy(name), names_in_query()));
            }
            after_password |= name.ends_with(b"password");
            // To phpredis, this asks for its default.
            if !matches!(pair, b"timeout=0" | b"timeout=0.0") {
                options.add(name, decode(value).into())?;
            }
        }
        for &(name, value) in given {
            options.add(name, value.into())?;
        }
        Ok(options)
    }

    /// Counts only if the option has no value yet.
    pub fn default(&mut self, name: &'static str, value: &[u8]) {
        if !value.is_empty() {
            self.own.insert(0, (name.as_bytes(), value.to_vec().into()));
        }
    }

    fn add(&mut self, name: &'a [u8], value: Cow<'a, [u8]>) -> Result<()> {
        if !is_known(name) {
            let meant = match name {
                b"auth" => Some("password"),
                b"database" | b"dbindex" => Some("db"),
                b"read_timeout" | b"read_write_timeout" => Some("timeout"),
                b"verify_peer" | b"verify" => Some("tls_verify"),
                _ => None,
            };
            return unknown(name, meant);
        }
        if name == b"clock" {
            return invalid(
                "The option \"clock\" is a callable, given in the second argument, for memory:// only",
            );
        }
        // An unset variable arrives as an empty value. Only a prefix is ever meant to be empty.
        if !value.is_empty() || name == b"prefix" {
            self.own.push((name, value));
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.own.iter().rev().find(|(given, _)| *given == name.as_bytes()).map(|(_, value)| &**value)
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| String::from_utf8_lossy(value.trim_ascii()).to_ascii_lowercase())
    }

    pub fn path(&self, name: &str) -> Result<Option<PathBuf>> {
        self.get(name).map(|value| path(value.trim_ascii(), &format!("The option \"{name}\""))).transpose()
    }

    pub fn time(&self, name: &str, range: RangeInclusive<Micros>) -> Result<Option<Micros>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let seconds = quantity(&text, |unit| match unit {
            "" | "s" | "sec" | "second" | "seconds" => Some(1.0),
            "ms" => Some(0.001),
            _ => None,
        });
        match seconds.map(from_seconds) {
            Some(time) if range.contains(&time) => Ok(Some(time)),
            _ => invalid(format!(
                "The option \"{name}\" must be from {} to {} seconds, written like 0.25 or 250ms",
                to_seconds(*range.start()),
                to_seconds(*range.end())
            )),
        }
    }

    pub fn size(&self) -> Result<Option<usize>> {
        let Some(text) = self.text("size") else { return Ok(None) };
        let bytes = quantity(&text, |unit| match unit {
            "" | "b" => Some(1.0),
            "k" | "kb" | "kib" => Some(1024.0),
            "m" | "mb" | "mib" => Some(MEBIBYTE),
            "g" | "gb" | "gib" => Some(1024.0 * MEBIBYTE),
            _ => None,
        });
        match bytes {
            Some(bytes) if (MEBIBYTE..=16_384.0 * MEBIBYTE).contains(&bytes) => Ok(Some(bytes as usize)),
            _ => invalid(
                "The option \"size\" must be from 1M to 16G, written like 32M or as a number of bytes",
            ),
        }
    }

    pub fn on_failure(&self) -> Result<OnFailure> {
        match self.text("on_failure").as_deref() {
            None | Some("local") => Ok(OnFailure::Local),
            Some("allow") => Ok(OnFailure::Allow),
            Some("deny") => Ok(OnFailure::Deny),
            Some("throw") => Ok(OnFailure::Throw),
            Some(_) => invalid("The option \"on_failure\" must be local, allow, deny or throw"),
        }
    }

    pub fn tls_verify(&self) -> Result<Verify> {
        match (self.text("tls_verify").as_deref(), self.get("tls_verify").and_then(switch)) {
            (None, _) | (_, Some(true)) => Ok(Verify::Everything),
            (Some("ca"), _) => Ok(Verify::Authority),
            (_, Some(false)) => Ok(Verify::Nothing),
            _ => invalid("The option \"tls_verify\" must be true, false or ca"),
        }
    }

    pub fn prefix(&self) -> Result<Vec<u8>> {
        let prefix = self.get("prefix").unwrap_or(b"rate_limit:");
        if prefix.windows(2).any(|pair| pair == b"{}") {
            return invalid(
                "The option \"prefix\" must not contain {}, which turns off Redis Cluster's hash tags",
            );
        }
        if prefix.len() > MAX_PREFIX_BYTES {
            return invalid(format!("The option \"prefix\" is longer than {MAX_PREFIX_BYTES} bytes"));
        }
        Ok(prefix.to_vec())
    }

    pub fn shm_dir(&self) -> Result<PathBuf> {
        match self.path("shm_dir")? {
            None => Ok("/dev/shm".into()),
            Some(folder) if folder.is_absolute() => Ok(folder),
            Some(_) => invalid("The option \"shm_dir\" must be an absolute path"),
        }
    }
}

fn names_in_query() -> impl Iterator<Item = &'static str> {
    NAMES.into_iter().chain(foreign::names())
}

fn unknown<T>(name: &[u8], meant: Option<&str>) -> Result<T> {
    // A list in place of a map, or a whole "name=value" as the name, may hold a password.
    let shown = if is_word(name) { format!(" {}", quoted(name)) } else { String::new() };
    invalid(match meant {
        Some(meant) => format!("Unknown option{shown}; did you mean \"{meant}\"?"),
        None => format!("Unknown option{shown}; {}", hint(&String::from_utf8_lossy(name), NAMES.into_iter())),
    })
}

/// Reads the words that PHP's `FILTER_VALIDATE_BOOL` does.
pub fn switch(text: &[u8]) -> Option<bool> {
    match &text.trim_ascii().to_ascii_lowercase()[..] {
        b"1" | b"true" | b"on" | b"yes" => Some(true),
        b"0" | b"false" | b"off" | b"no" => Some(false),
        _ => None,
    }
}

/// A number that is not negative, times what its unit is worth.
fn quantity(text: &str, worth: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let amount = number.trim_end().parse::<f64>().ok().filter(|&amount| amount >= 0.0)?;
    Some(amount * worth(&text[number.len()..])?)
}

pub fn is_known(name: &[u8]) -> bool {
    NAMES.iter().any(|known| known.as_bytes() == name)
}

/// Whether it could be an option's name.
pub fn is_word(name: &[u8]) -> bool {
    (1..=32).contains(&name.len())
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte))
}
