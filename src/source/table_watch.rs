//! News of the captured tables that the log does not carry: which have joined the stream, and which cannot.

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::model::{AttachmentChange, Error, Result, TableName};

/// One look at the captured tables, with what has changed since the last.
pub struct TableReport<M> {
    /// The stream must reach it before it takes `attachments` and `unread`, which go into one checkpoint.
    pub mark: Option<M>,
    pub attachments: Vec<AttachmentChange>,
    pub unread: Vec<UnreadTable>,
    /// What only a person can mend, with the remedy.
    pub alarm: Option<String>,
    /// As much of that as keeps changes from arriving. A run that is to catch up ends with it.
    pub missing_changes: Option<Error>,
    /// No table is on its way into the stream.
    pub is_settled: bool,
}

/// A table that had rows before the stream had its changes.
pub struct UnreadTable {
    pub table: TableName,
    pub has_key: bool,
    /// It has joined because the lists were changed, as if it had been there for the initial snapshot.
    pub is_newly_listed: bool,
    /// Where only some rows are owed: an SQL condition or, without a key, a whole SELECT.
    pub condition: Option<String>,
}

/// A task that sends a census at once, and another whenever there is news. It ends when this is dropped.
pub struct TableWatch<M> {
    news: mpsc::Receiver<Result<TableReport<M>>>,
    task: JoinSet<()>,
}

impl<M> TableWatch<M> {
    pub fn start<F>(work: impl FnOnce(mpsc::Sender<Result<TableReport<M>>>) -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let ((sender, news), mut task) = (mpsc::channel(16), JoinSet::new());
        task.spawn(work(sender));
        Self { news, task }
    }

    /// It may be cancelled.
    pub async fn next(&mut self) -> Result<TableReport<M>> {
        if let Some(report) = self.news.recv().await {
            return report;
        }
        if let Some(Err(failure)) = self.task.join_next().await {
            std::panic::resume_unwind(failure.into_panic());
        }
        std::future::pending().await
    }
}
