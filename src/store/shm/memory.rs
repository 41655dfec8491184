//! Keeps a segment mapped: opened on first use, and again when its file goes away.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::rc::{Rc, Weak};

use super::file::Location;
use super::segment::{MIN_BYTES, Segment};
use crate::error::{Error, MemoryOutage, Result};
use crate::log;
use crate::time::{Micros, SECOND};

thread_local! {
    /// Limiters on one file share its mapping.
    static IN_USE: RefCell<Vec<Weak<Memory>>> = const { RefCell::new(Vec::new()) };
}

pub struct Memory {
    /// None for memory that is private to its limiter.
    pub location: Option<Location>,
    bytes: usize,
    timeout: Micros,
    view: RefCell<Option<Rc<View>>>,
    checked: Cell<Micros>,
}

pub struct View {
    pub segment: Segment,
    file: Option<File>,
    /// Why the file cannot be had. The segment is then a private one, fit for anything but counters.
    pub fault: Option<Error>,
}

impl Memory {
    pub fn private(bytes: usize, timeout: Micros) -> Rc<Self> {
        Self::new(None, bytes, timeout)
    }

    pub fn shared(location: Location, bytes: usize, timeout: Micros) -> Rc<Self> {
        IN_USE.with_borrow_mut(|in_use| {
            in_use.retain(|memory| memory.strong_count() > 0);
            let is_same =
                |memory: &Rc<Self>| memory.location.as_ref() == Some(&location) && memory.bytes == bytes;
            in_use.iter().filter_map(Weak::upgrade).find(is_same).unwrap_or_else(|| {
                let memory = Self::new(Some(location), bytes, timeout);
                in_use.push(Rc::downgrade(&memory));
                memory
            })
        })
    }

    fn new(location: Option<Location>, bytes: usize, timeout: Micros) -> Rc<Self> {
        Rc::new(Self { location, bytes, timeout, view: RefCell::default(), checked: Cell::default() })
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
        let old = self.view.take();
        let view = match (&self.location, old) {
            (None, Some(old)) => old,
            (None, None) => View::private(self.bytes, None)?,
            (Some(location), Some(old)) if old.file.as_ref().is_some_and(|file| location.holds(file)) => old,
            (Some(location), old) => self.open(location, old.filter(|old| old.fault.is_some()))?,
        };
        self.checked.set(now);
        self.view.replace(Some(view.clone()));
        Ok(view)
    }

    fn open(&self, location: &Location, stand_in: Option<Rc<View>>) -> Result<Rc<View>> {
        match (location.open(self.bytes, self.timeout), stand_in) {
            (Ok((segment, file)), stand_in) => {
                if stand_in.is_some() {
                    log::write(&format!("shared memory at {location} is usable again"));
                }
                Ok(Rc::new(View { segment, file: Some(file), fault: None }))
            }
            (Err(fault), Some(stand_in)) if stand_in.fault.as_ref() == Some(&fault) => Ok(stand_in),
            (Err(fault), _) => {
                log::write(&fault.to_string());
                View::private(MIN_BYTES, Some(fault))
            }
        }
    }
}

impl View {
    fn private(bytes: usize, fault: Option<Error>) -> Result<Rc<Self>> {
        let segment = Segment::private(bytes).map_err(|error| MemoryOutage::Unmapped(error.to_string()))?;
        Ok(Rc::new(Self { segment, file: None, fault }))
    }
}
