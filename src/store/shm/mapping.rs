//! The bytes of a segment, which any of its users may lengthen.
//!
//! Addresses are reserved ahead, but none is touched until the file has room allocated for it. So a full
//! tmpfs is an error here, and never a SIGBUS.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use memmap2::{MmapOptions, MmapRaw};

pub struct Mapping {
    /// The last is the longest. The others stay, since references into them do.
    maps: RefCell<Vec<MmapRaw>>,
    start: Cell<*mut u8>,
    /// As many bytes as are known to exist.
    len: Cell<usize>,
}

impl Mapping {
    /// Memory of this process alone, from `least` to `most` bytes. Its pages are taken as they are touched.
    pub fn private(least: usize, most: usize) -> io::Result<Self> {
        let map = |len| Ok(MmapOptions::new().len(len).no_reserve_swap().map_anon()?.into());
        let map = reserve(least, most, map)?;
        Ok(Self::over(map.len(), map))
    }

    pub fn of(file: &File, ceiling: usize) -> io::Result<Self> {
        let len = file.metadata()?.len() as usize;
        Ok(Self::over(len, reserve(len, ceiling, |len| MmapOptions::new().len(len).map_raw(file))?))
    }

    fn over(len: usize, map: MmapRaw) -> Self {
        Self { start: Cell::new(map.as_mut_ptr()), len: Cell::new(len), maps: RefCell::new(vec![map]) }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len.get()
    }

    /// Aligned to a page. The [`Self::len`] bytes from here stay mapped for as long as `self` lives.
    #[inline(always)]
    pub fn start(&self) -> *mut u8 {
        self.start.get()
    }

    /// Catches up with the length of the file.
    #[cold]
    pub fn follow(&self, file: &File) -> io::Result<()> {
        let (len, mut maps) = (file.metadata()?.len() as usize, self.maps.borrow_mut());
        if maps.iter().all(|map| map.len() < len) {
            let map = reserve(len, 2 * len, |len| MmapOptions::new().len(len).map_raw(file))?;
            self.start.set(map.as_mut_ptr());
            maps.push(map);
        }
        self.len.set(len);
        Ok(())
    }
}

/// Fills that part of a file with zeroes, which also allocates it. It never shortens the file, whatever
/// others are adding.
pub fn allocate(file: &File, bytes: Range<usize>) -> io::Result<()> {
    let zeroes = vec![0; bytes.len().min(64 << 10)];
    let write = |at: usize| file.write_all_at(&zeroes[..zeroes.len().min(bytes.end - at)], at as u64);
    bytes.clone().step_by(zeroes.len().max(1)).try_for_each(write)
}

/// Settles for less than `most` where the process is short of addresses.
fn reserve(least: usize, most: usize, map: impl Fn(usize) -> io::Result<MmapRaw>) -> io::Result<MmapRaw> {
    map(most.max(least))
        .or_else(|error| if most > least { reserve(least, most / 2, map) } else { Err(error) })
}
