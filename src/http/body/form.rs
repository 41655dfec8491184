//! A field of a URL-encoded form, by PHP's rules for names.

use percent_encoding::percent_decode;

use super::index;
use crate::http::value::Value;

/// The php.ini settings that change how a form is read.
pub struct FormSettings<'a> {
    /// `max_input_vars`
    pub max_pairs: usize,
    /// `max_input_nesting_level`
    pub max_depth: usize,
    /// `arg_separator.input`
    pub separators: &'a [u8],
}

pub struct TooDeep;

/// What the keys lead to in `$_POST`, and after `parse_str`. The two cut a form differently.
pub fn find(body: &[u8], path: &[String], settings: &FormSettings) -> Result<Vec<Value>, TooDeep> {
    let posted = body.split(|&byte| byte == b'&').take(settings.max_pairs.saturating_add(1));
    let parsed = before_nul(body).split(|byte| settings.separators.contains(byte));
    let parsed = parsed.filter(|pair| !pair.is_empty()).take(settings.max_pairs);
    let values =
        [last_value(posted, path, settings.max_depth)?, last_value(parsed, path, settings.max_depth)?];
    Ok(values.into_iter().flatten().map(Value::from_bytes).collect())
}

/// Plays the form's assignments, keeping only what they do along the path.
fn last_value<'a>(
    pairs: impl Iterator<Item = &'a [u8]>,
    path: &[String],
    max_depth: usize,
) -> Result<Option<Vec<u8>>, TooDeep> {
    let mut found = None;
    // For each array on the path, its highest number, after which `[]` adds.
    let mut highest: Vec<Option<i64>> = vec![None; path.len()];
    for pair in pairs {
        let mut halves = pair.splitn(2, |&byte| byte == b'=');
        let name = decode(halves.next().unwrap_or_default());
        let Name { variable, keys, is_too_deep } = Name::read(before_nul(&name), max_depth);
        if variable.is_empty() || variable != path[0].as_bytes() {
            continue;
        }
        if is_too_deep {
            return Err(TooDeep);
        }
        let is_on_path =
            keys.iter().zip(&path[1..]).zip(&mut highest[1..]).all(|((key, wanted), highest)| {
                let number = match key {
                    Some(key) => index(key),
                    None => highest.map_or(Some(0), |highest| highest.checked_add(1)),
                };
                *highest = number.max(*highest);
                *key == Some(wanted.as_bytes()) || number.is_some() && number == index(wanted.as_bytes())
            });
        if is_on_path {
            // A shorter name replaces an array on the path, and a longer one makes the field an array.
            found = (keys.len() + 1 == path.len()).then(|| halves.next().unwrap_or_default());
            highest.iter_mut().skip(keys.len() + 1).for_each(|highest| *highest = None);
        }
    }
    Ok(found.map(decode))
}

/// Such as `user[emails][]`.
struct Name<'a> {
    variable: Vec<u8>,
    /// `None` is `[]`.
    keys: Vec<Option<&'a [u8]>>,
    is_too_deep: bool,
}

impl<'a> Name<'a> {
    fn read(text: &'a [u8], max_depth: usize) -> Self {
        let text = &text[text.iter().take_while(|&&byte| byte == b' ').count()..];
        let (mut variable, mut rest) = text.split_at(position(text, b'[').unwrap_or(text.len()));
        let (mut keys, mut is_too_deep) = (Vec::new(), false);
        while let Some(inside) = rest.strip_prefix(b"[").filter(|_| !variable.is_empty()) {
            is_too_deep = keys.len() >= max_depth;
            match position(inside, b']') {
                _ if is_too_deep => break,
                Some(end) => {
                    let key = &inside[..end];
                    keys.push((!matches!(key, [] | [b' ' | b'\t'..=b'\r'])).then_some(key));
                    rest = &inside[end + 1..];
                }
                // A first bracket that is never closed is part of the variable's name.
                None if keys.is_empty() => (variable, rest) = (text, &[]),
                None => break,
            }
        }
        let variable = variable.iter().map(|&byte| if b" .[".contains(&byte) { b'_' } else { byte });
        Self { variable: variable.collect(), keys, is_too_deep }
    }
}

fn decode(text: &[u8]) -> Vec<u8> {
    let spaced: Vec<u8> = text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    percent_decode(&spaced).collect()
}

fn before_nul(text: &[u8]) -> &[u8] {
    &text[..position(text, 0).unwrap_or(text.len())]
}

fn position(text: &[u8], wanted: u8) -> Option<usize> {
    text.iter().position(|&byte| byte == wanted)
}
