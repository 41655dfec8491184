//! Why Redis did not answer.

use super::Error;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RedisOutage {
    #[error("Redis gave an answer that is not the script's")]
    Nonsense,
    #[error("{0}")]
    Client(String),
}

impl From<RedisOutage> for Error {
    fn from(cause: RedisOutage) -> Self {
        Self::Outage(cause.into())
    }
}
