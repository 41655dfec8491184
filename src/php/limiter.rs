//! What a `RateLimiter` object holds, and its constructor.

use std::cell::RefCell;
use std::ops::Deref;
use std::path::PathBuf;
use std::rc::Rc;

use ext_php_rs::ffi::IS_LONG;
use ext_php_rs::types::Zval;
use ext_php_rs::zend::ExecutorGlobals;

use super::clock::UserClock;
use super::limit;
use super::zend::{self, Answer, Arguments, Class, Fault, KeyText, Payload, Type};
use crate::cache::Cache;
use crate::dsn::{Config, Servers, Target};
use crate::error::{Error, Result, quoted};
use crate::limiter::Limiter;
use crate::time::Clock;

pub const KEY: Type = Type::STRING.or(IS_LONG);

/// A DSN, and each option's name and value.
type Settings = (Vec<u8>, Vec<(Vec<u8>, Vec<u8>)>);

thread_local! {
    static LIMITERS: RefCell<Cache<Settings, Rc<Limiter>>> = RefCell::default();
}

pub struct LimiterObject {
    pub limiter: Rc<Limiter>,
    /// The `clock` option, which the limiter calls.
    pub clock: Option<Rc<UserClock>>,
    pub recent: limit::Recent,
}

impl LimiterObject {
    /// The `RateLimiter` that an internal method takes first.
    pub fn argument(given: Arguments<'_>) -> Answer<&Self> {
        given.object(0, c"RateLimiter")
    }

    /// The limiter that a decision or a permit holds.
    pub fn held_as(value: &Zval) -> Answer<&Self> {
        zend::payload_of(value).ok_or_else(|| Fault::error("The limiter is gone"))
    }
}

impl Deref for LimiterObject {
    type Target = Limiter;

    fn deref(&self) -> &Limiter {
        &self.limiter
    }
}

impl Payload for LimiterObject {
    fn class() -> &'static Class<Self> {
        static CLASS: Class<LimiterObject> = Class::new();
        &CLASS
    }

    fn held(&self) -> Option<&Zval> {
        self.clock.as_ref().map(|clock| &clock.callable)
    }
}

/// Finds the limiter that this process already has for the settings, or makes it.
pub fn construct(given: Arguments) -> Answer {
    let (dsn, mut options, mut clock) = (given.text(0)?.to_vec(), Vec::new(), None);
    for (name, value) in given.array_or_none(1)?.into_iter().flat_map(zend::entries) {
        let name = KeyText::of_array_key(&name).to_vec();
        // `getenv` gives false for a variable that is not set. Empty text is unset too, but for a prefix.
        match (&name[..], value.is_null() || value.is_false()) {
            (b"clock" | b"prefix", true) => {}
            (b"clock", false) => clock = Some(Rc::new(UserClock::new(value)?)),
            (b"deny_cache" | b"lease" | b"tls_verify", true) if value.is_false() => {
                options.push((name, b"0".into()))
            }
            (b"tls_verify", false) if value.is_true() => options.push((name, b"1".into())),
            (_, true) => options.push((name, Vec::new())),
            (_, false) => options.push((name.clone(), option_text(&name, value)?)),
        }
    }
    super::open_basedir::check(&dsn, &options)?;
    let settings = (dsn, options);
    let known = LIMITERS.with_borrow(|limiters| limiters.get(&settings)).filter(|_| clock.is_none());
    let limiter = known.map_or_else(|| make(settings, clock.clone()), Ok)?;
    let object = LimiterObject { limiter, clock, recent: Default::default() };
    let is_new = LimiterObject::class().construct(given.this_value(), [], object);
    if is_new { Ok(Zval::new()) } else { Err(Fault::error("A RateLimiter cannot be constructed twice")) }
}

fn option_text(name: &[u8], value: &Zval) -> Result<Vec<u8>> {
    let text = KeyText::of(value).map(KeyText::to_vec).or_else(|| Some(value.double()?.to_string().into()));
    text.ok_or_else(|| Error::Configuration(format!("The option {} must be text or a number", quoted(name))))
}

pub fn add_php_authorities(config: &mut Config) {
    if let Target::Redis(Servers { tls: Some(tls), .. }) = &mut config.target {
        tls.php_authorities = php_authorities();
    }
}

fn php_authorities() -> Vec<PathBuf> {
    let mut ini = ExecutorGlobals::get().ini_values();
    let paths = ["openssl.cafile", "openssl.capath"].map(|setting| ini.remove(setting).flatten());
    paths.iter().flatten().flat_map(std::env::split_paths).collect()
}

fn make(settings: Settings, clock: Option<Rc<UserClock>>) -> Result<Rc<Limiter>> {
    let options: Vec<(&[u8], &[u8])> = settings.1.iter().map(|(name, text)| (&name[..], &text[..])).collect();
    let mut config = Config::parse(&settings.0, &options)?;
    add_php_authorities(&mut config);
    let clock = match clock {
        None => Clock::System,
        Some(_) if config.target != Target::Memory => {
            return Err(Error::Configuration("The option \"clock\" is only for memory://".into()));
        }
        Some(clock) => Clock::Injected(Rc::new(move || clock.now())),
    };
    let limiter = Rc::new(Limiter::new(config, clock));
    if !limiter.is_private() {
        LIMITERS.with_borrow_mut(|limiters| limiters.insert(settings, &limiter));
    }
    Ok(limiter)
}
