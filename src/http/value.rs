//! Rules as the user wrote them, in a PHP array or in JSON.

use std::fmt;

use foldhash::HashSet;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};

use crate::error::{Error, Result, quoted};

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Int(i64),
    Float(f64),
    /// Also a `Limit` object, as its text.
    Text(String),
    /// A string that is not UTF-8.
    Bytes(Vec<u8>),
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
    /// It stays in the user's array, and is found again by the keys that lead to it.
    Callable,
    /// Anything else, by the name of its type.
    Other(&'static str),
}

impl Value {
    /// Reads UTF-8, or UTF-16 with a byte-order mark, with comments and trailing commas. A key given twice is an
    /// error, as it would lose a rule.
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed {
            return Err(Error::Value("the text is not valid UTF-8; save the file as UTF-8".into()));
        }
        let json = without_comments(text.as_bytes());
        if json.trim_ascii().is_empty() {
            return Err(Error::Value("the file is empty; for no rules, write {}".into()));
        }
        serde_json::from_slice(&json).map_err(|error| {
            let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
            let hint = match line.get(error.column().saturating_sub(1)..).and_then(|rest| rest.chars().next())
            {
                Some('\'' | '‘' | '“' | '„') => "; JSON takes only straight double quotes",
                Some('`') => "; remove the Markdown fence",
                _ => "",
            };
            Error::Value(format!("invalid JSON: {error}, in {}{hint}", quoted(line.trim())))
        })
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Bytes(error.into_bytes()), Self::Text)
    }

    /// A number, also as the text that an environment variable gives.
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            Self::Text(text) => text.trim().parse().ok(),
            _ => None,
        }
    }

    pub fn whole_number(&self) -> Option<i64> {
        self.number().filter(|number| number.fract() == 0.0).map(|number| number as i64)
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Text(text) => Some(text.as_bytes()),
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// A list's items, or any other value as a list of one.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// The error for a value that is not what `expected` describes.
    pub fn refusal(&self, expected: &str) -> Error {
        let given = match self {
            Self::Null => "null".into(),
            Self::Int(number) => number.to_string(),
            Self::Float(number) => number.to_string(),
            Self::Text(text) => quoted(text),
            Self::Bytes(_) => "text that is not UTF-8".into(),
            Self::List(items) if items.is_empty() => "an empty array".into(),
            Self::List(_) => "a list".into(),
            Self::Map(_) => "a map".into(),
            Self::Callable => "a callable".into(),
            Self::Other(kind) => (*kind).into(),
        };
        Error::Value(format!("expected {expected}, got {given}"))
    }
}

/// Blanks comments and trailing commas. All else keeps its line and column, for the parser's errors.
fn without_comments(text: &[u8]) -> Vec<u8> {
    let mut json = text.to_vec();
    if json_strip_comments::strip_slice(&mut json).is_err() {
        // It stopped just after blanking a slash that starts no comment.
        let slash = json.iter().zip(text).rposition(|(now, before)| now != before).unwrap_or(0);
        json[slash] = text[slash];
    }
    json.iter().zip(text).map(|(&now, &before)| if before == b'\n' { before } else { now }).collect()
}

/// Says where a mistake is: "`place`: cause".
pub fn within<T>(place: impl fmt::Display, result: Result<T>) -> Result<T> {
    result.map_err(|cause| Error::Value(format!("{place}: {cause}")))
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(json: D) -> std::result::Result<Self, D::Error> {
        json.deserialize_any(Visitor)
    }
}

struct Visitor;

type Visited<E> = std::result::Result<Value, E>;

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E>(self) -> Visited<E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, _: bool) -> Visited<E> {
        Ok(Value::Other("a boolean"))
    }

    fn visit_i64<E>(self, number: i64) -> Visited<E> {
        Ok(Value::Int(number))
    }

    fn visit_u64<E>(self, number: u64) -> Visited<E> {
        Ok(number.try_into().map_or(Value::Float(number as f64), Value::Int))
    }

    fn visit_f64<E>(self, number: f64) -> Visited<E> {
        Ok(Value::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Visited<E> {
        Ok(Value::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Visited<A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<std::result::Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Visited<A::Error> {
        let mut seen = HashSet::default();
        let mut entries = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            if !seen.insert(key.clone()) {
                return Err(de::Error::custom(format!("the key {} is given twice", quoted(key))));
            }
            entries.push((key, map.next_value()?));
        }
        // PHP has one empty array, so JSON's two read the same.
        Ok(if entries.is_empty() { Value::List(Vec::new()) } else { Value::Map(entries) })
    }
}
