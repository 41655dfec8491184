//! php.ini's settings, as the running request has them.

use std::ffi::CStr;
use std::ptr;
use std::sync::{Mutex, PoisonError};

use ext_php_rs::ffi;
use ext_php_rs::types::ZendStr;

use super::engine;

/// For a setting that no script can change, whose text therefore lasts for the request.
pub fn system_setting(name: &CStr) -> &'static [u8] {
    // SAFETY: an entry's value is null or a string.
    unsafe { entry(name).and_then(|entry| (*entry).value.as_ref()).map_or(b"", |value| value.as_bytes()) }
}

/// A secret, and the string that PHP holds in its place. Both last for the life of the process.
struct Mask {
    secret: &'static [u8],
    shown: *mut ZendStr,
}

// SAFETY: the string's text never changes, and it is never freed.
unsafe impl Send for Mask {}

/// Gives a system setting's text, and leaves only what `mask` makes of it for `ini_get` and `phpinfo` to show.
pub fn secret_setting(name: &CStr, mask: fn(&[u8]) -> String) -> &'static [u8] {
    let Some(entry) = entry(name) else { return b"" };
    // SAFETY: both are null or strings, and belong to this thread.
    unsafe {
        hide(&mut (*entry).orig_value, mask);
        hide(&mut (*entry).value, mask)
    }
}

/// Masks the copy that `get_cfg_var` gives. For module start, once the setting is registered.
pub fn mask_in_configuration(name: &CStr, mask: fn(&[u8]) -> String) {
    // SAFETY: the entry is null or a value, whose string the setting holds its own reference to.
    unsafe {
        let value = engine::cfg_get_entry(name.as_ptr(), name.count_bytes());
        if let Some(value) = value.as_mut().filter(|value| value.is_string()) {
            hide(&mut value.value.str_, mask);
        }
    }
}

/// The string that is replaced is not released: it is either permanent, or freed with the request.
unsafe fn hide(place: &mut *mut ZendStr, mask: fn(&[u8]) -> String) -> &'static [u8] {
    static MASKS: Mutex<Vec<Mask>> = Mutex::new(Vec::new());
    // SAFETY: the caller gives null or a string.
    let Some(text) = (unsafe { place.as_ref() }).filter(|text| !text.is_empty()) else { return b"" };
    let mut masks = MASKS.lock().unwrap_or_else(PoisonError::into_inner);
    let known = masks.iter().position(|known| ptr::eq(known.shown, text) || known.secret == text.as_bytes());
    let index = known.unwrap_or_else(|| {
        let shown = ZendStr::new(mask(text.as_bytes()), true).into_raw();
        masks.push(Mask { secret: text.as_bytes().to_vec().leak(), shown });
        masks.len() - 1
    });
    *place = masks[index].shown;
    // SAFETY: it is our own string. However often the engine releases it, the count stays far from zero.
    unsafe { (**place).gc.refcount = 1 << 30 };
    masks[index].secret
}

fn entry(name: &CStr) -> Option<*mut ffi::zend_ini_entry> {
    // SAFETY: the calling thread's table holds pointers to its settings.
    unsafe {
        let settings = (*ffi::ext_php_rs_executor_globals()).ini_directives;
        ffi::zend_hash_str_find(settings, name.as_ptr(), name.count_bytes()).as_ref()?.ptr()
    }
}

/// The table of the module's settings, for `phpinfo`.
pub fn display_settings(module: *mut ffi::zend_module_entry) {
    // SAFETY: the engine only compares the module's number.
    unsafe { engine::display_ini_entries(module) };
}
