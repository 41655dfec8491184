//! The process's one r2d2 pool. It outlives requests, and is built on first use, after FPM has forked.
//!
//! r2d2 connects on a thread of its own, which a forked child lacks. So the pool holds handles, which are
//! made once and never break, and a handle dials on the calling thread.

use std::convert::Infallible;
use std::panic::catch_unwind;
use std::sync::Arc;

use once_cell::sync::OnceCell;
use r2d2::{ManageConnection, Pool};
use scheduled_thread_pool::ScheduledThreadPool;

use super::routes::Routes;
use super::socket;
use crate::dsn::Servers;
use crate::error::{RedisOutage, Result};
use crate::process;

/// Threads that may be in a call at once. The handle used last is taken first, so the rest stay empty.
const HANDLES: u32 = 256;
const STORES_PER_HANDLE: usize = 32;

static POOL: OnceCell<Pool<Handles>> = OnceCell::new();

struct Handles;

#[derive(Default)]
struct Handle {
    forks: u64,
    /// The one used last comes first.
    stores: Vec<Routes>,
}

impl ManageConnection for Handles {
    type Connection = Handle;
    type Error = Infallible;

    fn connect(&self) -> std::result::Result<Handle, Infallible> {
        Ok(Handle::default())
    }

    fn is_valid(&self, _: &mut Handle) -> std::result::Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, _: &mut Handle) -> bool {
        false
    }
}

/// Lends `work` the store's routes and connections, which no other thread or process is using.
pub fn with_routes<T>(servers: &Arc<Servers>, work: impl FnOnce(&mut Routes) -> T) -> Result<T> {
    let pool = POOL.get_or_try_init(build)?;
    let handle = pool.try_get().or_else(|| pool.get_timeout(socket::duration(servers.timeout)).ok());
    let mut handle = handle.ok_or(RedisOutage::PoolExhausted(HANDLES))?;
    if handle.forks != process::forks() {
        // Closing a child's copy of a socket leaves the parent's open.
        *handle = Handle { forks: process::forks(), stores: Vec::new() };
    }
    let stores = &mut handle.stores;
    // Comparing two `Arc`s looks at their addresses first.
    match stores.iter().position(|routes| routes.dialer.servers == *servers) {
        Some(0) => {}
        Some(index) => stores[..=index].rotate_right(1),
        None => add(stores, servers),
    }
    Ok(work(&mut stores[0]))
}

/// Puts routes for `servers` first, in place of any that differ only by a password.
#[cold]
fn add(stores: &mut Vec<Routes>, servers: &Arc<Servers>) {
    let wanted = servers.without_passwords();
    let routes = match stores.iter().position(|it| it.dialer.servers.without_passwords() == wanted) {
        Some(index) => stores.remove(index).with_passwords_of(servers),
        None => Routes::new(servers.clone()),
    };
    stores.truncate(STORES_PER_HANDLE - 1);
    stores.insert(0, routes);
}

fn build() -> Result<Pool<Handles>> {
    // This panics where the system allows no more threads.
    let filler = process::without_signals(|| catch_unwind(|| ScheduledThreadPool::new(1))).ok();
    let pool = filler.filter(|_| process::count_forks()).and_then(|filler| {
        let builder = Pool::builder().max_size(HANDLES).thread_pool(Arc::new(filler));
        builder.test_on_check_out(false).idle_timeout(None).max_lifetime(None).build(Handles).ok()
    });
    Ok(pool.ok_or(RedisOutage::PoolNotStarted)?)
}
