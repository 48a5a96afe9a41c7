//! Adds tables to the progress and takes them off, and reports each such step.

use std::sync::Arc;

use tracing::{error, info, warn};

use super::progress::{Cause, KeyList, Progress, Started, Task};
use super::signal::{Execute, Repair, TableList};
use crate::config::snapshot::{SnapshotSettings, TableOrder};
use crate::model::{Error, Key, Result, TableName};
use crate::monitor::SnapshotWork;
use crate::source::{SnapshotTable, UnreadTable};

/// A started task's keys are in every checkpoint, so a long list is cut into several tasks.
const KEYS_IN_A_REPAIR: usize = 500;

#[derive(Debug)]
pub struct Report {
    pub cause: Cause,
    /// The id of the signal that asked for the snapshot.
    pub id: Option<String>,
    pub step: Step,
}

#[derive(Debug)]
pub enum Step {
    Started,
    Skipped,
    /// A table's reading has begun, or a chunk of it has been published.
    Reading {
        table: TableName,
        last: Option<Key>,
        greatest: Option<Key>,
    },
    Scanned {
        table: TableName,
        rows: u64,
        status: Status,
    },
    Completed,
    Paused,
    Resumed,
    Aborted(Vec<TableName>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Succeeded,
    NoKey,
    Gone,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    SnapshotPoint,
    Windowed,
}

#[derive(Debug, Default)]
pub struct SnapshotQueue {
    pub progress: Progress,
    /// The steps since somebody last took them.
    pub reports: Vec<Report>,
    /// The counts since somebody last took them.
    pub work: SnapshotWork,
}

impl SnapshotQueue {
    pub fn report(&mut self, task: &Task, step: Step) {
        self.reports.push(Report { cause: task.cause, id: task.id.clone(), step });
    }

    /// Puts an initial snapshot in place of what is left of an earlier one.
    pub fn plan_initial(&mut self, tables: &[SnapshotTable], settings: &SnapshotSettings) {
        self.progress.frozen.retain(|task| task.cause != Cause::Initial);
        self.progress.windowed.retain(|task| task.cause != Cause::Initial);
        let listed = |name: &TableName| settings.tables.is_empty() || settings.tables.matches(&name.to_string());
        let tasks = tables.iter().filter(|frozen| listed(&frozen.table.name)).map(|frozen| {
            let select = settings.select_for(&frozen.table.name).map(String::from);
            Task {
                whole: select.is_some() || frozen.table.key.is_empty(),
                select,
                estimated_rows: frozen.estimated_rows,
                ..Task::new(frozen.table.name.clone(), Cause::Initial)
            }
        });
        let mut tasks: Vec<_> = tasks.collect();
        match settings.order {
            TableOrder::AsListed => {}
            TableOrder::SmallestFirst => tasks.sort_by_key(|task| task.estimated_rows),
            TableOrder::LargestFirst => tasks.sort_by_key(|task| std::cmp::Reverse(task.estimated_rows)),
        }
        let none = tasks.is_empty();
        self.reports.push(Report { cause: Cause::Initial, id: None, step: Step::Started });
        self.reports.extend(none.then_some(Report { cause: Cause::Initial, id: None, step: Step::Completed }));
        self.progress.frozen.edit_waiting(|waiting| waiting.extend(tasks));
    }

    pub fn skip_initial(&mut self) {
        self.reports.push(Report { cause: Cause::Initial, id: None, step: Step::Skipped });
    }

    /// Adds the `captured` tables that a signal asks for.
    pub fn execute(&mut self, id: &str, request: &Execute, captured: &[TableName], settings: &SnapshotSettings) {
        for pattern in request.tables.unmatched(captured) {
            warn!(
                "signal {id:?} asks for `{pattern}`, which matches no captured table. Write it as schema.table, and check the include lists"
            );
        }
        let cause = if request.blocking { Cause::Blocking } else { Cause::Incremental };
        let mut tables: Vec<_> = captured.iter().filter(|table| request.tables.matches(table)).collect();
        if !request.blocking {
            tables.sort_by_cached_key(|&table| (request.tables.position(table), table));
        }
        let tasks = tables.into_iter().map(|table| {
            let condition = request.condition_for(table).map(String::from);
            let task = Task { id: Some(id.into()), ..Task::new(table.clone(), cause) };
            match request.blocking {
                // Whether it has a key is not known yet, and reading it again whole is always possible.
                true => {
                    Task { select: condition.or(settings.select_for(table).map(String::from)), whole: true, ..task }
                }
                false => Task { filter: condition, surrogate_key: request.surrogate_key.clone(), ..task },
            }
        });
        let tasks: Vec<_> = tasks.collect();
        let Some(first) = tasks.first() else { return };
        info!("signal {id:?} starts a snapshot of {} tables", tasks.len());
        if self.progress.paused && !request.blocking {
            warn!("snapshots are paused, so that of signal {id:?} waits. Send resume-snapshot");
        }
        self.report(first, Step::Started);
        let lane = if request.blocking { &mut self.progress.frozen } else { &mut self.progress.windowed };
        lane.edit_waiting(|waiting| waiting.extend(tasks));
    }

    /// Has a table read once more, after any reading of it that has begun. The rows are owed as an initial
    /// snapshot's are: no signal calls them off, and a failure stops the run.
    pub fn read_again(&mut self, table: TableName) {
        let Progress { frozen, windowed, .. } = &self.progress;
        let reads_all = |task: &Task| {
            task.table == table && task.cause == Cause::Initial && task.repair.is_none() && task.filter.is_none()
        };
        if !frozen.waiting().iter().chain(windowed.waiting()).any(reads_all) {
            info!("{table} has a new or retyped column, so it is read again for the old rows' values");
            let task = Task::new(table, Cause::Initial);
            self.report(&task, Step::Started);
            self.progress.windowed.edit_waiting(|waiting| waiting.push(task));
        }
    }

    /// Adds the tables that have joined the stream. Their rows are owed as an initial snapshot's are.
    pub fn fill(&mut self, tables: Vec<UnreadTable>, settings: &SnapshotSettings) {
        let task = |UnreadTable { table, has_key, condition, .. }| {
            info!("{table} has joined the stream, so the rows that it had are read");
            let (filter, select) = match settings.select_for(&table) {
                Some(select) => (None, Some(select.into())),
                None if has_key => (condition, None),
                None => (None, condition),
            };
            Task { whole: select.is_some() || !has_key, filter, select, ..Task::new(table, Cause::Initial) }
        };
        let is_wanted = |unread: &UnreadTable| {
            !unread.is_newly_listed || settings.tables.is_empty() || settings.tables.matches(&unread.table.to_string())
        };
        let tasks: Vec<_> = tables.into_iter().filter(is_wanted).map(task).collect();
        let Some(first) = tasks.first() else { return };
        self.report(first, Step::Started);
        let (whole, by_key): (Vec<_>, Vec<_>) = tasks.into_iter().partition(|task| task.whole);
        self.progress.frozen.edit_waiting(|waiting| waiting.extend(whole));
        self.progress.windowed.edit_waiting(|waiting| waiting.extend(by_key));
    }

    /// Adds the rows that a repair names. Whether their table is captured shows when it is looked at.
    pub fn repair(&mut self, id: &str, Repair { table, rows }: &Repair) {
        info!("signal {id:?} repairs {} keys of {table}", rows.keys.len());
        let task = Task { id: Some(id.into()), ..Task::new(table.clone(), Cause::Incremental) };
        self.report(&task, Step::Started);
        let part = |keys: &[Key]| Task {
            repair: Some(Arc::new(KeyList { columns: rows.columns.clone(), keys: keys.to_vec() })),
            ..task.clone()
        };
        self.progress.windowed.edit_waiting(|waiting| waiting.extend(rows.keys.chunks(KEYS_IN_A_REPAIR).map(part)));
        self.progress.last_repair = Some(id.into());
    }

    /// Ends the incremental snapshots of `tables`, or all. What an initial snapshot owes cannot be called off.
    pub fn stop(&mut self, id: &str, tables: Option<&TableList>) {
        let stops = |task: &Task| task.cause != Cause::Initial && tables.is_none_or(|list| list.matches(&task.table));
        let stopped: Vec<_> = self.progress.windowed.tasks().filter(|task| stops(task)).cloned().collect();
        let Some(first) = stopped.first() else {
            return warn!("signal {id:?} finds no incremental snapshot to stop");
        };
        info!("signal {id:?} stops the snapshot of {} tables", stopped.len());
        self.report(first, Step::Aborted(stopped.iter().map(|task| task.table.clone()).collect()));
        self.progress.windowed.retain(|task| !stops(task));
        self.progress.paused &= !self.progress.windowed.is_empty();
    }

    pub fn pause(&mut self, id: &str, paused: bool) {
        let verb = if paused { "pause" } else { "resume" };
        let Some(task) = self.progress.windowed.tasks().next().filter(|_| self.progress.paused != paused).cloned()
        else {
            return warn!("signal {id:?} finds no snapshot to {verb}");
        };
        info!("signal {id:?} {verb}s the snapshot");
        self.progress.paused = paused;
        self.report(&task, if paused { Step::Paused } else { Step::Resumed });
    }

    /// Takes a started table off the agenda.
    pub fn finish(&mut self, way: Way, index: usize, status: Status) {
        let lane = if way == Way::SnapshotPoint { &mut self.progress.frozen } else { &mut self.progress.windowed };
        let started = Arc::unwrap_or_clone(lane.started.remove(index));
        let (task, rows) = (started.task, started.rows);
        match status {
            Status::Succeeded => info!("snapshot of {} is done: {rows} rows", task.table),
            Status::Gone => warn!("snapshot of {} has ended: the table is gone, or no longer captured", task.table),
            Status::NoKey | Status::Failed => {}
        }
        self.report(&task, Step::Scanned { table: task.table.clone(), rows, status });
        if !self.progress.frozen.tasks().chain(self.progress.windowed.tasks()).any(|other| other.cause == task.cause) {
            self.report(&task, Step::Completed);
        }
    }

    /// The stream has shown a table's creation, and so will show all its rows. If it waits to be read whole, it waits no
    /// more: its rows would come twice, and one that is made anew again and again might never get its turn.
    pub fn note_creation(&mut self, table: &TableName) {
        let lane = &mut self.progress.frozen;
        let is_it = |task: &Task| task.table == *table && task.whole && task.cause == Cause::Initial;
        if let Some(index) = lane.waiting().iter().position(is_it) {
            let task = lane.edit_waiting(|tasks| tasks.remove(index));
            lane.started.insert(0, Arc::new(Started::new(task)));
            self.finish(Way::SnapshotPoint, 0, Status::Succeeded);
        }
    }

    /// Gives up the tables that wait for a point in time, since none can be had.
    pub fn fail_frozen(&mut self, fault: &Error) -> Result<()> {
        while !self.progress.frozen.started.is_empty() || self.progress.frozen.start_next().is_some() {
            self.fail(Way::SnapshotPoint, 0, Status::Failed, fault.clone())?;
        }
        Ok(())
    }

    /// Gives up a started table. A signal's failure must not stop the stream, while an initial snapshot's must.
    pub fn fail(&mut self, way: Way, index: usize, status: Status, fault: Error) -> Result<()> {
        let lane = if way == Way::SnapshotPoint { &self.progress.frozen } else { &self.progress.windowed };
        let task = &lane.started[index].task;
        let fault = fault.during(format_args!("snapshot of {} failed", task.table));
        if task.cause == Cause::Initial {
            return Err(fault);
        }
        error!("{fault}");
        self.finish(way, index, status);
        Ok(())
    }
}
