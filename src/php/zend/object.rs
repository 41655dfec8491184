//! PHP objects that carry a Rust value.

use std::alloc::Layout;
use std::convert::Infallible;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, offset_of};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use ext_php_rs::ffi::{self, zend_function};
use ext_php_rs::types::{ZendHashTable, ZendObject, ZendStr, Zval};
use ext_php_rs::zend::{ClassEntry, ZendObjectHandlers};

use super::engine;
use super::value::{Type, kind};

/// A read-only property's name, its scalar type, and its visibility as one of the engine's `ZEND_ACC_` flags.
pub type Property = (&'static str, Type, u32);

/// The Rust side of a final class.
pub trait Payload: Sized + 'static {
    /// An object is made with a value for each, in this order. Any other number does not compile.
    const PROPERTIES: &[Property] = &[];
    /// Whether `clone` gives the same object. Otherwise it is an error.
    const IS_ITS_OWN_CLONE: bool = false;

    fn class() -> &'static Class<Self>;

    /// A PHP value that this one owns, so that the collector can free a cycle through it.
    fn held(&self) -> Option<&Zval> {
        None
    }
}

/// Filled at module start, and again if a server restarts PHP in the same process.
pub struct Class<T> {
    entry: AtomicPtr<ClassEntry>,
    handlers: AtomicPtr<ZendObjectHandlers>,
    /// A class whose methods this one's objects have too.
    pub(super) lender: AtomicPtr<ClassEntry>,
    payload: PhantomData<fn(T)>,
}

#[repr(C)]
struct Object<T> {
    /// None until a constructor has run.
    payload: Option<T>,
    /// Last, because the declared properties follow it.
    zend: ZendObject,
}

impl<T: Payload> Class<T> {
    pub const OBJECT_BYTES: usize = size_of::<Object<T>>() + T::PROPERTIES.len() * size_of::<Zval>();

    pub const fn new() -> Self {
        const fn unset<P>() -> AtomicPtr<P> {
            AtomicPtr::new(ptr::null_mut())
        }
        Self { entry: unset(), handlers: unset(), lender: unset(), payload: PhantomData }
    }

    pub fn entry(&self) -> *mut ClassEntry {
        self.entry.load(Relaxed)
    }

    pub fn object<const N: usize>(&self, properties: [Zval; N], payload: T) -> Zval {
        let Ok(object) = self.build(payload, |_| Ok::<_, Infallible>(properties));
        object
    }

    /// A new object whose payload `fill` completes in place, giving the properties.
    #[inline(always)]
    pub fn build<const N: usize, E>(
        &self,
        payload: T,
        fill: impl FnOnce(&mut T) -> Result<[Zval; N], E>,
    ) -> Result<Zval, E> {
        // With nothing to drop if `allocate` panics, the payload is made in place and not copied.
        let payload = ManuallyDrop::new(payload);
        let (object, mut value) = (self.allocate(), Zval::new());
        // SAFETY: the object is whole, with its properties unset, before `fill` can fail or run PHP, and
        // nothing else refers to it yet.
        unsafe {
            properties_of::<T, N>(object).write_bytes(0, 1);
            (&raw mut (*object).payload).write(Some(ManuallyDrop::into_inner(payload)));
            (value.u1.type_info, value.value.obj) = (ffi::IS_OBJECT_EX, &raw mut (*object).zend);
            properties_of(object).write(fill((*object).payload.as_mut().unwrap_unchecked())?);
        }
        Ok(value)
    }

    /// Gives an object that PHP made its payload and its properties. False if it has them already.
    pub fn construct<const N: usize>(&self, this: &Zval, properties: [Zval; N], payload: T) -> bool {
        let Some(object) = object_of::<T>(this).filter(|_| payload_of::<T>(this).is_none()) else {
            return false;
        };
        // SAFETY: nothing refers to a payload that is absent, and such an object's properties are unset.
        unsafe {
            (*object).payload = Some(payload);
            properties_of(object).write(properties);
        }
        true
    }

    /// # Safety
    /// The class is final, has no objects yet, and declares `T`'s properties and no others.
    pub(super) unsafe fn attach(&self, entry: &mut ClassEntry) {
        entry.__bindgen_anon_2.create_object = Some(create::<T>);
        // SAFETY: the standard handlers never change.
        let mut handlers = Box::new(unsafe { ffi::std_object_handlers });
        handlers.offset = offset_of!(Object<T>, zend) as c_int;
        handlers.free_obj = Some(free::<T>);
        handlers.get_gc = Some(collectable::<T>);
        handlers.get_method = Some(find_method::<T>);
        handlers.clone_obj = T::IS_ITS_OWN_CLONE.then_some(same_object);
        if T::PROPERTIES.is_empty() {
            handlers.compare = Some(compare_by_identity);
        }
        self.entry.store(entry, Relaxed);
        self.handlers.store(Box::into_raw(handlers), Relaxed);
    }

    /// An object whose payload and properties must be set before PHP runs again.
    #[inline(always)]
    fn allocate(&self) -> *mut Object<T> {
        const { assert!(align_of::<Object<T>>() <= 8, "PHP's allocator aligns to 8 bytes") };
        let handlers = self.handlers.load(Relaxed);
        assert!(!handlers.is_null(), "the class is not registered");
        // SAFETY: PHP stops the script instead of returning null, and the entry was set with the handlers.
        unsafe {
            let object: *mut Object<T> = match Self::OBJECT_BYTES {
                // A decision. Naming its size class saves 3% of a `consume`. A debug PHP has no such function.
                385..=448 if const { !ext_php_rs::PHP_DEBUG } => engine::_emalloc_448().cast(),
                size => ext_php_rs::alloc::emalloc(Layout::from_size_align_unchecked(size, 8)).cast(),
            };
            ffi::zend_object_std_init(&raw mut (*object).zend, self.entry());
            (*object).zend.handlers = handlers;
            object
        }
    }
}

/// The payload of a constructed object of `T`'s class.
pub fn payload_of<T: Payload>(value: &Zval) -> Option<&T> {
    // SAFETY: the value keeps its object alive, and a payload is never replaced.
    unsafe { (*object_of::<T>(value)?).payload.as_ref() }
}

fn object_of<T: Payload>(value: &Zval) -> Option<*mut Object<T>> {
    // SAFETY: the type is checked first, and every object with these handlers was made by `allocate`.
    unsafe {
        let zend = value.is_object().then_some(value.value.obj)?;
        ptr::eq((*zend).handlers, T::class().handlers.load(Relaxed)).then(|| containing(zend))
    }
}

fn containing<T>(zend: *mut ZendObject) -> *mut Object<T> {
    zend.wrapping_byte_sub(offset_of!(Object<T>, zend)).cast()
}

fn properties_of<T: Payload, const N: usize>(object: *mut Object<T>) -> *mut [Zval; N] {
    const { assert!(N == T::PROPERTIES.len(), "an object needs one value for each declared property") };
    object.wrapping_byte_add(offset_of!(Object<T>, zend.properties_table)).cast()
}

unsafe extern "C" fn create<T: Payload>(entry: *mut ClassEntry) -> *mut ZendObject {
    let object = T::class().allocate();
    // SAFETY: the class is final, so `entry` is its own.
    unsafe {
        (&raw mut (*object).payload).write(None);
        ffi::object_properties_init(&raw mut (*object).zend, entry);
        &raw mut (*object).zend
    }
}

unsafe extern "C" fn free<T: Payload>(zend: *mut ZendObject) {
    // SAFETY: the engine calls this once, with an object of the class that nothing uses any more.
    unsafe {
        (*containing::<T>(zend)).payload = None;
        ffi::zend_object_std_dtor(zend);
    }
}

unsafe extern "C" fn same_object(zend: *mut ZendObject) -> *mut ZendObject {
    // SAFETY: the engine passes a live object, and owns the reference that it gets back.
    unsafe { (*zend).gc.refcount += 1 };
    zend
}

/// With no properties to compare, PHP would find any two objects equal.
unsafe extern "C" fn compare_by_identity(left: *mut Zval, right: *mut Zval) -> c_int {
    // SAFETY: the engine passes two values, and has already seen that they are not the same object.
    unsafe { if kind(&*left) == kind(&*right) { 1 } else { ffi::zend_std_compare_objects(left, right) } }
}

/// Declared properties are left out: they hold only scalars and strings.
unsafe extern "C" fn collectable<T: Payload>(
    zend: *mut ZendObject,
    values: *mut *mut Zval,
    count: *mut c_int,
) -> *mut ZendHashTable {
    // SAFETY: the engine passes an object of the class and two places for the answer.
    unsafe {
        let held = (*containing::<T>(zend)).payload.as_ref().and_then(T::held);
        *values = held.map_or(ptr::null_mut(), |held| ptr::from_ref(held).cast_mut());
        *count = held.is_some().into();
    }
    ptr::null_mut()
}

unsafe extern "C" fn find_method<T: Payload>(
    object: *mut *mut ZendObject,
    name: *mut ZendStr,
    key: *const Zval,
) -> *mut zend_function {
    // SAFETY: these are the engine's own arguments, and a lender lives as long as the class.
    unsafe {
        let own = ffi::std_object_handlers.get_method.unwrap_unchecked()(object, name, key);
        let Some(lender) = T::class().lender.load(Relaxed).as_ref().filter(|_| own.is_null()) else {
            return own;
        };
        ffi::zend_hash_str_find_ptr_lc(&lender.function_table, (*name).val.as_ptr(), (*name).len).cast()
    }
}
