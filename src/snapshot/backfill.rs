//! The incremental snapshot: reads tables chunk by chunk through watermark windows, while the stream runs.
//!
//! Invariant: a chunk leaves the progress only in the [`SnapshotAdvance`] that carries its rows. So any checkpoint says
//! truly which rows are still owed, and all else here may be thrown away at any moment: windows are simply read again.
//! There is no socket or clock in this file. It gives out jobs and takes replies, so a simulation can drive it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tracing::{debug, warn};

use super::advance::SnapshotAdvance;
use super::paging::Paging;
use super::progress::{Cause, ReadMethod, StartedTask, Task};
use super::report::{Milestone, ScanOutcome};
use super::sizing::{CHUNK_BYTES, Sizing};
use super::window::{Window, same_shape};
use crate::config::Selection;
use crate::config::snapshot::WindowSettings;
use crate::model::{
    Batch, Change, Event, Key, Operation, Position, Result, RowId, Rows, SourceInfo, Table, TableChangeKind, TableName,
    Value,
};
use crate::source::{Chunk, ChunkRequest, KeyRange, Part};

const CHUNKS_IN_FLIGHT: usize = 4;
/// Past this many rows to read again by key, the table is read from its start instead.
const MOST_KEYS: usize = 2000;

pub const AWAITS_VISIBILITY: &str = "waits for a transaction that is in the log but not yet visible. \
    Check whether commits wait for a synchronous standby";

pub struct ChunkJob {
    /// How long to wait first.
    pub pause: Duration,
    pub work: ChunkQuery,
}

pub enum ChunkQuery {
    Describe(TableName),
    Read {
        request: ChunkRequest,
        /// What the ids of its watermarks start with.
        id: String,
        /// Nothing guarantees that the order is unique, so the read must check it.
        check_unique: bool,
    },
}

pub enum ChunkReply<P: Position> {
    Gone,
    Described(Arc<Table>),
    /// The mark is the log's end after the read.
    Read(Chunk<P>, P::Mark),
}

/// A window, and its chunk once that has been read.
struct InFlightChunk<P: Position> {
    id: String,
    opened_at: P,
    window: Window,
    /// How many of the table's first `keys` it reads; none for a chunk of a range.
    keys: usize,
    /// The table's ranges without this chunk, once it has been read, and those before it.
    ranges: Vec<KeyRange>,
    read: Option<(Chunk<P>, P::Mark)>,
    watermark_passed: bool,
}

pub struct Backfill<P: Position> {
    settings: WindowSettings,
    selection: Arc<Selection>,
    /// Tells this run's watermarks from those of earlier runs and other connectors.
    run: String,
    serial: u64,
    /// The task that the flights belong to, once its table has been described.
    task: Option<Task>,
    flights: VecDeque<InFlightChunk<P>>,
    /// An order is out; the flag says whether its reply is still wanted.
    ordered: Option<bool>,
    setbacks: u32,
    /// The windows that have lost track since the last one closed.
    spoiled: u32,
    sizing: Sizing,
    has_failed_once: bool,
    /// Two descriptions of the table that differ although no DDL lies between them.
    tolerated: Option<[Arc<Table>; 2]>,
}

impl<P: Position> Backfill<P> {
    pub fn new(settings: WindowSettings, selection: Arc<Selection>, run: String) -> Self {
        Self {
            settings,
            selection,
            run,
            serial: 0,
            task: None,
            flights: VecDeque::new(),
            ordered: None,
            setbacks: 0,
            spoiled: 0,
            sizing: Sizing::default(),
            has_failed_once: false,
            tolerated: None,
        }
    }

    /// Forgets all that was read but not handed out.
    pub fn rewind(&mut self) {
        self.flights.clear();
        self.task = None;
        self.sizing.note_setback();
        self.ordered = self.ordered.map(|_| false);
    }

    /// The next thing to do, if any. All events up to `position` must have been observed.
    pub fn next_job(&mut self, advance: &mut SnapshotAdvance, position: &P) -> Option<ChunkJob> {
        let queue = &mut advance.progress.windowed;
        if self.ordered.is_some() || self.flights.len() >= CHUNKS_IN_FLIGHT || advance.progress.paused {
            return None;
        }
        if queue.started.is_empty() {
            queue.start_next()?;
        }
        let started = &queue.started[0];
        let work = match started.paging.as_ref().filter(|_| self.task.is_some()) {
            Some(paging) => self.open(started, paging, position)?,
            None => ChunkQuery::Describe(started.task.table.clone()),
        };
        self.ordered = Some(true);
        let pause = Duration::from_millis(if self.setbacks == 0 { 0 } else { 10 << self.setbacks.min(9) });
        Some(ChunkJob { pause, work })
    }

    fn chunk_rows(&self) -> usize {
        self.sizing.rows.min(self.settings.chunk_rows)
    }

    fn open(&mut self, started: &StartedTask, paging: &Paging, position: &P) -> Option<ChunkQuery> {
        let ranges = self.flights.back().map_or(&started.ranges, |flight| &flight.ranges).clone();
        let keys = match self.flights.iter().any(|flight| flight.keys > 0) {
            true => 0,
            false => started.keys.len().min(self.sizing.keys),
        };
        // Keys and ranges take turns, so that neither can hold up the other.
        let keys = if ranges.is_empty() || self.serial.is_multiple_of(2) { keys } else { 0 };
        let (order, part) = match keys {
            0 => (paging.order(), Part::Range(ranges.first()?.clone())),
            _ => (paging.identity(), Part::Keys(started.keys[..keys].to_vec())),
        };
        self.serial += 1;
        let id = format!("{}{:012x}", self.run, self.serial);
        let request = ChunkRequest {
            table: started.task.table.clone(),
            order,
            find_greatest: matches!(part, Part::Range(KeyRange { through: None, .. })),
            part,
            filter: started.task.filter.clone(),
            max_rows: self.chunk_rows(),
            max_bytes: CHUNK_BYTES,
            after_watermark: self.settings.watermarks.is_some(),
        };
        self.flights.push_back(InFlightChunk {
            id: id.clone(),
            opened_at: position.clone(),
            window: Window::open(paging.clone(), self.settings.changes_are_withheld),
            keys,
            ranges,
            read: None,
            watermark_passed: false,
        });
        Some(ChunkQuery::Read { request, id, check_unique: !paging.is_unique })
    }

    /// Takes the outcome of the last order. It fails only where the run must end.
    pub fn receive(&mut self, advance: &mut SnapshotAdvance, reply: Result<ChunkReply<P>>) -> Result<()> {
        let Some(started) = advance.progress.windowed.started.first().filter(|_| self.ordered == Some(true)) else {
            self.ordered = None;
            return Ok(());
        };
        self.ordered = None;
        let name = started.task.table.clone();
        advance.activity.work.ranges_failed += u64::from(reply.is_err());
        match reply {
            Ok(ChunkReply::Described(_)) if !self.selection.captures_table(&name) => {
                self.finish(advance, ScanOutcome::Gone)
            }
            Ok(ChunkReply::Described(table)) => return self.plan(advance, &table),
            Ok(ChunkReply::Read(chunk, mark)) => self.land(started, chunk, mark),
            Ok(ChunkReply::Gone) => self.finish(advance, ScanOutcome::Gone),
            Err(fault) if fault.is_transient() => {
                warn!("snapshot of {name} will try again: {fault}");
                self.setbacks += 1;
                self.sizing.note_setback();
                self.flights.pop_back_if(|flight| flight.read.is_none());
            }
            // DDL may have taken away a column that the order named, so look at the table once more.
            Err(_) if !std::mem::replace(&mut self.has_failed_once, true) => self.rewind(),
            Err(fault) => {
                self.leave_table();
                return advance.fail(ReadMethod::Windowed, 0, ScanOutcome::Failed, fault);
            }
        }
        Ok(())
    }

    fn paging_of(&self, task: &Task, table: &Table) -> Result<Paging> {
        if let Some(repair) = &task.repair {
            return Paging::by_record_key(table, &self.selection.key_columns(table), &repair.columns);
        }
        let record_key = if table.key.is_empty() { self.selection.key_columns(table) } else { Vec::new() };
        Paging::of(table, task.surrogate_key.as_deref(), &record_key)
    }

    fn plan(&mut self, advance: &mut SnapshotAdvance, table: &Table) -> Result<()> {
        let started = Arc::make_mut(&mut advance.progress.windowed.started[0]);
        match self.paging_of(&started.task, table) {
            Ok(paging) if started.paging.as_ref() == Some(&paging) => {}
            Ok(paging) => {
                restart(started, "its key has changed");
                started.paging = Some(paging);
            }
            Err(_) if started.task.cause != Cause::Incremental => {
                warn!("{} has lost its key, so it is read whole; its consumers may see rows twice", table.name);
                let task = Task { whole: true, ..started.task.clone() };
                advance.progress.windowed.started.remove(0);
                advance.progress.consistent.edit_waiting(|tasks| tasks.push(task));
                return Ok(());
            }
            Err(fault) => return advance.fail(ReadMethod::Windowed, 0, ScanOutcome::NoKey, fault),
        }
        self.task = Some(started.task.clone());
        Ok(())
    }

    fn land(&mut self, started: &StartedTask, mut chunk: Chunk<P>, mark: P::Mark) {
        if self.paging_of(&started.task, &chunk.table).ok() != started.paging {
            return self.rewind();
        }
        let Some(mut flight) = self.flights.pop_back() else { return };
        if !flight.opened_at.is_visible_in(&chunk.view) {
            self.setbacks += 1;
            if self.setbacks == 7 {
                warn!("snapshot of {} {AWAITS_VISIBILITY}", started.task.table);
            }
            return;
        }
        if flight.keys > 0 {
            self.sizing.note_keys(flight.keys, chunk.rows.size());
        } else {
            if chunk.more_after.is_some() {
                self.sizing.note_full_chunk(self.chunk_rows(), chunk.rows.len(), chunk.rows.size());
            }
            // Rows that come to lie past today's greatest key are the stream's business, so the range has an end.
            let through = flight.ranges[0].through.take().or(chunk.greatest.take());
            match chunk.more_after.take() {
                None => drop(flight.ranges.remove(0)),
                after => flight.ranges[0] = KeyRange { after, through },
            }
        }
        self.setbacks = 0;
        flight.read = Some((chunk, mark));
        self.flights.push_back(flight);
    }

    /// Notes a batch of the log, before it is published.
    pub fn observe(&mut self, advance: &mut SnapshotAdvance, batch: &Batch) {
        if !advance.progress.consistent.is_empty() && !self.settings.changes_are_withheld {
            for event in &batch.events {
                let Event::Schema(statement) = event else { continue };
                let created = statement.changes.iter().filter(|change| change.kind == TableChangeKind::Create);
                created.for_each(|change| advance.note_creation(&change.table));
            }
        }
        if advance.progress.windowed.started.is_empty() {
            return;
        }
        for event in &batch.events {
            match event {
                Event::Change(change) => self.observe_change(advance, change, &batch.rows),
                Event::Truncate { table, .. } if self.is_reading(&table.name) => self.rewind(),
                Event::Schema(change) => {
                    for started in &mut advance.progress.windowed.started {
                        let is_collated = started.paging.as_ref().is_some_and(Paging::is_collated);
                        if is_collated && change.touched.contains(&started.task.table) {
                            restart(Arc::make_mut(started), "DDL may have changed the order of its key");
                        }
                    }
                    if change.touched.iter().any(|table| self.is_reading(table)) {
                        self.rewind();
                    }
                }
                _ => {}
            }
        }
        if let Some(index) = self.flights.iter().position(|flight| flight.window.is_spoiled()) {
            self.give_up_from(index);
        }
    }

    /// Has the chunk of a spoiled window read again, smaller, and those after it. The ones before it still close.
    fn give_up_from(&mut self, index: usize) {
        debug!("a window lost track of the changes; its chunk is read again");
        self.spoiled += 1;
        if let (20, Some(task)) = (self.spoiled, &self.task) {
            warn!(
                "snapshot of {} is held up: the table changes faster than its chunks are read. Pause its bulk writes, or index the snapshot's filter",
                task.table
            );
        }
        let read = self.flights[index].read.as_ref().map(|(chunk, _)| chunk.rows.len());
        self.sizing.note_overflow(read.unwrap_or(self.chunk_rows()));
        self.flights.truncate(index);
        self.ordered = self.ordered.map(|_| false);
        if index == 0 {
            self.rewind();
        }
    }

    fn is_reading(&self, table: &TableName) -> bool {
        self.task.as_ref().is_some_and(|task| task.table == *table)
    }

    fn observe_change(&mut self, advance: &mut SnapshotAdvance, change: &Change, rows: &Rows) {
        if self.is_reading(&change.table.name) {
            let keys = advance.progress.windowed.started.first().map_or(&[][..], |started| &started.keys);
            for InFlightChunk { window, read, keys: asked, .. } in &mut self.flights {
                if let Some((chunk, _)) = read.as_ref().filter(|_| window.wants_narrowing()) {
                    window.narrow(&chunk.table, keys.get(..*asked).unwrap_or(keys), &chunk.rows);
                }
                window.observe(change, rows);
            }
        }
        if let Some(id) = self.high_watermark(change, rows) {
            self.flights.iter_mut().for_each(|flight| flight.watermark_passed |= flight.id == id);
        }
        let is_incomplete = |after| self.settings.changes_are_withheld || rows.row(after).has_unchanged();
        if change.operation == Operation::Update && change.after.is_some_and(is_incomplete) {
            let started = advance.progress.windowed.started.iter_mut().enumerate();
            for (index, started) in started.filter(|(_, started)| started.task.table == change.table.name) {
                if !follow_move(started, change, rows) {
                    let started = Arc::make_mut(started);
                    // In a surrogate's order every such update may be a move, so it would start over for ever.
                    if started.paging.as_ref().is_some_and(Paging::hides_moves) {
                        started.task.surrogate_key = None;
                    }
                    restart(started, "too many of its rows have moved");
                    if index == 0 {
                        self.rewind();
                    }
                }
            }
        }
    }

    /// The id of the window that this change closes.
    fn high_watermark<'a>(&self, change: &Change, rows: &'a Rows) -> Option<&'a str> {
        let watermarks =
            self.settings.watermarks.as_ref().filter(|_| self.selection.is_signal_table(&change.table.name))?;
        let (row, suffix) = match (change.operation, watermarks.closes_by_delete) {
            (Operation::Delete, true) => (change.before?, "-open"),
            (Operation::Insert, false) => (change.after?, "-close"),
            _ => return None,
        };
        let Value::Text(id) = rows.row(row).get(0) else { return None };
        id.trim_end().strip_suffix(suffix)
    }

    /// The mark that the oldest chunk waits for.
    pub fn awaited(&self) -> Option<&P::Mark> {
        self.flights.front()?.read.as_ref().map(|(_, mark)| mark)
    }

    /// Whether the oldest chunk has been read, and the stream has passed its high watermark.
    pub fn can_close(&self, position: &P) -> bool {
        let Some(InFlightChunk { read: Some((_, mark)), watermark_passed, .. }) = self.flights.front() else {
            return false;
        };
        position.is_between_transactions() && (*watermark_passed || position.has_reached(mark))
    }

    /// Closes the oldest window if [`can_close`](Self::can_close): its rows go into `advance`, and off its progress.
    /// That must be committed before any later event. `logged` gives a table as the log has it at `position`.
    pub fn close(
        &mut self,
        advance: &mut SnapshotAdvance,
        position: &P,
        origin: &SourceInfo,
        logged: impl FnOnce(&TableName) -> Option<Arc<Table>>,
    ) {
        let can_close = self.can_close(position);
        let Some(flight) = self.flights.pop_front_if(|_| can_close) else { return };
        let Some((chunk, _)) = flight.read else { return };
        let names = |table: &Table| table.columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
        let table =
            logged(&chunk.table.name).filter(|table| names(table) == names(&chunk.table)).unwrap_or(chunk.table);
        if let Some(shape) = flight.window.shape().filter(|shape| !same_shape(shape, &table)) {
            // DDL happens once. If the next window shows the same two shapes, log and SELECT just differ for this table.
            let pair = [shape.clone(), table.clone()];
            let is_known = |known: &[Arc<Table>; 2]| known.iter().zip(&pair).all(|(one, other)| same_shape(one, other));
            if !self.tolerated.as_ref().is_some_and(is_known) {
                self.tolerated = Some(pair);
                return self.rewind();
            }
        }

        (self.has_failed_once, self.spoiled) = (false, 0);
        advance.activity.work.ranges_done += 1;
        let started = Arc::make_mut(&mut advance.progress.windowed.started[0]);
        let keys: Vec<_> = started.keys.drain(..flight.keys).collect();
        let gone = started.task.repair.as_ref().and_then(|_| flight.window.absent(&table, &keys, &chunk.rows));
        started.ranges = flight.ranges;
        started.rows += chunk.rows.len() as u64;
        let is_done = started.ranges.is_empty() && started.keys.is_empty();
        let reached = started.ranges.first().cloned().or_else(|| {
            let row = chunk.rows.row(RowId(chunk.rows.len().checked_sub(1).filter(|_| flight.keys == 0)?));
            let last = started.paging.as_ref()?.key_of(&table, row);
            Some(KeyRange { after: last.clone(), through: last })
        });
        if let Some(KeyRange { after, through }) = reached {
            let task = started.task.clone();
            advance.report(&task, Milestone::Reading { table: task.table.clone(), last: after, greatest: through });
        }
        if is_done {
            self.finish(advance, ScanOutcome::Succeeded);
        }
        advance.publish(gone.into_iter().chain(flight.window.close(table, chunk.rows)).collect(), origin);
    }

    fn finish(&mut self, advance: &mut SnapshotAdvance, outcome: ScanOutcome) {
        self.leave_table();
        advance.finish(ReadMethod::Windowed, 0, outcome);
    }

    fn leave_table(&mut self) {
        self.rewind();
        (self.has_failed_once, self.tolerated, self.sizing) = (false, None, Sizing::default());
    }
}

fn restart(started: &mut StartedTask, why: &str) {
    if started.paging.is_some() && started.rows > 0 {
        warn!("snapshot of {} starts over: {why}", started.task.table);
    }
    *started = StartedTask::new(started.task.clone());
}

/// An update that leaves values out may carry a row from where it is still owed to where nobody will read it.
/// Notes such a row to be read by key; false if that cannot be done.
fn follow_move(started: &mut Arc<StartedTask>, change: &Change, rows: &Rows) -> bool {
    let Some(paging) = &started.paging else { return true };
    let Some(columns) = paging.identity_in(&change.table) else { return false };
    let identify = |row| Key::of(rows.row(row), &columns);
    let Some(new) = change.after.and_then(identify) else { return false };
    let Some(old) = change.before.map_or(Some(new.clone()), identify) else { return false };
    let may_be_lost = match started.ranges.is_empty() {
        false => old != new || (paging.hides_moves() && !started.keys.contains(&new)),
        true => old != new && started.keys.contains(&old),
    };
    if may_be_lost {
        Arc::make_mut(started).keys.push(new);
    }
    started.keys.len() <= MOST_KEYS
}
