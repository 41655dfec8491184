//! A mutex in shared memory that outlives a killed holder and gives up on a stopped one.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::time::{ClockId, clock_gettime};

use crate::time::{MILLISECOND, Micros, SECOND};

/// A lock is held for tens of nanoseconds, so a short spin usually saves a sleep.
const SPINS: u32 = 40;

/// All zeroes is a valid lock for one process. [`Lock::share`] makes it one for many.
#[repr(C, align(64))]
pub struct Lock {
    mutex: UnsafeCell<libc::pthread_mutex_t>,
    /// Someone timed out here and nobody has had the lock since, so the rest wait only briefly.
    stalled: AtomicBool,
}

pub struct Guard<'a>(&'a Lock);

/// The holder did not let go in time.
pub struct Stalled {
    /// This caller is the first to notice.
    pub is_news: bool,
}

impl Lock {
    /// # Safety
    /// No other process or thread may be using the lock.
    pub unsafe fn share(&self) {
        let mut attributes = MaybeUninit::uninit();
        // SAFETY: the attributes are initialised before use, and the caller owns the mutex.
        unsafe {
            libc::pthread_mutexattr_init(attributes.as_mut_ptr());
            libc::pthread_mutexattr_setpshared(attributes.as_mut_ptr(), libc::PTHREAD_PROCESS_SHARED);
            libc::pthread_mutexattr_setrobust(attributes.as_mut_ptr(), libc::PTHREAD_MUTEX_ROBUST);
            libc::pthread_mutex_init(self.mutex.get(), attributes.as_ptr());
        }
        self.stalled.store(false, Relaxed);
    }

    /// The holder may find the work of a killed one half done.
    #[inline]
    pub fn try_lock(&self) -> Option<Guard<'_>> {
        // SAFETY: the mutex was initialised with its segment.
        self.enter(unsafe { libc::pthread_mutex_trylock(self.mutex.get()) })
    }

    #[inline]
    pub fn lock(&self, timeout: Micros) -> Result<Guard<'_>, Stalled> {
        self.try_lock().map_or_else(|| self.wait(timeout), Ok)
    }

    #[cold]
    fn wait(&self, timeout: Micros) -> Result<Guard<'_>, Stalled> {
        for spin in 0..SPINS {
            (0..4 + spin).for_each(|_| std::hint::spin_loop());
            if let Some(guard) = self.try_lock() {
                return Ok(guard);
            }
        }
        let timeout = if self.stalled.load(Relaxed) { timeout.min(MILLISECOND) } else { timeout };
        let now = clock_gettime(ClockId::Realtime);
        let micros = now.tv_nsec / 1_000 + timeout;
        let deadline =
            libc::timespec { tv_sec: now.tv_sec + micros / SECOND, tv_nsec: micros % SECOND * 1_000 };
        // SAFETY: the mutex was initialised with its segment, and the deadline outlives the call.
        let code = unsafe { libc::pthread_mutex_timedlock(self.mutex.get(), &deadline) };
        // A waiter that is killed as it is woken takes the wake-up with it, so look once more.
        let guard = self.enter(code).or_else(|| self.try_lock());
        guard.ok_or_else(|| Stalled { is_news: !self.stalled.swap(true, Relaxed) })
    }

    #[inline]
    fn enter(&self, code: libc::c_int) -> Option<Guard<'_>> {
        match code {
            0 => {}
            // SAFETY: with this code the calling thread holds the mutex.
            libc::EOWNERDEAD => _ = unsafe { libc::pthread_mutex_consistent(self.mutex.get()) },
            _ => return None,
        }
        Some(Guard(self))
    }
}

impl Guard<'_> {
    /// Whether this holder is the first after a stall.
    #[inline]
    pub fn ends_stall(&self) -> bool {
        self.0.stalled.load(Relaxed) && self.0.stalled.swap(false, Relaxed)
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: a guard exists only while its thread holds the mutex.
        unsafe { libc::pthread_mutex_unlock(self.0.mutex.get()) };
    }
}
