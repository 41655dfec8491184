//! The file behind a segment: private to its user, allocated whole, and checked when opened.
//!
//! Whoever maps the file holds a shared `flock` on it. So a process that gets the exclusive one is
//! alone, and can make the file anew or renew its locks.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

use memmap2::MmapRaw;
use rustix::fs::FallocateFlags;
use rustix::process::geteuid;

use super::segment::Segment;
use crate::error::{Error, MemoryOutage, Result, quoted};
use crate::time::{Micros, uptime};

/// The version of what is stored. It ends the name of each file.
pub const FORMAT_VERSION: u32 = 1;

/// How often a damaged file must be found in others' use before it is replaced. Once is not proof:
/// they may only be waiting for a maker that was killed.
const DAMAGED_SIGHTINGS: u32 = 10;

#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    /// A file in the user's own folder under that one.
    Named(PathBuf, String),
    At(PathBuf),
}

impl Location {
    /// It follows the process's user, which may change.
    pub fn path(&self) -> PathBuf {
        let mut path = match self {
            Self::Named(parent, name) => parent.join(format!("ratelimiter-{}/{name}", geteuid().as_raw())),
            Self::At(path) => path.clone(),
        };
        path.as_mut_os_string().push(format!(".v{FORMAT_VERSION}"));
        path
    }

    /// Maps the file, making it `bytes` long if there is none. One that exists keeps its size.
    pub fn open(&self, bytes: usize, timeout: Micros) -> Result<(Segment, File)> {
        self.map(bytes, timeout).map_err(|error| {
            let cause = MemoryOutage::Unusable { file: self.to_string(), cause: error.to_string() };
            let is_link = error.raw_os_error() == Some(libc::ELOOP);
            match error.kind() {
                ErrorKind::PermissionDenied
                | ErrorKind::NotFound
                | ErrorKind::NotADirectory
                | ErrorKind::IsADirectory
                | ErrorKind::InvalidFilename => Error::Configuration(cause.to_string()),
                _ if is_link => Error::Configuration(cause.to_string()),
                _ => cause.into(),
            }
        })
    }

    /// False once the file has been deleted or replaced.
    pub fn holds(&self, file: &File) -> bool {
        let identity = |metadata: Metadata| (metadata.dev(), metadata.ino());
        match fs::symlink_metadata(self.path()) {
            Ok(found) => file.metadata().is_ok_and(|own| identity(own) == identity(found)),
            // A process that has given up its privileges cannot look, but its mapping still serves.
            Err(error) => error.kind() == ErrorKind::PermissionDenied,
        }
    }

    fn map(&self, bytes: usize, timeout: Micros) -> io::Result<(Segment, File)> {
        let (deadline, mut sightings) = (uptime() + timeout, 0);
        for attempt in 0.. {
            let file = self.open_file()?;
            let mut segment = None;
            if took(file.try_lock())? {
                let own = adopt(&file)?.map_or_else(|| create(&file, bytes), Ok)?;
                // SAFETY: the exclusive lock shows that nobody else has the file mapped for use.
                unsafe { own.renew_locks() };
                segment = took(file.try_lock_shared())?.then_some(own);
            } else if took(file.try_lock_shared())? {
                segment = adopt(&file)?;
                sightings += u32::from(segment.is_none());
                if sightings >= DAMAGED_SIGHTINGS && self.holds(&file) {
                    sightings = 0;
                    _ = fs::remove_file(self.path());
                }
            }
            match segment {
                Some(segment) => return Ok((segment, file)),
                None if uptime() >= deadline => break,
                None => drop(file),
            }
            // Uneven pauses, so that waiters stop meeting one another.
            std::thread::sleep(Duration::from_micros(
                200 + u64::from(std::process::id() + attempt) * 97 % 800,
            ));
        }
        Err(io::Error::new(ErrorKind::TimedOut, "another process is still setting it up"))
    }

    fn open_file(&self) -> io::Result<File> {
        let path = self.path();
        if let (Self::Named(..), Some(folder)) = (self, path.parent()) {
            DirBuilder::new().mode(0o700).recursive(true).create(folder).or_else(|error| {
                if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) }
            })?;
            check_private("its folder", &fs::symlink_metadata(folder)?, Metadata::is_dir)?;
        }
        let mut options = OpenOptions::new();
        options
            .read(true)
            .write(true)
            .create(true)
            .mode(0o600)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let file = options.open(&path)?;
        check_private("the file", &file.metadata()?, |metadata| metadata.is_file() && metadata.nlink() <= 1)?;
        Ok(file)
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&quoted(self.path().as_os_str().as_encoded_bytes()))
    }
}

fn took(attempt: std::result::Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn adopt(file: &File) -> io::Result<Option<Segment>> {
    Ok(if file.metadata()?.len() == 0 { None } else { Segment::adopt(MmapRaw::map_raw(file)?) })
}

/// Allocates every page now, so that a full tmpfs is an error here and not a SIGBUS later.
fn create(file: &File, bytes: usize) -> io::Result<Segment> {
    file.set_len(0)?;
    rustix::io::retry_on_intr(|| rustix::fs::fallocate(file, FallocateFlags::empty(), 0, bytes as u64))?;
    Segment::format(MmapRaw::map_raw(file)?)
}

fn check_private(what: &str, metadata: &Metadata, is_plain: fn(&Metadata) -> bool) -> io::Result<()> {
    let fault = if !is_plain(metadata) {
        "is a link or a special file".into()
    } else if metadata.uid() != geteuid().as_raw() {
        format!("belongs to another user (uid {})", metadata.uid())
    } else if metadata.mode() & 0o077 != 0 {
        format!("is open to other users (mode {:o})", metadata.mode() & 0o777)
    } else {
        return Ok(());
    };
    Err(io::Error::new(ErrorKind::PermissionDenied, format!("{what} {fault}")))
}
