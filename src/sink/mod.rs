//! Where records go.
//!
//! A sink tells accepted from durable: [`Sink::write`] only takes records over, and a [`Receipt`] says that they are
//! safe. Sinks block, so each runs on a thread of its own.

mod console;
pub mod database;
mod https;
pub mod kafka;
pub mod opensearch;
mod pem;
mod program;
#[cfg(feature = "rabbitmq")]
pub mod rabbitmq;
pub mod registry;
pub mod rocketmq;
pub mod sql;
pub mod statement;
pub mod stdout;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::runtime::Handle;

use crate::model::{Error, Records, Result};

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

/// From a signal topic: partition, offset, key and value.
pub type SignalRecord = (i32, i64, Option<Vec<u8>>, Option<Vec<u8>>);

/// Ends the waits that have no deadline, such as that for an absent broker.
#[derive(Clone, Debug, Default)]
pub struct Halt(Arc<AtomicBool>);

impl Halt {
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) {
            return Err(Error::fatal("the sink was closed", "The next run goes on from the last checkpoint"));
        }
        Ok(())
    }

    /// Blocks until the work is done on the runtime, or the halt is raised.
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut work = std::pin::pin!(work);
        let waiting = async {
            loop {
                self.check()?;
                if let Ok(outcome) = tokio::time::timeout(Duration::from_millis(100), &mut work).await {
                    return Ok(outcome);
                }
            }
        };
        tokio::task::block_in_place(|| Handle::current().block_on(waiting))
    }

    /// A guard that raises the halt when it is dropped.
    pub fn on_drop(&self) -> HaltGuard {
        HaltGuard(self.clone())
    }
}

pub struct HaltGuard(Halt);

impl Drop for HaltGuard {
    fn drop(&mut self) {
        self.0.raise();
    }
}
