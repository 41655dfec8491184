//! Other memory for a store whose own file cannot be had, as widely shared as is safe.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::MmapRaw;
use once_cell::sync::OnceCell;

use super::file::{self, Location};
use super::segment::Segment;
use crate::limit;
use crate::time::Micros;

/// How many stores of one server can have a file without a name.
const NAMELESS_FILES: usize = 8;

/// Empty files that are in no folder, and a page that says which store has each. Forks inherit them.
struct Nameless {
    owners: MmapRaw,
    files: Vec<File>,
}

static NAMELESS: OnceCell<Option<Nameless>> = OnceCell::new();

/// A server calls this before it forks its workers, so that they share what stands in where no folder can.
pub fn prepare_stand_ins() {
    nameless();
}

/// A file in the user's folder for temporary files, or else one without a name. Says which it is.
pub fn open(wanted: &Location, size: usize, timeout: Micros) -> Option<(Segment, String)> {
    let store = limit::hash(wanted.path().as_os_str().as_encoded_bytes()) as u64 | 1;
    // FPM clears its workers' environment, so `/tmp` is what they and a command agree on.
    let in_folder = ["/tmp".into(), std::env::temp_dir(), "/dev/shm".into()].into_iter().find_map(|folder| {
        let location = Location::Named(folder, format!("stand-in-{store:016x}"));
        Some((location.open(size, timeout).ok()?, location.to_string()))
    });
    in_folder.or_else(|| {
        let path = nameless()?.path_for(store)?;
        let segment = file::map(&path, || File::options().read(true).write(true).open(&path), size, timeout);
        Some((segment.ok()??, "memory that this server's workers share".into()))
    })
}

fn nameless() -> Option<&'static Nameless> {
    NAMELESS.get_or_init(Nameless::new).as_ref()
}

impl Nameless {
    #[cfg(target_os = "linux")]
    fn new() -> Option<Self> {
        use rustix::fs::{MemfdFlags, memfd_create};
        let create = || memfd_create("ratelimiter", MemfdFlags::CLOEXEC).ok().map(File::from);
        let owners = create()?;
        super::mapping::allocate(&owners, 0..size_of::<[AtomicU64; NAMELESS_FILES]>()).ok()?;
        let files = (0..NAMELESS_FILES).map(|_| create()).collect::<Option<_>>()?;
        Some(Self { owners: MmapRaw::map_raw(&owners).ok()?, files })
    }

    #[cfg(not(target_os = "linux"))]
    fn new() -> Option<Self> {
        None
    }

    /// A path, because a file must be opened anew to have locks of its own.
    fn path_for(&self, store: u64) -> Option<PathBuf> {
        // SAFETY: the mapping is aligned and that long, and is only used as these atomics.
        let owners = unsafe { &*self.owners.as_ptr().cast::<[AtomicU64; NAMELESS_FILES]>() };
        let is_own = |owner: &AtomicU64| {
            owner.compare_exchange(0, store, Relaxed, Relaxed).err().is_none_or(|other| other == store)
        };
        Some(format!("/proc/self/fd/{}", self.files[owners.iter().position(is_own)?].as_raw_fd()).into())
    }
}
