//! Declares final classes, with the types that Reflection shows.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use ext_php_rs::args::Arg;
use ext_php_rs::builders::{ClassBuilder, FunctionBuilder};
use ext_php_rs::ffi;
use ext_php_rs::flags::{ClassFlags, MethodFlags};
use ext_php_rs::types::{ZendHashTable, Zval};
use ext_php_rs::zend::{ClassEntry, ExecuteData, ZendType};

use super::engine::{self, ZEND_ACC_READONLY, ZEND_ATTRIBUTE_PERSISTENT};
use super::object::Payload;
use super::value::{Type, permanent};

pub type Registered = ext_php_rs::error::Result<()>;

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
    name: &'static str,
    builder: ClassBuilder,
    flags: ClassFlags,
    methods: Vec<Method>,
}

impl Declaration {
    pub fn new(name: &'static str, methods: impl Into<Vec<Method>>) -> Self {
        let flags = ClassFlags::Final | ClassFlags::NoDynamicProperties | ClassFlags::NotSerializable;
        Self { name, builder: ClassBuilder::new(name), flags, methods: methods.into() }
    }

    pub fn json_serializable(self) -> Self {
        Self {
            builder: self.builder.implements((|| built_in("JsonSerializable"), "JsonSerializable")),
            ..self
        }
    }

    pub fn serializable(self) -> Self {
        Self { flags: self.flags - ClassFlags::NotSerializable, ..self }
    }

    /// Registers a class whose objects carry a `T`.
    pub fn register<T: Payload>(self) -> Registered {
        let class = self.register_and_find()?;
        for &(name, Type(base, union), visibility) in T::PROPERTIES {
            let mut kind =
                ZendType::empty_from_type(base, false, false, false).expect("the type is a scalar");
            kind.type_mask |= union;
            let (flags, mut unset) = (visibility | ZEND_ACC_READONLY, Zval::new());
            unset.u1.type_info = ffi::IS_UNDEF;
            // SAFETY: the class is still being built, and the name lives as long as it does.
            unsafe {
                engine::zend_declare_typed_property(
                    class,
                    permanent(name),
                    &mut unset,
                    flags,
                    ptr::null_mut(),
                    kind,
                )
            };
        }
        // SAFETY: the class is new and final, and its properties were just declared.
        unsafe { T::class().attach(&mut *class) };
        Ok(())
    }

    /// Registers a class whose public methods `T`'s objects have too, though `T`'s class does not declare them.
    pub fn register_as_lender_to<T: Payload>(self) -> Registered {
        let public = self.methods.iter().filter(|method| method.flags.contains(MethodFlags::Public));
        let names: Vec<&str> = public.map(|method| method.name).collect();
        let (lender, borrower) = (self.register_and_find()?, T::class().entry());
        assert!(!borrower.is_null(), "the borrower is registered first");
        for name in names {
            // SAFETY: the class is still being built. Errors and traces will name the class that the caller used.
            unsafe { (*find::<ffi::zend_function>(&(*lender).function_table, name)).common.scope = borrower };
        }
        T::class().lender.store(lender, Relaxed);
        Ok(())
    }

    /// Registers a class that has no objects.
    pub fn register_plain(self) -> Registered {
        let (mut builder, mut details) = (self.builder.flags(self.flags), Vec::new());
        for method in self.methods {
            builder = builder.method(method.builder.required_args(method.required), method.flags);
            details.push((method.name, method.unions, method.is_secret));
        }
        register(builder)?;
        // What ext-php-rs's builder cannot say.
        for (name, unions, is_secret) in details {
            // SAFETY: the class is still being built. A method's parameters follow its return type in one table.
            unsafe {
                let method: &mut ffi::zend_internal_function =
                    &mut *find(&built_in(self.name).function_table, name);
                for (position, union) in (0..).zip(unions) {
                    (*method.arg_info.sub(1).add(position as usize)).type_.type_mask |= union;
                    if is_secret && position > 0 {
                        let (attribute, flags) = (permanent("SensitiveParameter"), ZEND_ATTRIBUTE_PERSISTENT);
                        engine::zend_add_attribute(&mut method.attributes, attribute, 0, flags, position, 0);
                    }
                }
            }
        }
        Ok(())
    }

    fn register_and_find(self) -> ext_php_rs::error::Result<*mut ClassEntry> {
        let name = self.name;
        self.register_plain().map(|()| find_class(name))
    }
}

pub(super) fn register(class: ClassBuilder) -> Registered {
    // The engine points into the tables for as long as it runs.
    class.registration(|_, tables| _ = Box::leak(tables)).register()
}

/// A class of PHP's or of an extension's. Unlike `ClassEntry::try_find`, this works at module start.
pub(super) fn built_in(name: &str) -> &'static ClassEntry {
    // SAFETY: such a class lives as long as the engine.
    unsafe { &*find_class(name) }
}

fn find_class(name: &str) -> *mut ClassEntry {
    // SAFETY: the table of classes exists before any module starts.
    unsafe { find((*ffi::ext_php_rs_compiler_globals()).class_table, name) }
}

/// # Safety
/// The table is a live one of classes or of functions.
unsafe fn find<T>(table: *const ZendHashTable, name: &str) -> *mut T {
    // SAFETY: the caller's promise.
    let found = unsafe { ffi::zend_hash_str_find_ptr_lc(table, name.as_ptr().cast(), name.len()) };
    assert!(!found.is_null(), "{name} is not declared");
    found.cast()
}
