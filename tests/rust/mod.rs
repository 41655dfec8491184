//! Tests of the core, with injected time, on every store. The Redis is a real one.

mod calendar;
mod cases;
mod changed_limits;
mod full_table;
mod growth;
mod limit_text;
mod model;
mod outages;
mod overload;
mod properties;
mod records;
mod refunds;
mod shortcuts;
mod stored_format;
mod support;
mod threads;
mod waiters;
mod waiting;
