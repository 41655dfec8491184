//! Who holds a lock, and whether it is still alive.
//!
//! A holder is a random number. Its proof of life is a file lock on the byte at that offset, which the
//! kernel drops when the process ends. So no process id is involved, and no number is used twice.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use super::file;
use crate::process::{Uninherited, forks};

pub struct Holder {
    id: Cell<u64>,
    /// The process that `id` belongs to. A forked child needs its own.
    forks: Cell<u64>,
    /// Opened apart from the mapped file, since a mapping keeps a file's locks alive in a forked child.
    proof: RefCell<Option<Uninherited>>,
    /// None for private memory, which has no other holder.
    file: Option<(File, PathBuf)>,
}

impl Holder {
    pub fn alone() -> Self {
        Self { id: Cell::new(1), forks: Cell::new(forks()), proof: RefCell::default(), file: None }
    }

    pub fn of(file: File, path: PathBuf) -> io::Result<Self> {
        let holder = Self { file: Some((file, path)), ..Self::alone() };
        holder.enrol()?;
        if holder.proof.borrow().is_none() {
            // The caller has yet to close its own descriptor, so enrol again at the first lock.
            holder.forks.set(!forks());
        }
        Ok(holder)
    }

    pub fn file(&self) -> Option<&(File, PathBuf)> {
        self.file.as_ref()
    }

    /// Never zero. None in a forked child that could get no proof of life.
    #[inline(always)]
    pub fn id(&self) -> Option<u64> {
        (self.forks.get() == forks() || self.enrol().is_ok()).then(|| self.id.get())
    }

    /// True only for a holder that will never run again.
    pub fn is_gone(&self, id: u64) -> bool {
        let Some((file, _)) = &self.file else { return false };
        let is_free = |found: libc::flock| found.l_type == libc::F_UNLCK as libc::c_short;
        id > LAST_ID || lock_byte(file, libc::F_OFD_GETLK, id).is_ok_and(is_free)
    }

    #[cold]
    fn enrol(&self) -> io::Result<()> {
        if let Some((mapped, path)) = &self.file {
            let id = getrandom::u64().map_err(io::Error::other)? & LAST_ID | 1;
            let proof = match File::options().read(true).write(true).open(path) {
                Ok(file) if file::is_same(&file.metadata()?, &mapped.metadata()?) => {
                    Some(Uninherited::new(file)?)
                }
                Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
                    return Err(error);
                }
                _ => None,
            };
            match &proof {
                Some(proof) => lock_byte(proof, libc::F_OFD_SETLK, id)?,
                // A process's own lock ends when it closes any descriptor of the file, so it serves only
                // here, where the process can open no other.
                None => lock_byte(mapped, libc::F_SETLK, id)?,
            };
            self.proof.replace(proof);
            self.id.set(id);
        }
        self.forks.set(forks());
        Ok(())
    }
}

const LAST_ID: u64 = (1 << 62) - 1;

fn lock_byte(file: &impl AsRawFd, command: libc::c_int, offset: u64) -> io::Result<libc::flock> {
    // SAFETY: all zeroes is a valid `flock`, which outlives the call.
    let (code, lock) = unsafe {
        let mut lock: libc::flock = std::mem::zeroed();
        (lock.l_type, lock.l_start, lock.l_len) = (libc::F_WRLCK as libc::c_short, offset as libc::off_t, 1);
        (libc::fcntl(file.as_raw_fd(), command, &raw mut lock), lock)
    };
    if code == -1 { Err(io::Error::last_os_error()) } else { Ok(lock) }
}
