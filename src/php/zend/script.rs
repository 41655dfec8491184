//! The running script's log, memory and signals.

use std::ffi::CString;

use ext_php_rs::ffi;
use ext_php_rs::zend::{ExecutorGlobals, ProcessGlobals};

use super::engine;

pub fn log_error(line: &str) {
    let line = CString::new(line.replace(char::is_control, " ")).expect("control characters are gone");
    // SAFETY: the line is a C string that outlives the call.
    unsafe { engine::php_log_err_with_severity(line.as_ptr(), libc::LOG_WARNING) };
}

/// The bytes that `memory_limit` still has room for.
pub fn free_memory() -> usize {
    let limit = usize::try_from(ProcessGlobals::get().memory_limit).unwrap_or(usize::MAX);
    limit.saturating_sub(engine::zend_memory_usage(false))
}

/// Runs the script's asynchronous signal handlers. False if one throws or exits, or if time is up.
pub fn handle_signals() -> bool {
    // SAFETY: these are the calling thread's own globals, and the hook is called as the engine calls it.
    let is_timed_out = unsafe {
        let globals = ffi::ext_php_rs_executor_globals();
        let is_set = |flag: *const ffi::zend_atomic_bool| flag.cast::<u8>().read_volatile() != 0;
        if let (Some(hook), true) = (ffi::zend_interrupt_function, is_set(&raw const (*globals).vm_interrupt))
        {
            hook((*globals).current_execute_data);
        }
        is_set(&raw const (*globals).timed_out)
    };
    !is_timed_out && !ExecutorGlobals::has_exception()
}
