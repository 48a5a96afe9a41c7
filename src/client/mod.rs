//! Connections to servers, shared by sources, sinks and checkpoint stores.

mod backoff;
mod halt;
pub mod http;
pub mod kafka;
pub mod mysql;
pub mod postgres;
pub mod registry;
pub mod rocketmq;
pub mod target;
pub mod temp_file;
pub mod tls;

pub use backoff::{Backoff, admit_retry};
pub use halt::{Halt, HaltGuard};

/// From a signal topic: partition, offset, key and value.
pub type SignalRecord = (i32, i64, Option<Vec<u8>>, Option<Vec<u8>>);
