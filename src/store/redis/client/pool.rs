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
use super::{Client, socket};
use crate::error::{Error, RedisOutage, Result};
use crate::process;

/// Threads that may be in a call at once. The handle used last is taken first, so the rest stay empty.
const HANDLES: u32 = 256;
const STORES_PER_HANDLE: usize = 32;

static POOL: OnceCell<Pool<Handles>> = OnceCell::new();

struct Handles;

#[derive(Default)]
struct Handle {
    forks: u64,
    /// By the client's fingerprint, the one used last first.
    stores: Vec<(u64, Box<Routes>)>,
    /// Found set, it shows that a panic cut a call short, perhaps with replies unread.
    in_use: bool,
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

/// Lends `work` the client's routes and connections, which no other thread or process is using.
pub fn with_routes<T>(client: &Client, work: impl FnOnce(&mut Routes) -> T) -> Result<T> {
    let pool = POOL.get_or_try_init(build)?;
    let mut handle = pool
        .try_get()
        .or_else(|| pool.get_timeout(socket::duration(client.servers.timeout)).ok())
        .ok_or_else(|| {
            Error::from(RedisOutage::Client(format!("All {HANDLES} connections to Redis are in use")))
        })?;
    if handle.forks != process::forks() || handle.in_use {
        // Closing a child's copy of a socket leaves the parent's open.
        *handle = Handle { forks: process::forks(), ..Handle::default() };
    }
    handle.in_use = true;
    let outcome = work(handle.routes(client));
    handle.in_use = false;
    Ok(outcome)
}

impl Handle {
    fn routes(&mut self, client: &Client) -> &mut Routes {
        // Comparing two `Arc`s looks at their addresses first.
        let found = self.stores.iter().position(|(fingerprint, routes)| {
            *fingerprint == client.fingerprint && routes.dialer.servers == client.servers
        });
        match found {
            Some(0) => {}
            Some(index) => self.stores[..=index].rotate_right(1),
            None => {
                self.stores.truncate(STORES_PER_HANDLE - 1);
                self.stores.insert(0, (client.fingerprint, Box::new(Routes::new(client.servers.clone()))));
            }
        }
        &mut self.stores[0].1
    }
}

fn build() -> Result<Pool<Handles>> {
    // This panics where the system allows no more threads.
    let filler = process::without_signals(|| catch_unwind(|| ScheduledThreadPool::new(1))).ok();
    let pool = filler.filter(|_| process::count_forks()).and_then(|filler| {
        let builder = Pool::builder().max_size(HANDLES).thread_pool(Arc::new(filler));
        builder.test_on_check_out(false).idle_timeout(None).max_lifetime(None).build(Handles).ok()
    });
    pool.ok_or_else(|| {
        Error::from(RedisOutage::Client("The pool of Redis connections could not start its thread".into()))
    })
}
