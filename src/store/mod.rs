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

/// The store, and the host's memory that it is in or that stands beside it. Does no I/O.
pub fn open(config: &Config) -> (Rc<dyn Store>, Rc<Memory>) {
    let size = config.size.unwrap_or(32 << 20);
    let shared = |location| Memory::shared(location, size, config.timeout);
    let named = |name: String| shared(Location::Named(config.shm_dir.clone(), name));
    match &config.target {
        Target::Memory => (Rc::new(LocalStore), Memory::private(size, config.timeout)),
        Target::Shared(PathOrName::Name(name)) => (Rc::new(LocalStore), named(name.clone())),
        Target::Shared(PathOrName::Path(path)) => (Rc::new(LocalStore), shared(Location::At(path.clone()))),
        Target::Redis(servers) => {
            let name = format!("redis-{:016x}", limit::hash(servers.identity().as_bytes()) as u64);
            (Rc::new(RedisStore::new(servers.clone(), config)), named(name))
        }
    }
}
