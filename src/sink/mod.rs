//! Where records go.
//!
//! A sink tells accepted from durable: [`Sink::write`] only takes records over, and a [`Receipt`] says that they are
//! safe. Sinks block, so each runs on a thread of its own.

mod console;
pub mod database;
pub mod kafka;
pub mod opensearch;
mod program;
#[cfg(feature = "rabbitmq")]
pub mod rabbitmq;
pub mod rocketmq;
pub mod sql;
pub mod statement;
pub mod stdout;

use crate::model::{Records, Result};

pub trait Sink: Send {
    /// Shows the sink the records of a later `write`, so that it can prepare for several at once.
    fn foresee(&mut self, _records: &Records) {}

    /// Takes the records over in order, and waits while the sink has no room for them.
    fn write(&mut self, records: &Records) -> Result<()>;

    /// A receipt for the records written since the last one.
    fn receipt(&mut self) -> Receipt;

    /// Whether a transactional sink has to end its transaction before it can take these records.
    fn must_commit_before(&mut self, _records: &Records) -> Result<bool> {
        Ok(false)
    }

    /// The run ends in good order, with all its records durable; `is_complete` unless it was stopped.
    fn end(&mut self, _is_complete: bool) -> Result<()> {
        Ok(())
    }
}

/// Waits until its records are durable. Receipts are redeemed in order, on any thread, while the sink goes on.
pub type Receipt = Box<dyn FnOnce() -> Result<()> + Send>;
