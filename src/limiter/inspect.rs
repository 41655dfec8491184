//! What an operator can look at.

use std::path::PathBuf;

use super::Limiter;
use crate::error::Result;
use crate::store::host::Totals;
use crate::store::redis::ServerReport;
use crate::store::shm::{Census, Denied, Location};

impl Limiter {
    /// This host's counts for this store.
    pub fn stats(&self) -> Result<Totals> {
        Ok(Totals::of(self.begin()?.0.segment().lanes()))
    }

    pub fn most_denied(&self) -> Result<Vec<Denied>> {
        let (local, _) = self.begin()?;
        local.view.fault.clone().map_or_else(|| Ok(local.segment().top().list(self.clock.now()?)), Err)
    }

    /// The shared memory's file, whether or not it exists. None for private memory.
    pub fn path(&self) -> Option<PathBuf> {
        self.memory.location.as_ref().map(Location::path)
    }

    pub fn is_redis(&self) -> bool {
        self.remote.is_some()
    }

    /// The shared memory's size in bytes, and how full it is.
    pub fn census(&self) -> Result<(usize, Census)> {
        let (local, _) = self.begin()?;
        Ok((local.segment().bytes(), local.census(self.clock.now()?)?))
    }

    pub fn servers(&self) -> Result<Vec<ServerReport>> {
        self.remote.as_ref().map_or(Ok(Vec::new()), |remote| remote.client.inspect())
    }
}
