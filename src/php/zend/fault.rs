//! Errors as PHP's exceptions.

use std::panic::AssertUnwindSafe;

use ext_php_rs::builders::ClassBuilder;
use ext_php_rs::exception::PhpException;
use ext_php_rs::types::Zval;
use ext_php_rs::zend::run_handler;

use super::class::{Registered, built_in, register};
use crate::error::Error;

const BASE: &str = "RateLimiter\\Exception";
const CONFIGURATION: &str = "RateLimiter\\ConfigurationException";
const STORE: &str = "RateLimiter\\StoreException";

/// What a method gives PHP.
pub type Answer<T = Zval> = Result<T, Fault>;

/// The class and the message of an exception to throw. One that PHP has already raised takes precedence.
pub struct Fault(Box<(&'static str, String)>);

impl Fault {
    pub fn error(message: impl Into<String>) -> Self {
        Self(Box::new(("Error", message.into())))
    }

    pub fn type_error(message: impl Into<String>) -> Self {
        Self(Box::new(("TypeError", message.into())))
    }

    /// For when the engine has thrown its own.
    pub fn thrown() -> Self {
        Self::error("")
    }

    pub(super) fn throw(self) {
        let (class, message) = *self.0;
        PhpException::new(message.replace('\0', "\\0"), 0, built_in(class)).throw();
    }
}

impl From<Error> for Fault {
    #[cold]
    fn from(error: Error) -> Self {
        Self(Box::new(match error {
            Error::Value(message) => ("ValueError", message),
            Error::Configuration(message) => (CONFIGURATION, message),
            Error::Outage(cause) => (STORE, cause.to_string()),
        }))
    }
}

/// Runs `work` so that a fatal error, which jumps over Rust's frames, still drops each `BailoutGuard` in it.
pub fn with_bailout_guards(work: impl FnOnce() -> Answer) -> Answer {
    let mut answer = None;
    run_handler(AssertUnwindSafe(|| answer = Some(work())));
    answer.ok_or_else(Fault::thrown)?
}

pub fn register_exceptions() -> Registered {
    register(ClassBuilder::new(BASE).extends((|| built_in("RuntimeException"), "RuntimeException")))?;
    register(ClassBuilder::new(CONFIGURATION).extends((|| built_in(BASE), BASE)))?;
    register(ClassBuilder::new(STORE).extends((|| built_in(BASE), BASE)))
}
