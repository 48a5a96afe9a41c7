//! Ends blocking waits when a run closes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::runtime::Handle;

use crate::model::{Error, Result};

/// A cancellation flag. It ends the waits that have no deadline, such as that for an absent broker.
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
