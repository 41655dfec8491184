//! Steps in before the engine compiles a file, and before the server sends headers.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{
    AtomicBool,
    Ordering::{Acquire, Release},
};
use std::sync::{Mutex, PoisonError};

use ext_php_rs::ffi;

use super::engine::{self, CompileFile};

type SendHeaders = unsafe extern "C" fn(*mut ffi::sapi_headers_struct) -> c_int;

static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
/// Each is written before the hook that reads it is installed.
static mut NEXT_COMPILE: Option<CompileFile> = None;
static mut NEXT_SEND: Option<SendHeaders> = None;

pub trait Hooks {
    /// If not, the engine runs neither that file nor those that would follow it.
    fn may_compile() -> bool;
    /// The last moment to set a header.
    fn before_headers();
}

/// For module start, when the engine has its own functions again.
pub fn forget_hooks() {
    IS_INSTALLED.store(false, Release);
}

/// For the start of a request: opcache installs its own hook after module start, and ours must be outside it.
pub fn install_hooks<H: Hooks>() {
    static INSTALLING: Mutex<()> = Mutex::new(());
    if IS_INSTALLED.load(Acquire) {
        return;
    }
    let _alone = INSTALLING.lock().unwrap_or_else(PoisonError::into_inner);
    if IS_INSTALLED.load(Acquire) {
        return;
    }
    // SAFETY: one thread writes each pointer, whole. Another finds the old function or ours, and both work.
    unsafe {
        let server = ffi::ext_php_rs_sapi_module();
        (NEXT_COMPILE, NEXT_SEND) = (engine::zend_compile_file, (*server).send_headers);
        std::sync::atomic::fence(Release);
        engine::zend_compile_file = Some(compile::<H>);
        (*server).send_headers = Some(send_headers::<H>);
    }
    IS_INSTALLED.store(true, Release);
}

unsafe extern "C" fn compile<H: Hooks>(file: *mut c_void, kind: c_int) -> *mut c_void {
    // SAFETY: the engine's arguments go on to the function that it would have called.
    unsafe {
        match NEXT_COMPILE {
            Some(next) if H::may_compile() => next(file, kind),
            _ => ptr::null_mut(),
        }
    }
}

unsafe extern "C" fn send_headers<H: Hooks>(headers: *mut ffi::sapi_headers_struct) -> c_int {
    // SAFETY: these are the calling thread's globals. PHP has marked the headers as sent, just before it sends them.
    unsafe {
        let is_sent = &raw mut (*ffi::ext_php_rs_sapi_globals()).headers_sent;
        let was_sent = is_sent.replace(0);
        H::before_headers();
        is_sent.write(was_sent);
        NEXT_SEND.map_or(engine::SAPI_HEADER_DO_SEND, |next| next(headers))
    }
}
