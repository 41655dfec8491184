//! A rule's `[METHOD] /path` text.

use percent_encoding::percent_decode_str;

use super::options::suggestion;
use crate::error::{Error, Result, quoted};

const MAX_SEGMENTS: usize = 64;
const METHODS: [&str; 21] = [
    "GET",
    "HEAD",
    "POST",
    "PUT",
    "PATCH",
    "DELETE",
    "OPTIONS",
    "QUERY",
    "CONNECT",
    "TRACE",
    "PURGE",
    "PROPFIND",
    "PROPPATCH",
    "MKCOL",
    "COPY",
    "MOVE",
    "LOCK",
    "UNLOCK",
    "REPORT",
    "SEARCH",
    "MKCALENDAR",
];

/// A set of methods, one bit each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Methods(u32);

impl Methods {
    pub const ANY: Self = Self(u32::MAX);
    const GET: Self = Self(1);
    const HEAD: Self = Self(1 << 1);
    const UNKNOWN: Self = Self(1 << METHODS.len());

    /// The methods whose rules cover a request. Routers answer HEAD with the route for GET.
    pub fn covering(method: &[u8]) -> Self {
        match Self::named(method) {
            Some(Self::HEAD) => Self(Self::HEAD.0 | Self::GET.0),
            known => known.unwrap_or(Self::UNKNOWN),
        }
    }

    /// What `covering` gives for each method that a request can have.
    pub fn of_every_request() -> impl Iterator<Item = Self> {
        METHODS.iter().map(|method| Self::covering(method.as_bytes()))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    fn named(method: &[u8]) -> Option<Self> {
        METHODS
            .iter()
            .position(|known| method.eq_ignore_ascii_case(known.as_bytes()))
            .map(|bit| Self(1 << bit))
    }

    fn parse(text: &str) -> Result<Self> {
        let mut bits = 0;
        for word in text.split(|c: char| c == '|' || c == ',' || c.is_whitespace()).filter(|w| !w.is_empty())
        {
            let unknown = || {
                let hint = match word.to_ascii_uppercase().as_str() {
                    "ANY" | "ALL" | "*" => "for every method, write the path alone".into(),
                    _ => suggestion(word, &METHODS),
                };
                Error::Value(format!("{} is not an HTTP method; {hint}", quoted(word)))
            };
            bits |= Self::named(word.as_bytes()).ok_or_else(unknown)?.0;
        }
        Ok(if bits == 0 { Self::ANY } else { Self(bits) })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Segment {
    Literal(Box<[u8]>),
    /// `{x}`
    Any,
}

#[derive(Debug)]
pub struct Pattern {
    pub methods: Methods,
    pub segments: Vec<Segment>,
    /// It ends in `/*`.
    pub covers_subtree: bool,
    /// The same for every spelling that differs in spaces, slashes or the methods' case and order.
    pub text: String,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self> {
        let refuse = |why: &str| Err(Error::Value(why.into()));
        let Some((methods, path)) = text.find(['/', '*']).map(|at| text.split_at(at)) else {
            return refuse(
                r#"a pattern is "default", or a path that starts with "/" after an optional method"#,
            );
        };
        let methods = match Methods::parse(methods) {
            Err(_) if !methods.ends_with(char::is_whitespace) => return refuse(r#"a path starts with "/""#),
            methods => methods?,
        };
        let typed: Vec<&str> = path.trim_end().split('/').filter(|segment| !segment.is_empty()).collect();
        if typed.len() > MAX_SEGMENTS {
            return refuse(&format!("a pattern has at most {MAX_SEGMENTS} segments"));
        }
        let fixed = typed.strip_suffix(&["*"]).unwrap_or(&typed);
        let segments = fixed.iter().map(|segment| parse_segment(segment)).collect::<Result<_>>()?;

        let mut text = format!("/{}", typed.join("/"));
        if methods != Methods::ANY {
            let names = METHODS.iter().enumerate().filter(|(bit, _)| methods.overlaps(Methods(1 << bit)));
            text = format!("{} {text}", names.map(|(_, name)| *name).collect::<Vec<_>>().join(","));
        }
        Ok(Self { methods, segments, covers_subtree: fixed.len() < typed.len(), text })
    }

    /// Which segment is `{name}`.
    pub fn position_of(&self, name: &str) -> Option<usize> {
        self.text.split('/').skip(1).position(|segment| segment == format!("{{{name}}}"))
    }
}

/// Refuses other routers' syntax, which as literal text would silently match nothing.
fn parse_segment(text: &str) -> Result<Segment> {
    let name = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    if name.is_some_and(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')) {
        return Ok(Segment::Any);
    }
    let why = if text.contains('*') {
        r#""*" stands only as the whole last segment, and {x} is any one segment"#
    } else if text.contains(['{', '}', '[', ']', '<', '>']) || text.starts_with(':') {
        "a placeholder is a whole segment written {x}, never optional and with no expression"
    } else if text.contains(['?', '#']) {
        "a pattern matches the path alone, without a query"
    } else if text.contains(char::is_whitespace) {
        "a pattern has one path, and a space in it is written %20"
    } else {
        let decoded: Box<[u8]> = percent_decode_str(text).collect();
        if !decoded.contains(&b'/') {
            return Ok(Segment::Literal(decoded));
        }
        r#"paths are decoded before they are matched, so write "/" for %2F"#
    };
    Err(Error::Value(format!("cannot match the segment {}: {why}", quoted(text))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_pattern_have_one_text() {
        for (typed, text) in [
            (" post\t//login/ ", "POST /login"),
            ("POST/login", "POST /login"),
            ("put | Get /a/{id}/*", "GET,PUT /a/{id}/*"),
            ("*", "/*"),
            ("/", "/"),
        ] {
            assert_eq!(Pattern::parse(typed).unwrap().text, text);
        }
    }

    #[test]
    fn says_why_a_pattern_could_never_match() {
        for (typed, why) in [
            ("login", "starts with \"/\""),
            ("api/users", "starts with \"/\""),
            ("https://example.com/a", "starts with \"/\""),
            ("PSOT /login", "did you mean POST"),
            ("/api*", "whole last segment"),
            ("/*/users", "whole last segment"),
            (r"/users/{id:\d+}", "no expression"),
            ("/users/{id?}", "never optional"),
            ("/users/:id", "written {x}"),
            ("/search?q=1", "without a query"),
            ("/login POST", "one path"),
            ("/a%2Fb", "%2F"),
            (&"/a".repeat(65), "at most 64"),
        ] {
            let error = Pattern::parse(typed).unwrap_err().to_string();
            assert!(error.contains(why), "{typed}: {error}");
        }
    }
}
