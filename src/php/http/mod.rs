//! The classes behind `Rules` and the middleware, as `stubs/http.stub.php` declares them.

mod admission;
mod arrays;
mod compiled;
mod field;
mod file_version;
mod matcher;
mod rule_set;

use ext_php_rs::types::Zval;

pub use self::compiled::end_request;
use super::zend::{Answer, Arguments, Registered};

pub fn register() -> Registered {
    [rule_set::register, admission::register, matcher::register, field::register, file_version::register]
        .iter()
        .try_for_each(|register| register())
}

/// A `?string` argument, which may be left out.
fn optional_text(given: Arguments<'_>, index: usize) -> Answer<Option<&[u8]>> {
    given.get(index).filter(|value| !value.is_null()).map(|_| given.text_as(index, c"?string")).transpose()
}

fn required(given: Arguments<'_>, index: usize) -> &Zval {
    given.get(index).expect("the number of arguments has been checked")
}
