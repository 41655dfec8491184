//! What can go wrong, sorted by what the caller should do about it.

pub mod hint;
mod memory;
mod redis;

pub use self::memory::MemoryOutage;
pub use self::redis::RedisOutage;

/// No message holds a password, and users' text in one has passed through [`quoted`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A bad argument or limit. Nothing was changed.
    #[error("{0}")]
    Value(String),
    /// A bad DSN, refused credentials or a bad certificate. Waiting does not mend it.
    #[error("{0}")]
    Configuration(String),
    /// The store did not answer, so `on_failure` decides.
    #[error(transparent)]
    Outage(#[from] Outage),
}

/// Why a store did not answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Outage {
    #[error(transparent)]
    Redis(#[from] RedisOutage),
    #[error(transparent)]
    Memory(#[from] MemoryOutage),
    #[error("the system gave no random bytes: {0}")]
    NoRandomness(rustix::io::Errno),
    #[error("the wait was interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Users' text made fit for a message: in quotes, escaped and cut short.
pub fn quoted(text: impl AsRef<[u8]>) -> String {
    const SHOWN_BYTES: usize = 120;
    let text = text.as_ref();
    let shown = String::from_utf8_lossy(&text[..text.len().min(SHOWN_BYTES)]);
    format!("{shown:?}{}", if text.len() > SHOWN_BYTES { "..." } else { "" })
}

/// The known word that `typed` most resembles, for "did you mean".
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> &'a str {
    let typed: String = typed.chars().take(64).collect();
    let likeness = |word: &str| strsim::jaro_winkler(&typed, word);
    known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
}
