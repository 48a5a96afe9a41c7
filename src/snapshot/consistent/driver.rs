//! Runs the scheduler's scans on real connections, one task for each.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::range_scan::Splitting;
use super::reader_task::ReaderTask;
use super::relay::ReaderMessage;
use super::scheduler::RangeScheduler;
use crate::model::{Result, SourceInfo};
use crate::snapshot::advance::SnapshotAdvance;
use crate::source::{SnapshotTable, Source};

/// With the rows between two checkpoints, this keeps what a crash repeats under 100,000 rows a reader.
const RANGE_ROWS: u64 = 35_000;
/// They keep the encoder busy while a reader begins its next range.
const QUEUED_PIECES: usize = 8;
/// The temporary files of all readers together.
const SPOOL_BYTES: usize = 1 << 30;

pub struct ConsistentSnapshot<S: Source> {
    scheduler: RangeScheduler,
    idle: Vec<S::Reader>,
    /// Each task gets a copy.
    task: ReaderTask<S>,
    /// Dropping it ends the readers.
    running: JoinSet<()>,
    messages: mpsc::Receiver<ReaderMessage<S::Reader>>,
}

impl<S: Source> ConsistentSnapshot<S> {
    pub fn new(
        source: Arc<S>,
        advance: &mut SnapshotAdvance,
        origin: SourceInfo,
        tables: Vec<SnapshotTable>,
        readers: Vec<S::Reader>,
    ) -> Self {
        let splitting = Splitting { readers: readers.len(), range_rows: RANGE_ROWS };
        let (out, messages) = mpsc::channel(QUEUED_PIECES);
        let spool_bytes = SPOOL_BYTES / readers.len().max(1);
        Self {
            scheduler: RangeScheduler::new(advance, origin, tables, splitting),
            idle: readers,
            task: ReaderTask { source, out, spool_bytes, is_winding_down: Arc::new(AtomicBool::new(false)) },
            running: JoinSet::new(),
            messages,
        }
    }

    /// Begins no more ranges.
    pub fn wind_down(&mut self) {
        self.scheduler.wind_down();
    }

    /// Gives each idle reader a range; false once nobody is reading.
    pub fn assign_ranges(&mut self, advance: &mut SnapshotAdvance) -> bool {
        self.task.is_winding_down.store(self.scheduler.is_winding_down(), Ordering::Relaxed);
        while let Some(reader) = self.idle.pop() {
            let Some(scan) = self.scheduler.assign(advance) else {
                self.idle.push(reader);
                break;
            };
            self.running.spawn(self.task.clone().run(reader, scan));
        }
        self.scheduler.is_reading()
    }

    /// The next message of any reader. It may be cancelled.
    pub async fn next_message(&mut self) -> ReaderMessage<S::Reader> {
        loop {
            tokio::select! {
                Some(message) = self.messages.recv() => return message,
                Some(ended) = self.running.join_next() => {
                    ended.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()));
                }
            }
        }
    }

    /// Adds a reader's rows to `advance`, and takes the ranges that they complete off its progress.
    pub fn receive(&mut self, advance: &mut SnapshotAdvance, message: ReaderMessage<S::Reader>) -> Result<()> {
        self.idle.extend(message.freed_reader);
        self.scheduler.receive(advance, message.range, message.event)
    }

    /// Adds the rows that were held back to `advance`. What is unfinished stays in its progress.
    pub fn end(self, advance: &mut SnapshotAdvance) {
        self.scheduler.end(advance);
    }
}
