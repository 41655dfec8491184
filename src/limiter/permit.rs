//! Concurrency: permits that are held until released or expired.

use std::cell::Cell;

use rustix::rand::{GetRandomFlags, getrandom};

use super::{Limiter, check_key};
use crate::decision::{PermitOp, Source};
use crate::dsn::OnFailure;
use crate::error::{Error, Outage, Result};
use crate::limit::{check_count, check_span};
use crate::process::forks;
use crate::time::{Micros, uptime};

pub struct Permit {
    key: Box<[u8]>,
    id: i64,
    ttl: Micros,
    /// A forked child's copy is not the permit.
    holder: u64,
    /// None once released.
    source: Cell<Option<Source>>,
    /// By the steady clock, until when the store is known to keep it.
    expires: Cell<Micros>,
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
        self.source.get().is_some() && uptime() < self.expires.get()
    }

    fn source(&self) -> Option<Source> {
        self.source.get().filter(|_| self.holder == forks())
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

        let context = self.context()?;
        let (granted, source) = match self.store.permit(&context, Source::Store, op, key, id) {
            Err(error) => (context.allows_after(error)? && max > 0, Source::Nobody),
            Ok(answer) => answer,
        };
        let (counted, degraded, memory) =
            (source != Source::Nobody, source != Source::Store, &context.memory);
        memory.segment().stats().decision(granted, degraded);
        if counted && !granted {
            memory.segment().top().count(memory.hash(key), key, &format!("{max} at once"), context.now);
        }
        let permit = granted.then(|| Permit {
            key: key.into(),
            id,
            ttl,
            holder: forks(),
            source: Cell::new(Some(source)),
            expires,
        });
        Ok(Acquired { permit, degraded, counted })
    }

    /// In an outage under `local`, a permit stands for as long as it was last given.
    pub fn renew(&self, permit: &Permit) -> Result<bool> {
        let Some(source) = permit.source() else { return Ok(false) };
        let expires = uptime() + permit.ttl;
        match self.tell(source, PermitOp::Renew { ttl: permit.ttl }, permit) {
            Ok(renewed) => {
                permit.expires.set(if renewed { expires } else { 0 });
                Ok(renewed)
            }
            Err(error) => Ok(self.context()?.allows_after(error)?
                || (self.on_failure == OnFailure::Local && permit.is_held())),
        }
    }

    /// Never fails for an outage: the permit then runs out by itself.
    pub fn release(&self, permit: &Permit) -> Result<()> {
        let Some(source) = permit.source() else { return Ok(()) };
        permit.source.set(None);
        match self.tell(source, PermitOp::Release, permit) {
            Err(Error::Outage(_)) => Ok(()),
            result => result.map(drop),
        }
    }

    fn tell(&self, source: Source, op: PermitOp, permit: &Permit) -> Result<bool> {
        Ok(source == Source::Nobody
            || self.store.permit(&self.context()?, source, op, &permit.key, permit.id)?.0)
    }
}
