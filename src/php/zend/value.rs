//! PHP values and their types.

use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use ext_php_rs::ffi;
use ext_php_rs::flags::DataType;
use ext_php_rs::types::{ArrayKey, ZendHashTable, ZendStr, Zval};
use ext_php_rs::zend::ExecutorGlobals;

/// One of ext-php-rs's types, and the engine's bits for the rest of a union.
#[derive(Clone, Copy)]
pub struct Type(pub(super) DataType, pub(super) u32);

impl Type {
    pub const INT: Self = Self(DataType::Long, 0);
    pub const FLOAT: Self = Self(DataType::Double, 0);
    pub const BOOL: Self = Self(DataType::Bool, 0);
    pub const STRING: Self = Self(DataType::String, 0);
    pub const ARRAY: Self = Self(DataType::Array, 0);
    pub const MIXED: Self = Self(DataType::Mixed, 0);
    pub const VOID: Self = Self(DataType::Void, 0);

    pub const fn class(name: &'static str) -> Self {
        Self(DataType::object(name), 0)
    }

    /// With one of the engine's `IS_` types.
    pub const fn or(self, other: u32) -> Self {
        assert!(other <= ffi::IS_OBJECT, "higher bits make the engine follow a pointer");
        Self(self.0, self.1 | 1 << other)
    }

    pub const fn or_null(self) -> Self {
        self.or(ffi::IS_NULL)
    }
}

/// One of the engine's `IS_` constants.
pub fn kind(value: &Zval) -> u32 {
    // SAFETY: every value has a type.
    unsafe { value.u1.v.type_.into() }
}

/// ext-php-rs's setters are calls that first free the old value, and would add 50 instructions to a `consume`.
fn scalar(kind: u32, content: ffi::zend_value) -> Zval {
    let mut value = Zval::new();
    (value.u1.type_info, value.value) = (kind, content);
    value
}

pub fn integer(number: i64) -> Zval {
    scalar(ffi::IS_LONG, ffi::zend_value { lval: number })
}

pub fn float(number: f64) -> Zval {
    scalar(ffi::IS_DOUBLE, ffi::zend_value { dval: number })
}

pub fn boolean(truth: bool) -> Zval {
    scalar(if truth { ffi::IS_TRUE } else { ffi::IS_FALSE }, ffi::zend_value { lval: 0 })
}

/// Null for none.
pub fn optional(value: Option<Zval>) -> Zval {
    value.unwrap_or_default()
}

pub fn string(bytes: impl AsRef<[u8]>) -> Zval {
    let mut value = Zval::new();
    value.set_zend_string(ZendStr::new(bytes, false));
    value
}

/// Array keys made at module start. They save a third of `hit`, and of the headers of every HTTP response.
pub struct Interned<const N: usize>([AtomicPtr<ZendStr>; N]);

impl<const N: usize> Interned<N> {
    pub const fn new() -> Self {
        Self([const { AtomicPtr::new(ptr::null_mut()) }; N])
    }

    pub fn set(&self, texts: [&str; N]) {
        self.0.iter().zip(texts).for_each(|(slot, text)| slot.store(permanent(text), Relaxed));
    }

    pub fn put(&self, index: usize, array: &mut Filling, value: Zval) {
        let key = self.0[index].load(Relaxed);
        assert!(!key.is_null(), "the keys are set");
        // SAFETY: the key is permanent, and the table takes over the value.
        unsafe { ffi::zend_hash_update(array.0, key, &mut *ManuallyDrop::new(value)) };
    }
}

pub(super) fn permanent(text: &str) -> *mut ZendStr {
    assert!(
        !ExecutorGlobals::get().current_module.is_null(),
        "only module start can make a permanent string"
    );
    ZendStr::new_interned(text, true).into_raw()
}

/// An array being filled.
pub struct Filling<'a>(&'a mut ZendHashTable);

impl Filling<'_> {
    /// The key is an int or a string. Text that is a whole number becomes an int, as in PHP.
    pub fn put(&mut self, key: &Zval, value: Zval) {
        let key = key.long().map(ArrayKey::Long).or_else(|| key.zend_str().map(ArrayKey::from));
        self.0.insert(key.expect("a key is an int or a string"), value).expect("a value needs no conversion");
    }
}

pub fn array(capacity: usize, fill: impl FnOnce(&mut Filling)) -> Zval {
    let (mut value, mut table) = (Zval::new(), ZendHashTable::with_capacity(capacity as u32));
    fill(&mut Filling(&mut table));
    value.set_hashtable(table);
    value
}

pub fn record<const N: usize>(fields: [(&str, Zval); N]) -> Zval {
    array(N, |array| fields.into_iter().for_each(|(name, value)| array.put(&string(name), value)))
}

pub fn list(values: impl IntoIterator<Item = Zval>) -> Zval {
    array(0, |array| (0..).zip(values).for_each(|(index, value)| array.put(&integer(index), value)))
}

/// An array's keys and values, with references followed. PHP code can change a value through its
/// reference, so copy what must outlast a callback.
pub fn entries(table: &ZendHashTable) -> impl Iterator<Item = (Zval, &Zval)> {
    let mut cursor = table.iter();
    std::iter::from_fn(move || cursor.next_zval().map(|(key, value)| (key, value.dereference())))
}
