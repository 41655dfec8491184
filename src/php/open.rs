//! `new RateLimiter`: finds the limiter that this process already has for a DSN, or makes it.

use std::cell::RefCell;
use std::rc::Rc;

use ext_php_rs::types::{ZendHashTable, Zval};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::limiter::LimiterObject;
use super::zend::{self, Answer, Arguments, Fault, KeyText, Payload};
use crate::dsn::{Config, Target};
use crate::error::{Error, Result, quoted};
use crate::limiter::Limiter;
use crate::time::{Clock, Micros, from_seconds};

/// The cache starts again when it has this many.
const MAX_CACHED: usize = 256;
/// The start of 2200, which keeps every time and its longest TTL within 53 bits.
const LATEST_CLOCK: f64 = 7_258_118_400.0;

thread_local! {
    static LIMITERS: RefCell<HashMap<Box<[u8]>, Rc<Limiter>>> = RefCell::default();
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
    for (name, value) in options.into_iter().flat_map(zend::entries).filter(|(_, value)| !value.is_null()) {
        let mut digits = itoa::Buffer::new();
        let name = KeyText::of(&name).expect("an array's key is a string or an int").bytes(&mut digits);
        if name == b"clock" {
            clock = Some(Rc::new(value.shallow_clone()));
        } else {
            settings.push(name);
            settings.push_value(name, value)?;
        }
    }
    let known = LIMITERS.with_borrow(|limiters| limiters.get(&settings.0[..]).cloned());
    let limiter = match known.filter(|_| clock.is_none()) {
        Some(limiter) => limiter,
        None => make(&settings, clock.clone())?,
    };
    Ok(LimiterObject { limiter, clock })
}

#[cold]
fn make(settings: &Settings, clock: Option<Rc<Zval>>) -> Result<Rc<Limiter>> {
    let texts = settings.texts();
    let options: Vec<(&[u8], &[u8])> = texts[1..].chunks(2).map(|pair| (pair[0], pair[1])).collect();
    let config = Config::parse(texts[0], &options)?;
    let clock = match clock {
        None => Clock::System,
        Some(_) if config.target != Target::Memory => {
            return Err(Error::Configuration("The option \"clock\" is only for memory://".into()));
        }
        Some(clock) if clock.is_callable() => Clock::Injected(Box::new(move || read_clock(&clock))),
        Some(_) => return Err(Error::Configuration("The option \"clock\" must be a callable".into())),
    };
    let limiter = Rc::new(Limiter::new(config, clock));
    if !limiter.is_private() {
        LIMITERS.with_borrow_mut(|limiters| {
            if limiters.len() >= MAX_CACHED {
                limiters.clear();
            }
            limiters.insert(settings.0[..].into(), limiter.clone());
        });
    }
    Ok(limiter)
}

/// If the callable throws, its exception is the one that the caller sees.
fn read_clock(clock: &Zval) -> Result<Micros> {
    let time = clock.try_call(Vec::new()).ok();
    let seconds = time.and_then(|time| time.double().or_else(|| time.long().map(|whole| whole as f64)));
    let seconds = seconds.filter(|seconds| (0.0..LATEST_CLOCK).contains(seconds));
    seconds
        .map(from_seconds)
        .ok_or_else(|| Error::Value("The clock must return Unix seconds, from 1970 to 2199".into()))
}

/// The DSN and then each option's name and value, each after its length: the key of the cache.
#[derive(Default)]
struct Settings(SmallVec<[u8; 256]>);

impl Settings {
    fn push(&mut self, text: &[u8]) {
        self.0.extend_from_slice(&text.len().to_ne_bytes());
        self.0.extend_from_slice(text);
    }

    fn push_value(&mut self, name: &[u8], value: &Zval) -> Result<()> {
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
