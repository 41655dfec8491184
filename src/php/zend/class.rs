//! Declares final classes, with the types that Reflection shows.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use ext_php_rs::args::{Arg, ArgInfoTables};
use ext_php_rs::builders::{ClassBuilder, FunctionBuilder};
use ext_php_rs::ffi;
use ext_php_rs::flags::{ClassFlags, DataType, MethodFlags};
use ext_php_rs::types::{ZendHashTable, ZendStr, Zval};
use ext_php_rs::zend::{ClassEntry, ExecuteData, ZendType};

use super::object::Payload;
use super::value::of_type;

unsafe extern "C" {
    static php_json_serializable_ce: *mut ClassEntry;
    fn zend_declare_typed_property(
        class: *mut ClassEntry,
        name: *mut ZendStr,
        default: *mut Zval,
        flags: i32,
        doc_comment: *mut ZendStr,
        kind: ZendType,
    ) -> *mut ffi::zend_property_info;
    fn zend_add_attribute(
        attributes: *mut *mut ZendHashTable,
        name: *mut ZendStr,
        argument_count: u32,
        flags: u32,
        offset: u32,
        line: u32,
    ) -> *mut std::ffi::c_void;
}

const READONLY: u32 = 1 << 7;
const PERSISTENT_ATTRIBUTE: u32 = 1;

pub type Registered = ext_php_rs::error::Result<()>;

/// One of ext-php-rs's types, and the engine's bits for the rest of a union.
#[derive(Clone, Copy)]
pub struct Type(DataType, u32);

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
        Self(self.0, self.1 | 1 << other)
    }

    pub const fn or_null(self) -> Self {
        self.or(ffi::IS_NULL)
    }
}

pub struct Method {
    name: &'static str,
    builder: FunctionBuilder<'static>,
    flags: MethodFlags,
    required: usize,
    /// The union bits of the return type, and then of each parameter.
    unions: Vec<u32>,
    is_secret: bool,
}

impl Method {
    /// A public method. Make its handler with [`handler!`](super::handler).
    pub fn new(name: &'static str, handler: extern "C" fn(&mut ExecuteData, &mut Zval)) -> Self {
        let builder = FunctionBuilder::new(name, handler);
        Self { name, builder, flags: MethodFlags::Public, required: 0, unions: vec![0], is_secret: false }
    }

    /// For a class that only the extension makes objects of.
    pub fn private_constructor() -> Self {
        extern "C" fn nothing(_: &mut ExecuteData, _: &mut Zval) {}
        Self { flags: MethodFlags::Private, ..Self::new("__construct", nothing) }
    }

    pub fn of_class(self) -> Self {
        Self { flags: self.flags | MethodFlags::Static, ..self }
    }

    /// Keeps every argument out of stack traces.
    pub fn secret(self) -> Self {
        Self { is_secret: true, ..self }
    }

    pub fn takes(self, name: &str, kind: Type) -> Self {
        Self { required: self.required + 1, ..self }.parameter(Arg::new(name, kind.0), kind)
    }

    /// `default` is PHP source.
    pub fn may_take(self, name: &str, kind: Type, default: &str) -> Self {
        self.parameter(Arg::new(name, kind.0).default(default), kind)
    }

    pub fn takes_any_number(self, name: &str, kind: Type) -> Self {
        // ext-php-rs counts the variadic parameter among the required ones, and takes it off again.
        Self { required: self.required + 1, ..self }.parameter(Arg::new(name, kind.0).is_variadic(), kind)
    }

    pub fn returns(mut self, kind: Type) -> Self {
        self.unions[0] = kind.1;
        Self { builder: self.builder.returns(kind.0, false, false), ..self }
    }

    fn parameter(mut self, parameter: Arg<'static>, kind: Type) -> Self {
        self.unions.push(kind.1);
        Self { builder: self.builder.arg(parameter), ..self }
    }
}

/// A final class without dynamic properties.
pub struct Declaration {
    builder: ClassBuilder,
    flags: ClassFlags,
    methods: Vec<Method>,
    properties: Vec<(&'static str, Type, u32)>,
}

impl Declaration {
    pub fn new(name: &str, methods: impl Into<Vec<Method>>) -> Self {
        let flags = ClassFlags::Final | ClassFlags::NoDynamicProperties | ClassFlags::NotSerializable;
        Self { builder: ClassBuilder::new(name), flags, methods: methods.into(), properties: Vec::new() }
    }

    pub fn json_serializable(self) -> Self {
        // SAFETY: JSON is part of PHP, and starts before any loaded extension.
        let interface = || unsafe { &*php_json_serializable_ce };
        Self { builder: self.builder.implements((interface, "JsonSerializable")), ..self }
    }

    pub fn serializable(self) -> Self {
        Self { flags: self.flags - ClassFlags::NotSerializable, ..self }
    }

    /// A read-only property of a scalar type. `visibility` is one of the engine's `ZEND_ACC_` flags.
    pub fn property(mut self, name: &'static str, kind: Type, visibility: u32) -> Self {
        self.properties.push((name, kind, visibility));
        self
    }

    /// Registers a class whose objects carry a `T`.
    pub fn register<T: Payload>(self) -> Registered {
        let class = self.register_plain()?;
        T::class().attach(class);
        T::class().entry.store(class, Relaxed);
        Ok(())
    }

    pub fn register_plain(self) -> ext_php_rs::error::Result<&'static mut ClassEntry> {
        static LATEST: AtomicPtr<ClassEntry> = AtomicPtr::new(ptr::null_mut());
        let mut builder = self.builder.registration(|class, tables| keep(&LATEST, class, tables));
        let mut details = Vec::new();
        for method in self.methods {
            builder = builder.method(method.builder.required_args(method.required), method.flags);
            details.push((method.name, method.unions, method.is_secret));
        }
        builder.register()?;
        // SAFETY: the class was just registered, and module start runs on one thread.
        let class = unsafe { &mut *LATEST.load(Relaxed) };
        class.ce_flags |= self.flags.bits();
        for (name, unions, is_secret) in details {
            complete_method(class, name, &unions, is_secret);
        }
        for (name, Type(base, union), visibility) in self.properties {
            let mut kind =
                ZendType::empty_from_type(base, false, false, false).expect("the type is a scalar");
            kind.type_mask |= union;
            let (flags, unset) = ((visibility | READONLY) as i32, &mut of_type(ffi::IS_UNDEF));
            // SAFETY: the class is still being built, and the name lives as long as it does.
            unsafe {
                zend_declare_typed_property(class, permanent(name), unset, flags, ptr::null_mut(), kind)
            };
        }
        Ok(class)
    }
}

pub fn method_of<'a>(class: &'a mut ClassEntry, name: &str) -> &'a mut ffi::zend_function {
    // SAFETY: a class's function table holds functions, which the class owns.
    let function = unsafe {
        let found = ffi::zend_hash_str_find_ptr_lc(&class.function_table, name.as_ptr().cast(), name.len());
        found.cast::<ffi::zend_function>().as_mut()
    };
    function.expect("the class declares the method")
}

/// Adds what ext-php-rs's builder cannot say.
fn complete_method(class: &mut ClassEntry, name: &str, unions: &[u32], is_secret: bool) {
    // SAFETY: the method is an internal one. Its parameters' types follow its return type's in one table.
    unsafe {
        let function = &mut method_of(class, name).internal_function;
        for (index, union) in unions.iter().enumerate() {
            (*function.arg_info.sub(1).add(index)).type_.type_mask |= union;
            if is_secret && index > 0 {
                let attribute = permanent("SensitiveParameter");
                zend_add_attribute(
                    &mut function.attributes,
                    attribute,
                    0,
                    PERSISTENT_ATTRIBUTE,
                    index as u32,
                    0,
                );
            }
        }
    }
}

fn permanent(text: &str) -> *mut ZendStr {
    ZendStr::new_interned(text, true).into_raw()
}

/// Remembers a class. The engine points into the tables for as long as it runs.
pub(super) fn keep(slot: &AtomicPtr<ClassEntry>, class: &'static mut ClassEntry, tables: ArgInfoTables) {
    Box::leak(tables);
    slot.store(class, Relaxed);
}
