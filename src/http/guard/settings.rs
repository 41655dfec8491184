//! The `ratelimiter.*` settings.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use crate::decision::Style;
use crate::dsn::Config;
use crate::error::{Error, Result, quoted};
use crate::http::address::{Ipv6Prefix, Ranges};
use crate::http::forwarded::Syntax;
use crate::http::value::within;

/// As they were written. php.ini reads a bare `off` or `none` as empty.
#[derive(Hash)]
pub struct Settings<'a> {
    pub rules: &'a [u8],
    pub dsn: &'a [u8],
    pub trusted_proxies: &'a [u8],
    pub forwarded_header: &'a [u8],
    pub ipv6_prefix: &'a [u8],
    pub exempt: &'a [u8],
    pub headers: &'a [u8],
    pub refusal_headers: &'a [u8],
}

impl Settings<'_> {
    pub fn rules_path(&self) -> &Path {
        OsStr::from_bytes(self.rules.trim_ascii()).as_ref()
    }
}

pub struct Options {
    pub trusted_proxies: Option<Rc<Ranges>>,
    pub forwarded_header: String,
    /// The server's variable for that header.
    pub forwarded_variable: String,
    pub syntax: Syntax,
    pub ipv6_prefix: Ipv6Prefix,
    pub exempt: Option<Rc<Ranges>>,
    pub style: Style,
    /// Whole lines.
    pub refusal_headers: Vec<String>,
}

impl Options {
    /// Adds what to log to `mistakes`. None if a guess could lock out all who come through a proxy, or the exempt.
    pub fn parse(settings: &Settings, mistakes: &mut Vec<String>) -> Option<Self> {
        let options = Self::of_clients(settings);
        let mut options =
            options.map_err(|cause| mistakes.push(format!("the guard is off: {cause}"))).ok()?;
        let mut note =
            |name: &str, cause| mistakes.push(format!("the guard ignores ratelimiter.{name}: {cause}"));
        match ipv6_prefix(settings.ipv6_prefix) {
            Ok(prefix) => options.ipv6_prefix = prefix,
            Err(cause) => note("ipv6_prefix", cause),
        }
        match Style::parse(or(settings.headers, b"none")) {
            Ok(style) => options.style = style,
            Err(cause) => note("headers", cause),
        }
        match header_lines(settings.refusal_headers) {
            Ok(lines) => options.refusal_headers = lines,
            Err(cause) => note("refusal_headers", cause),
        }
        Some(options)
    }

    fn of_clients(settings: &Settings) -> Result<Self> {
        let header = or(settings.forwarded_header, b"X-Forwarded-For");
        let forwarded_header = String::from_utf8_lossy(header).into_owned();
        Ok(Self {
            trusted_proxies: ranges("ratelimiter.trusted_proxies", settings.trusted_proxies)?,
            exempt: ranges("ratelimiter.exempt", settings.exempt)?,
            syntax: within("ratelimiter.forwarded_header", Syntax::of_header(header))?,
            forwarded_variable: Self::variable_of(&forwarded_header),
            forwarded_header,
            ipv6_prefix: ipv6_prefix(b"")?,
            style: Style::RateLimit,
            refusal_headers: Vec::new(),
        })
    }

    /// What CGI calls a request's header.
    pub fn variable_of(header: &str) -> String {
        let name = header.to_ascii_uppercase().replace('-', "_");
        if matches!(&*name, "CONTENT_TYPE" | "CONTENT_LENGTH") { name } else { format!("HTTP_{name}") }
    }
}

fn or<'a>(text: &'a [u8], if_empty: &'a [u8]) -> &'a [u8] {
    Some(text.trim_ascii()).filter(|text| !text.is_empty()).unwrap_or(if_empty)
}

fn ranges(setting: &str, text: &[u8]) -> Result<Option<Rc<Ranges>>> {
    let parse = || Ranges::parse(setting, [&*String::from_utf8_lossy(text)]).map(Rc::new);
    (!text.is_empty()).then(parse).transpose()
}

fn ipv6_prefix(text: &[u8]) -> Result<Ipv6Prefix> {
    let bits = String::from_utf8_lossy(or(text, b"64")).trim_start_matches('/').parse();
    Ipv6Prefix::new(bits.map_err(|_| Error::Value(format!("{} is not a number of bits", quoted(text))))?)
}

fn header_lines(text: &[u8]) -> Result<Vec<String>> {
    let text = String::from_utf8_lossy(text);
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let lines = text.split(['|', '\n']).map(str::trim).filter(|line| !line.is_empty());
    let checked = lines.map(|line| match line.split_once(':') {
        Some((name, value)) if is_name(name) && !value.contains(char::is_control) => Ok(line.into()),
        _ => Err(Error::Value(format!(r#"{} is not a header such as "Vary: Origin""#, quoted(line)))),
    });
    checked.collect()
}

/// A DSN with `***` for its login and its options, or for the whole of it if it cannot be read.
pub fn without_password(dsn: &[u8]) -> String {
    let text = String::from_utf8_lossy(dsn);
    let Some((scheme, rest)) = text.split_once("://").filter(|_| Config::parse(dsn, &[]).is_ok()) else {
        return "***".into();
    };
    let (place, options) = rest.split_once('?').unwrap_or((rest, ""));
    let hidden_options = if options.is_empty() { "" } else { "?***" };
    match place.rsplit_once('@') {
        // The question mark may have been in a password.
        _ if options.contains('@') => format!("{scheme}://***"),
        Some((_, address)) => format!("{scheme}://***@{address}{hidden_options}"),
        None => format!("{scheme}://{place}{hidden_options}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_password_is_shown() {
        assert_eq!(without_password(b"redis://ann:secret@db:6380/2"), "redis://***@db:6380/2");
        assert_eq!(without_password(b"shm://shop"), "shm://shop");
        for dsn in [
            "redis://db?password=secret",
            "redis://db?password=a@secret",
            "redis://:secret?a@db",
            "redis://:a@secret@db",
            "redis://:secret",
            "secret@db",
        ] {
            assert!(!without_password(dsn.as_bytes()).contains("secret"), "{dsn}");
        }
    }
}
