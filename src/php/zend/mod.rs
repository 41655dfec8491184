//! What ext-php-rs leaves to its users: PHP's own argument rules, union types, read-only properties,
//! and objects that cost no more than the engine's.
#![allow(unsafe_code, reason = "this is the safe interface to the engine")]

mod arguments;
mod class;
mod engine;
mod exchange;
mod fault;
mod hooks;
mod host;
mod ini;
mod object;
mod script;
mod value;

pub(super) use self::arguments::handler;
pub use self::arguments::{Arguments, KeyText, run};
pub use self::class::{Declaration, Method, Registered};
pub use self::exchange::{
    Superglobal, forget_exit_status, has_response_header, method, request_body, request_header,
    response_status, server_variable, write_output,
};
pub use self::fault::{Answer, Fault, register_exceptions, with_bailout_guards};
pub use self::hooks::{Hooks, forget_hooks, install_hooks};
pub use self::host::{has_open_basedir, is_command_line, is_within_open_basedir, is_worker_pool};
pub use self::ini::{display_settings, mask_in_configuration, secret_setting, system_setting};
pub use self::object::{Class, Payload, Property, payload_of};
pub use self::script::{free_memory, handle_signals, log_error};
pub use self::value::{
    Filling, Interned, Type, array, boolean, entries, float, integer, kind, list, optional, record, string,
};
