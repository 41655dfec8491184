//! Shared memory: a table of counters that outlives any worker, and the room for what a host keeps beside it.
#![allow(unsafe_code)]

mod arena;
pub mod counters;
mod file;
mod lock;
mod memory;
#[allow(dead_code)]
pub mod mirror;
mod namespace;
pub mod notes;
pub mod permits;
mod rank;
#[allow(dead_code)]
pub mod records;
mod segment;
mod slot;
mod stripe;
mod table;
mod top;

pub use self::file::{FORMAT_VERSION, Location};
pub use self::memory::Memory;
pub use self::namespace::Namespace;
pub use self::notes::{Kind, Note};
pub use self::stripe::Census;
pub use self::top::Denied;
