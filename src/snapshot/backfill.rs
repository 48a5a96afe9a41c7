//! Reads the agenda's tables chunk by chunk through watermark windows, while the stream runs.
//!
//! The progress moves only when a chunk is handed out for publishing, and in the same step. So any checkpoint says
//! truly which rows are still owed, and all else here may be thrown away at any moment: windows are simply read again.
//! There is no socket or clock in this file. It gives out orders and takes replies, so a simulation can drive it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tracing::{debug, warn};

use super::Emission;
use super::paging::Paging;
use super::progress::{Cause, Started, Task};
use super::queue::{SnapshotQueue, Status, Step, Way};
use super::sizing::{CHUNK_BYTES, Sizing};
use super::window::{Window, same_shape};
use crate::config::Selection;
use crate::config::snapshot::WindowSettings;
use crate::model::{
    Batch, Change, Event, Key, Operation, Position, Result, RowId, Rows, Table, TableChangeKind, TableName, Value,
};
use crate::source::{Chunk, ChunkRequest, KeyRange, Part};

const CHUNKS_IN_FLIGHT: usize = 4;
/// Past this many rows to read again by key, the table is read from its start instead.
const MOST_KEYS: usize = 2000;

pub const AWAITS_VISIBILITY: &str = "waits for a transaction that is in the log but not yet visible. \
    Check whether commits wait for a synchronous standby";

pub struct Order {
    /// How long to wait first.
    pub pause: Duration,
    pub work: Work,
}

pub enum Work {
    Describe(TableName),
    Read {
        request: ChunkRequest,
        /// What the ids of its watermarks start with.
        id: String,
        /// Nothing guarantees that the order is unique, so the read must check it.
        check_unique: bool,
    },
}

pub enum Reply<P: Position> {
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
    pub fn order(&mut self, queue: &mut SnapshotQueue, position: &P) -> Option<Order> {
        let lane = &mut queue.progress.windowed;
        if self.ordered.is_some() || self.flights.len() >= CHUNKS_IN_FLIGHT || queue.progress.paused {
            return None;
        }
        if lane.started.is_empty() {
            lane.start_next()?;
        }
        let started = &lane.started[0];
        let work = match started.paging.as_ref().filter(|_| self.task.is_some()) {
            Some(paging) => self.open(started, paging, position)?,
            None => Work::Describe(started.task.table.clone()),
        };
        self.ordered = Some(true);
        let pause = Duration::from_millis(if self.setbacks == 0 { 0 } else { 10 << self.setbacks.min(9) });
        Some(Order { pause, work })
    }

    fn chunk_rows(&self) -> usize {
        self.sizing.rows.min(self.settings.chunk_rows)
    }

    fn open(&mut self, started: &Started, paging: &Paging, position: &P) -> Option<Work> {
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
        Some(Work::Read { request, id, check_unique: !paging.is_unique })
    }

    /// Takes the outcome of the last order. It fails only where the run must end.
    pub fn receive(&mut self, queue: &mut SnapshotQueue, reply: Result<Reply<P>>) -> Result<()> {
        let Some(started) = queue.progress.windowed.started.first().filter(|_| self.ordered == Some(true)) else {
            self.ordered = None;
            return Ok(());
        };
        self.ordered = None;
        let name = started.task.table.clone();
        queue.work.ranges_failed += u64::from(reply.is_err());
        match reply {
            Ok(Reply::Described(_)) if !self.selection.captures_table(&name) => self.finish(queue, Status::Gone),
            Ok(Reply::Described(table)) => return self.plan(queue, &table),
            Ok(Reply::Read(chunk, mark)) => self.land(started, chunk, mark),
            Ok(Reply::Gone) => self.finish(queue, Status::Gone),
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
                return queue.fail(Way::Windowed, 0, Status::Failed, fault);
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

    fn plan(&mut self, queue: &mut SnapshotQueue, table: &Table) -> Result<()> {
        let started = Arc::make_mut(&mut queue.progress.windowed.started[0]);
        match self.paging_of(&started.task, table) {
            Ok(paging) if started.paging.as_ref() == Some(&paging) => {}
            Ok(paging) => {
                restart(started, "its key has changed");
                started.paging = Some(paging);
            }
            Err(_) if started.task.cause != Cause::Incremental => {
                warn!("{} has lost its key, so it is read whole; its consumers may see rows twice", table.name);
                let task = Task { whole: true, ..started.task.clone() };
                queue.progress.windowed.started.remove(0);
                queue.progress.frozen.edit_waiting(|tasks| tasks.push(task));
                return Ok(());
            }
            Err(fault) => return queue.fail(Way::Windowed, 0, Status::NoKey, fault),
        }
        self.task = Some(started.task.clone());
        Ok(())
    }

    fn land(&mut self, started: &Started, mut chunk: Chunk<P>, mark: P::Mark) {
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
    pub fn observe(&mut self, queue: &mut SnapshotQueue, batch: &Batch) {
        if !queue.progress.frozen.is_empty() && !self.settings.changes_are_withheld {
            for event in &batch.events {
                let Event::Schema(statement) = event else { continue };
                let created = statement.changes.iter().filter(|change| change.kind == TableChangeKind::Create);
                created.for_each(|change| queue.note_creation(&change.table));
            }
        }
        if queue.progress.windowed.started.is_empty() {
            return;
        }
        for event in &batch.events {
            match event {
                Event::Change(change) => self.observe_change(queue, change, &batch.rows),
                Event::Truncate { table, .. } if self.is_reading(&table.name) => self.rewind(),
                Event::Schema(change) => {
                    for started in &mut queue.progress.windowed.started {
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

    fn observe_change(&mut self, queue: &mut SnapshotQueue, change: &Change, rows: &Rows) {
        if self.is_reading(&change.table.name) {
            let keys = queue.progress.windowed.started.first().map_or(&[][..], |started| &started.keys);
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
            let started = queue.progress.windowed.started.iter_mut().enumerate();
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

    /// Hands out the oldest chunk if the stream has passed its high watermark. Its rows must be published before
    /// any later event, and before the next checkpoint. `logged` gives a table as the log has it at `position`.
    pub fn close(
        &mut self,
        queue: &mut SnapshotQueue,
        position: &P,
        logged: impl FnOnce(&TableName) -> Option<Arc<Table>>,
    ) -> Option<Vec<Emission>> {
        let flight = self.flights.pop_front_if(|flight| {
            let has_passed = |(_, mark): &(_, _)| flight.watermark_passed || position.has_reached(mark);
            position.is_between_transactions() && flight.read.as_ref().is_some_and(has_passed)
        })?;
        let (chunk, _) = flight.read?;
        let names = |table: &Table| table.columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
        let table =
            logged(&chunk.table.name).filter(|table| names(table) == names(&chunk.table)).unwrap_or(chunk.table);
        if let Some(shape) = flight.window.shape().filter(|shape| !same_shape(shape, &table)) {
            // DDL happens once. If the next window shows the same two shapes, log and SELECT just differ for this table.
            let pair = [shape.clone(), table.clone()];
            let is_known = |known: &[Arc<Table>; 2]| known.iter().zip(&pair).all(|(one, other)| same_shape(one, other));
            if !self.tolerated.as_ref().is_some_and(is_known) {
                self.tolerated = Some(pair);
                self.rewind();
                return None;
            }
        }

        (self.has_failed_once, self.spoiled) = (false, 0);
        queue.work.ranges_done += 1;
        let started = Arc::make_mut(&mut queue.progress.windowed.started[0]);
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
            queue.report(&task, Step::Reading { table: task.table.clone(), last: after, greatest: through });
        }
        if is_done {
            self.finish(queue, Status::Succeeded);
        }
        Some(gone.into_iter().chain(flight.window.close(table, chunk.rows)).collect())
    }

    fn finish(&mut self, queue: &mut SnapshotQueue, status: Status) {
        self.leave_table();
        queue.finish(Way::Windowed, 0, status);
    }

    fn leave_table(&mut self) {
        self.rewind();
        (self.has_failed_once, self.tolerated, self.sizing) = (false, None, Sizing::default());
    }
}

fn restart(started: &mut Started, why: &str) {
    if started.paging.is_some() && started.rows > 0 {
        warn!("snapshot of {} starts over: {why}", started.task.table);
    }
    *started = Started::new(started.task.clone());
}

/// An update that leaves values out may carry a row from where it is still owed to where nobody will read it.
/// Notes such a row to be read by key; false if that cannot be done.
fn follow_move(started: &mut Arc<Started>, change: &Change, rows: &Rows) -> bool {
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
