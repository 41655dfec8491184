//! Makes a script for each kind of call by joining whole Lua files: only the algorithms that the call uses,
//! the files that its driver needs, and the driver. Redis runs a script from the top on every call, so one
//! that defines less is quicker.
//!
//! Each file is a Lua module. Its line `local a, b = ...` names the functions that it takes from the files
//! before it, and its last line returns those that it gives. The linter checks each file alone, so none can
//! use anything else of another's.

use once_cell::sync::{Lazy, OnceCell};

use super::client::Script;
use crate::algorithm::Algorithm;

const DIVMOD: &str = include_str!("../../algorithm/divmod.lua");
const REQUEST: &str = include_str!("lua/request.lua");
const COUNTER: &str = include_str!("lua/counter.lua");
const BLOCK: &str = include_str!("lua/block.lua");
const ADJUST: &str = include_str!("lua/adjust.lua");
const MERGE: &str = include_str!("../../algorithm/sliding_merge.lua");
const NO_PENALTIES: &str = "local on_charge = nil\nreturn on_charge";

pub static CONSUME: Driver = Driver::new(&[], include_str!("lua/consume.lua"));
pub static CONSUME_EACH: Driver = Driver::new(&[], include_str!("lua/consume_each.lua"));
pub static CONSUME_ALL: Driver = Driver::new(&[NO_PENALTIES], include_str!("lua/consume_all.lua"));
pub static CONSUME_WITH_PENALTIES: Driver = Driver::new(&[BLOCK], include_str!("lua/consume_all.lua"));
pub static CHANGE: Driver = Driver::new(&[ADJUST, BLOCK], include_str!("lua/change.lua"));
pub static LEASE: Driver = Driver::new(&[], include_str!("lua/lease.lua"));
pub static PAY: Driver = Driver::new(&[ADJUST, MERGE], include_str!("lua/pay.lua"));
pub static LINE: Lazy<Script> = Lazy::new(|| Script::new(code(include_str!("lua/line.lua"))));
pub static LOG: Lazy<Script> = Lazy::new(|| Script::new(code(include_str!("lua/log.lua"))));
pub static PERMITS: Lazy<Script> = Lazy::new(|| Script::new(code(include_str!("lua/permits.lua"))));

/// A kind of call on counters.
pub struct Driver {
    /// The modules that it needs besides [`REQUEST`] and [`COUNTER`].
    modules: &'static [&'static str],
    source: &'static str,
    /// By their set of algorithms.
    scripts: [OnceCell<Box<Script>>; 1 << Algorithm::ALL.len()],
}

impl Driver {
    const fn new(modules: &'static [&'static str], source: &'static str) -> Self {
        Self { modules, source, scripts: [const { OnceCell::new() }; _] }
    }

    pub fn script(&self, algorithms: impl Iterator<Item = Algorithm>) -> &Script {
        let set = algorithms.fold(0, |set, algorithm| set | 1 << algorithm as usize);
        let used = Algorithm::ALL.iter().filter(|&&algorithm| set >> algorithm as usize & 1 == 1);
        self.scripts[set].get_or_init(|| Box::new(Script::new(self.join(used.copied().collect()))))
    }

    fn join(&self, algorithms: Vec<Algorithm>) -> String {
        let mut modules: Vec<&str> = algorithms.iter().map(|algorithm| algorithm.lua()).collect();
        modules.dedup();
        if modules.iter().any(|module| module.contains("local divmod = ...")) {
            modules.insert(0, DIVMOD);
        }
        let definitions =
            |modules: &[&str]| modules.iter().map(|module| code(split(module).0)).collect::<String>();
        let by_letter = algorithms
            .iter()
            .map(|algorithm| format!("{} = {},", algorithm.letter(), split(algorithm.lua()).1));
        let table = format!("local algorithms = {{ {} }}\n", by_letter.collect::<String>());
        definitions(&modules)
            + &table
            + &definitions(&[REQUEST, COUNTER])
            + &definitions(self.modules)
            + &code(self.source)
    }
}

/// A module's definitions, and the names that it gives.
fn split(module: &str) -> (&str, &str) {
    module.trim_end().rsplit_once("\nreturn ").expect("a module ends with what it gives")
}

/// Leaves out comments, indentation and the line of what is taken, since that is already in scope.
fn code(source: &str) -> String {
    let lines = source.lines().map(str::trim).filter(|line| !line.ends_with(" = ..."));
    lines.filter(|line| !line.is_empty() && !line.starts_with("--")).flat_map(|line| [line, "\n"]).collect()
}
