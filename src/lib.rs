//! A rate limiter for PHP. `docs/architecture.md` is the map of this crate.

pub mod dsn;
pub mod error;
pub mod log;
pub mod stats;
pub mod store;
pub mod time;
