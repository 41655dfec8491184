//! From a request to the keys and limits that it is charged under.
//!
//! Rules arrive as a [`value::Value`] and are compiled once into a [`rule::RuleSet`]. For each request,
//! [`router`] finds the rules, [`forwarded`] the address, [`charge`] what to ask of the limiter, and
//! `enforce` asks it.

pub mod address;
pub mod charge;
pub mod compile;
mod enforce;
pub mod file;
pub mod forwarded;
pub mod gate;
pub mod key;
pub mod outline;
mod pattern;
pub mod router;
pub mod rule;
#[cfg(test)]
mod tests;
pub mod value;
