//! The order of a commit's steps, on which no loss depends.
//!
//! A state is announced, and so its position confirmed to the source, only once it and all records before it are
//! durable. Any error ends the delivery, so no later commit can step over a failed one.

use tokio::sync::oneshot;

use crate::checkpoint::{CheckpointStore, CheckpointUpdate, CommitScheduler, State};
use crate::model::Result;
use crate::sink::{Ack, Sink};

/// The latest state, with the sink's acknowledgement of all records up to it.
#[must_use]
pub struct PendingCommit<C> {
    /// `None` if nothing has happened since the last commit.
    ack: Option<Ack>,
    update: Option<CheckpointUpdate<C>>,
    flush: Option<oneshot::Sender<()>>,
}

impl<C: State> PendingCommit<C> {
    /// Takes all that was written since the last commit. `flush` is answered once this one is complete.
    pub fn take(
        scheduler: &mut CommitScheduler<C>,
        sink: &mut (impl Sink + ?Sized),
        flush: Option<oneshot::Sender<()>>,
    ) -> Result<Self> {
        let (has_records, update) = scheduler.take();
        let ack = (has_records || update.is_some()).then(|| sink.ack()).transpose()?;
        Ok(Self { ack, update, flush })
    }

    /// The records first, then the state that says so. A crash in between repeats records, and loses none.
    pub fn complete_trailing(
        mut self,
        store: &mut Option<CheckpointStore>,
        on_stored: impl Fn(&CheckpointUpdate<C>),
    ) -> Result<()> {
        self.ack.take().map_or(Ok(()), Ack::wait)?;
        self.save(store)?;
        self.announce(on_stored);
        Ok(())
    }

    /// The state joins the records' transaction, so a crash leaves both or neither.
    pub fn complete_in_transaction(
        mut self,
        sink: &mut (impl Sink + ?Sized),
        store: &mut Option<CheckpointStore>,
        on_stored: impl Fn(&CheckpointUpdate<C>),
    ) -> Result<()> {
        self.save(store)?;
        if let Some(ack) = self.ack.take() {
            ack.wait()?;
            sink.commit()?;
        }
        self.announce(on_stored);
        Ok(())
    }

    fn save(&self, store: &mut Option<CheckpointStore>) -> Result<()> {
        match (store, &self.update) {
            (Some(store), Some(update)) => store.save(update),
            (Some(store), None) => store.verify(),
            (None, _) => Ok(()),
        }
    }

    fn announce(self, on_stored: impl Fn(&CheckpointUpdate<C>)) {
        if let Some(update) = &self.update {
            on_stored(update);
        }
        if let Some(done) = self.flush {
            let _ = done.send(());
        }
    }
}
