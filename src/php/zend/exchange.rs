//! The HTTP request that PHP is serving, and its response.
//!
//! What is borrowed from the request is good only until a script runs.

use std::ffi::CStr;

use ext_php_rs::ffi;
use ext_php_rs::types::{ZendHashTable, Zval};
use ext_php_rs::zend::{ExecutorGlobals, Function, SapiGlobals};
use smallvec::SmallVec;

use super::engine;
use super::value::entries;

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Superglobal {
    Post = ffi::TRACK_VARS_POST,
    Get = ffi::TRACK_VARS_GET,
    Cookie = ffi::TRACK_VARS_COOKIE,
    Server = ffi::TRACK_VARS_SERVER,
    Files = ffi::TRACK_VARS_FILES,
}

impl Superglobal {
    pub fn array(self) -> Option<&'static ZendHashTable> {
        // SAFETY: these are the calling thread's globals.
        unsafe { (*ffi::ext_php_rs_process_globals()).http_globals[self as usize].array() }
    }
}

/// None for a command, and while opcache preloads.
pub fn method() -> Option<&'static [u8]> {
    // SAFETY: it is null or a C string of the server's.
    unsafe { bytes((*ffi::ext_php_rs_sapi_globals()).request_info.request_method) }
}

/// What `$_SERVER` would have. That array is built only where the server cannot be asked, as under `php -S`.
pub fn server_variable(name: &str) -> Option<&'static [u8]> {
    // SAFETY: the name ends in a zero, and the answer is null or a C string of the server's.
    unsafe {
        if let Some(ask) = (*ffi::ext_php_rs_sapi_module()).getenv {
            let mut text = SmallVec::<[u8; 64]>::from_slice(name.as_bytes());
            text.push(0);
            return bytes(ask(text.as_ptr().cast(), name.len()));
        }
        // ext-php-rs builds it behind a shared reference, and an optimised build then does not see it.
        engine::zend_is_auto_global_str(c"_SERVER".as_ptr(), c"_SERVER".count_bytes());
    }
    Some(Superglobal::Server.array()?.get(name)?.zend_str()?.as_bytes())
}

/// For the headers that a server keeps out of its variables, as Apache does `Authorization`.
pub fn request_header(name: &str) -> Option<Vec<u8>> {
    let headers = Function::try_from_function("getallheaders")?.try_call(Vec::new()).ok()?;
    let is_named = |key: &Zval| key.str().is_some_and(|key| key.eq_ignore_ascii_case(name));
    let (_, value) = entries(headers.array()?).find(|(key, _)| is_named(key))?;
    Some(value.zend_str()?.as_bytes().into())
}

/// The start of `php://input`, which the app can still read whole.
pub fn request_body(max_bytes: usize) -> Vec<u8> {
    let mut body = Vec::new();
    let mut chunk = [0u8; 8192];
    // SAFETY: the stream is used only while it is open, and no read is longer than the chunk.
    unsafe {
        let (path, mode, none) = (c"php://input".as_ptr(), c"rb".as_ptr(), std::ptr::null_mut());
        let stream = engine::_php_stream_open_wrapper_ex(path, mode, 0, none, none);
        if stream.is_null() {
            return body;
        }
        while body.len() < max_bytes
            && let count @ 1.. = engine::_php_stream_read(stream, chunk.as_mut_ptr(), chunk.len())
        {
            body.extend_from_slice(&chunk[..count as usize]);
        }
        engine::_php_stream_free(stream, engine::PHP_STREAM_FREE_CLOSE);
    }
    body.truncate(max_bytes);
    body
}

pub fn has_response_header(name: &str) -> bool {
    let mut headers = *SapiGlobals::get().sapi_headers();
    headers.headers().any(|header| {
        // SAFETY: a header's line has that many bytes.
        let line = unsafe { std::slice::from_raw_parts(header.header.cast::<u8>(), header.header_len) };
        line.get(name.len()) == Some(&b':') && line[..name.len()].eq_ignore_ascii_case(name.as_bytes())
    })
}

/// For the start of a request: servers leave the status with which the last script ended.
pub fn forget_exit_status() {
    ExecutorGlobals::get_mut().exit_status = 0;
}

/// None if the script died of an error or an exception, whatever status that left.
pub fn response_status() -> Option<i64> {
    let has_died = ExecutorGlobals::get().exit_status == engine::EXIT_STATUS_OF_DEATH;
    let status = SapiGlobals::get().sapi_headers.http_response_code;
    (!has_died).then_some(if status == 0 { 200 } else { status.into() })
}

/// If the client has gone, the engine jumps out of this.
pub fn write_output(text: &str) {
    // SAFETY: the engine copies that many bytes.
    unsafe { ffi::php_output_write(text.as_ptr().cast(), text.len()) };
}

unsafe fn bytes(text: *const std::ffi::c_char) -> Option<&'static [u8]> {
    // SAFETY: the caller gives null or a C string.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
}
