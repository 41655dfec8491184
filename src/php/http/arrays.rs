//! Reads the PHP values that rules are written in.

use std::hash::{BuildHasher, Hasher};
use std::slice;

use ext_php_rs::ffi;
use ext_php_rs::flags::FunctionType;
use ext_php_rs::types::{ZendHashTable, ZendStr, Zval};
use ext_php_rs::zend::Function;
use foldhash::quality::{FoldHasher, RandomState};

use crate::error::{Error, Result, quoted};
use crate::http::value::Value;
use crate::limit::Limit;
use crate::php::zend::{self, KeyText};

/// Deeper than any rule, and the end of an array that contains itself.
const MAX_DEPTH: usize = 10;
const PACKED: u32 = 1 << 2;

thread_local! {
    /// Random, so that rules built from customers' settings cannot be made to collide.
    static SEED: RandomState = RandomState::default();
}

pub fn to_value(value: &Zval) -> Result<Value> {
    read(value, 0)
}

/// PHP's own functions do not count: none takes a request, and `'by' => 'header'` is a mistake.
pub fn names_callable(name: &Value) -> bool {
    match name.items() {
        [Value::Text(function)] if matches!(name, Value::Text(_)) => {
            let known = Function::try_from_function(&function.trim_start_matches('\\').to_ascii_lowercase());
            zend::string(function).is_callable()
                && known.is_none_or(|known| matches!(known.function_type(), Ok(FunctionType::User)))
        }
        [Value::Text(class), Value::Text(method)] => {
            zend::list([class, method].map(zend::string)).is_callable()
        }
        _ => false,
    }
}

fn read(value: &Zval, depth: usize) -> Result<Value> {
    if let Some(table) = value.array() {
        let starts_with_object = table.len() == 2 && table.get_index(0).is_some_and(Zval::is_object);
        return if starts_with_object && value.is_callable() {
            Ok(Value::Callable)
        } else {
            read_array(table, depth)
        };
    }
    Ok(match (KeyText::of(value), zend::payload_of::<Limit>(value)) {
        (Some(KeyText::Number(number)), _) => Value::Int(number),
        (Some(KeyText::Text(text)), _) => Value::from_bytes(text.into()),
        (_, Some(limit)) => Value::Text(limit.to_string()),
        _ if value.is_null() => Value::Null,
        _ if value.is_bool() => Value::Other("a boolean"),
        _ if value.is_object() && value.is_callable() => Value::Callable,
        _ if value.is_object() => Value::Other("an object"),
        _ => value.double().map_or(Value::Other("a resource"), Value::Float),
    })
}

fn read_array(table: &ZendHashTable, depth: usize) -> Result<Value> {
    check_depth(depth)?;
    let mut entries = Vec::with_capacity(table.len());
    let mut is_list = true;
    for (index, (key, value)) in (0..).zip(zend::entries(table)) {
        is_list &= key.long() == Some(index);
        let key = KeyText::of_array_key(&key).to_vec();
        let key = String::from_utf8(key)
            .map_err(|error| Error::Value(format!("the key {} is not UTF-8", quoted(error.as_bytes()))))?;
        entries.push((key, read(value, depth + 1)?));
    }
    Ok(if is_list {
        Value::List(entries.into_iter().map(|(_, value)| value).collect())
    } else {
        Value::Map(entries)
    })
}

fn check_depth(depth: usize) -> Result<()> {
    if depth < MAX_DEPTH { Ok(()) } else { Err(Error::Value("the array is nested too deeply".into())) }
}

/// A hash of everything that [`to_value`] reads, made without allocating. Addresses play no part in it.
pub struct Fingerprint {
    hasher: FoldHasher<'static>,
    /// Through a reference, an array can change while it stays the same array.
    pub has_references: bool,
}

impl Fingerprint {
    pub fn of(value: &Zval) -> Result<Self> {
        let mut fingerprint = Self { hasher: SEED.with(RandomState::build_hasher), has_references: false };
        fingerprint.add(value, 0)?;
        Ok(fingerprint)
    }

    pub fn finish(&self) -> u64 {
        self.hasher.finish()
    }

    #[inline]
    fn add(&mut self, value: &Zval, depth: usize) -> Result<()> {
        match KeyText::of(value) {
            Some(KeyText::Text(text)) => self.add_text(ffi::IS_STRING, text),
            Some(KeyText::Number(number)) => self.add_number(ffi::IS_LONG, number as u64),
            None => return self.add_other(value, depth),
        }
        Ok(())
    }

    fn add_other(&mut self, value: &Zval, depth: usize) -> Result<()> {
        if let Some(table) = value.array() {
            return self.add_array(table, depth);
        }
        if let Some(target) = value.reference() {
            self.has_references = true;
            return self.add(target, depth);
        }
        match (zend::payload_of::<Limit>(value), value.object()) {
            (Some(limit), _) => self.add_text(ffi::IS_STRING, limit.text().as_bytes()),
            // Its class is what makes an object callable.
            // SAFETY: an object has a class, and a class has a name.
            (_, Some(object)) => self.add_text(ffi::IS_OBJECT, unsafe { (*(*object.ce).name).as_bytes() }),
            _ => self.add_number(zend::kind(value), value.double().map_or(0, f64::to_bits)),
        }
        Ok(())
    }

    /// Walks the slots directly: the engine's iterator adds 450 instructions a rule, which is 6% of the
    /// middleware's work with 5 rules and 16% with 15. A deleted slot is undefined, and its key may be gone.
    fn add_array(&mut self, table: &ZendHashTable, depth: usize) -> Result<()> {
        check_depth(depth)?;
        self.add_number(ffi::IS_ARRAY, table.nNumOfElements.into());
        let is_set = |value: &Zval| zend::kind(value) != ffi::IS_UNDEF;
        let used = table.nNumUsed as usize;
        // SAFETY: the flags are always set.
        if unsafe { table.u.flags } & PACKED != 0 {
            // SAFETY: a packed table has that many values, and no PHP code runs while they are read.
            let values = unsafe { slice::from_raw_parts(table.__bindgen_anon_1.arPacked, used) };
            for (index, value) in (0..).zip(values).filter(|(_, value)| is_set(value)) {
                self.add_number(ffi::IS_LONG, index);
                self.add(value, depth + 1)?;
            }
        } else if used > 0 {
            // SAFETY: any other table has that many buckets.
            let buckets = unsafe { slice::from_raw_parts(table.__bindgen_anon_1.arData, used) };
            for bucket in buckets.iter().filter(|bucket| is_set(&bucket.val)) {
                // SAFETY: a bucket in use owns its key, which is null for a number.
                match unsafe { bucket.key.as_ref() }.map(ZendStr::as_bytes) {
                    Some(key) => self.add_text(ffi::IS_STRING, key),
                    None => self.add_number(ffi::IS_LONG, bucket.h),
                }
                self.add(&bucket.val, depth + 1)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn add_text(&mut self, kind: u32, text: &[u8]) {
        self.hasher.write_u64((text.len() as u64) << 8 | u64::from(kind));
        self.hasher.write(text);
    }

    fn add_number(&mut self, kind: u32, number: u64) {
        self.hasher.write_u64(kind.into());
        self.hasher.write_u64(number);
    }
}
