//! The Redis store.

pub mod client;
mod keys;
mod script;
mod session;

pub use self::client::{Client, ServerReport};
pub use self::script::Command;
pub use self::session::{Request, Session};
