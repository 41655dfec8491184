//! PHP values, made and read.

use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use ext_php_rs::ffi;
use ext_php_rs::types::{ZendHashTable, ZendStr, Zval};

/// A value of that type whose content is still to be set.
#[inline(always)]
pub(super) fn of_type(type_info: u32) -> Zval {
    // SAFETY: all zeroes is an undefined value.
    let mut value: Zval = unsafe { std::mem::zeroed() };
    value.u1.type_info = type_info;
    value
}

/// One of the engine's `IS_` constants.
#[inline(always)]
pub fn kind(value: &Zval) -> u32 {
    // SAFETY: every value has a type.
    unsafe { value.u1.v.type_.into() }
}

#[inline(always)]
pub fn integer(number: i64) -> Zval {
    let mut value = of_type(ffi::IS_LONG);
    value.value.lval = number;
    value
}

#[inline(always)]
pub fn float(number: f64) -> Zval {
    let mut value = of_type(ffi::IS_DOUBLE);
    value.value.dval = number;
    value
}

#[inline(always)]
pub fn boolean(truth: bool) -> Zval {
    of_type(if truth { ffi::IS_TRUE } else { ffi::IS_FALSE })
}

/// Null for none.
#[inline(always)]
pub fn optional(value: Option<Zval>) -> Zval {
    value.unwrap_or_else(|| of_type(ffi::IS_NULL))
}

#[inline]
pub fn string(bytes: impl AsRef<[u8]>) -> Zval {
    let mut value = of_type(ffi::IS_NULL);
    value.set_zend_string(ZendStr::new(bytes, false));
    value
}

/// The address of a string, which stands for the same text while a reference to it is held.
#[inline(always)]
pub fn address(value: &Zval) -> Option<*const ZendStr> {
    // SAFETY: the type is checked before the string is read.
    (kind(value) == ffi::IS_STRING).then_some(unsafe { value.value.str_.cast_const() })
}

/// A string made at module start, which costs a request nothing.
pub struct Interned(AtomicPtr<ZendStr>);

impl Interned {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub fn set(&self, text: &str) {
        self.0.store(ZendStr::new_interned(text, true).into_raw(), Relaxed);
    }
}

/// What an array can be keyed by.
pub trait Key {
    /// # Safety
    /// The table is the caller's own, and takes over the value.
    unsafe fn put(self, table: *mut ZendHashTable, value: *mut Zval);
}

impl Key for &Interned {
    #[inline]
    unsafe fn put(self, table: *mut ZendHashTable, value: *mut Zval) {
        // SAFETY: the string was set at module start; the rest is the caller's promise.
        unsafe { ffi::zend_hash_update(table, self.0.load(Relaxed), value) };
    }
}

/// Text that is never a whole number.
impl Key for &str {
    unsafe fn put(self, table: *mut ZendHashTable, value: *mut Zval) {
        // SAFETY: the engine copies the key; the rest is the caller's promise.
        unsafe { ffi::zend_hash_str_update(table, self.as_ptr().cast(), self.len(), value) };
    }
}

/// A string or an integer, which becomes a key as it would in PHP.
impl Key for &Zval {
    #[inline]
    unsafe fn put(self, table: *mut ZendHashTable, value: *mut Zval) {
        unsafe extern "C" {
            fn array_set_zval_key(table: *mut ZendHashTable, key: *const Zval, value: *mut Zval) -> i32;
        }
        // SAFETY: the engine adds its own reference to the value, so the caller's is dropped.
        unsafe {
            match self.long() {
                Some(index) => _ = ffi::zend_hash_index_update(table, index as u64, value),
                None => {
                    array_set_zval_key(table, self, value);
                    ptr::drop_in_place(value);
                }
            }
        }
    }
}

/// An array being filled.
pub struct Filling(*mut ZendHashTable);

impl Filling {
    #[inline]
    pub fn put(&mut self, key: impl Key, value: Zval) {
        // SAFETY: `array` owns the table, and the value is not dropped here.
        unsafe { key.put(self.0, &raw mut *ManuallyDrop::new(value)) };
    }
}

#[inline]
pub fn array(capacity: usize, fill: impl FnOnce(&mut Filling)) -> Zval {
    let table = ZendHashTable::with_capacity(capacity as u32).into_raw();
    let mut value = of_type(ffi::IS_ARRAY_EX);
    value.value.arr = table;
    fill(&mut Filling(table));
    value
}

pub fn record<const N: usize>(fields: [(&str, Zval); N]) -> Zval {
    array(N, |array| fields.into_iter().for_each(|(name, value)| array.put(name, value)))
}

pub fn list(values: impl IntoIterator<Item = Zval>) -> Zval {
    array(0, |array| (0..).zip(values).for_each(|(index, value)| array.put(&integer(index), value)))
}

/// An array's keys and values, with references followed.
pub fn entries(table: &ZendHashTable) -> impl Iterator<Item = (Zval, &Zval)> {
    let mut cursor = table.iter();
    std::iter::from_fn(move || cursor.next_zval().map(|(key, value)| (key, value.dereference())))
}
