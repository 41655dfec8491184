//! A rate limiter for PHP. `docs/architecture.md` is the map of this crate.
//!
//! Nothing is public, so the compiler reports whatever the extension does not use.
#![cfg_attr(not(feature = "php"), allow(dead_code, unused_imports, reason = "only the tests use this build"))]

mod algorithm;
mod cache;
mod calendar;
mod decision;
mod dsn;
mod error;
mod http;
mod limit;
mod limiter;
mod log;
mod overload;
#[cfg(feature = "php")]
mod php;
mod process;
mod store;
#[cfg(test)]
#[path = "../tests/rust/mod.rs"]
mod tests;
mod time;
