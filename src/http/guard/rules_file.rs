//! Follows a rules file, and stays with the last good rules while it is broken or missing.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};

use super::memo::{Memo, Topic};
use crate::error::{Error, Result, quoted};
use crate::http::rule::RuleSet;
use crate::http::value::Value;

const MAX_BYTES: u64 = 16 << 20;

pub struct RulesFile {
    path: PathBuf,
    in_force: RefCell<Option<Vec<u8>>>,
    /// The last text that was refused, and why.
    refused: RefCell<Option<(Vec<u8>, Error)>>,
}

/// Rules that need nothing from the app.
pub fn compile(json: &[u8]) -> Result<RuleSet> {
    if json.trim_ascii_start().starts_with(b"<?php") {
        return Err(Error::Value("the guard runs no PHP, so its rules must be JSON".into()));
    }
    let rules = RuleSet::compile(&Value::from_json(json)?, |_| false)?;
    let all = rules.all();
    if let Some(rule) = rules.get(&all).find(|rule| rule.is_by_plan()) {
        let cause = "the guard runs before the app, so it knows no plans";
        return Err(Error::Value(format!("rule {}: {cause}", quoted(&rule.id))));
    }
    Ok(rules)
}

impl RulesFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, in_force: RefCell::default(), refused: RefCell::default() }
    }

    /// The rules to put in force, unless they already are.
    pub fn changed(&self, memo: &Memo) -> Option<RuleSet> {
        let cause = match read(&self.path).and_then(|text| self.adopt_and_keep(text, memo)) {
            Ok(rules) => {
                memo.log_once(Topic::Rules, None);
                return rules;
            }
            Err(cause) => cause,
        };
        // Another worker may have seen later rules than this one has.
        let rules = memo.last_good_rules().and_then(|text| self.adopt(&text).ok()?);
        let outcome = match *self.in_force.borrow() {
            Some(_) => "keeps the last good rules",
            None => "has no rules, and lets every request pass",
        };
        let path = quoted(self.path.as_os_str().as_encoded_bytes());
        memo.log_once(Topic::Rules, Some(format!("the guard {outcome}: {path}: {cause}")));
        rules
    }

    fn adopt_and_keep(&self, text: Vec<u8>, memo: &Memo) -> Result<Option<RuleSet>> {
        if let Some((_, cause)) = self.refused.borrow().as_ref().filter(|(refused, _)| *refused == text) {
            return Err(cause.clone());
        }
        let adopted = self.adopt(&text);
        match &adopted {
            Ok(Some(_)) => _ = memo.keep_rules(&text),
            Ok(None) => {}
            Err(cause) => _ = self.refused.replace(Some((text, cause.clone()))),
        }
        adopted
    }

    fn adopt(&self, text: &[u8]) -> Result<Option<RuleSet>> {
        if self.in_force.borrow().as_deref() == Some(text) {
            return Ok(None);
        }
        let rules = compile(text)?;
        self.in_force.replace(Some(text.into()));
        Ok(Some(rules))
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |cause: std::io::Error| Error::Value(cause.to_string());
    // A pipe would hold the worker.
    match path.metadata().map_err(unreadable)? {
        found if !found.is_file() => Err(Error::Value("it is not a file".into())),
        found if found.len() > MAX_BYTES => Err(Error::Value("it is larger than 16 MiB".into())),
        _ => fs::read(path).map_err(unreadable),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limited_path(rules: Option<RuleSet>) -> Option<String> {
        rules.and_then(|rules| rules.get(&[0]).next().map(|rule| rule.id.clone()))
    }

    #[test]
    fn a_worker_that_slept_through_an_edit_takes_it_from_the_others() {
        let folder = tempfile::tempdir().unwrap();
        let (path, memo) = (folder.path().join("limits.json"), Memo::new(folder.path(), "guard".into(), 0));
        let [sleeper, other] = [(); 2].map(|()| RulesFile::new(path.clone()));

        fs::write(&path, r#"{"/first": "1/s"}"#).unwrap();
        assert_eq!(limited_path(sleeper.changed(&memo)).unwrap(), "/first");
        assert!(sleeper.changed(&memo).is_none());
        fs::write(&path, r#"{"/second": "1/s"}"#).unwrap();
        other.changed(&memo);
        fs::write(&path, "{").unwrap();

        assert_eq!(limited_path(sleeper.changed(&memo)).unwrap(), "/second");
    }
}
