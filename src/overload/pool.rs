//! The memory that a pool's workers share. The server maps it before it forks them, so it has no file.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::sync::OnceCell;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

use super::shedder::Shedder;
use super::sleepers::Sleepers;

/// How many pools of one server can be watched. Only those that are take up memory.
const POOLS: usize = 256;

pub struct Pool {
    pub shedder: Shedder,
    pub sleepers: Sleepers,
}

pub struct Server {
    /// The socket of each pool that is watched, and then zeroes.
    sockets: [AtomicU64; POOLS],
    /// A bit for each reason that has been logged for not shedding.
    logged: AtomicU64,
    pools: [Pool; POOLS],
}

static SERVER: OnceCell<Option<&Server>> = OnceCell::new();

impl Server {
    pub fn prepare() {
        SERVER.get_or_init(|| {
            let (access, kind) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::NORESERVE);
            // SAFETY: the mapping is new, aligned and never removed, and `Server` is atomics that start as zeroes.
            unsafe {
                let memory = mmap_anonymous(std::ptr::null_mut(), size_of::<Self>(), access, kind).ok()?;
                memory.cast::<Self>().as_ref()
            }
        });
    }

    #[inline]
    pub fn get() -> Option<&'static Self> {
        *SERVER.get()?
    }

    #[inline]
    pub fn watches_any(&self) -> bool {
        self.sockets[0].load(Relaxed) != 0
    }

    /// The pool on that socket, if it is watched.
    pub fn find(&self, socket: u64) -> Option<&Pool> {
        let mut watched =
            self.sockets.iter().map(|known| known.load(Relaxed)).take_while(|&known| known != 0);
        watched.position(|known| known == socket).map(|at| &self.pools[at])
    }

    /// The pool on that socket, which is watched from now on.
    pub fn watch(&self, socket: u64) -> Option<&Pool> {
        let is_own = |known: &AtomicU64| {
            known.compare_exchange(0, socket, Relaxed, Relaxed).err().is_none_or(|other| other == socket)
        };
        self.sockets.iter().position(is_own).map(|at| &self.pools[at])
    }

    pub fn logged(&self) -> &AtomicU64 {
        &self.logged
    }
}
