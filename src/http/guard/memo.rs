//! What a guard's workers leave for each other: the last good rules, and what has been logged.
//!
//! These are small files beside the user's shared memory. Where none can be made, each worker remembers alone.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::log;
use crate::store::shm::Location;
use crate::time::Micros;

#[derive(Clone, Copy, Debug)]
pub enum Topic {
    Settings,
    Rules,
    Store,
    Request,
}

pub struct Memo {
    folders: [PathBuf; 2],
    name: String,
    /// A server that starts again logs again.
    server_started: Micros,
    /// The last state of each topic that this worker knows to be on file.
    known: RefCell<[Option<Option<String>>; 4]>,
}

impl Memo {
    pub fn new(shm_dir: &Path, name: String, server_started: Micros) -> Self {
        Self { folders: [shm_dir.into(), "/tmp".into()], name, server_started, known: RefCell::default() }
    }

    pub fn last_good_rules(&self) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        self.open("rules").ok()?.0.read_to_end(&mut text).ok().map(|_| text)
    }

    pub fn keep_rules(&self, text: &[u8]) -> io::Result<()> {
        if self.last_good_rules().as_deref() == Some(text) {
            return Ok(());
        }
        let (mut draft, path) = self.open(&format!("draft-{:x}", getrandom::u64().unwrap_or_default()))?;
        let kept = draft.write_all(text).and_then(|()| fs::rename(&path, path.with_extension("rules")));
        kept.inspect_err(|_| _ = fs::remove_file(&path))
    }

    /// Logs a fault unless it is the topic's last. None says that it is over.
    pub fn log_once(&self, topic: Topic, fault: Option<String>) {
        if self.known.borrow()[topic as usize].as_ref() == Some(&fault) {
            return;
        }
        self.known.borrow_mut()[topic as usize] = Some(fault.clone());
        let entry =
            fault.as_ref().map_or_else(String::new, |fault| format!("{} {fault}", self.server_started));
        if self.is_first_to_enter(topic, &entry).unwrap_or(true)
            && let Some(fault) = fault
        {
            log::write(&fault);
        }
    }

    fn is_first_to_enter(&self, topic: Topic, entry: &str) -> io::Result<bool> {
        let (mut file, _) = self.open(&format!("logged-{topic:?}").to_lowercase())?;
        // Workers meet a fault together, so one that holds the lock is entering the same.
        if file.try_lock().is_err() {
            return Ok(false);
        }
        let mut last = Vec::new();
        file.read_to_end(&mut last)?;
        let is_new = last != entry.as_bytes();
        if is_new {
            file.set_len(0)?;
            file.write_all_at(entry.as_bytes(), 0)?;
        }
        Ok(is_new)
    }

    fn open(&self, extension: &str) -> io::Result<(File, PathBuf)> {
        let open_in = |folder: &PathBuf| {
            let location = Location::Named(folder.clone(), self.name.clone());
            let path = location.path().with_extension(extension);
            location.open_file(&path).map(|file| (file, path))
        };
        open_in(&self.folders[0]).or_else(|_| open_in(&self.folders[1]))
    }
}
