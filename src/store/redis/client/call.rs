//! What the client is asked to run.

use std::ptr;

use once_cell::sync::OnceCell;

/// The answer to a call that did not run, because an endpoint that is not a Cluster checks slots.
pub const CROSS_SLOT: &[u8] = b"CROSSSLOT";
/// How a script asks for the time, before it writes. If that gives none, it must raise `NOTIME`.
const TIME: &str = "redis.pcall('TIME')";
/// Makes a key that does not exist, in the slot and under the ACL pattern of one that may.
const SPARE_KEY_SUFFIX: &[u8] = b"\0spare";

pub struct Script {
    pub(super) source: String,
    pub(super) hash: String,
    without_time: OnceCell<Box<Script>>,
}

impl Script {
    pub fn new(source: impl Into<String>) -> Self {
        let source = source.into();
        Self {
            hash: redis::Script::new(&source).get_hash().to_owned(),
            source,
            without_time: OnceCell::new(),
        }
    }

    /// The same for a server that refuses `TIME` in scripts. It takes one more key and argument: see `clock.lua`.
    pub(super) fn without_time(&self) -> Option<&Self> {
        let make = || {
            let (clock, _) =
                include_str!("clock.lua").rsplit_once("return ").expect("a module gives something");
            Box::new(Self::new(format!("{clock}{}", self.source.replace(TIME, "find_time()"))))
        };
        (self.without_time.get().is_some() || self.source.contains(TIME))
            .then(|| &**self.without_time.get_or_init(make))
    }
}

/// One run of a script that answers with a string.
pub struct Call<'a> {
    pub script: &'a Script,
    /// `Client::slot` of every key.
    pub slot: u16,
    pub keys: &'a [&'a [u8]],
    pub arguments: &'a [&'a [u8]],
}

impl Call<'_> {
    pub(super) fn spare_key(&self) -> Vec<u8> {
        [self.keys.first().copied().unwrap_or_default(), SPARE_KEY_SUFFIX].concat()
    }
}

/// Chooses the calls of one pipeline that carry their script's source in place of its hash.
#[derive(Default)]
pub struct Sources {
    /// Some calls share a slot. One that had to be sent again with its source would run after the others.
    is_ordered: bool,
    /// A redirected call loads no script. A slot whose calls then ran only in part would lose its order, so
    /// with several scripts each slot loads its own.
    is_per_slot: bool,
    sent: Vec<(*const Script, u16)>,
}

impl Sources {
    pub fn keep_order_of(&mut self, mut calls: Vec<&Call>) {
        calls.sort_unstable_by_key(|call| call.slot);
        self.is_ordered = calls.windows(2).any(|pair| pair[0].slot == pair[1].slot);
        self.is_per_slot = self.is_ordered && calls.iter().any(|call| !ptr::eq(call.script, calls[0].script));
    }

    /// Ask once for each call, in the order of sending.
    pub fn include(&mut self, call: &Call, server_lacks_it: bool) -> bool {
        let source = (ptr::from_ref(call.script), if self.is_per_slot { call.slot } else { 0 });
        let include = (self.is_ordered || server_lacks_it) && !self.sent.contains(&source);
        if include {
            self.sent.push(source);
        }
        include
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each call, given as its script and slot, whether it carries the source.
    fn included<const N: usize>(calls: [(usize, u16); N], server_lacks_it: bool) -> [bool; N] {
        let scripts = [Script::new("return 'a'"), Script::new(String::from("return 'b'"))];
        let calls =
            calls.map(|(script, slot)| Call { script: &scripts[script], slot, keys: &[], arguments: &[] });
        let mut sources = Sources::default();
        sources.keep_order_of(calls.iter().collect());
        calls.each_ref().map(|call| sources.include(call, server_lacks_it))
    }

    #[test]
    fn calls_in_no_order_carry_each_source_once_and_only_when_it_is_missing() {
        assert_eq!(included([(0, 1), (1, 2), (0, 3)], false), [false; 3]);
        assert_eq!(included([(0, 1), (1, 2), (0, 3)], true), [true, true, false]);
    }

    #[test]
    fn calls_on_one_slot_never_wait_for_a_source() {
        assert_eq!(included([(0, 1), (0, 2), (0, 2)], false), [true, false, false]);
        assert_eq!(included([(0, 0), (1, 0), (0, 0), (1, 0)], false), [true, true, false, false]);
        assert_eq!(included([(0, 1), (0, 2), (1, 2)], false), [true; 3], "slot 1 may have moved");
    }
}
