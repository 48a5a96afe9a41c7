//! Reads the agenda's frozen lane with several connections that share one point in time.
//!
//! A reader takes a key range, cuts a piece of fixed size off it if it has no end yet, and sends its rows. A range
//! leaves the progress in the step that hands out its last row, so any checkpoint says truly which rows are still owed.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::warn;

use super::Emission;
use super::agenda::{Agenda, Status, Step, Way};
use super::markers::Markers;
use super::paging::Paging;
use super::progress::{Started, Task};
use crate::model::{Key, Result, Rows, Table, TableName};
use crate::source::{FrozenTable, KeyRange, Reader, Scan};

/// With the rows between two checkpoints, this keeps what a crash repeats under 100,000 rows a reader.
const RANGE_ROWS: u64 = 35_000;

/// A range, named by its table and its start.
#[derive(Clone)]
struct Claim {
    table: Arc<Table>,
    after: Option<Key>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Reading,
    Read,
    /// It stays in the progress, for a window or the next pass.
    Failed,
}

enum News<R> {
    /// The range ends at this key, and what lies beyond is free for another reader.
    Cut(Key),
    Rows(Rows),
    Ended(Result<R>),
}

pub struct Message<R>(Claim, News<R>);

pub struct Pass<R: Reader> {
    tables: HashMap<TableName, Arc<Table>>,
    idle: Vec<R>,
    claims: Vec<(Claim, Stage)>,
    markers: Markers,
    /// Dropping it ends the readers.
    workers: JoinSet<()>,
    sender: mpsc::Sender<Message<R>>,
    receiver: mpsc::Receiver<Message<R>>,
    is_winding_down: bool,
}

impl<R: Reader> Pass<R> {
    pub fn new(agenda: &mut Agenda, tables: Vec<FrozenTable>, readers: Vec<R>) -> Self {
        let tables: HashMap<_, _> =
            tables.into_iter().map(|frozen| (frozen.table.name.clone(), frozen.table)).collect();
        // A snapshot with no stream has no windows to resume through, so it keeps the ranges whose keys still fit.
        let lane = &mut agenda.progress.frozen;
        let paging = |started: &Started| Paging::of(tables.get(&started.task.table)?, None, &[]).ok();
        let unfit = lane.started.extract_if(.., |started| started.task.whole || paging(started) != started.paging);
        let again: Vec<_> = unfit.map(|started| started.task.clone()).collect();
        lane.edit_waiting(|tasks| drop(tasks.splice(..0, again)));
        let (sender, receiver) = mpsc::channel(2);
        Self {
            tables,
            idle: readers,
            claims: Vec::new(),
            markers: Markers::new(agenda.progress.frozen.tasks().next().map(|task| task.table.clone())),
            workers: JoinSet::new(),
            sender,
            receiver,
            is_winding_down: false,
        }
    }

    /// Begins no more ranges.
    pub fn wind_down(&mut self) {
        self.is_winding_down = true;
    }

    /// Gives each idle reader a range; false once nobody is reading.
    pub fn deal(&mut self, agenda: &mut Agenda) -> bool {
        while !self.is_winding_down && !self.idle.is_empty() {
            let Some((claim, range, task)) = self.free_range(agenda) else {
                match self.start_table(agenda) {
                    true => continue,
                    false => break,
                }
            };
            if let Some(reader) = self.idle.pop() {
                self.claims.push((claim.clone(), Stage::Reading));
                self.workers.spawn(work(reader, claim, range, task, self.sender.clone()));
            }
        }
        self.claims.iter().any(|(_, stage)| *stage == Stage::Reading)
    }

    fn stage(&self, table: &TableName, after: &Option<Key>) -> Option<Stage> {
        let is_it = |claim: &Claim| claim.table.name == *table && claim.after == *after;
        self.claims.iter().find(|(claim, _)| is_it(claim)).map(|(_, stage)| *stage)
    }

    fn free_range(&self, agenda: &Agenda) -> Option<(Claim, KeyRange, Task)> {
        agenda.progress.frozen.started.iter().find_map(|started| {
            let table = self.tables.get(&started.task.table)?;
            let range = started.ranges.iter().find(|range| self.stage(&table.name, &range.after).is_none())?;
            Some((Claim { table: table.clone(), after: range.after.clone() }, range.clone(), started.task.clone()))
        })
    }

    /// Starts the next waiting table; false if none can be.
    fn start_table(&mut self, agenda: &mut Agenda) -> bool {
        let lane = &mut agenda.progress.frozen;
        let next = lane.waiting().first().map(|task| &task.table);
        if lane.started.iter().any(|started| Some(&started.task.table) == next) {
            return false;
        }
        let Some(started) = lane.start_next() else { return false };
        let Some(table) = self.tables.get(&started.task.table) else {
            let index = lane.started.len() - 1;
            agenda.finish(Way::Frozen, index, Status::Gone);
            return true;
        };
        started.paging = Paging::of(table, None, &[]).ok().filter(|_| started.task.select.is_none());
        started.task.whole = started.paging.is_none();
        let task = started.task.clone();
        agenda.report(&task, Step::Reading { table: task.table.clone(), last: None, greatest: None });
        true
    }

    /// What a reader has to say. It may be cancelled.
    pub async fn listen(&mut self) -> Message<R> {
        loop {
            tokio::select! {
                Some(message) = self.receiver.recv() => return message,
                Some(ended) = self.workers.join_next() => {
                    ended.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()));
                }
            }
        }
    }

    /// The rows that must be published before the next checkpoint.
    pub fn receive(&mut self, agenda: &mut Agenda, Message(claim, news): Message<R>) -> Result<Vec<Emission>> {
        let (name, mut out) = (&claim.table.name, Vec::new());
        let lane = &mut agenda.progress.frozen;
        let Some(index) = lane.started.iter().position(|started| started.task.table == *name) else { return Ok(out) };
        let started = Arc::make_mut(&mut lane.started[index]);
        agenda.work.ranges_failed += u64::from(matches!(news, News::Ended(Err(_))));
        match news {
            News::Cut(key) => {
                started.ranges.retain(|range| range.after != claim.after);
                started.ranges.push(KeyRange { after: claim.after, through: Some(key.clone()) });
                started.ranges.push(KeyRange { after: Some(key), through: None });
            }
            News::Rows(rows) => {
                started.rows += rows.len() as u64;
                self.markers.push(&claim.table, &claim.after, rows, &mut out);
            }
            News::Ended(Ok(reader)) => {
                self.idle.push(reader);
                self.set_stage(&claim, Stage::Read);
                if started.ranges.iter().all(|range| self.stage(name, &range.after) == Some(Stage::Read)) {
                    self.markers.end_table(name);
                }
            }
            News::Ended(Err(fault)) if fault.is_transient() => {
                warn!("a range of {name} will be read later: {fault}");
                self.set_stage(&claim, Stage::Failed);
            }
            News::Ended(Err(fault)) => {
                self.set_stage(&claim, Stage::Failed);
                self.markers.end_table(name);
                agenda.fail(Way::Frozen, index, Status::Failed, fault)?;
                // Other readers may still be at this table, so the rest of the lane waits for another pass.
                self.claims.retain(|(other, _)| other.table.name != *name);
                self.wind_down();
            }
        }
        self.retire(agenda);
        Ok(out)
    }

    fn set_stage(&mut self, claim: &Claim, to: Stage) {
        for (other, stage) in &mut self.claims {
            if other.table.name == claim.table.name && other.after == claim.after {
                *stage = to;
            }
        }
    }

    /// Takes the ranges whose rows have all been handed out off the progress.
    fn retire(&mut self, agenda: &mut Agenda) {
        let is_done = |(claim, stage): &mut (Claim, Stage)| {
            *stage == Stage::Read && !self.markers.holds(&claim.table.name, &claim.after)
        };
        for (claim, _) in self.claims.extract_if(.., is_done) {
            agenda.work.ranges_done += 1;
            let all = &mut agenda.progress.frozen.started;
            let Some(index) = all.iter().position(|started| started.task.table == claim.table.name) else { continue };
            let ranges = &mut Arc::make_mut(&mut all[index]).ranges;
            ranges.retain(|range| range.after != claim.after);
            if ranges.is_empty() {
                agenda.finish(Way::Frozen, index, Status::Succeeded);
            }
        }
    }

    /// The rows that were held back. What is unfinished stays in the frozen lane.
    pub fn end(mut self, agenda: &mut Agenda) -> Vec<Emission> {
        let lane = &agenda.progress.frozen;
        let is_read = |started: &Arc<Started>| {
            started.ranges.iter().all(|range| self.stage(&started.task.table, &range.after) == Some(Stage::Read))
        };
        let complete = lane.waiting().is_empty() && lane.started.iter().all(is_read);
        let mut out = Vec::new();
        self.markers.end(complete, &mut out);
        self.retire(agenda);
        out
    }
}

async fn work<R: Reader>(mut reader: R, claim: Claim, mut range: KeyRange, task: Task, out: mpsc::Sender<Message<R>>) {
    // A send fails only once the pass is gone, and this task is ended with it.
    let tell = async |news| drop(out.send(Message(claim.clone(), news)).await);
    let outcome = async {
        if !task.whole
            && range.through.is_none()
            && let Some(key) = reader.boundary(&claim.table, range.after.as_ref(), RANGE_ROWS).await?
        {
            range.through = Some(key.clone());
            tell(News::Cut(key)).await;
        }
        let scan = task.select.as_deref().map_or(Scan::Range(&range), Scan::Query);
        let (sender, mut pieces) = mpsc::channel(1);
        let (reader, table) = (&mut reader, &claim.table);
        let scanning = async move { reader.scan(table, scan, &sender).await };
        let forwarding = async {
            while let Some(rows) = pieces.recv().await {
                tell(News::Rows(rows)).await;
            }
        };
        tokio::join!(scanning, forwarding).0
    };
    let outcome = outcome.await;
    tell(News::Ended(outcome.map(|()| reader))).await;
}
