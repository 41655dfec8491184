//! What ext-php-rs leaves to its users: PHP's own argument rules, union types, read-only properties,
//! and objects that cost no more than the engine's.

mod arguments;
mod class;
mod fault;
mod object;
mod value;

use std::ffi::{CString, c_char, c_int};

pub(super) use self::arguments::handler;
pub use self::arguments::{Arguments, KeyText, run};
pub use self::class::{Declaration, Method, Registered, Type, method_of};
pub use self::fault::{Answer, Fault, register_exceptions};
pub use self::object::{Class, Payload, payload_of};
pub use self::value::{
    Interned, address, array, boolean, entries, float, integer, kind, list, optional, record, string,
};

unsafe extern "C" {
    fn php_log_err_with_severity(message: *const c_char, severity: c_int);
}

pub fn log_error(line: &str) {
    let line = CString::new(line.replace(char::is_control, " ")).expect("control characters are gone");
    // SAFETY: the line is a C string that outlives the call.
    unsafe { php_log_err_with_severity(line.as_ptr(), libc::LOG_WARNING) };
}
