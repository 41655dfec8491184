//! A call's arguments, coerced by the engine's own rules, so that `strict_types` applies.

use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use ext_php_rs::ffi;
use ext_php_rs::types::{ZendHashTable, ZendStr, Zval};
use ext_php_rs::zend::ExecuteData;

use super::fault::{Answer, Fault};
use super::object::{Payload, payload_of};
use super::value::{entries, kind, of_type};

unsafe extern "C" {
    fn zend_parse_arg_long_slow(value: *const Zval, number: *mut i64, position: u32) -> bool;
    fn zend_parse_arg_double_slow(value: *const Zval, number: *mut f64, position: u32) -> bool;
    fn zend_parse_arg_bool_slow(value: *const Zval, truth: *mut bool, position: u32) -> bool;
    fn zend_parse_arg_str_slow(value: *mut Zval, text: *mut *mut ZendStr, position: u32) -> bool;
    fn zend_parse_arg_str_or_long_slow(
        value: *mut Zval,
        text: *mut *mut ZendStr,
        number: *mut i64,
        position: u32,
    ) -> bool;
    fn zend_argument_type_error(position: u32, format: *const c_char, ...);
    fn zend_zval_type_name(value: *const Zval) -> *const c_char;
}

const HAS_EXTRA_NAMED_ARGUMENTS: u32 = 1 << 27;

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
pub fn run<'a>(frame: &'a mut ExecuteData, result: &mut Zval, method: impl FnOnce(Arguments<'a>) -> Answer) {
    // SAFETY: a running frame has its function and its number of arguments.
    let (function, count) = unsafe { (&(*frame.func).common, frame.This.u2.num_args) };
    let most = if function.fn_flags & ffi::ZEND_ACC_VARIADIC == 0 { function.num_args } else { u32::MAX };
    if count < function.required_num_args || count > most {
        // SAFETY: it only throws.
        return unsafe { ffi::zend_wrong_parameters_count_error(function.required_num_args, most) };
    }
    match catch_unwind(AssertUnwindSafe(|| method(Arguments { frame, count: count as usize }))) {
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
    count: usize,
}

/// A key as bytes: an integer is its decimal text.
pub enum KeyText<'a> {
    Text(&'a [u8]),
    Number(i64),
}

impl<'a> KeyText<'a> {
    /// A string or an integer, with no coercion.
    #[inline(always)]
    pub fn of(value: &'a Zval) -> Option<Self> {
        match kind(value) {
            // SAFETY: the type names this member.
            ffi::IS_STRING => Some(Self::Text(unsafe { (*value.value.str_).as_bytes() })),
            // SAFETY: the type names this member.
            ffi::IS_LONG => Some(Self::Number(unsafe { value.value.lval })),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn of_array_key(key: &'a Zval) -> Self {
        Self::of(key).expect("an array's key is a string or an int")
    }

    #[inline(always)]
    pub fn bytes<'b>(&self, digits: &'b mut itoa::Buffer) -> &'b [u8]
    where
        'a: 'b,
    {
        match *self {
            Self::Text(text) => text,
            Self::Number(number) => digits.format(number).as_bytes(),
        }
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.bytes(&mut itoa::Buffer::new()).to_vec()
    }
}

impl<'a> Arguments<'a> {
    /// `$this`. It is not counted as a reference, so keep only a [`Self::this_reference`].
    #[inline(always)]
    pub fn this_value(self) -> &'a Zval {
        &self.frame.This
    }

    /// A value that keeps `$this` alive.
    #[inline(always)]
    pub fn this_reference(self) -> Zval {
        assert!(kind(self.this_value()) == ffi::IS_OBJECT);
        let mut value = of_type(ffi::IS_OBJECT_EX);
        value.value = self.this_value().value;
        // SAFETY: the value is an object, which the frame keeps alive.
        unsafe { (*value.value.obj).gc.refcount += 1 };
        value
    }

    #[inline(always)]
    pub fn this<T: Payload>(self) -> Answer<&'a T> {
        payload_of(self.this_value()).ok_or_else(|| Fault::error("The object has not been constructed"))
    }

    pub fn count(self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn get(self, index: usize) -> Option<&'a Zval> {
        // SAFETY: the frame holds that many arguments.
        (index < self.count).then(|| unsafe { &*self.slot(index) })
    }

    /// What a variadic parameter was passed by name.
    pub fn extra_named(self) -> impl Iterator<Item = &'a Zval> {
        // SAFETY: the table is set exactly when the flag is.
        let table = unsafe {
            (self.frame.This.u1.type_info & HAS_EXTRA_NAMED_ARGUMENTS != 0)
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
        match self.get(index) {
            None => Ok(default),
            // SAFETY: the type was just checked.
            Some(value) if kind(value) == ffi::IS_LONG => Ok(unsafe { value.value.lval }),
            Some(_) => self.coerce(index, expected, zend_parse_arg_long_slow),
        }
    }

    #[inline(always)]
    pub fn integer(self, index: usize) -> Answer<i64> {
        self.integer_or(index, 0)
    }

    pub fn float_or(self, index: usize, default: f64) -> Answer<f64> {
        let Some(value) = self.get(index) else { return Ok(default) };
        value.double().map_or_else(|| self.coerce(index, c"float", zend_parse_arg_double_slow), Ok)
    }

    pub fn boolean_or(self, index: usize, default: bool) -> Answer<bool> {
        let Some(value) = self.get(index) else { return Ok(default) };
        value.bool().map_or_else(|| self.coerce(index, c"bool", zend_parse_arg_bool_slow), Ok)
    }

    pub fn text_or(self, index: usize, default: &'a str) -> Answer<&'a [u8]> {
        if index < self.count { self.text_as(index, c"string") } else { Ok(default.as_bytes()) }
    }

    pub fn text(self, index: usize) -> Answer<&'a [u8]> {
        self.text_or(index, "")
    }

    /// Text, for a parameter of the type `expected`.
    #[inline(always)]
    pub fn text_as(self, index: usize, expected: &CStr) -> Answer<&'a [u8]> {
        if let Some(KeyText::Text(text)) = self.get(index).and_then(KeyText::of) {
            return Ok(text);
        }
        let mut text = ptr::null_mut();
        // SAFETY: the engine converts the argument in its slot, where the frame keeps the string alive.
        unsafe {
            let is_text = zend_parse_arg_str_slow(self.slot(index), &mut text, index as u32 + 1);
            if is_text { Ok((*text).as_bytes()) } else { Err(self.mismatch(index, expected)) }
        }
    }

    #[inline(always)]
    pub fn key(self, index: usize) -> Answer<KeyText<'a>> {
        if let Some(key) = self.get(index).and_then(KeyText::of) {
            return Ok(key);
        }
        let (mut text, mut number) = (ptr::null_mut(), 0);
        // SAFETY: as in `text_as`.
        unsafe {
            if !zend_parse_arg_str_or_long_slow(self.slot(index), &mut text, &mut number, index as u32 + 1) {
                return Err(self.mismatch(index, c"string|int"));
            }
            Ok(text.as_ref().map_or(KeyText::Number(number), |text| KeyText::Text(text.as_bytes())))
        }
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

    /// Throws the engine's own TypeError for the argument.
    #[cold]
    pub fn mismatch(self, index: usize, expected: &CStr) -> Fault {
        // SAFETY: the format takes two C strings.
        unsafe {
            let given = zend_zval_type_name(self.slot(index));
            zend_argument_type_error(
                index as u32 + 1,
                c"must be of type %s, %s given".as_ptr(),
                expected.as_ptr(),
                given,
            );
        }
        Fault::thrown()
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
        let is_parsed = unsafe { parse(self.slot(index), &mut parsed, index as u32 + 1) };
        if is_parsed { Ok(parsed) } else { Err(self.mismatch(index, expected)) }
    }

    #[inline(always)]
    fn slot(self, index: usize) -> *mut Zval {
        assert!(index < self.count);
        let first = size_of::<ExecuteData>().div_ceil(size_of::<Zval>());
        ptr::from_ref(self.frame).cast::<Zval>().cast_mut().wrapping_add(first + index)
    }
}
