//! A rate limiter for PHP. `docs/architecture.md` is the map of this crate.

pub mod algorithm;
pub mod cache;
pub mod decision;
pub mod dsn;
pub mod error;
#[cfg_attr(not(feature = "php"), allow(dead_code))]
mod http;
pub mod limit;
pub mod limiter;
pub mod log;
#[cfg(feature = "php")]
mod php;
pub mod process;
pub mod store;
pub mod time;
