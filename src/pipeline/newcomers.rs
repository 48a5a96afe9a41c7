//! Takes the source's news of tables that have joined the stream, and puts their rows on the agenda.

use super::dispatcher::Dispatcher;
use super::runner::Run;
use crate::config::snapshot::SnapshotSettings;
use crate::model::{Attachments, Batch, Error, Position, Result};
use crate::monitor::Monitor;
use crate::source::{Census, MarkOf, Source, TableWatch};

pub struct Newcomers<S: Source> {
    watch: Option<TableWatch<MarkOf<S>>>,
    /// A census whose mark the stream has yet to reach.
    held: Option<Census<MarkOf<S>>>,
    is_settled: bool,
    shortfall: Option<Error>,
    monitor: Monitor,
}

impl<S: Source> Newcomers<S> {
    /// Returns with a first census, which is therefore later than any end of the log that the run has been given.
    pub async fn watch(run: &Run<S>, attachments: &Attachments) -> Result<Self> {
        // An undo is of a range of the log, and has no place for a snapshot.
        let watch = if run.config.sink.is_undo() { None } else { run.source.watch_tables(attachments)? };
        let monitor = run.lag_monitor.monitor.clone();
        let mut newcomers = Self { watch, held: None, is_settled: true, shortfall: None, monitor };
        if newcomers.watch.is_some() {
            newcomers.listen().await?;
        }
        Ok(newcomers)
    }

    /// Resolves with the next census, once the last has been taken. It may be cancelled.
    pub async fn listen(&mut self) -> Result<()> {
        let Some(watch) = self.watch.as_mut().filter(|_| self.held.is_none()) else {
            return std::future::pending().await;
        };
        let mut census = watch.next().await?;
        self.monitor.alarm(census.alarm.take());
        (self.is_settled, self.shortfall) = (census.is_settled, census.shortfall.take());
        self.held = Some(census);
        Ok(())
    }

    pub fn awaited(&self) -> Option<&MarkOf<S>> {
        self.held.as_ref()?.mark.as_ref()
    }

    /// Changes the state if the stream has come far enough; true if it did.
    pub fn take(
        &mut self,
        dispatcher: &mut Dispatcher<S::Position>,
        position: &S::Position,
        settings: &SnapshotSettings,
    ) -> Result<bool> {
        let is_due = |census: &mut Census<_>| census.mark.as_ref().is_none_or(|mark| position.has_reached(mark));
        let Some(census) = self.held.take_if(is_due) else { return Ok(false) };
        dispatcher.advance(&mut Batch { attachments: census.attachments, ..Batch::default() }, position.clone())?;
        dispatcher.snapshot_queue.fill(census.unread, settings);
        Ok(true)
    }

    /// Whether the agenda has all the rows that are owed.
    pub fn is_settled(&self) -> bool {
        self.is_settled && self.held.is_none()
    }

    /// Fails if some table's changes do not arrive.
    pub fn verdict(&self) -> Result<()> {
        self.shortfall.clone().map_or(Ok(()), Err)
    }
}
