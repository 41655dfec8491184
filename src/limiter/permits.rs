//! Concurrency: permits that are held until released or expired.

use std::cell::Cell;

use rustix::rand::{GetRandomFlags, getrandom};

use super::{Limiter, check_key};
use crate::decision::PermitOp;
use crate::dsn::OnFailure;
use crate::error::{Error, Outage, Result};
use crate::limit::{check_count, check_span};
use crate::process::forks;
use crate::store::shm::Local;
use crate::time::{Micros, uptime};

pub struct Permit {
    key: Box<[u8]>,
    id: i64,
    ttl: Micros,
    /// A forked child's copy is not the permit.
    holder: u64,
    /// None once released.
    keeper: Cell<Option<Keeper>>,
    /// By the steady clock, until when the store is known to keep it.
    expires: Cell<Micros>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Keeper {
    Redis,
    Memory,
    /// `on_failure` gave the permit, and no store knows of it.
    Nobody,
}

pub struct Acquired {
    pub permit: Option<Permit>,
    /// The store did not answer.
    pub degraded: bool,
    /// Whether some count of permits decided, as opposed to `on_failure` alone.
    pub counted: bool,
}

impl Permit {
    /// Whether releasing it could still change anything.
    pub fn is_held(&self) -> bool {
        self.keeper.get().is_some() && uptime() < self.expires.get()
    }

    fn keeper(&self) -> Option<Keeper> {
        self.keeper.get().filter(|_| self.holder == forks())
    }
}

impl Limiter {
    pub fn acquire(&self, key: &[u8], max: i64, ttl: Micros) -> Result<Acquired> {
        check_key(key)?;
        check_count("The number of permits", max)?;
        check_span("A permit's ttl", ttl)?;
        let expires = Cell::new(uptime() + ttl);
        let mut id = [0; 8];
        getrandom(&mut id, GetRandomFlags::empty()).map_err(Outage::NoRandomness)?;
        let (op, id) = (PermitOp::Acquire { max, ttl }, i64::from_le_bytes(id));

        let (local, now) = self.begin()?;
        let first = if self.remote.is_some() { Keeper::Redis } else { Keeper::Memory };
        let (keeper, granted) = match self.ask_keeper(first, &local, now, op, key, id) {
            Ok(granted) => (first, granted),
            Err(Error::Outage(_)) if first == Keeper::Redis && self.on_failure == OnFailure::Local => {
                (Keeper::Memory, self.ask_keeper(Keeper::Memory, &local, now, op, key, id).unwrap_or(None))
            }
            Err(error) => (Keeper::Nobody, Some(self.on_failure.allows(error)? && max > 0)),
        };
        let counted = keeper != Keeper::Nobody && granted.is_some();
        let (granted, degraded) = (granted == Some(true), keeper != first || !counted);

        local.segment().stats().decision(granted, degraded);
        if counted && !granted {
            local.segment().top().count(local.hash(key), key, &format!("{max} at once"), self.clock.now()?);
        }
        let permit = granted.then(|| Permit {
            key: key.into(),
            id,
            ttl,
            holder: forks(),
            keeper: Cell::new(Some(keeper)),
            expires,
        });
        Ok(Acquired { permit, degraded, counted })
    }

    /// In an outage under `local`, a permit stands for as long as it was last given.
    pub fn renew(&self, permit: &Permit) -> Result<bool> {
        let Some(keeper) = permit.keeper() else { return Ok(false) };
        let expires = uptime() + permit.ttl;
        match self.tell_keeper(keeper, PermitOp::Renew { ttl: permit.ttl }, permit) {
            Ok(renewed) => {
                permit.expires.set(if renewed { expires } else { 0 });
                Ok(renewed)
            }
            Err(error) => {
                Ok(self.on_failure.allows(error)?
                    || (self.on_failure == OnFailure::Local && permit.is_held()))
            }
        }
    }

    /// Never fails for an outage: the permit then runs out by itself.
    pub fn release(&self, permit: &Permit) -> Result<()> {
        let Some(keeper) = permit.keeper() else { return Ok(()) };
        permit.keeper.set(None);
        match self.tell_keeper(keeper, PermitOp::Release, permit) {
            Err(Error::Outage(_)) => Ok(()),
            result => result.map(drop),
        }
    }

    fn tell_keeper(&self, keeper: Keeper, op: PermitOp, permit: &Permit) -> Result<bool> {
        let (local, now) = self.begin()?;
        Ok(self.ask_keeper(keeper, &local, now, op, &permit.key, permit.id)? == Some(true))
    }

    /// None if the table is too full to answer.
    fn ask_keeper(
        &self,
        keeper: Keeper,
        local: &Local,
        now: Micros,
        op: PermitOp,
        key: &[u8],
        id: i64,
    ) -> Result<Option<bool>> {
        match (keeper, self.trip(local, now)) {
            (Keeper::Nobody, _) => Ok(Some(true)),
            (Keeper::Redis, Some(mut trip)) => trip.permit(op, key, id).map(Some),
            (_, Some(_)) => local.permit(op, key, id, self.clock.now()?),
            (_, None) => local.permit(op, key, id, now),
        }
    }
}
