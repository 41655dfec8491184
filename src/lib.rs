//! A rate limiter for PHP. `docs/architecture.md` is the map of this crate.

pub mod algorithm;
#[cfg_attr(not(feature = "php"), allow(dead_code))]
mod cache;
mod calendar;
pub mod decision;
pub mod dsn;
pub mod error;
#[cfg_attr(not(feature = "php"), allow(dead_code))]
mod http;
pub mod limit;
pub mod limiter;
#[cfg_attr(not(feature = "php"), allow(dead_code))]
mod log;
#[cfg(feature = "php")]
mod php;
#[cfg_attr(not(feature = "php"), allow(dead_code))]
mod process;
pub mod store;
pub mod time;
