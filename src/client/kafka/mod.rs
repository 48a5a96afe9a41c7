//! Kafka's clients: the producer, the admin client and readers, for the sink, the state topic and the offline commands.

mod acks;
pub mod admin;
mod board;
pub mod compacted;
pub mod describe;
mod link;
mod member;
mod native;
pub mod oversize;
mod pacer;
mod producer;
mod reader;
mod replay;
mod signals;
pub mod survey;
#[cfg(test)]
mod tests;
mod tls;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use acks::Offset;
pub use board::{Board, Feed, Notice};
pub use compacted::{CompactedTopic, TopicIdentity};
pub use member::{Member, Rebalance};
pub use native::Handle;
pub use producer::Producer;
pub use reader::{Isolation, Reader};
pub use replay::{Bookmark, Replay};
pub use signals::SignalTopic;
pub use survey::{Survey, delete_topic};

/// No lock here guards anything that a panic could leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
