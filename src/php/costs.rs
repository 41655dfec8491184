//! The costs that `consumeAll` and `settle` take.

use ext_php_rs::types::Zval;

use super::zend::{self, Answer, Arguments, Fault, KeyText};
use crate::error::{Error, Result, quoted};
use crate::limit::MAX_POLICIES;

/// An `int|array` argument: one cost for each key, or costs by key.
pub enum Costs {
    Each(i64),
    ByKey(Vec<(Vec<u8>, i64)>),
}

impl Costs {
    pub fn argument(given: Arguments, index: usize, default: i64) -> Answer<Self> {
        let Some(costs) = given.get(index).and_then(Zval::array) else {
            return given.integer_as(index, default, c"array|int").map(Self::Each);
        };
        let by_key = zend::entries(costs).take(MAX_POLICIES + 1).map(|(key, cost)| {
            let key = KeyText::of_array_key(&key).to_vec();
            let cost = whole_number(cost)
                .ok_or_else(|| Fault::type_error(format!("The cost for {} must be an int", quoted(&key))))?;
            Ok((key, cost))
        });
        by_key.collect::<Answer<_>>().map(Self::ByKey)
    }

    pub fn of(&self, key: &[u8]) -> Option<i64> {
        match self {
            Self::Each(cost) => Some(*cost),
            Self::ByKey(costs) => costs.iter().find(|(named, _)| **named == *key).map(|(_, cost)| *cost),
        }
    }

    /// A cost for a key that the call does not have is a mistake, which would leave the right key at 1.
    pub fn check_keys(&self, is_known: impl Fn(&[u8]) -> bool) -> Result<()> {
        let Self::ByKey(costs) = self else { return Ok(()) };
        let Some((key, _)) = costs.iter().find(|(key, _)| !is_known(key)) else { return Ok(()) };
        Err(Error::Value(format!("A cost is given for {}, which is not one of the call's keys", quoted(key))))
    }
}

/// An int, or a string or a float that is exactly one, as a header's value or JSON's is.
fn whole_number(value: &Zval) -> Option<i64> {
    let exact = || value.double().filter(|number| number.fract() == 0.0).map(|number| number as i64);
    value.long().or_else(|| value.str()?.parse().ok()).or_else(exact)
}
