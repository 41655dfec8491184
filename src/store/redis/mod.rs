//! The Redis store.

pub mod client;
