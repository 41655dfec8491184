//! From an HTTP request to its admission.
//!
//! Rules arrive as a [`value::Value`] and are compiled once into a [`rule::RuleSet`]. Then, for each request:
//!
//! 1. A [`matcher::Matcher`] finds its rules and its address, and gives a [`request::Request`].
//! 2. The caller answers the request's questions, and gets its [`charge::Charge`]s.
//! 3. An [`admission::Admission`] takes those to the limiter, and is finished when the response is known.

pub mod address;
pub mod admission;
pub mod body;
pub mod charge;
pub mod compile;
pub mod file;
pub mod forwarded;
pub mod guard;
pub mod key;
pub mod matcher;
mod options;
mod pattern;
pub mod problem;
mod proxy_warning;
pub mod request;
pub mod router;
pub mod rule;
#[cfg(test)]
mod tests;
pub mod value;
