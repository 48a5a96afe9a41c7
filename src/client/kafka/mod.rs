//! Kafka's clients: the producer, the admin client and readers, for the sink, the state topic and the offline commands.

pub mod admin;
pub mod compacted;
mod config;
mod control_topic;
pub mod describe;
mod errors;
mod health;
pub mod inspector;
mod member;
pub mod oversize;
mod producer;
mod reader;
mod replay;
mod signals;
#[cfg(test)]
mod tests;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use compacted::{CompactedTopic, TopicIdentity};
pub use control_topic::{ControlTopic, Feed, Notice};
pub use inspector::{ClusterInspector, delete_topic};
pub use member::{Member, Rebalance};
pub use producer::{Handle, Offset, Producer};
pub use reader::{Isolation, Reader};
pub use replay::{Bookmark, Replay};
pub use signals::SignalTopic;

/// No lock here guards anything that a panic could leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
