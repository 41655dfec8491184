//! Living in PHP's process: it forks, and its signals belong to its own threads.
#![allow(unsafe_code, reason = "the signal mask and the fork handler have no safe interface")]

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU64};

use once_cell::sync::Lazy;

static FORKS: AtomicU64 = AtomicU64::new(0);
/// The descriptor of each [`Uninherited`] plus one, or 0.
static UNINHERITED: [AtomicI32; 4096] = [const { AtomicI32::new(0) }; 4096];

/// Starts the count that [`forks`] gives. False if the system has no room for the handler.
pub fn count_forks() -> bool {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
        UNINHERITED.iter().filter(|entry| entry.load(SeqCst) != 0).for_each(close);
    }
    // SAFETY: the handler is async-signal-safe, and this library is never unloaded.
    static IS_COUNTING: Lazy<bool> =
        Lazy::new(|| unsafe { libc::pthread_atfork(None, None, Some(in_child)) == 0 });
    *IS_COUNTING
}

/// An open file that a forked child closes at once, so that its locks end with this process.
pub struct Uninherited {
    entry: &'static AtomicI32,
    forks: u64,
}

impl Uninherited {
    pub fn new(file: File) -> io::Result<Self> {
        let takes =
            |entry: &&AtomicI32| entry.compare_exchange(0, file.as_raw_fd() + 1, SeqCst, SeqCst).is_ok();
        let entry = count_forks().then(|| UNINHERITED.iter().find(takes)).flatten();
        let entry = entry.ok_or(io::Error::from_raw_os_error(libc::EMFILE))?;
        _ = file.into_raw_fd();
        Ok(Self { entry, forks: forks() })
    }
}

impl AsRawFd for Uninherited {
    fn as_raw_fd(&self) -> RawFd {
        self.entry.load(SeqCst) - 1
    }
}

impl Drop for Uninherited {
    fn drop(&mut self) {
        if self.forks == forks() {
            close(self.entry);
        }
    }
}

fn close(entry: &AtomicI32) {
    // SAFETY: the entry owned the descriptor, and no longer names it.
    unsafe { libc::close(entry.swap(0, SeqCst) - 1) };
}

/// Differs between a process and its child, and costs no system call.
#[inline]
pub fn forks() -> u64 {
    FORKS.load(Relaxed)
}

/// Threads that `spawn` starts take no signals, whose PHP handlers would crash there. It must not panic.
pub fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` fills `all` before it is read, and both pointers are valid.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let outcome = spawn();
    // SAFETY: the call above filled `before`; it fails only for an unknown first argument.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    outcome
}
