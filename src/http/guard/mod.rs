//! Limits an app that knows nothing of it, from settings and a rules file.
//!
//! There is no caller to throw to, so each mistake is logged once and leaves the site up.

mod memo;
mod rules_file;
mod settings;

use std::cell::{Cell, RefCell};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use self::memo::{Memo, Topic};
use self::rules_file::RulesFile;
pub use self::rules_file::compile;
pub use self::settings::{Options, Settings, without_password};
use super::admission::Admission;
use super::key::instance_prefix;
use super::matcher::Matcher;
use crate::decision::Decision;
use crate::dsn::{Config, OnFailure, Target};
use crate::error::{Error, Result};
use crate::limit;
use crate::limiter::Limiter;
use crate::time::{Clock, MILLISECOND, Micros, SECOND};

const LOOK_EVERY: Micros = 250 * MILLISECOND;

pub struct Guard {
    pub options: Options,
    file: RulesFile,
    /// None while there are no rules.
    matcher: RefCell<Option<Rc<Matcher>>>,
    next_look: Cell<Micros>,
    store: Rc<Limiter>,
    /// Decides while the DSN proves wrong.
    own_memory: Rc<Limiter>,
    next_try_of_store: Cell<Option<Micros>>,
    memo: Memo,
}

/// The server that the workers belong to.
pub struct Server {
    /// Where it was started, which a relative path is read from.
    pub folder: PathBuf,
    pub started: Micros,
    /// Adds what php.ini says of a store.
    pub complete: fn(&mut Config),
}

/// The store of a guard that is given none.
pub fn default_dsn(rules: &Path) -> String {
    format!("shm://{}", name_for(rules))
}

fn name_for(rules: &Path) -> String {
    let mut plain = PathBuf::new();
    for part in rules.components() {
        if part == Component::ParentDir { _ = plain.pop() } else { plain.push(part) }
    }
    format!("guard-{:016x}", limit::hash(plain.as_os_str().as_encoded_bytes()) as u64)
}

impl Guard {
    /// None if a mistake in the settings leaves it unsure who a client is.
    pub fn new(settings: &Settings, server: &Server) -> Option<Self> {
        let path = server.folder.join(settings.rules_path());
        let own = Config::parse(default_dsn(&path).as_bytes(), &[]).expect("it is a plain name");
        let given = store_config(settings.dsn, &own);
        let mut config = given.clone().unwrap_or_else(|_| own.clone());
        (server.complete)(&mut config);

        let memo = Memo::new(&config.shm_dir, name_for(&path), server.started);
        let mut mistakes = Vec::from_iter(given.err().as_ref().map(wrong_dsn));
        let options = Options::parse(settings, &mut mistakes);
        memo.log_once(Topic::Settings, (!mistakes.is_empty()).then(|| mistakes.join(". ")));
        Some(Self {
            options: options?,
            file: RulesFile::new(path),
            matcher: RefCell::default(),
            next_look: Cell::new(Micros::MIN),
            own_memory: Rc::new(Limiter::new(own, Clock::System)),
            store: Rc::new(Limiter::new(config, Clock::System)),
            next_try_of_store: Cell::default(),
            memo,
        })
    }

    /// With the rules in force. `now` is the uptime.
    pub fn matcher(&self, now: Micros) -> Option<Rc<Matcher>> {
        if now >= self.next_look.get() {
            self.next_look.set(now + LOOK_EVERY);
            if let Some(rules) = self.file.changed(&self.memo) {
                self.matcher.replace(Some(Rc::new(Matcher {
                    rules: Rc::new(rules),
                    trusted_proxies: self.options.trusted_proxies.clone(),
                    syntax: self.options.syntax,
                    ipv6_prefix: self.options.ipv6_prefix,
                    exempt: self.options.exempt.clone(),
                    prefix: instance_prefix(b"guard"),
                    max_wait: SECOND,
                })));
            }
        }
        self.matcher.borrow().clone()
    }

    /// As [`Admission::admit`]. Also gives the limiter that decided, to finish with.
    pub fn admit(
        &self,
        admission: &mut Admission,
        now: Micros,
        sleep: impl Fn(Micros) -> Result<()>,
    ) -> Result<(Option<Decision>, Rc<Limiter>)> {
        if self.next_try_of_store.get().is_none_or(|time| now >= time) {
            match admission.admit(&self.store, &sleep) {
                Err(error @ Error::Configuration(_)) => {
                    self.next_try_of_store.set(Some(now + SECOND));
                    self.memo.log_once(Topic::Store, Some(wrong_dsn(&error)));
                }
                decided => {
                    if self.next_try_of_store.take().is_some() {
                        self.memo.log_once(Topic::Store, None);
                    }
                    return Ok((decided?, Rc::clone(&self.store)));
                }
            }
        }
        Ok((admission.admit(&self.own_memory, &sleep)?, Rc::clone(&self.own_memory)))
    }

    pub fn log_undecided(&self, cause: &Error) {
        self.memo.log_once(Topic::Request, Some(format!("the guard let a request pass undecided: {cause}")));
    }
}

fn store_config(dsn: &[u8], default: &Config) -> Result<Config> {
    if dsn.trim_ascii().is_empty() {
        return Ok(default.clone());
    }
    match Config::parse(dsn, &[])? {
        Config { target: Target::Memory, .. } => {
            Err(Error::Configuration("memory:// is not shared between workers".into()))
        }
        config @ Config { on_failure: OnFailure::Throw, .. } => {
            Ok(Config { on_failure: OnFailure::Local, ..config })
        }
        config => Ok(config),
    }
}

fn wrong_dsn(cause: &Error) -> String {
    format!("the guard counts in this host's own memory, because ratelimiter.dsn is wrong: {cause}")
}
