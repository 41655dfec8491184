//! Why shared memory did not answer.

use super::Error;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum MemoryOutage {
    #[error("cannot use shared memory at {file}: {cause}")]
    Unusable { file: String, cause: String },
    #[error("cannot use shared memory at {0}: another process is still setting it up")]
    Unfinished(String),
    #[error("cannot map memory: {0}")]
    Unmapped(String),
    #[error("shared memory is locked by a process that is not running")]
    Stalled,
    #[error("shared memory is full; give it a larger \"size\", or its folder more room")]
    Full,
}

impl From<MemoryOutage> for Error {
    fn from(cause: MemoryOutage) -> Self {
        Self::Outage(cause.into())
    }
}
