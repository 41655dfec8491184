//! Answers a rule's questions from the request as PHP has parsed it.

use ext_php_rs::types::Zval;

use crate::http::body::{self, Field, FormSettings, variable_name};
use crate::http::guard::Options;
use crate::http::problem::Problem;
use crate::http::rule::Question;
use crate::http::value::Value;
use crate::php::zend::{self, Superglobal, server_variable, system_setting};

/// A larger body is refused: if it were skipped, padding would be a way round the limit.
const MAX_BODY_BYTES: usize = 1 << 20;

type Answer = Result<Value, Problem<'static>>;

pub fn answer(question: &Question) -> Answer {
    let value = match question {
        Question::Header(name) => header(name),
        Question::Cookie(name) => variable(Superglobal::Cookie, &[variable_name(name)]),
        Question::Query(name) => variable(Superglobal::Get, &[variable_name(name)]),
        Question::Input(name) => return field(&Field::new(name)),
        Question::BodySize => return body_size(),
        Question::Callable(_) => None,
    };
    Ok(value.unwrap_or(Value::Null))
}

fn header(name: &str) -> Option<Value> {
    let value = server_variable(&Options::variable_of(name)).map(Vec::from);
    value.or_else(|| zend::request_header(name)).map(Value::from_bytes)
}

fn variable(superglobal: Superglobal, path: &[String]) -> Option<Value> {
    let first = superglobal.array()?.get(path[0].as_str())?;
    let value = path[1..].iter().try_fold(first, |within: &Zval, key| within.array()?.get(key.as_str()))?;
    Some(Value::from_bytes(value.zend_str()?.as_bytes().into()))
}

fn body_size() -> Answer {
    match server_variable("CONTENT_LENGTH").unwrap_or_default() {
        [] if server_variable("HTTP_TRANSFER_ENCODING").is_none() => Ok(Value::Int(0)),
        digits @ [_, ..] if digits.iter().all(u8::is_ascii_digit) => {
            Ok(Value::Int(String::from_utf8_lossy(digits).parse().unwrap_or(i64::MAX)))
        }
        _ => Err(Problem::new(411, "This request needs a valid Content-Length.")),
    }
}

fn field(field: &Field) -> Answer {
    let text = zend::request_body(MAX_BODY_BYTES + 1);
    let is_parsed =
        [Superglobal::Post, Superglobal::Files].iter().any(|it| it.array().is_some_and(|it| !it.is_empty()));
    if text.len() > MAX_BODY_BYTES && (!is_parsed || body::is_container(&text)) {
        return Err(Problem::new(413, "The body of this request may be at most 1 MiB."));
    }
    let mut values = if is_parsed {
        // PHP takes JSON that is sent as a form for a form, and some apps decode it all the same.
        let posted = field.paths().iter().filter_map(|path| variable(Superglobal::Post, path));
        posted.chain(field.in_json(&text).unwrap_or_default()).collect()
    } else {
        let content_type = server_variable("CONTENT_TYPE").unwrap_or_default();
        let values = field.in_body(content_type, &text, &form_settings());
        values.ok_or_else(|| Problem::new(400, "The body of this request nests a field too deeply."))?
    };
    values.dedup();
    // Whichever was counted, the app might act on the other.
    if values.len() > 1 {
        return Err(Problem::new(400, "The body of this request gives one field two values."));
    }
    Ok(values.pop().unwrap_or(Value::Null))
}

fn form_settings() -> FormSettings<'static> {
    let count = |name| String::from_utf8_lossy(system_setting(name)).parse().unwrap_or(usize::MAX);
    FormSettings {
        max_pairs: count(c"max_input_vars"),
        max_depth: count(c"max_input_nesting_level"),
        separators: system_setting(c"arg_separator.input"),
    }
}
