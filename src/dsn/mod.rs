//! A DSN and its options, read into the settings of a store.
//!
//! Any part of a malformed DSN may be a piece of a password, so messages name the part and never quote it.

mod foreign;
mod location;
mod options;
mod servers;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use self::location::{Dsn, Location};
use self::options::Options;
pub use self::servers::{Address, Login, Servers, Tls, Topology, Verify};
use crate::error::{Error, Result};
use crate::time::{HOUR, MILLISECOND, MINUTE, Micros, SECOND};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    Local,
    Allow,
    Deny,
    Throw,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    Memory,
    Shared(PathOrName),
    Redis(Servers),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PathOrName {
    /// Safe as a file name.
    Name(String),
    /// Absolute.
    Path(PathBuf),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Config {
    pub target: Target,
    pub prefix: Vec<u8>,
    pub timeout: Micros,
    pub on_failure: OnFailure,
    pub deny_cache: Micros,
    pub lease: Micros,
    /// The most bytes that shared memory may grow to, if given.
    pub size: Option<usize>,
    /// Absolute.
    pub shm_dir: PathBuf,
}

impl Config {
    /// Does no I/O. `options` win over the DSN. Options for another kind of store are accepted, so that a
    /// program changes store by its DSN alone.
    pub fn parse(dsn: &[u8], options: &[(&[u8], &[u8])]) -> Result<Config> {
        let Dsn { mut location, query } = Dsn::parse(dsn)?;
        let mut options = Options::parse(query, options)?;
        if let Location::Redis(url) = &mut location {
            foreign::translate(url, &mut options)?;
        }
        let timeouts = MILLISECOND..=MINUTE;
        let timeout = options.time("timeout", timeouts.clone())?.unwrap_or(250 * MILLISECOND);
        let connect_timeout = options.time("connect_timeout", timeouts)?.unwrap_or(SECOND);
        Ok(Config {
            target: match location {
                Location::Memory => Target::Memory,
                Location::Shared(place) => Target::Shared(place),
                Location::Redis(url) => Target::Redis(Servers::new(url, &options, timeout, connect_timeout)?),
            },
            prefix: options.prefix()?,
            timeout,
            on_failure: options.on_failure()?,
            deny_cache: options.time("deny_cache", 0..=HOUR)?.unwrap_or(100 * MILLISECOND),
            lease: options.time("lease", 0..=HOUR)?.unwrap_or(0),
            size: options.size()?,
            shm_dir: options.shm_dir()?,
        })
    }
}

fn invalid<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::Configuration(reason.into()))
}
