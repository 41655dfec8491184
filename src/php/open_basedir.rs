//! Holds the paths that a script gives to PHP's `open_basedir`.

use std::path::PathBuf;

use super::zend;
use crate::dsn::{Config, PathOrName, Servers, Target};
use crate::error::{Error, Result, quoted};
use crate::store;

/// Every construction asks, since the setting can change from one request to the next.
pub fn check(dsn: &[u8], options: &[(Vec<u8>, Vec<u8>)]) -> Result<()> {
    if !zend::has_open_basedir() {
        return Ok(());
    }
    let options: Vec<(&[u8], &[u8])> = options.iter().map(|(name, text)| (&name[..], &text[..])).collect();
    let config = Config::parse(dsn, &options)?;
    given_paths(&config).find(|path| !zend::is_within_open_basedir(path)).map_or(Ok(()), |path| {
        let path = quoted(path.as_os_str().as_encoded_bytes());
        Err(Error::Configuration(format!("The file {path} is outside PHP's open_basedir")))
    })
}

/// A name in the default folder is no path of the script's.
fn given_paths(config: &Config) -> impl Iterator<Item = PathBuf> {
    let is_given =
        matches!(config.target, Target::Shared(PathOrName::Path(_))) || config.shm_dir != *"/dev/shm";
    let memory = store::location(config).filter(|_| is_given).map(|location| location.path());
    let tls = match &config.target {
        Target::Redis(Servers { tls: Some(tls), .. }) => [&tls.ca, &tls.cert, &tls.key].map(Clone::clone),
        _ => Default::default(),
    };
    memory.into_iter().chain(tls.into_iter().flatten())
}
