//! Kafka's clients: the producer, the admin client and readers, for the sink, the state topic and the offline commands.

mod acks;
pub mod admin;
pub mod compacted;
mod control_topic;
pub mod describe;
pub mod inspector;
mod link;
mod member;
mod native;
pub mod oversize;
mod pacer;
mod producer;
mod reader;
mod replay;
mod signals;
#[cfg(test)]
mod tests;
mod tls;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use acks::Offset;
pub use compacted::{CompactedTopic, TopicIdentity};
pub use control_topic::{ControlTopic, Feed, Notice};
pub use inspector::{ClusterInspector, delete_topic};
pub use member::{Member, Rebalance};
pub use native::Handle;
pub use producer::Producer;
pub use reader::{Isolation, Reader};
pub use replay::{Bookmark, Replay};
pub use signals::SignalTopic;

/// No lock here guards anything that a panic could leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
