//! Lines for the operator. The extension sends them to PHP's error log.

use once_cell::sync::OnceCell;

static SINK: OnceCell<fn(&str)> = OnceCell::new();

/// The first sink set stays for the life of the process.
pub fn set_sink(sink: fn(&str)) {
    SINK.get_or_init(|| sink);
}

/// The sink may call into PHP, so hold no lock or connection.
pub fn write(line: &str) {
    if let Some(sink) = SINK.get() {
        sink(&format!("ratelimiter: {line}"));
    }
}
