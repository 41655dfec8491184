//! The extension: the only code that knows PHP.
//!
//! A fatal error in PHP jumps over Rust's frames without dropping anything, so nothing here holds a
//! lock, a connection or a borrow of a cache while it calls the engine.

mod bulk;
mod clock;
mod costs;
mod decision;
mod fpm;
mod guard;
#[allow(unsafe_code, reason = "it walks the engine's arrays")]
mod http;
mod limit;
mod limiter;
mod open_basedir;
mod permit;
mod probe;
mod shorthands;
mod verbs;
mod zend;

use ext_php_rs::prelude::*;
use ext_php_rs::zend::ModuleEntry;
use ext_php_rs::{info_table_end, info_table_row, info_table_start};

use crate::overload::worker;
use crate::{log, process};

#[php_module]
fn module(module: ModuleBuilder) -> ModuleBuilder {
    module
        .startup_function(start)
        .request_startup_function(start_request)
        .request_shutdown_function(end_request)
        .info_function(describe)
}

/// Runs again if a server restarts PHP in the same process.
extern "C" fn start(_kind: i32, module: i32) -> i32 {
    log::set_sink(zend::log_error);
    guard::start(module);
    if !zend::is_command_line() {
        crate::store::shm::prepare_stand_ins();
    }
    if zend::is_worker_pool() {
        worker::prepare(fpm::is_pool_full);
    }
    let classes = [
        zend::register_exceptions,
        limit::register,
        decision::register,
        permit::register,
        verbs::register,
        shorthands::register,
        probe::register,
        http::register,
        guard::register,
    ];
    if process::count_forks() && classes.iter().all(|register| register().is_ok()) { 0 } else { -1 }
}

extern "C" fn start_request(_kind: i32, _module: i32) -> i32 {
    _ = std::panic::catch_unwind(worker::begin_request);
    _ = std::panic::catch_unwind(guard::start_request);
    0
}

extern "C" fn end_request(_kind: i32, _module: i32) -> i32 {
    _ = std::panic::catch_unwind(guard::end_request);
    _ = std::panic::catch_unwind(permit::release_all);
    http::end_request();
    _ = std::panic::catch_unwind(worker::end_request);
    0
}

extern "C" fn describe(module: *mut ModuleEntry) {
    info_table_start!();
    info_table_row!("ratelimiter support", "enabled");
    info_table_row!("Version", env!("CARGO_PKG_VERSION"));
    info_table_row!("Stores", "shared memory, Redis, Valkey, Sentinel, Cluster, memory");
    info_table_row!("TLS", "rustls, TLS 1.2 and 1.3");
    info_table_row!("Algorithms", "sliding, fixed, approximate, calendar, token bucket, queue, concurrency");
    info_table_row!("Stored format", crate::store::FORMAT_VERSION.to_string());
    info_table_end!();
    zend::display_settings(module);
}
