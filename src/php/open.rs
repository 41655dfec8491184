//! `new RateLimiter`: finds the limiter that this process already has for a DSN, or makes it.

use std::cell::RefCell;
use std::rc::Rc;

use ext_php_rs::types::{ZendHashTable, Zval};
use smallvec::SmallVec;

use super::clock::UserClock;
use super::limiter::LimiterObject;
use super::zend::{self, Answer, Arguments, Fault, KeyText, Payload};
use crate::cache::Cache;
use crate::dsn::{Config, Target};
use crate::error::{Error, Result, quoted};
use crate::limiter::Limiter;
use crate::time::Clock;

thread_local! {
    static LIMITERS: RefCell<Cache<Box<[u8]>, Rc<Limiter>>> = RefCell::default();
}

pub fn construct(given: Arguments) -> Answer {
    let object = open(given.text(0)?, given.array_or_none(1)?)?;
    let is_new = LimiterObject::class().construct(given.this_value(), [], object);
    if is_new { Ok(Zval::new()) } else { Err(Fault::error("A RateLimiter cannot be constructed twice")) }
}

fn open(dsn: &[u8], options: Option<&ZendHashTable>) -> Result<LimiterObject> {
    let mut settings = Settings::default();
    settings.push(dsn);
    let mut clock = None;
    for (name, value) in options.into_iter().flat_map(zend::entries) {
        let mut digits = itoa::Buffer::new();
        let name = KeyText::of_array_key(&name).bytes(&mut digits);
        // `getenv` gives false for a variable that is not set. Empty text is unset too, but for a prefix.
        match (name, value.is_null() || value.is_false()) {
            (b"clock" | b"prefix", true) => {}
            (b"clock", false) => clock = Some(Rc::new(UserClock::new(value)?)),
            (b"deny_cache" | b"lease", true) if value.is_false() => {
                settings.push_option(name, &zend::integer(0))?
            }
            (_, true) => settings.push_option(name, &zend::string(""))?,
            (_, false) => settings.push_option(name, value)?,
        }
    }
    let known = LIMITERS.with_borrow(|limiters| limiters.get(&settings.0[..]));
    let limiter = match known.filter(|_| clock.is_none()) {
        Some(limiter) => limiter,
        None => make(&settings, clock.clone())?,
    };
    Ok(LimiterObject { limiter, clock, recent: Default::default() })
}

#[cold]
fn make(settings: &Settings, clock: Option<Rc<UserClock>>) -> Result<Rc<Limiter>> {
    let texts = settings.texts();
    let options: Vec<(&[u8], &[u8])> = texts[1..].chunks(2).map(|pair| (pair[0], pair[1])).collect();
    let config = Config::parse(texts[0], &options)?;
    let clock = match clock {
        None => Clock::System,
        Some(_) if config.target != Target::Memory => {
            return Err(Error::Configuration("The option \"clock\" is only for memory://".into()));
        }
        Some(clock) => Clock::Injected(Rc::new(move || clock.now())),
    };
    let limiter = Rc::new(Limiter::new(config, clock));
    if !limiter.is_private() {
        LIMITERS.with_borrow_mut(|limiters| limiters.insert(settings.0[..].into(), &limiter));
    }
    Ok(limiter)
}

/// The DSN and then each option's name and value, each after its length: the key of the cache.
#[derive(Default)]
struct Settings(SmallVec<[u8; 256]>);

impl Settings {
    fn push(&mut self, text: &[u8]) {
        self.0.extend_from_slice(&text.len().to_ne_bytes());
        self.0.extend_from_slice(text);
    }

    fn push_option(&mut self, name: &[u8], value: &Zval) -> Result<()> {
        self.push(name);
        match (KeyText::of(value), value.double()) {
            (Some(text), _) => self.push(text.bytes(&mut itoa::Buffer::new())),
            (_, Some(number)) => self.push(number.to_string().as_bytes()),
            _ => {
                return Err(Error::Configuration(format!(
                    "The option {} must be text or a number",
                    quoted(name)
                )));
            }
        }
        Ok(())
    }

    fn texts(&self) -> Vec<&[u8]> {
        let mut rest = &self.0[..];
        let next = || {
            let (length, after) = rest.split_first_chunk()?;
            let text;
            (text, rest) = after.split_at(usize::from_ne_bytes(*length));
            Some(text)
        };
        std::iter::from_fn(next).collect()
    }
}
