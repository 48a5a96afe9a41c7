//! What has been written to the sink since the last commit, and when the next commit is due.
//!
//! Many checkpoints fold into one commit, which stores only the latest state. It has no clock of its own.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{Checkpoint, State};
use crate::config::sink::CommitMode;

/// How long a trailing checkpoint may wait.
const INTERVAL: Duration = Duration::from_secs(1);
/// This many records make a commit due at once.
const RECORDS: usize = 20_000;
/// At this many the sink waits for the commit before to complete, so a crash repeats at most twice as many.
const MAX_RECORDS: usize = 30_000;
/// A transaction is committed early when no record has come for this long.
const PAUSE: Duration = Duration::from_millis(10);
/// The same for one of this many records, which come from a backlog. The source's reader pauses within a backlog too.
const BACKLOG_PAUSE: Duration = Duration::from_millis(30);
const BACKLOG_RECORDS: usize = 500;

/// Many checkpoints folded into one.
#[derive(Debug, PartialEq)]
pub struct CheckpointUpdate<C> {
    pub state: C,
    pub attachments: BTreeMap<String, Option<Bytes>>,
}

pub struct CommitScheduler<C> {
    mode: CommitMode,
    /// The state of the last commit.
    committed: Option<C>,
    update: Option<CheckpointUpdate<C>>,
    between_transactions: bool,
    records: usize,
    bytes: usize,
    changed_at: Option<Instant>,
    /// When the first and the last records were written.
    written: Option<(Instant, Instant)>,
}

impl<C: State> CommitScheduler<C> {
    pub fn new(mode: CommitMode, committed: Option<C>) -> Self {
        Self {
            mode,
            committed,
            update: None,
            between_transactions: true,
            records: 0,
            bytes: 0,
            changed_at: None,
            written: None,
        }
    }

    pub fn note_written(&mut self, now: Instant, records: usize, bytes: usize, checkpoint: Option<Checkpoint<C>>) {
        if records > 0 {
            self.records += records;
            self.bytes += bytes;
            self.written = Some((self.written.map_or(now, |(first, _)| first), now));
        }
        let Some(Checkpoint { state, attachments: changes, between_transactions }) = checkpoint else { return };
        self.between_transactions = between_transactions;
        let mut attachments = self.update.take().map(|update| update.attachments).unwrap_or_default();
        attachments.extend(changes.into_iter().map(|change| (change.name, change.content)));
        if !attachments.is_empty() || self.committed.as_ref() != Some(&state) {
            self.update = Some(CheckpointUpdate { state, attachments });
            self.changed_at.get_or_insert(now);
        }
    }

    /// When to commit if nothing more comes. `None` while there is nothing to commit.
    pub fn due(&self) -> Option<Instant> {
        let Some((first, last)) = self.written else { return self.changed_at.map(|at| at + INTERVAL) };
        Some(match self.mode {
            CommitMode::Trailing if self.records >= RECORDS && self.update.is_some() => last,
            CommitMode::Trailing => self.changed_at.map_or(first, |at| at.min(first)) + INTERVAL,
            CommitMode::Transactional { max_bytes, .. } if self.bytes >= max_bytes => last,
            CommitMode::Transactional { interval, max_age, .. } if self.between_transactions => {
                let pause = if self.records < BACKLOG_RECORDS { PAUSE } else { BACKLOG_PAUSE };
                (first + interval.min(max_age)).min(last + pause)
            }
            CommitMode::Transactional { max_age, .. } => first + max_age,
        })
    }

    /// Whether no more records may be written before a commit.
    pub fn is_full(&self) -> bool {
        matches!(self.mode, CommitMode::Trailing) && self.records >= MAX_RECORDS && self.update.is_some()
    }

    /// Says whether records were written since the last commit, and what is to be stored once they are durable.
    pub fn take(&mut self) -> (bool, Option<CheckpointUpdate<C>>) {
        self.records = 0;
        self.bytes = 0;
        self.changed_at = None;
        if let Some(update) = &self.update {
            self.committed = Some(update.state.clone());
        }
        (self.written.take().is_some(), self.update.take())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::AttachmentChange;

    const MS: Duration = Duration::from_millis(1);

    fn at(state: u32, between_transactions: bool) -> Option<Checkpoint<u32>> {
        Some(Checkpoint { state, attachments: Vec::new(), between_transactions })
    }

    #[test]
    fn an_unchanged_state_is_never_due() {
        let mut scheduler = CommitScheduler::new(CommitMode::Trailing, Some(1));
        scheduler.note_written(Instant::now(), 0, 0, at(1, true));
        assert_eq!((scheduler.due(), scheduler.take()), (None, (false, None)));
    }

    #[test]
    fn checkpoints_fold_into_one_that_is_due_a_second_after_the_first() {
        let mut scheduler = CommitScheduler::new(CommitMode::Trailing, None);
        let start = Instant::now();
        for (state, name, content) in [(1, "a", Some("x")), (2, "b", Some("y")), (3, "a", None)] {
            let attachments = vec![AttachmentChange { name: name.into(), content: content.map(Bytes::from) }];
            scheduler.note_written(
                start + state * MS,
                1,
                1,
                Some(Checkpoint { state, attachments, between_transactions: true }),
            );
        }
        assert_eq!(scheduler.due(), Some(start + MS + INTERVAL));
        let attachments = [("a".into(), None), ("b".into(), Some("y".into()))].into();
        assert_eq!(scheduler.take(), (true, Some(CheckpointUpdate { state: 3, attachments })));
        assert_eq!(scheduler.due(), None);
    }

    #[test]
    fn many_records_make_the_next_state_due_at_once() {
        let mut scheduler = CommitScheduler::new(CommitMode::Trailing, None);
        let now = Instant::now();
        scheduler.note_written(now, RECORDS, 1, None);
        assert_eq!(scheduler.due(), Some(now + INTERVAL));
        scheduler.note_written(now, 0, 0, at(1, true));
        assert_eq!((scheduler.due(), scheduler.is_full()), (Some(now), false));
        scheduler.note_written(now, MAX_RECORDS - RECORDS, 1, None);
        assert!(scheduler.is_full());
    }

    #[test]
    fn a_backlog_outlasts_a_rest_of_its_reader() {
        let mode = CommitMode::Transactional { interval: 100 * MS, max_age: 900 * MS, max_bytes: 1000 };
        let mut scheduler = CommitScheduler::new(mode, None);
        let start = Instant::now();
        scheduler.note_written(start, BACKLOG_RECORDS, 10, at(1, true));
        assert_eq!(scheduler.due(), Some(start + 30 * MS));
    }

    #[test]
    fn a_transaction_ends_inside_a_source_transaction_only_at_its_bounds() {
        let mode = CommitMode::Transactional { interval: 100 * MS, max_age: 900 * MS, max_bytes: 1000 };
        let mut scheduler = CommitScheduler::new(mode, None);
        let start = Instant::now();
        scheduler.note_written(start, 1, 10, at(1, true));
        assert_eq!(scheduler.due(), Some(start + PAUSE));
        scheduler.note_written(start + 5 * MS, 1, 10, at(2, false));
        assert_eq!(scheduler.due(), Some(start + 900 * MS));
        scheduler.note_written(start + 95 * MS, 1, 10, at(3, true));
        assert_eq!(scheduler.due(), Some(start + 100 * MS));
        scheduler.note_written(start + 96 * MS, 1, 970, at(4, false));
        assert_eq!(scheduler.due(), Some(start + 96 * MS));
    }
}
