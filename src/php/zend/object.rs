//! PHP objects that carry a Rust value.

use std::alloc::Layout;
use std::cell::UnsafeCell;
use std::convert::Infallible;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::mem::{MaybeUninit, offset_of};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use ext_php_rs::ffi;
use ext_php_rs::types::{ZendHashTable, ZendObject, Zval};
use ext_php_rs::zend::{ClassEntry, ZendObjectHandlers};

use super::value::{kind, of_type};

unsafe extern "C" {
    fn _emalloc_448() -> *mut u8;
}

/// The Rust side of a final class.
pub trait Payload: Sized + 'static {
    fn class() -> &'static Class<Self>;

    /// A PHP value that this one owns, so that the collector can free a cycle through it.
    fn held(&self) -> Option<&Zval> {
        None
    }
}

pub struct Class<T> {
    pub(super) entry: AtomicPtr<ClassEntry>,
    handlers: UnsafeCell<MaybeUninit<ZendObjectHandlers>>,
    payload: PhantomData<fn(T)>,
}

// SAFETY: the handlers are written only at module start, before any other thread runs PHP.
unsafe impl<T> Sync for Class<T> {}

#[repr(C)]
struct Object<T> {
    /// None until a constructor has run.
    payload: Option<T>,
    /// Last, because the declared properties follow it.
    zend: ZendObject,
}

impl<T: Payload> Class<T> {
    pub const fn new() -> Self {
        Self {
            entry: AtomicPtr::new(ptr::null_mut()),
            handlers: UnsafeCell::new(MaybeUninit::uninit()),
            payload: PhantomData,
        }
    }

    #[inline]
    pub fn entry(&self) -> *mut ClassEntry {
        self.entry.load(Relaxed)
    }

    /// A new object. `properties` are the values of all that the class declares, in order.
    #[inline(always)]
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
        let mut value = of_type(ffi::IS_OBJECT_EX);
        // SAFETY: the object has room for N properties. It is whole, with them unset, before `fill` can
        // fail or run PHP, and nothing else refers to it yet.
        unsafe {
            let object = self.allocate(N);
            let properties = (&raw mut (*object).zend.properties_table).cast::<[Zval; N]>();
            properties.write_bytes(0, 1);
            (&raw mut (*object).payload).write(Some(payload));
            value.value.obj = &raw mut (*object).zend;
            properties.write(fill((*object).payload.as_mut().unwrap_unchecked())?);
        }
        Ok(value)
    }

    /// Gives an object that PHP made its payload and its properties. False if it has them already.
    pub fn construct<const N: usize>(&self, this: &Zval, properties: [Zval; N], payload: T) -> bool {
        let Some(object) = object_of::<T>(this) else { return false };
        // SAFETY: nothing refers to a payload that is absent, and such an object's properties are unset.
        unsafe {
            if (*object).payload.is_some() {
                return false;
            }
            (*object).payload = Some(payload);
            (&raw mut (*object).zend.properties_table).cast::<[Zval; N]>().write(properties);
        }
        true
    }

    /// Changes how the class's objects behave. Only for module start.
    pub fn handle(&self, change: impl FnOnce(&mut ZendObjectHandlers)) {
        // SAFETY: `attach` has set the handlers, and no other thread runs PHP yet.
        change(unsafe { (*self.handlers.get()).assume_init_mut() });
    }

    pub(super) fn attach(&self, entry: &mut ClassEntry) {
        entry.__bindgen_anon_2.create_object = Some(create::<T>);
        // SAFETY: the standard handlers never change, and no other thread runs PHP yet.
        unsafe { (*self.handlers.get()).write(ptr::read(&raw const ffi::std_object_handlers)) };
        self.handle(|handlers| {
            handlers.offset = offset_of!(Object<T>, zend) as c_int;
            handlers.free_obj = Some(free::<T>);
            handlers.get_gc = Some(collectable::<T>);
            handlers.clone_obj = None;
            if entry.default_properties_count == 0 {
                handlers.compare = Some(compare_by_identity);
            }
        });
    }

    /// # Safety
    /// The caller sets the payload and the properties.
    #[inline(always)]
    unsafe fn allocate(&self, properties: usize) -> *mut Object<T> {
        const { assert!(align_of::<Object<T>>() <= 8, "PHP's allocator aligns to 8 bytes") };
        // The engine's struct ends in one more value, which is the slot for a magic method's guard.
        let size = size_of::<Object<T>>() + properties * size_of::<Zval>();
        // SAFETY: the allocation is large enough, and PHP stops the script instead of returning null.
        unsafe {
            let object = match size {
                // A decision. Naming its size class saves the allocator working it out, which a debug PHP must.
                385..=448 if const { !ext_php_rs::PHP_DEBUG } => _emalloc_448().cast::<Object<T>>(),
                _ => ext_php_rs::alloc::emalloc(Layout::from_size_align_unchecked(size, 8)).cast(),
            };
            ffi::zend_object_std_init(&raw mut (*object).zend, self.entry());
            (*object).zend.handlers = self.handlers.get().cast();
            object
        }
    }
}

/// The payload of a constructed object of `T`'s class.
#[inline(always)]
pub fn payload_of<T: Payload>(value: &Zval) -> Option<&T> {
    // SAFETY: the value keeps its object alive, and a payload is never replaced.
    unsafe { (*object_of::<T>(value)?).payload.as_ref() }
}

#[inline(always)]
fn object_of<T: Payload>(value: &Zval) -> Option<*mut Object<T>> {
    // SAFETY: the type is checked first, and every object of the class was made by `allocate`.
    unsafe {
        let zend = (kind(value) == ffi::IS_OBJECT).then_some(value.value.obj)?;
        ((*zend).ce == T::class().entry()).then(|| containing(zend))
    }
}

#[inline(always)]
fn containing<T>(zend: *mut ZendObject) -> *mut Object<T> {
    zend.wrapping_byte_sub(offset_of!(Object<T>, zend)).cast()
}

unsafe extern "C" fn create<T: Payload>(entry: *mut ClassEntry) -> *mut ZendObject {
    // SAFETY: the class is final, so `entry` is its own; the payload and properties are set here.
    unsafe {
        let object = T::class().allocate((*entry).default_properties_count as usize);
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
