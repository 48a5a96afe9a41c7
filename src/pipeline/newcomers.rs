//! Takes the source's news of tables that have joined the stream, and puts their rows on the agenda.

use super::dispatcher::Dispatcher;
use super::runner::Run;
use crate::config::snapshot::SnapshotSettings;
use crate::model::{Attachments, Batch, Error, Position, Result};
use crate::monitor::Monitor;
use crate::source::{MarkOf, Source, TableReport, TableWatch};

pub struct Newcomers<S: Source> {
    watch: Option<TableWatch<MarkOf<S>>>,
    /// A census whose mark the stream has yet to reach.
    held: Option<TableReport<MarkOf<S>>>,
    is_settled: bool,
    missing_changes: Option<Error>,
    monitor: Monitor,
}

impl<S: Source> Newcomers<S> {
    /// Returns with a first census, which is therefore later than any end of the log that the run has been given.
    pub async fn watch(run: &Run<S>, attachments: &Attachments) -> Result<Self> {
        // An undo is of a range of the log, and has no place for a snapshot.
        let watch = if run.config.sink.is_undo() { None } else { run.source.watch_tables(attachments)? };
        let monitor = run.lag_monitor.monitor.clone();
        let mut newcomers = Self { watch, held: None, is_settled: true, missing_changes: None, monitor };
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
        let mut report = watch.next().await?;
        self.monitor.alarm(report.alarm.take());
        (self.is_settled, self.missing_changes) = (report.is_settled, report.missing_changes.take());
        self.held = Some(report);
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
        let is_due = |report: &mut TableReport<_>| report.mark.as_ref().is_none_or(|mark| position.has_reached(mark));
        let Some(report) = self.held.take_if(is_due) else { return Ok(false) };
        dispatcher.advance(&mut Batch { attachments: report.attachments, ..Batch::default() }, position.clone())?;
        dispatcher.snapshot_queue.fill(report.unread, settings);
        Ok(true)
    }

    /// Whether the agenda has all the rows that are owed.
    pub fn is_settled(&self) -> bool {
        self.is_settled && self.held.is_none()
    }

    /// Fails if some table's changes do not arrive.
    pub fn verdict(&self) -> Result<()> {
        self.missing_changes.clone().map_or(Ok(()), Err)
    }
}
