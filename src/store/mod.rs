//! Where counters live.

pub mod host;
pub mod policy;
pub mod redis;
pub mod remote;
pub mod shm;

/// The version of what is stored. It starts each value in Redis, and ends the name of each file.
pub const FORMAT_VERSION: u32 = 1;
