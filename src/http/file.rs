//! Tells from one `stat` whether a rules file has changed.

use std::cell::RefCell;
use std::fs::Metadata;
use std::hash::BuildHasher;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::quality::FixedState;

use crate::cache::Cache;
use crate::time::{MILLISECOND, Micros, SECOND};

/// The file's version and its real path. `None` if it cannot be looked at.
///
/// A version changes with every edit, and is the same in all processes. There is none for a file that
/// changed so lately that another edit could still get the same timestamp.
pub fn look(path: &Path, now: Micros) -> Option<(Option<u64>, Rc<PathBuf>)> {
    thread_local! {
        static REAL_PATHS: RefCell<Cache<u64, Rc<PathBuf>>> = RefCell::default();
    }
    if let Some(version) = version(path, &path.metadata().ok()?, now)
        && let Some(real) = REAL_PATHS.with_borrow(|known| known.get(&version))
    {
        return Some((Some(version), real));
    }
    // Looked at again, in case a deployment has just moved a link.
    let real = Rc::new(path.canonicalize().ok()?);
    let version = version(path, &real.metadata().ok()?, now);
    version.inspect(|&version| REAL_PATHS.with_borrow_mut(|known| known.insert(version, &real)));
    Some((version, real))
}

fn version(path: &Path, file: &Metadata, now: Micros) -> Option<u64> {
    // ctime, because `cp -p` and rsync set mtime back.
    let changed = file.ctime().saturating_mul(SECOND).saturating_add(file.ctime_nsec() / 1_000);
    let clock_tick = if file.ctime_nsec() == 0 { 2 * SECOND } else { 50 * MILLISECOND };
    let identity =
        (path.as_os_str(), file.dev(), file.ino(), file.size(), changed, file.mtime(), file.mtime_nsec());
    (now.abs_diff(changed) > clock_tick as u64).then(|| FixedState::default().hash_one(identity))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::MINUTE;

    #[test]
    fn a_file_has_a_version_once_it_has_settled() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let stat = file.path().metadata().unwrap();
        let written = stat.ctime() * SECOND + stat.ctime_nsec() / 1_000;
        let version = |now| look(file.path(), now).unwrap().0;
        assert_eq!(version(written + MILLISECOND), None);

        let first = version(written + MINUTE).unwrap();
        assert_eq!(version(written + 2 * MINUTE), Some(first));
        std::fs::write(file.path(), "{}").unwrap();
        assert_ne!(version(written + 2 * MINUTE).unwrap(), first);
    }
}
