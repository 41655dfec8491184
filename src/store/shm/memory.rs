//! Keeps a segment mapped: opened on first use, and again when its file goes away.

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::Path;
use std::rc::{Rc, Weak};

use super::file::{self, Location};
use super::segment::Segment;
use super::{ceiling, stand_in};
use crate::dsn::{Config, Target};
use crate::error::{Error, MemoryOutage, Outage, Result};
use crate::log;
use crate::time::{Micros, SECOND};

thread_local! {
    /// Limiters on one file share its mapping.
    static IN_USE: RefCell<Vec<Weak<Memory>>> = const { RefCell::new(Vec::new()) };
}

pub struct Memory {
    /// None for memory that is private to its limiter.
    pub location: Option<Location>,
    /// The ceiling, in bytes.
    size: usize,
    is_beside_redis: bool,
    timeout: Micros,
    view: RefCell<Option<Rc<View>>>,
    checked: Cell<Micros>,
}

pub struct View {
    pub segment: Segment,
    /// Why the store's own file cannot be had. The segment then stands in for it.
    pub fault: Option<Error>,
}

impl Memory {
    /// The memory for a store, which is private if it has no location. Does no I/O on that location.
    pub fn new(location: Option<Location>, config: &Config) -> Rc<Self> {
        let is_beside_redis = matches!(config.target, Target::Redis(_));
        let memory = Self {
            location,
            size: config.size.unwrap_or_else(|| ceiling::default(is_beside_redis)),
            is_beside_redis,
            timeout: config.timeout,
            view: RefCell::default(),
            checked: Cell::default(),
        };
        if memory.location.is_none() {
            return Rc::new(memory);
        }
        IN_USE.with_borrow_mut(|in_use| {
            in_use.retain(|other| other.strong_count() > 0);
            let is_same = |other: &Rc<Self>| other.location == memory.location && other.size == memory.size;
            in_use.iter().filter_map(Weak::upgrade).find(is_same).unwrap_or_else(|| {
                let memory = Rc::new(memory);
                in_use.push(Rc::downgrade(&memory));
                memory
            })
        })
    }

    /// Looks at the file about once a second, by the clock that `now` is from.
    #[inline]
    pub fn view(&self, now: Micros) -> Result<Rc<View>> {
        match &*self.view.borrow() {
            Some(view) if now.abs_diff(self.checked.get()) < SECOND as u64 => return Ok(view.clone()),
            _ => {}
        }
        self.refresh(now)
    }

    #[cold]
    fn refresh(&self, now: Micros) -> Result<Rc<View>> {
        let view = match (&self.location, self.view.take()) {
            (None, Some(old)) => old,
            (None, None) => Rc::new(View { segment: self.private_segment()?, fault: None }),
            (Some(location), Some(old)) if old.is_at(&location.path()) => old,
            (Some(location), old) => self.open(location, old.filter(|old| old.fault.is_some()))?,
        };
        self.checked.set(now);
        self.view.replace(Some(view.clone()));
        Ok(view)
    }

    fn open(&self, location: &Location, stand_in: Option<Rc<View>>) -> Result<Rc<View>> {
        let fault = match location.open(self.size, self.timeout) {
            Ok(segment) => {
                if stand_in.is_some() {
                    log::write(&format!("shared memory at {location} is usable again"));
                }
                return Ok(Rc::new(View { segment, fault: None }));
            }
            Err(fault) => fault,
        };
        if let Some(stand_in) = stand_in.filter(|old| old.fault.as_ref() == Some(&fault) && !old.is_deleted())
        {
            return Ok(stand_in);
        }
        let is_of_use = self.is_beside_redis || needs_stand_in(&fault);
        let (segment, place) = match is_of_use.then(|| stand_in::open(location, self.size, self.timeout)) {
            Some(Some(shared)) => shared,
            _ => (self.private_segment()?, "this process's own memory".into()),
        };
        log::write(&if is_of_use { format!("{fault}; {place} stands in for it") } else { fault.to_string() });
        Ok(Rc::new(View { segment, fault: Some(fault) }))
    }

    fn private_segment(&self) -> Result<Segment> {
        Segment::private(self.size).map_err(|error| MemoryOutage::Unmapped(error.to_string()).into())
    }
}

impl View {
    fn is_at(&self, path: &Path) -> bool {
        self.fault.is_none() && self.segment.file().is_some_and(|(file, _)| file::names(path, file))
    }

    /// Whether the file had a name, and has lost it.
    fn is_deleted(&self) -> bool {
        self.segment.file().is_some_and(|(file, path)| {
            !fs::metadata(path)
                .is_ok_and(|found| file.metadata().is_ok_and(|own| file::is_same(&own, &found)))
        })
    }
}

/// Whether the store's counters may be kept elsewhere meanwhile. A mistake must be mended, and a file that is
/// being set up may already have counters.
pub fn needs_stand_in(fault: &Error) -> bool {
    matches!(fault, Error::Outage(Outage::Memory(MemoryOutage::Unusable { .. })))
}
