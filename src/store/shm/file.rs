//! The file behind a segment: private to its user, and checked when opened.
//!
//! Whoever maps the file holds a shared `flock` on it. So a process that gets the exclusive one is
//! alone, and can repair the file or make it anew.

use std::fs::{self, DirBuilder, File, Metadata, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::process::geteuid;

use super::heap;
use super::lock::poll;
use super::segment::{MAGIC, Segment};
use crate::error::{Error, MemoryOutage, Result, quoted};
use crate::time::Micros;

/// The version of what is stored. It ends the name of each file.
pub const FORMAT_VERSION: u32 = 2;

/// How often a damaged file must be found in others' use before it is replaced. Once is not proof:
/// they may only be waiting for a maker that was killed.
const DAMAGED_SIGHTINGS: u32 = 40;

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

    /// Maps the file, making it if there is none. This process lets it grow to `size`.
    pub fn open(&self, size: usize, timeout: Micros) -> Result<Segment> {
        let path = self.path();
        let segment = map(&path, || self.open_file(&path), size, timeout).map_err(|error| {
            let cause = MemoryOutage::Unusable { file: self.to_string(), cause: error.to_string() };
            if is_misconfigured(&error) { Error::Configuration(cause.to_string()) } else { cause.into() }
        });
        segment?.ok_or_else(|| MemoryOutage::Unfinished(self.to_string()).into())
    }

    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        if let (Self::Named(..), Some(folder)) = (self, path.parent()) {
            DirBuilder::new().mode(0o700).recursive(true).create(folder).or_else(|error| {
                if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) }
            })?;
            check_private("its folder", &fs::symlink_metadata(folder)?, Metadata::is_dir)?;
            return open_private(path, true);
        }
        // Outside our own folder, only a file's first bytes show that it is ours to overwrite.
        let (file, mut start) = (open_private(path, true)?, [0; MAGIC.len()]);
        match file.read_at(&mut start, 0)? == 0 || start == MAGIC {
            true => Ok(file),
            false => Err(io::Error::new(ErrorKind::PermissionDenied, "the file holds something else")),
        }
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&quoted(self.path().as_os_str().as_encoded_bytes()))
    }
}

/// The segment in the file that `open` gives, which is at `path`. None if another process takes too long over it.
pub fn map(
    path: &Path,
    open: impl Fn() -> io::Result<File>,
    size: usize,
    timeout: Micros,
) -> io::Result<Option<Segment>> {
    let mut sightings = 0;
    let mut attempt = || {
        let file = open()?;
        let adopt = || Segment::adopt(file.try_clone()?, path, size);
        if took(file.try_lock())? {
            let segment = adopt()?.map_or_else(|| Segment::create(file.try_clone()?, path, size), Ok)?;
            heap::repair(&segment);
            return Ok(took(file.try_lock_shared())?.then_some(segment));
        }
        if !took(file.try_lock_shared())? {
            return Ok(None);
        }
        let segment = adopt()?;
        sightings += u32::from(segment.is_none());
        if sightings >= DAMAGED_SIGHTINGS && names(path, &file) {
            sightings = 0;
            _ = fs::remove_file(path);
        }
        Ok(segment)
    };
    poll(timeout, || attempt().transpose()).transpose()
}

pub fn open_private(path: &Path, creates: bool) -> io::Result<File> {
    let mut options = File::options();
    options
        .read(true)
        .write(true)
        .create(creates)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let file = options.open(path)?;
    check_private_file(&file).map(|()| file)
}

pub fn check_private_file(file: &File) -> io::Result<()> {
    check_private("the file", &file.metadata()?, |metadata| metadata.is_file() && metadata.nlink() <= 1)
}

/// Whether waiting would not mend it.
pub fn is_misconfigured(error: &io::Error) -> bool {
    use ErrorKind::{InvalidFilename, IsADirectory, NotADirectory, NotFound, PermissionDenied};
    matches!(error.kind(), PermissionDenied | NotFound | NotADirectory | IsADirectory | InvalidFilename)
        || error.raw_os_error() == Some(libc::ELOOP)
}

/// False once the file has been deleted, renamed or replaced.
pub fn names(path: &Path, file: &File) -> bool {
    match fs::symlink_metadata(path) {
        Ok(found) => file.metadata().is_ok_and(|own| is_same(&own, &found)),
        // A process that has given up its privileges cannot look, but its mapping still serves.
        Err(error) => error.kind() == ErrorKind::PermissionDenied,
    }
}

pub fn is_same(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

pub fn took(attempt: std::result::Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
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
