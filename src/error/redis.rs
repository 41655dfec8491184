//! Why Redis did not answer.

use std::sync::Arc;

use super::Error;

/// A `store` is a DSN without its secrets. Texts are shared, so a copy for each call of a batch allocates nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RedisOutage {
    #[error("Redis gave an answer that is not the script's")]
    Nonsense,
    #[error("Redis ran the call after its deadline, so it changed nothing")]
    Late,
    #[error("Redis at {store} is not asked, since its last calls failed")]
    BreakerOpen { store: Arc<str> },
    #[error("Redis at {store} did not take the call in time")]
    OutOfTime { store: Arc<str> },
    #[error("No node of {store} serves this key")]
    SlotUnserved { store: Arc<str> },
    #[error("The Cluster node at {address} knows of no slots")]
    NoSlots { address: Arc<str> },
    #[error("Redis at {address} failed: {cause}")]
    Connection { address: Arc<str>, cause: Arc<str> },
    #[error("Redis at {address} answered {reply}")]
    Refused { address: Arc<str>, reply: Arc<str> },
    #[error("Redis at {address} answered {reply} from line {line} of the script")]
    Script { address: Arc<str>, reply: Arc<str>, line: u32 },
    #[error("Redis at {address} has reached its max number of clients")]
    TooManyClients { address: Arc<str> },
    #[error("Redis at {address} cannot take a login now")]
    LoginUnavailable { address: Arc<str> },
    #[error("All {0} connections to Redis are in use")]
    PoolExhausted(u32),
    #[error("The pool of Redis connections could not start its thread")]
    PoolNotStarted,
}

impl From<RedisOutage> for Error {
    fn from(cause: RedisOutage) -> Self {
        Self::Outage(cause.into())
    }
}
