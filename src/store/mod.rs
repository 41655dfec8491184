//! Where counters live.

pub mod host;
mod interface;
mod local;
mod redis;
pub mod shm;

use std::rc::Rc;

pub use self::interface::{Context, Store};
use self::local::LocalStore;
use self::redis::RedisStore;
pub use self::shm::FORMAT_VERSION;
use self::shm::{Location, Memory};
use crate::dsn::{Config, PathOrName, Target};
use crate::limit;

/// The store, and the host's memory that it is in or that stands beside it. Opens neither.
pub fn open(config: &Config) -> (Rc<dyn Store>, Rc<Memory>) {
    let store: Rc<dyn Store> = match &config.target {
        Target::Redis(servers) => Rc::new(RedisStore::new(servers.clone(), config)),
        _ => Rc::new(LocalStore),
    };
    (store, Memory::new(location(config), config))
}

/// Where the store's shared memory is. None for `memory://`.
pub fn location(config: &Config) -> Option<Location> {
    let named = |name: String| Some(Location::Named(config.shm_dir.clone(), name));
    match &config.target {
        Target::Memory => None,
        Target::Shared(PathOrName::Name(name)) => named(name.clone()),
        Target::Shared(PathOrName::Path(path)) => Some(Location::At(path.clone())),
        Target::Redis(servers) => {
            named(format!("redis-{:016x}", limit::hash(servers.identity().as_bytes()) as u64))
        }
    }
}
