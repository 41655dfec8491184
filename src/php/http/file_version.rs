//! `RateLimiter\Internal\FileVersion`.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use foldhash::quality::FixedState;

use super::required;
use crate::http::file;
use crate::php::zend::{self, Answer, Arguments, Declaration, Method, Registered, Type, handler};
use crate::time::Clock;

type Marks = [AtomicI64; 4096];

/// The version of each rules file that opcache was last refreshed for. Mapped at module start, so the
/// workers that inherit one opcache inherit one table. Without it every file counts as unmarked.
static MARKS: OnceLock<Option<&'static Marks>> = OnceLock::new();

pub fn register() -> Registered {
    MARKS.get_or_init(map_shared);
    let marker = |name, handler| {
        Method::new(name, handler).of_class().takes("file", Type::STRING).takes("version", Type::INT)
    };
    let methods = [
        Method::private_constructor(),
        Method::new("look", handler!(look)).of_class().takes("path", Type::STRING).returns(Type::ARRAY),
        marker("isInOpcache", handler!(is_marked)).returns(Type::BOOL),
        marker("markInOpcache", handler!(mark)).returns(Type::VOID),
    ];
    Declaration::new("RateLimiter\\Internal\\FileVersion", methods).register_plain().map(drop)
}

fn map_shared() -> Option<&'static Marks> {
    let (access, sharing) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: the new mapping is aligned, zeroed and never unmapped, and is used only through atomics.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), size_of::<Marks>(), access, sharing, -1, 0);
        (start != libc::MAP_FAILED).then(|| &*start.cast())
    }
}

/// Two for each file, so that two files do not keep erasing each other's mark.
fn marks_of(file: &[u8]) -> impl Iterator<Item = &'static AtomicI64> {
    let hash = FixedState::default().hash_one(file);
    let marks = MARKS.get().copied().flatten().into_iter();
    marks.flat_map(move |marks| [hash, hash >> 32].map(|bits| &marks[bits as usize % marks.len()]))
}

fn look(given: Arguments) -> Answer {
    let (version, real) = match file::look(OsStr::from_bytes(given.text(0)?).as_ref(), Clock::System.now()?) {
        Some((version, real)) => (version, zend::string(real.as_os_str().as_bytes())),
        // PHP may still be able to read it, as from a phar.
        None => (None, required(given, 0).shallow_clone()),
    };
    Ok(zend::list([zend::optional(version.map(|version| zend::integer(version.cast_signed()))), real]))
}

fn is_marked(given: Arguments) -> Answer {
    let version = given.integer(1)?;
    Ok(zend::boolean(marks_of(given.text(0)?).any(|mark| mark.load(SeqCst) == version)))
}

fn mark(given: Arguments) -> Answer {
    let version = given.integer(1)?;
    marks_of(given.text(0)?).for_each(|mark| mark.store(version, SeqCst));
    Ok(zend::optional(None))
}
