//! Shared memory: tables that outlive any worker and grow under load, and what a host keeps beside them.
#![allow(unsafe_code)]

mod arena;
mod ceiling;
pub mod counters;
mod file;
mod format1;
mod growth;
mod heap;
mod holder;
pub mod lines;
mod lock;
mod mapping;
mod memory;
mod migration;
pub mod mirror;
mod namespace;
pub mod notes;
pub mod permits;
mod rank;
pub mod records;
mod segment;
mod slot;
mod stand_in;
mod stripe;
mod table;
mod top;

pub use self::file::{FORMAT_VERSION, Location};
pub use self::memory::{Memory, needs_stand_in};
pub use self::namespace::{Census, Namespace};
pub use self::notes::{Kind, Note};
pub use self::stand_in::prepare_stand_ins;
pub use self::top::Denied;
