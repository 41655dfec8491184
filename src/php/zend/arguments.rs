//! A call's arguments, coerced by the engine's own rules, so that `strict_types` applies.

use std::cell::Cell;
use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use ext_php_rs::boxed::ZBox;
use ext_php_rs::ffi;
use ext_php_rs::types::{ZendHashTable, Zval};
use ext_php_rs::zend::ExecuteData;

use super::engine;
use super::fault::{Answer, Fault};
use super::object::{Payload, payload_of};
use super::value::{entries, kind};

/// Makes a method's handler of a `fn(Arguments) -> Answer`.
macro_rules! handler {
    ($method:expr) => {{
        extern "C" fn handler(
            frame: &mut ext_php_rs::zend::ExecuteData,
            result: &mut ext_php_rs::types::Zval,
        ) {
            $crate::php::zend::run(frame, result, $method)
        }
        handler
    }};
}
pub(crate) use handler;

/// Checks the number of arguments, runs the method, and throws its fault or its panic.
#[inline(always)]
pub fn run(frame: &ExecuteData, result: &mut Zval, method: impl FnOnce(Arguments) -> Answer) {
    // SAFETY: a running frame has its function, and is followed by its arguments.
    let (function, values) = unsafe {
        let first =
            ptr::from_ref(frame).cast::<Zval>().add(size_of::<ExecuteData>().div_ceil(size_of::<Zval>()));
        (&(*frame.func).common, slice::from_raw_parts(first, frame.This.u2.num_args as usize))
    };
    let most = if function.fn_flags & ffi::ZEND_ACC_VARIADIC == 0 { function.num_args } else { u32::MAX };
    if !(function.required_num_args..=most).contains(&(values.len() as u32)) {
        // SAFETY: it only throws.
        return unsafe { ffi::zend_wrong_parameters_count_error(function.required_num_args, most) };
    }
    let coerced = &Cell::new(None);
    match catch_unwind(AssertUnwindSafe(|| method(Arguments { frame, values, coerced }))) {
        Ok(Ok(value)) => {
            // The slot's last four bytes are the engine's, and its old value is null.
            (result.value, result.u1) = (value.value, value.u1);
            std::mem::forget(value);
        }
        Ok(Err(fault)) => fault.throw(),
        Err(_) => Fault::error("The ratelimiter extension hit a bug; standard error has the details").throw(),
    }
}

/// Each getter takes the argument's index. With `_or`, it gives the default for one left out.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    frame: &'a ExecuteData,
    values: &'a [Zval],
    /// Owns the text that arguments were coerced to. The arguments stay as they are, since they may be borrowed.
    coerced: &'a Cell<Option<ZBox<ZendHashTable>>>,
}

/// A key as bytes: an integer is its decimal text.
#[derive(Clone, Copy)]
pub enum KeyText<'a> {
    Text(&'a [u8]),
    Number(i64),
}

impl<'a> KeyText<'a> {
    /// A string or an integer, with no coercion.
    pub fn of(value: &'a Zval) -> Option<Self> {
        match kind(value) {
            ffi::IS_STRING => value.zend_str().map(|text| Self::Text(text.as_bytes())),
            ffi::IS_LONG => value.long().map(Self::Number),
            _ => None,
        }
    }

    pub fn of_array_key(key: &'a Zval) -> Self {
        Self::of(key).expect("an array's key is a string or an int")
    }

    pub fn bytes(self, digits: &'a mut itoa::Buffer) -> &'a [u8] {
        match self {
            Self::Text(text) => text,
            Self::Number(number) => digits.format(number).as_bytes(),
        }
    }

    pub fn to_vec(self) -> Vec<u8> {
        self.bytes(&mut itoa::Buffer::new()).to_vec()
    }
}

impl<'a> Arguments<'a> {
    /// `$this`. It is not counted as a reference, so keep only a [`Self::this_reference`].
    pub fn this_value(self) -> &'a Zval {
        &self.frame.This
    }

    /// A value that keeps `$this` alive.
    #[inline(always)]
    pub fn this_reference(self) -> Zval {
        let mut value = self.this_value().shallow_clone();
        // The frame keeps its own flags in the upper half.
        value.u1.type_info = if value.is_object() { ffi::IS_OBJECT_EX } else { ffi::IS_NULL };
        value
    }

    #[inline(always)]
    pub fn this<T: Payload>(self) -> Answer<&'a T> {
        payload_of(self.this_value()).ok_or_else(|| Fault::error("The object has not been constructed"))
    }

    pub fn count(self) -> usize {
        self.values.len()
    }

    pub fn get(self, index: usize) -> Option<&'a Zval> {
        self.values.get(index)
    }

    /// What a variadic parameter was passed by name.
    pub fn extra_named(self) -> impl Iterator<Item = &'a Zval> {
        // SAFETY: the table is set exactly when the flag is.
        let table = unsafe {
            (self.frame.This.u1.type_info & engine::ZEND_CALL_HAS_EXTRA_NAMED_PARAMS != 0)
                .then(|| &*self.frame.extra_named_params)
        };
        table.into_iter().flat_map(entries).map(|(_, value)| value)
    }

    #[inline(always)]
    pub fn integer_or(self, index: usize, default: i64) -> Answer<i64> {
        self.integer_as(index, default, c"int")
    }

    /// An integer, for a parameter of the type `expected`.
    #[inline(always)]
    pub fn integer_as(self, index: usize, default: i64, expected: &CStr) -> Answer<i64> {
        let Some(value) = self.get(index) else { return Ok(default) };
        value.long().map_or_else(|| self.coerce(index, expected, engine::zend_parse_arg_long_slow), Ok)
    }

    pub fn integer(self, index: usize) -> Answer<i64> {
        self.integer_or(index, 0)
    }

    pub fn float_or(self, index: usize, default: f64) -> Answer<f64> {
        let Some(value) = self.get(index) else { return Ok(default) };
        value.double().map_or_else(|| self.coerce(index, c"float", engine::zend_parse_arg_double_slow), Ok)
    }

    pub fn boolean_or(self, index: usize, default: bool) -> Answer<bool> {
        let Some(value) = self.get(index) else { return Ok(default) };
        value.bool().map_or_else(|| self.coerce(index, c"bool", engine::zend_parse_arg_bool_slow), Ok)
    }

    pub fn text_or(self, index: usize, default: &'a str) -> Answer<&'a [u8]> {
        if index < self.count() { self.text_as(index, c"string") } else { Ok(default.as_bytes()) }
    }

    pub fn text(self, index: usize) -> Answer<&'a [u8]> {
        self.text_or(index, "")
    }

    /// Text, for a parameter of the type `expected`.
    pub fn text_as(self, index: usize, expected: &CStr) -> Answer<&'a [u8]> {
        if let Some(text) = self.get(index).and_then(Zval::zend_str) {
            return Ok(text.as_bytes());
        }
        let (mut copy, mut text) = (self.values[index].shallow_clone(), ptr::null_mut());
        // SAFETY: the engine converts the copy in place.
        let is_text = unsafe { engine::zend_parse_arg_str_slow(&mut copy, &mut text, index as u32 + 1) };
        if is_text { Ok(self.keep(copy)) } else { Err(self.mismatch(index, expected)) }
    }

    #[inline(always)]
    pub fn key(self, index: usize) -> Answer<KeyText<'a>> {
        KeyText::of(&self.values[index]).map_or_else(|| self.coerce_key(index), Ok)
    }

    /// None for an array that was left out.
    pub fn array_or_none(self, index: usize) -> Answer<Option<&'a ZendHashTable>> {
        self.get(index).map(|value| value.array().ok_or_else(|| self.mismatch(index, c"array"))).transpose()
    }

    pub fn array(self, index: usize) -> Answer<&'a ZendHashTable> {
        Ok(self.array_or_none(index)?.expect("the parameter is required"))
    }

    pub fn object<T: Payload>(self, index: usize, class: &CStr) -> Answer<&'a T> {
        self.get(index).and_then(payload_of).ok_or_else(|| self.mismatch(index, class))
    }

    #[cold]
    fn coerce<T: Default>(
        self,
        index: usize,
        expected: &CStr,
        parse: unsafe extern "C" fn(*const Zval, *mut T, u32) -> bool,
    ) -> Answer<T> {
        let mut parsed = T::default();
        // SAFETY: the engine reads the argument and writes the result.
        let is_parsed = unsafe { parse(&self.values[index], &mut parsed, index as u32 + 1) };
        if is_parsed { Ok(parsed) } else { Err(self.mismatch(index, expected)) }
    }

    #[cold]
    fn coerce_key(self, index: usize) -> Answer<KeyText<'a>> {
        let (mut copy, mut text, mut number) = (self.values[index].shallow_clone(), ptr::null_mut(), 0);
        // SAFETY: the engine writes the number, or converts the copy in place.
        if !unsafe {
            engine::zend_parse_arg_str_or_long_slow(&mut copy, &mut text, &mut number, index as u32 + 1)
        } {
            return Err(self.mismatch(index, c"string|int"));
        }
        Ok(if text.is_null() { KeyText::Number(number) } else { KeyText::Text(self.keep(copy)) })
    }

    /// Keeps a string until the call ends.
    fn keep(self, text: Zval) -> &'a [u8] {
        let bytes = ptr::from_ref(text.zend_str().expect("the engine made a string").as_bytes());
        let mut coerced = self.coerced.take().unwrap_or_default();
        coerced.push(text).expect("a value needs no conversion");
        self.coerced.set(Some(coerced));
        // SAFETY: a string does not move, and nothing leaves the table.
        unsafe { &*bytes }
    }

    /// Throws the engine's own TypeError for the argument.
    #[cold]
    fn mismatch(self, index: usize, expected: &CStr) -> Fault {
        let format = c"must be of type %s, %s given";
        // SAFETY: the format takes two C strings.
        unsafe {
            let given = engine::zend_zval_type_name(&self.values[index]);
            engine::zend_argument_type_error(index as u32 + 1, format.as_ptr(), expected.as_ptr(), given);
        }
        Fault::thrown()
    }
}
