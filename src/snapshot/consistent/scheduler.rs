//! Assigns key ranges to readers, and turns their events into rows and progress.
//!
//! A range is assigned at most once at a point. It leaves the progress when its reader has reported all its rows and
//! the markers hold none of them back. One whose reader failed stays, whatever part of it has been published.

use std::collections::HashMap;
use std::sync::Arc;

use tracing::info;

use super::markers::Markers;
use super::range_scan::{RangeEvent, RangeId, RangeScan, Splitting};
use crate::model::{Error, Key, Result, SourceInfo, Table, TableName};
use crate::snapshot::advance::SnapshotAdvance;
use crate::snapshot::paging::Paging;
use crate::snapshot::progress::{ReadMethod, StartedTask};
use crate::snapshot::report::{Milestone, ScanOutcome};
use crate::source::{KeyRange, SnapshotTable};

#[derive(Clone, Copy, PartialEq)]
enum RangeState {
    Reading,
    /// All its rows have arrived, but the markers may hold the last one back.
    Read,
    /// It stays in the progress, for a window or the next point.
    Failed,
}

pub struct RangeScheduler {
    origin: SourceInfo,
    /// The tables as they are at the point.
    tables: HashMap<TableName, Arc<Table>>,
    splitting: Splitting,
    /// The ranges of the progress that a reader has been given.
    assigned: Vec<(RangeId, RangeState)>,
    markers: Markers,
    is_winding_down: bool,
}

impl RangeScheduler {
    /// A table that was begun at an earlier point keeps its ranges if their keys still fit it, and else starts over.
    /// Only a snapshot with no stream has such ranges, since it has no windows to resume through.
    pub fn new(
        advance: &mut SnapshotAdvance,
        origin: SourceInfo,
        tables: Vec<SnapshotTable>,
        splitting: Splitting,
    ) -> Self {
        let tables: HashMap<_, _> =
            tables.into_iter().map(|listed| (listed.table.name.clone(), listed.table)).collect();
        let queue = &mut advance.progress.consistent;
        let paging = |started: &StartedTask| Paging::of(tables.get(&started.task.table)?, None, &[]).ok();
        let unfit = queue.started.extract_if(.., |started| started.task.whole || paging(started) != started.paging);
        let again: Vec<_> = unfit.map(|started| started.task.clone()).collect();
        queue.edit_waiting(|tasks| drop(tasks.splice(..0, again)));
        let markers = Markers::new(queue.tasks().next().map(|task| task.table.clone()));
        Self { origin, tables, splitting, assigned: Vec::new(), markers, is_winding_down: false }
    }

    /// Assigns no more ranges.
    pub fn wind_down(&mut self) {
        self.is_winding_down = true;
    }

    pub fn is_winding_down(&self) -> bool {
        self.is_winding_down
    }

    /// Whether some reader has events to come.
    pub fn is_reading(&self) -> bool {
        self.assigned.iter().any(|(_, state)| *state == RangeState::Reading)
    }

    /// Work for one idle reader: a free range of a started table, else the next waiting table.
    pub fn assign(&mut self, advance: &mut SnapshotAdvance) -> Option<RangeScan> {
        while !self.is_winding_down {
            if let Some(scan) = self.free_range(advance) {
                self.assigned.push((scan.range(), RangeState::Reading));
                return Some(scan);
            }
            if !self.start_table(advance) {
                break;
            }
        }
        None
    }

    fn free_range(&self, advance: &SnapshotAdvance) -> Option<RangeScan> {
        advance.progress.consistent.started.iter().find_map(|started| {
            let table = self.tables.get(&started.task.table)?;
            let keys = started.ranges.iter().find(|keys| self.state(&table.name, keys).is_none())?;
            Some(RangeScan::new(table.clone(), keys.clone(), &started.task, self.splitting))
        })
    }

    /// Takes the next table off the waiting list; false if there is none, or an earlier task still reads that table.
    fn start_table(&self, advance: &mut SnapshotAdvance) -> bool {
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

    /// Adds a reader's rows to `advance`, and takes the ranges that they complete off its progress.
    pub fn receive(&mut self, advance: &mut SnapshotAdvance, range: RangeId, event: RangeEvent) -> Result<()> {
        let name = &range.table.name;
        // The table has been given up, after another reader's failure.
        let Some(index) = started_index(advance, name) else { return Ok(()) };
        let started = Arc::make_mut(&mut advance.progress.consistent.started[index]);
        match event {
            RangeEvent::Cut(key) => cut(started, &range, key),
            RangeEvent::Rows(rows) => {
                started.rows += rows.len() as u64;
                advance.publish(self.markers.push(&range, rows), &self.origin);
            }
            RangeEvent::Continued(key) => {
                self.set_state(&range, RangeState::Read);
                self.assigned.push((RangeId { after: Some(key.clone()), ..range.clone() }, RangeState::Reading));
                cut(started, &range, key);
            }
            RangeEvent::Done { cut: end } => {
                if let Some(key) = end {
                    cut(started, &range, key);
                }
                self.set_state(&range, RangeState::Read);
                if self.is_read(started) {
                    self.markers.end_table(name);
                }
            }
            RangeEvent::Failed(fault) => self.fail(advance, index, &range, fault)?,
        }
        self.retire(advance);
        Ok(())
    }

    fn fail(&mut self, advance: &mut SnapshotAdvance, index: usize, range: &RangeId, fault: Error) -> Result<()> {
        let name = &range.table.name;
        advance.activity.work.ranges_failed += 1;
        self.set_state(range, RangeState::Failed);
        if fault.is_transient() {
            info!("a range of {name} will be read later: {}", fault.cause);
            return Ok(());
        }
        self.markers.end_table(name);
        advance.fail(ReadMethod::Consistent, index, ScanOutcome::Failed, fault)?;
        // Other readers may still be at this table, so the rest of the queue waits for another point.
        self.assigned.retain(|(other, _)| other.table.name != *name);
        self.wind_down();
        Ok(())
    }

    /// Adds the rows that were held back to `advance`. What is unfinished stays in its progress.
    pub fn end(mut self, advance: &mut SnapshotAdvance) {
        let queue = &advance.progress.consistent;
        let is_complete = queue.waiting().is_empty() && queue.started.iter().all(|started| self.is_read(started));
        advance.publish(self.markers.end(is_complete), &self.origin);
        self.retire(advance);
    }

    /// Takes the ranges whose rows have all been published off the progress, and a table with its last range.
    fn retire(&mut self, advance: &mut SnapshotAdvance) {
        let is_published = |(range, state): &mut (RangeId, RangeState)| {
            *state == RangeState::Read && !self.markers.holds_row_of(range)
        };
        for (range, _) in self.assigned.extract_if(.., is_published) {
            advance.activity.work.ranges_done += 1;
            let Some(index) = started_index(advance, &range.table.name) else { continue };
            let owed = &mut Arc::make_mut(&mut advance.progress.consistent.started[index]).ranges;
            owed.retain(|keys| keys.after != range.after);
            if owed.is_empty() {
                advance.finish(ReadMethod::Consistent, index, ScanOutcome::Succeeded);
            }
        }
    }

    /// `None` for a free range.
    fn state(&self, table: &TableName, keys: &KeyRange) -> Option<RangeState> {
        let is_it = |range: &RangeId| range.table.name == *table && range.after == keys.after;
        self.assigned.iter().find(|(range, _)| is_it(range)).map(|(_, state)| *state)
    }

    fn set_state(&mut self, range: &RangeId, to: RangeState) {
        if let Some((_, state)) = self.assigned.iter_mut().find(|(other, _)| other == range) {
            *state = to;
        }
    }

    /// Whether all of the table's rows have arrived.
    fn is_read(&self, started: &StartedTask) -> bool {
        started.ranges.iter().all(|keys| self.state(&started.task.table, keys) == Some(RangeState::Read))
    }
}

fn started_index(advance: &SnapshotAdvance, table: &TableName) -> Option<usize> {
    advance.progress.consistent.started.iter().position(|started| started.task.table == *table)
}

/// Replaces the table's unbounded range by the part up to `key` and the rest.
fn cut(started: &mut StartedTask, range: &RangeId, key: Key) {
    started.ranges.retain(|keys| keys.after != range.after);
    started.ranges.push(KeyRange { after: range.after.clone(), through: Some(key.clone()) });
    started.ranges.push(KeyRange { after: Some(key), through: None });
}
