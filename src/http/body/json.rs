//! A field of a JSON body, as `json_decode` finds it.

use std::fmt;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::http::value::Value;

pub fn is_container(json: &[u8]) -> bool {
    matches!(json.trim_ascii_start(), [b'{' | b'[', ..])
}

/// The text or number that the keys lead to.
pub fn find(mut json: &str, path: &[String]) -> serde_json::Result<Option<Value>> {
    for key in path {
        if !is_container(json.as_bytes()) {
            return Ok(None);
        }
        let mut reader = serde_json::Deserializer::from_str(json);
        let member = reader.deserialize_any(Member(key))?;
        reader.end()?;
        let Some(member) = member else { return Ok(None) };
        json = member.get();
    }
    Ok(match json.as_bytes() {
        [b'"', ..] => Some(Value::Text(serde_json::from_str(json)?)),
        b"-0" => Some(Value::Text("0".into())),
        // A whole number keeps all of its digits.
        [b'-' | b'0'..=b'9', ..] if !json.contains(['.', 'e', 'E']) => Some(Value::Text(json.into())),
        _ => json.parse().ok().map(Value::Float),
    })
}

/// Finds the last member of that name, or the item of that number, and leaves it undecoded.
struct Member<'a>(&'a str);

impl<'de> Visitor<'de> for Member<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some((name, value)) = object.next_entry::<String, _>()? {
            if name == self.0 {
                found = Some(value);
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let (wanted, mut index, mut found) = (super::index(self.0.as_bytes()), 0, None);
        while let Some(item) = list.next_element()? {
            if wanted == Some(index) {
                found = Some(item);
            }
            index += 1;
        }
        Ok(found)
    }
}
