//! The guard's entries in php.ini.

use std::ffi::CStr;

use ext_php_rs::flags::IniEntryPermission;
use ext_php_rs::zend::{IniEntryDef, IniEntryDefs};

use crate::http::guard::{Settings, without_password};
use crate::php::zend::{self, system_setting};

const RULES: &CStr = c"ratelimiter.rules";
const DSN: &CStr = c"ratelimiter.dsn";
const TRUSTED_PROXIES: &CStr = c"ratelimiter.trusted_proxies";
const FORWARDED_HEADER: &CStr = c"ratelimiter.forwarded_header";
const IPV6_PREFIX: &CStr = c"ratelimiter.ipv6_prefix";
const EXEMPT: &CStr = c"ratelimiter.exempt";
const HEADERS: &CStr = c"ratelimiter.headers";
const REFUSAL_HEADERS: &CStr = c"ratelimiter.refusal_headers";

const fn entry(name: &'static CStr, default: &'static CStr) -> IniEntryDef {
    IniEntryDef::new(name, default, IniEntryPermission::System)
}

static ENTRIES: IniEntryDefs<9> = IniEntryDefs::new([
    entry(RULES, c""),
    entry(DSN, c""),
    entry(TRUSTED_PROXIES, c""),
    entry(FORWARDED_HEADER, c"X-Forwarded-For"),
    entry(IPV6_PREFIX, c"64"),
    entry(EXEMPT, c""),
    entry(HEADERS, c"ratelimit"),
    entry(REFUSAL_HEADERS, c""),
    IniEntryDef::end(),
]);

pub fn register(module: i32) {
    IniEntryDef::register(ENTRIES.as_slice(), module);
    zend::mask_in_configuration(DSN, without_password);
}

/// Once this has been called, a script finds no password in the setting.
pub fn dsn() -> &'static [u8] {
    zend::secret_setting(DSN, without_password)
}

/// Apache passes `off` on as it is written, and `php_admin_flag` makes it 0.
pub fn has_rules() -> bool {
    let rules = system_setting(RULES);
    !(rules.is_empty() || rules == b"0" || rules.eq_ignore_ascii_case(b"off"))
}

pub fn settings() -> Settings<'static> {
    Settings {
        rules: system_setting(RULES),
        dsn: dsn(),
        trusted_proxies: system_setting(TRUSTED_PROXIES),
        forwarded_header: system_setting(FORWARDED_HEADER),
        ipv6_prefix: system_setting(IPV6_PREFIX),
        exempt: system_setting(EXEMPT),
        headers: system_setting(HEADERS),
        refusal_headers: system_setting(REFUSAL_HEADERS),
    }
}
