//! Why shared memory did not answer.

use super::Error;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum MemoryOutage {
    #[error("cannot use shared memory at {file}: {cause}")]
    Unusable { file: String, cause: String },
    #[error("cannot map memory: {0}")]
    Unmapped(String),
    #[error("shared memory is locked by a process that is not running")]
    Stalled,
    #[error(
        "the table is full: nothing in it may be evicted, so new counters are denied; give it a larger \"size\""
    )]
    Full,
}

impl From<MemoryOutage> for Error {
    fn from(cause: MemoryOutage) -> Self {
        Self::Outage(cause.into())
    }
}
