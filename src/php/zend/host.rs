//! What PHP runs in, and which files it lets a script name.

use std::ffi::CString;
use std::path::Path;

use ext_php_rs::zend::{ProcessGlobals, php_sapi_name};

use super::engine;

pub fn is_command_line() -> bool {
    php_sapi_name().is_some_and(|name| name == "cli")
}

/// Whether its workers take one request at a time from a socket that they share.
pub fn is_worker_pool() -> bool {
    php_sapi_name().is_some_and(|name| name == "fpm-fcgi" || name == "apache2handler")
}

pub fn has_open_basedir() -> bool {
    !ProcessGlobals::get().open_basedir.is_null()
}

pub fn is_within_open_basedir(path: &Path) -> bool {
    // PHP warns of a longer path, which would run the script's error handler.
    let path =
        Some(path.as_os_str().as_encoded_bytes()).filter(|path| path.len() < libc::PATH_MAX as usize - 1);
    // SAFETY: the path is a C string that outlives the call.
    let is_within = |path: CString| unsafe { engine::php_check_open_basedir_ex(path.as_ptr(), 0) } == 0;
    path.and_then(|path| CString::new(path).ok()).is_some_and(is_within)
}
