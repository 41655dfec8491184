//! Errors as PHP's exceptions.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use ext_php_rs::builders::ClassBuilder;
use ext_php_rs::exception::PhpException;
use ext_php_rs::types::Zval;
use ext_php_rs::zend::{ClassEntry, ce};

use super::Registered;
use crate::error::Error;

unsafe extern "C" {
    static spl_ce_RuntimeException: *mut ClassEntry;
}

static BASE: AtomicPtr<ClassEntry> = AtomicPtr::new(ptr::null_mut());
static CONFIGURATION: AtomicPtr<ClassEntry> = AtomicPtr::new(ptr::null_mut());
static STORE: AtomicPtr<ClassEntry> = AtomicPtr::new(ptr::null_mut());

/// What a method gives PHP.
pub type Answer<T = Zval> = Result<T, Fault>;

/// An exception to throw. One that PHP has already raised takes precedence.
pub struct Fault(Box<(&'static ClassEntry, String)>);

impl Fault {
    #[cold]
    pub fn error(message: impl Into<String>) -> Self {
        Self(Box::new((ce::error(), message.into())))
    }

    #[cold]
    pub fn type_error(message: impl Into<String>) -> Self {
        Self(Box::new((ce::type_error(), message.into())))
    }

    /// For when the engine has thrown its own.
    #[cold]
    pub fn thrown() -> Self {
        Self::error("")
    }

    #[cold]
    pub fn throw(self) {
        let (class, message) = *self.0;
        PhpException::new(message.replace('\0', "\\0"), 0, class).throw();
    }
}

impl From<Error> for Fault {
    #[cold]
    fn from(error: Error) -> Self {
        Self(Box::new(match error {
            Error::Value(message) => (ce::value_error(), message),
            Error::Configuration(message) => (class(&CONFIGURATION), message),
            Error::Outage(cause) => (class(&STORE), cause.to_string()),
        }))
    }
}

fn class(slot: &AtomicPtr<ClassEntry>) -> &'static ClassEntry {
    // SAFETY: the slots are filled at module start with classes that live as long as the module.
    unsafe { &*slot.load(Relaxed) }
}

pub fn register_exceptions() -> Registered {
    // SAFETY: SPL is part of PHP, and starts before any loaded extension.
    let runtime = || unsafe { &*spl_ce_RuntimeException };
    ClassBuilder::new("RateLimiter\\Exception")
        .extends((runtime, "RuntimeException"))
        .registration(|class, tables| super::class::keep(&BASE, class, tables))
        .register()?;
    let derived = |name| ClassBuilder::new(name).extends((|| class(&BASE), "RateLimiter\\Exception"));
    derived("RateLimiter\\ConfigurationException")
        .registration(|class, tables| super::class::keep(&CONFIGURATION, class, tables))
        .register()?;
    derived("RateLimiter\\StoreException")
        .registration(|class, tables| super::class::keep(&STORE, class, tables))
        .register()
}
