//! What has been written to the sink since the last cut, and when the next cut is due.
//!
//! A cut pairs the latest state with the sink's receipt for all records up to it. Cuts are settled in order, so a
//! stored state always stands for an unbroken prefix of the records.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{Checkpoint, State};

const INTERVAL: Duration = Duration::from_secs(1);
/// This many records make a cut due at once.
const RECORDS: usize = 20_000;
/// At this many the sink waits for the cut before to be settled, so a crash repeats at most twice as many.
const MAX_RECORDS: usize = 30_000;
/// A transaction is committed early when no record has come for this long.
const PAUSE: Duration = Duration::from_millis(10);
/// The same for one of this many records, which come from a backlog. Its reader rests too, and has not ended then.
const BACKLOG_PAUSE: Duration = Duration::from_millis(30);
const BACKLOG_RECORDS: usize = 500;

#[derive(Clone, Copy, Debug)]
pub enum Cadence {
    /// Records are visible as they are written, and checkpoints follow.
    Trailing,
    /// Records are visible when their transaction commits, with its checkpoint.
    Transactional {
        /// The age at which it commits, at the next end of a source transaction.
        interval: Duration,
        /// The age and size at which it commits even inside a source transaction.
        max_age: Duration,
        max_bytes: usize,
    },
}

/// Many checkpoints folded into one.
#[derive(Debug, PartialEq)]
pub struct Update<C> {
    pub state: C,
    pub attachments: BTreeMap<String, Option<Bytes>>,
}

pub struct CommitScheduler<C> {
    cadence: Cadence,
    /// The state of the last cut.
    settled: Option<C>,
    update: Option<Update<C>>,
    between_transactions: bool,
    records: usize,
    bytes: usize,
    changed_at: Option<Instant>,
    /// When the first and the last records were written.
    written: Option<(Instant, Instant)>,
}

impl<C: State> CommitScheduler<C> {
    pub fn new(cadence: Cadence, settled: Option<C>) -> Self {
        let (update, changed_at, written) = (None, None, None);
        Self { cadence, settled, update, between_transactions: true, records: 0, bytes: 0, changed_at, written }
    }

    pub fn enter(&mut self, now: Instant, records: usize, bytes: usize, checkpoint: Option<Checkpoint<C>>) {
        if records > 0 {
            self.records += records;
            self.bytes += bytes;
            self.written = Some((self.written.map_or(now, |(first, _)| first), now));
        }
        let Some(Checkpoint { state, attachments: changes, between_transactions }) = checkpoint else { return };
        self.between_transactions = between_transactions;
        let mut attachments = self.update.take().map(|update| update.attachments).unwrap_or_default();
        attachments.extend(changes.into_iter().map(|change| (change.name, change.content)));
        if !attachments.is_empty() || self.settled.as_ref() != Some(&state) {
            self.update = Some(Update { state, attachments });
            self.changed_at.get_or_insert(now);
        }
    }

    /// When to cut if nothing more comes. `None` while there is nothing to settle.
    pub fn due(&self) -> Option<Instant> {
        let Some((first, last)) = self.written else { return self.changed_at.map(|at| at + INTERVAL) };
        Some(match self.cadence {
            Cadence::Trailing if self.records >= RECORDS && self.update.is_some() => last,
            Cadence::Trailing => self.changed_at.map_or(first, |at| at.min(first)) + INTERVAL,
            Cadence::Transactional { max_bytes, .. } if self.bytes >= max_bytes => last,
            Cadence::Transactional { interval, max_age, .. } if self.between_transactions => {
                let pause = if self.records < BACKLOG_RECORDS { PAUSE } else { BACKLOG_PAUSE };
                (first + interval.min(max_age)).min(last + pause)
            }
            Cadence::Transactional { max_age, .. } => first + max_age,
        })
    }

    /// Whether no more records may be written before a cut.
    pub fn is_full(&self) -> bool {
        matches!(self.cadence, Cadence::Trailing) && self.records >= MAX_RECORDS && self.update.is_some()
    }

    /// Says whether records were written since the last cut, and what is to be stored once they are durable.
    pub fn cut(&mut self) -> (bool, Option<Update<C>>) {
        (self.records, self.bytes, self.changed_at) = (0, 0, None);
        if let Some(update) = &self.update {
            self.settled = Some(update.state.clone());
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
        let mut scheduler = CommitScheduler::new(Cadence::Trailing, Some(1));
        scheduler.enter(Instant::now(), 0, 0, at(1, true));
        assert_eq!((scheduler.due(), scheduler.cut()), (None, (false, None)));
    }

    #[test]
    fn checkpoints_fold_into_one_that_is_due_a_second_after_the_first() {
        let (mut scheduler, start) = (CommitScheduler::new(Cadence::Trailing, None), Instant::now());
        for (state, name, content) in [(1, "a", Some("x")), (2, "b", Some("y")), (3, "a", None)] {
            let attachments = vec![AttachmentChange { name: name.into(), content: content.map(Bytes::from) }];
            scheduler.enter(
                start + state * MS,
                1,
                1,
                Some(Checkpoint { state, attachments, between_transactions: true }),
            );
        }
        assert_eq!(scheduler.due(), Some(start + MS + INTERVAL));
        let attachments = [("a".into(), None), ("b".into(), Some("y".into()))].into();
        assert_eq!(scheduler.cut(), (true, Some(Update { state: 3, attachments })));
        assert_eq!(scheduler.due(), None);
    }

    #[test]
    fn many_records_make_the_next_state_due_at_once() {
        let (mut scheduler, now) = (CommitScheduler::new(Cadence::Trailing, None), Instant::now());
        scheduler.enter(now, RECORDS, 1, None);
        assert_eq!(scheduler.due(), Some(now + INTERVAL));
        scheduler.enter(now, 0, 0, at(1, true));
        assert_eq!((scheduler.due(), scheduler.is_full()), (Some(now), false));
        scheduler.enter(now, MAX_RECORDS - RECORDS, 1, None);
        assert!(scheduler.is_full());
    }

    #[test]
    fn a_backlog_outlasts_a_rest_of_its_reader() {
        let cadence = Cadence::Transactional { interval: 100 * MS, max_age: 900 * MS, max_bytes: 1000 };
        let (mut scheduler, start) = (CommitScheduler::new(cadence, None), Instant::now());
        scheduler.enter(start, BACKLOG_RECORDS, 10, at(1, true));
        assert_eq!(scheduler.due(), Some(start + 30 * MS));
    }

    #[test]
    fn a_transaction_ends_inside_a_source_transaction_only_at_its_bounds() {
        let cadence = Cadence::Transactional { interval: 100 * MS, max_age: 900 * MS, max_bytes: 1000 };
        let (mut scheduler, start) = (CommitScheduler::new(cadence, None), Instant::now());
        scheduler.enter(start, 1, 10, at(1, true));
        assert_eq!(scheduler.due(), Some(start + PAUSE));
        scheduler.enter(start + 5 * MS, 1, 10, at(2, false));
        assert_eq!(scheduler.due(), Some(start + 900 * MS));
        scheduler.enter(start + 95 * MS, 1, 10, at(3, true));
        assert_eq!(scheduler.due(), Some(start + 100 * MS));
        scheduler.enter(start + 96 * MS, 1, 970, at(4, false));
        assert_eq!(scheduler.due(), Some(start + 96 * MS));
    }
}
