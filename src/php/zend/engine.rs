//! Every symbol and constant of PHP's engine that ext-php-rs does not bind.

use std::ffi::{c_char, c_int, c_void};

use ext_php_rs::types::{ZendHashTable, ZendStr, Zval};
use ext_php_rs::zend::{ClassEntry, ModuleEntry, ZendType};

pub const ZEND_ACC_READONLY: u32 = 1 << 7;
pub const ZEND_ATTRIBUTE_PERSISTENT: u32 = 1;
pub const ZEND_CALL_HAS_EXTRA_NAMED_PARAMS: u32 = 1 << 27;
pub const SAPI_HEADER_DO_SEND: c_int = 2;
pub const PHP_STREAM_FREE_CLOSE: c_int = 3;
/// What a fatal error or an uncaught exception leaves.
pub const EXIT_STATUS_OF_DEATH: c_int = 255;

/// From a file's handle to its program.
pub type CompileFile = unsafe extern "C" fn(file: *mut c_void, kind: c_int) -> *mut c_void;

unsafe extern "C" {
    /// One for the process, in a thread-safe build too.
    pub static mut zend_compile_file: Option<CompileFile>;
    /// Builds that superglobal, if it has not been built yet.
    pub fn zend_is_auto_global_str(name: *const c_char, length: usize) -> bool;
    pub fn cfg_get_entry(name: *const c_char, length: usize) -> *mut Zval;
    pub fn display_ini_entries(module: *mut ModuleEntry);

    pub fn _php_stream_open_wrapper_ex(
        path: *const c_char,
        mode: *const c_char,
        options: c_int,
        opened_path: *mut c_void,
        context: *mut c_void,
    ) -> *mut c_void;
    pub fn _php_stream_read(stream: *mut c_void, buffer: *mut u8, length: usize) -> isize;
    pub fn _php_stream_free(stream: *mut c_void, options: c_int) -> c_int;

    pub fn _emalloc_448() -> *mut u8;
    pub safe fn zend_memory_usage(counts_free_pages: bool) -> usize;
    pub fn php_check_open_basedir_ex(path: *const c_char, warns: c_int) -> c_int;
    pub fn php_log_err_with_severity(message: *const c_char, severity: c_int);

    pub fn zend_parse_arg_long_slow(value: *const Zval, number: *mut i64, position: u32) -> bool;
    pub fn zend_parse_arg_double_slow(value: *const Zval, number: *mut f64, position: u32) -> bool;
    pub fn zend_parse_arg_bool_slow(value: *const Zval, truth: *mut bool, position: u32) -> bool;
    pub fn zend_parse_arg_str_slow(value: *mut Zval, text: *mut *mut ZendStr, position: u32) -> bool;
    pub fn zend_parse_arg_str_or_long_slow(
        value: *mut Zval,
        text: *mut *mut ZendStr,
        number: *mut i64,
        position: u32,
    ) -> bool;
    pub fn zend_argument_type_error(position: u32, format: *const c_char, ...);
    pub fn zend_zval_type_name(value: *const Zval) -> *const c_char;

    pub fn zend_declare_typed_property(
        class: *mut ClassEntry,
        name: *mut ZendStr,
        default: *mut Zval,
        flags: u32,
        doc_comment: *mut ZendStr,
        kind: ZendType,
    ) -> *mut c_void;
    pub fn zend_add_attribute(
        attributes: *mut *mut ZendHashTable,
        name: *mut ZendStr,
        argument_count: u32,
        flags: u32,
        offset: u32,
        line: u32,
    ) -> *mut c_void;
}
