//! Finds what this process has already compiled from a PHP value.
//!
//! A value is known by the fingerprint of its content. That takes time in proportion to its size, so a
//! large array is first looked for by its address, in the two cases where that cannot mislead:
//!
//! - While this script holds it. With 500 rules, that saves 3.5 µs of a 6 µs request in a long-lived worker.
//! - While opcache holds it and has not restarted. With 500 rules, that saves 8 µs of 36 under FPM.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::ptr;
use std::rc::Rc;
use std::thread::LocalKey;

use ext_php_rs::ffi;
use ext_php_rs::types::{ZendHashTable, Zval};
use ext_php_rs::zend::{ExecutorGlobals, Function};
use foldhash::quality::FixedState;

use super::arrays::{Fingerprint, names_callable, to_value};
use crate::cache::Cache;
use crate::error::Result;
use crate::http::address::Ranges;
use crate::http::rule::RuleSet;
use crate::http::value::{Value, within};

/// Below these numbers of rules, a fingerprint is the cheaper way.
const WORTH_HOLDING: usize = 16;
const WORTH_ASKING_OPCACHE: usize = 100;
/// The engine's EG_FLAGS_IN_SHUTDOWN and GC_PERSISTENT.
const IN_SHUTDOWN: u8 = 1;
const PERSISTENT: u32 = 1 << 7;

type Shelf<T> = LocalKey<RefCell<Cache<u64, Rc<T>>>>;

thread_local! {
    static RULES: RefCell<Cache<u64, Rc<RuleSet>>> = RefCell::default();
    static RANGES: RefCell<Cache<u64, Rc<Ranges>>> = RefCell::default();
    /// The script's last large array. A write to an array with a second owner goes to a copy.
    static HELD: RefCell<Option<(Zval, Rc<RuleSet>)>> = const { RefCell::new(None) };
}

pub fn rules(source: &Zval) -> Result<Rc<RuleSet>> {
    match source.array().filter(|table| table.len() >= WORTH_HOLDING) {
        Some(table) => held(table).map_or_else(|| large_rules(source, table), Ok),
        None => rules_by_content(source, &Fingerprint::of(source)?),
    }
}

/// `None` for an empty array. `setting` names the ranges in errors.
pub fn ranges(setting: &str, source: &Zval) -> Result<Option<Rc<Ranges>>> {
    if source.array().is_some_and(ZendHashTable::is_empty) {
        return Ok(None);
    }
    let parse = || {
        let value = to_value(source)?;
        // array_filter and array_unique leave gaps in a list.
        let items = match &value {
            Value::Map(entries) => entries.iter().map(|(_, item)| item).collect(),
            _ => Vec::from_iter(value.items()),
        };
        let texts = items.into_iter().map(|item| match item {
            Value::Text(text) => Ok(text.as_str()),
            _ => within(setting, Err(item.refusal("an address or a range"))),
        });
        Ranges::parse(setting, texts.collect::<Result<Vec<_>>>()?)
    };
    find_or_make(&RANGES, Fingerprint::of(source)?.finish(), || parse().map(Rc::new)).map(Some)
}

pub fn end_request() {
    drop(HELD.take());
}

fn rules_by_content(source: &Zval, fingerprint: &Fingerprint) -> Result<Rc<RuleSet>> {
    find_or_make(&RULES, fingerprint.finish(), || {
        RuleSet::compile(&to_value(source)?, names_callable).map(Rc::new)
    })
}

fn held(table: &ZendHashTable) -> Option<Rc<RuleSet>> {
    HELD.with_borrow(|held| {
        let (array, rules) = held.as_ref()?;
        ptr::eq(array.array()?, table).then(|| Rc::clone(rules))
    })
}

fn large_rules(source: &Zval, table: &ZendHashTable) -> Result<Rc<RuleSet>> {
    let mut has_references = false;
    let mut by_content = || {
        let fingerprint = Fingerprint::of(source)?;
        has_references = fingerprint.has_references;
        rules_by_content(source, &fingerprint)
    };
    let rules = match place_in_opcache(table) {
        Some(place) => find_or_make(&RULES, place, by_content)?,
        None => by_content()?,
    };
    // Once the script is ending, `end_request` may already have run.
    if !has_references && ExecutorGlobals::get().flags & IN_SHUTDOWN == 0 {
        drop(HELD.replace(Some((source.shallow_clone(), Rc::clone(&rules)))));
    }
    Ok(rules)
}

fn find_or_make<T>(
    shelf: &'static Shelf<T>,
    key: u64,
    make: impl FnOnce() -> Result<Rc<T>>,
) -> Result<Rc<T>> {
    match shelf.with_borrow(|cache| cache.get(&key)) {
        Some(found) => Ok(found),
        None => make().inspect(|made| shelf.with_borrow_mut(|cache| cache.insert(key, made))),
    }
}

/// A hash of the array's address and of opcache's restarts, which alone can put another array there.
fn place_in_opcache(table: &ZendHashTable) -> Option<u64> {
    // SAFETY: every array has these flags.
    let flags = unsafe { table.gc.u.type_info };
    let is_opcaches = flags & (ffi::GC_IMMUTABLE | PERSISTENT) == ffi::GC_IMMUTABLE;
    // The file cache can load arrays into a request's own memory, and a restricted API warns.
    let may_ask = || ["opcache.file_cache", "opcache.restrict_api"].into_iter().all(is_unset);
    if table.len() < WORTH_ASKING_OPCACHE || !is_opcaches || !may_ask() {
        return None;
    }
    let status = Function::try_from_function("opcache_get_status")?.try_call(vec![&false]).ok()?;
    let status = status.array().filter(|status| status.get("opcache_enabled").is_some_and(Zval::is_true))?;
    let counts = status.get("opcache_statistics")?.array()?;
    let count = |name: &str| counts.get(name)?.long();
    let era =
        [count("start_time")?, count("oom_restarts")?, count("hash_restarts")?, count("manual_restarts")?];
    Some(FixedState::default().hash_one((ptr::from_ref(table), era)))
}

/// Reads the engine's table, since two calls of `ini_get` add over 1 µs to a request under FPM.
fn is_unset(setting: &str) -> bool {
    // SAFETY: during a request the table holds pointers to the settings, whose values are null or strings.
    let value = || unsafe {
        let entry =
            ExecutorGlobals::get().ini_directives.as_ref()?.get(setting)?.ptr::<ffi::zend_ini_entry>()?;
        (*entry).value.as_ref()
    };
    value().is_none_or(|value| value.is_empty())
}
