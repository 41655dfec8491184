//! Living in PHP's process: it forks, and its signals belong to its own threads.
#![allow(unsafe_code, reason = "the signal mask and the fork handler have no safe interface")]

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static FORKS: AtomicU64 = AtomicU64::new(0);

/// Starts the count that [`forks`] gives; doing so twice does no harm. False if the system has no room for the handler.
pub fn count_forks() -> bool {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    // SAFETY: the handler is async-signal-safe, and this library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) == 0 }
}

/// Differs between a process and its child, and costs no system call.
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
