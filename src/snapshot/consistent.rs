//! Reads the consistent queue's tables with several connections that share one point in time.
//!
//! Each reader is dealt a key range for an [errand](super::errand). A range leaves the progress in the step that hands
//! out its last row, so any checkpoint says truly which rows are still owed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::info;

use super::advance::SnapshotAdvance;
use super::markers::Markers;
use super::paging::Paging;
use super::progress::{ReadMethod, StartedTask, Task};
use super::range_scan::{Claim, Message, News, RangeScan};
use super::report::{Milestone, ScanOutcome};
use crate::model::{Key, Result, SourceInfo, Table, TableName};
use crate::source::{KeyRange, SnapshotTable, Source};

/// They keep the encoder busy while a reader begins its next range.
const QUEUED_PIECES: usize = 8;
/// The temporary files of all readers together.
const SPOOL_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Reading,
    Read,
    /// It stays in the progress, for a window or the next pass.
    Failed,
}

pub struct ConsistentSnapshot<S: Source> {
    source: Arc<S>,
    origin: SourceInfo,
    tables: HashMap<TableName, Arc<Table>>,
    idle: Vec<S::Reader>,
    claims: Vec<(Claim, Stage)>,
    markers: Markers,
    /// Dropping it ends the readers.
    workers: JoinSet<()>,
    sender: mpsc::Sender<Message<S::Reader>>,
    receiver: mpsc::Receiver<Message<S::Reader>>,
    is_winding_down: Arc<AtomicBool>,
    readers: usize,
}

impl<S: Source> ConsistentSnapshot<S> {
    pub fn new(
        source: Arc<S>,
        advance: &mut SnapshotAdvance,
        origin: SourceInfo,
        tables: Vec<SnapshotTable>,
        readers: Vec<S::Reader>,
    ) -> Self {
        let tables: HashMap<_, _> =
            tables.into_iter().map(|frozen| (frozen.table.name.clone(), frozen.table)).collect();
        // A snapshot with no stream has no windows to resume through, so it keeps the ranges whose keys still fit.
        let queue = &mut advance.progress.consistent;
        let paging = |started: &StartedTask| Paging::of(tables.get(&started.task.table)?, None, &[]).ok();
        let unfit = queue.started.extract_if(.., |started| started.task.whole || paging(started) != started.paging);
        let again: Vec<_> = unfit.map(|started| started.task.clone()).collect();
        queue.edit_waiting(|tasks| drop(tasks.splice(..0, again)));
        let (sender, receiver) = mpsc::channel(QUEUED_PIECES);
        Self {
            origin,
            tables,
            source,
            readers: readers.len(),
            idle: readers,
            claims: Vec::new(),
            markers: Markers::new(advance.progress.consistent.tasks().next().map(|task| task.table.clone())),
            workers: JoinSet::new(),
            sender,
            receiver,
            is_winding_down: Arc::default(),
        }
    }

    /// Begins no more ranges.
    pub fn wind_down(&mut self) {
        self.is_winding_down.store(true, Ordering::Relaxed);
    }

    /// Gives each idle reader a range; false once nobody is reading.
    pub fn deal(&mut self, advance: &mut SnapshotAdvance) -> bool {
        while !self.is_winding_down.load(Ordering::Relaxed) && !self.idle.is_empty() {
            let Some((claim, range, task)) = self.free_range(advance) else {
                match self.start_table(advance) {
                    true => continue,
                    false => break,
                }
            };
            if let Some(reader) = self.idle.pop() {
                self.claims.push((claim.clone(), Stage::Reading));
                let range_scan = RangeScan {
                    source: self.source.clone(),
                    claim,
                    task,
                    is_alone: self.readers == 1,
                    spool_room: SPOOL_BYTES / self.readers,
                    is_winding_down: self.is_winding_down.clone(),
                    out: self.sender.clone(),
                };
                self.workers.spawn(range_scan.run(reader, range));
            }
        }
        self.claims.iter().any(|(_, stage)| *stage == Stage::Reading)
    }

    fn stage(&self, table: &TableName, after: &Option<Key>) -> Option<Stage> {
        let is_it = |claim: &Claim| claim.table.name == *table && claim.after == *after;
        self.claims.iter().find(|(claim, _)| is_it(claim)).map(|(_, stage)| *stage)
    }

    fn free_range(&self, advance: &SnapshotAdvance) -> Option<(Claim, KeyRange, Task)> {
        advance.progress.consistent.started.iter().find_map(|started| {
            let table = self.tables.get(&started.task.table)?;
            let range = started.ranges.iter().find(|range| self.stage(&table.name, &range.after).is_none())?;
            Some((Claim { table: table.clone(), after: range.after.clone() }, range.clone(), started.task.clone()))
        })
    }

    /// Starts the next waiting table; false if none can be.
    fn start_table(&mut self, advance: &mut SnapshotAdvance) -> bool {
        let queue = &mut advance.progress.consistent;
        let next = queue.waiting().first().map(|task| &task.table);
        if queue.started.iter().any(|started| Some(&started.task.table) == next) {
            return false;
        }
        let Some(started) = queue.start_next() else { return false };
        let Some(table) = self.tables.get(&started.task.table) else {
            let index = queue.started.len() - 1;
            advance.finish(ReadMethod::Consistent, index, ScanOutcome::Gone);
            return true;
        };
        started.paging = Paging::of(table, None, &[]).ok().filter(|_| started.task.select.is_none());
        started.task.whole = started.paging.is_none();
        let task = started.task.clone();
        advance.report(&task, Milestone::Reading { table: task.table.clone(), last: None, greatest: None });
        true
    }

    /// What a reader has to say. It may be cancelled.
    pub async fn listen(&mut self) -> Message<S::Reader> {
        loop {
            tokio::select! {
                Some(message) = self.receiver.recv() => return message,
                Some(ended) = self.workers.join_next() => {
                    ended.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()));
                }
            }
        }
    }

    /// Adds a reader's rows to `advance`, and takes the ranges that they complete off its progress.
    pub fn receive(&mut self, advance: &mut SnapshotAdvance, Message(claim, news): Message<S::Reader>) -> Result<()> {
        let (name, mut out) = (&claim.table.name, Vec::new());
        let queue = &mut advance.progress.consistent;
        let Some(index) = queue.started.iter().position(|started| started.task.table == *name) else { return Ok(()) };
        let started = Arc::make_mut(&mut queue.started[index]);
        advance.activity.work.ranges_failed += u64::from(matches!(news, News::Failed(..)));
        match news {
            News::Cut(key) => cut(started, claim.after, key),
            News::Passed(key) => {
                self.set_stage(&claim, Stage::Read);
                self.claims.push((Claim { table: claim.table, after: Some(key.clone()) }, Stage::Reading));
                cut(started, claim.after, key);
            }
            News::Rows(rows) => {
                started.rows += rows.len() as u64;
                self.markers.push(&claim.table, &claim.after, rows, &mut out);
            }
            News::Done(reader) => {
                self.idle.push(reader);
                self.set_stage(&claim, Stage::Read);
                if started.ranges.iter().all(|range| self.stage(name, &range.after) == Some(Stage::Read)) {
                    self.markers.end_table(name);
                }
            }
            News::Failed(fault, reader) if fault.is_transient() => {
                info!("a range of {name} will be read later: {}", fault.cause);
                self.idle.extend(reader);
                self.set_stage(&claim, Stage::Failed);
            }
            News::Failed(fault, _) => {
                self.set_stage(&claim, Stage::Failed);
                self.markers.end_table(name);
                advance.fail(ReadMethod::Consistent, index, ScanOutcome::Failed, fault)?;
                // Other readers may still be at this table, so the rest of the queue waits for another pass.
                self.claims.retain(|(other, _)| other.table.name != *name);
                self.wind_down();
            }
        }
        advance.publish(out, &self.origin);
        self.retire(advance);
        Ok(())
    }

    fn set_stage(&mut self, claim: &Claim, to: Stage) {
        for (other, stage) in &mut self.claims {
            if other.table.name == claim.table.name && other.after == claim.after {
                *stage = to;
            }
        }
    }

    /// Takes the ranges whose rows have all been handed out off the progress.
    fn retire(&mut self, advance: &mut SnapshotAdvance) {
        let is_done = |(claim, stage): &mut (Claim, Stage)| {
            *stage == Stage::Read && !self.markers.holds(&claim.table.name, &claim.after)
        };
        for (claim, _) in self.claims.extract_if(.., is_done) {
            advance.activity.work.ranges_done += 1;
            let all = &mut advance.progress.consistent.started;
            let Some(index) = all.iter().position(|started| started.task.table == claim.table.name) else { continue };
            let ranges = &mut Arc::make_mut(&mut all[index]).ranges;
            ranges.retain(|range| range.after != claim.after);
            if ranges.is_empty() {
                advance.finish(ReadMethod::Consistent, index, ScanOutcome::Succeeded);
            }
        }
    }

    /// Adds the rows that were held back to `advance`. What is unfinished stays in its progress.
    pub fn end(mut self, advance: &mut SnapshotAdvance) {
        let queue = &advance.progress.consistent;
        let is_read = |started: &Arc<StartedTask>| {
            started.ranges.iter().all(|range| self.stage(&started.task.table, &range.after) == Some(Stage::Read))
        };
        let complete = queue.waiting().is_empty() && queue.started.iter().all(is_read);
        let mut out = Vec::new();
        self.markers.end(complete, &mut out);
        advance.publish(out, &self.origin);
        self.retire(advance);
    }
}

/// Ends the range that starts after `after` at `key`, and makes another of the rest.
fn cut(started: &mut StartedTask, after: Option<Key>, key: Key) {
    started.ranges.retain(|range| range.after != after);
    started.ranges.push(KeyRange { after, through: Some(key.clone()) });
    started.ranges.push(KeyRange { after: Some(key), through: None });
}
