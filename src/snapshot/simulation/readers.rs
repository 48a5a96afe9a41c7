//! The connections of one consistent snapshot, which carry out the real scheduler's scans on a copy of the tables.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use fastrand::Rng;

use super::database::{self, Database, Tuple};
use super::{ORIGIN, Without};
use crate::model::{Error, Key, Result, Scalar, Table};
use crate::snapshot::SnapshotAdvance;
use crate::snapshot::consistent::range_scan::{RangeEvent, RangeId, RangeScan, RowsSeen, Splitting};
use crate::snapshot::consistent::scheduler::RangeScheduler;
use crate::source::{KeyRange, Scan, SnapshotTable};

/// The tables as of exactly the transactions before `mark`.
pub struct Point {
    pub mark: usize,
    tables: Vec<Arc<Table>>,
    rows: BTreeMap<i64, Tuple>,
}

impl Point {
    /// As a new slot does, it waits for the commits that are under way.
    pub fn open(database: &mut Database, rng: &mut Rng) -> Self {
        database.reveal_all(rng);
        Self { mark: database.log.len(), tables: database.tables.clone(), rows: database.latest.clone() }
    }

    /// In the order of the key.
    fn select(&self, table: &Table, range: &KeyRange) -> Vec<Tuple> {
        let index = self.tables.iter().position(|other| other.name == table.name).unwrap();
        let after = range.after.as_ref().map_or(i64::MIN, id_of);
        let through = range.through.as_ref().map_or(i64::MAX, id_of);
        let tuples = self.rows.range(database::ids_of(index)).map(|(_, tuple)| *tuple);
        tuples.filter(|tuple| after < tuple.id && tuple.id <= through).collect()
    }
}

fn id_of(key: &Key) -> i64 {
    let [Scalar::Int(id)] = key.0[..] else { panic!("{key:?} is no id") };
    id
}

fn key_of(id: i64) -> Key {
    Key(vec![Scalar::Int(id)])
}

/// Whether queries fail, and stops are asked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Faults {
    Never,
    Sometimes,
}

impl Faults {
    fn strike(self, rng: &mut Rng, one_in: u8) -> bool {
        self == Self::Sometimes && rng.u8(..one_in) == 0
    }
}

struct BusyReader {
    scan: RangeScan,
    /// The events of its last query that the scheduler has not received yet.
    events: VecDeque<(RangeId, RangeEvent)>,
}

pub struct Readers {
    point: Point,
    scheduler: RangeScheduler,
    idle: usize,
    busy: Vec<BusyReader>,
    without: Option<Without>,
}

impl Readers {
    pub fn new(point: Point, splitting: Splitting, advance: &mut SnapshotAdvance, without: Option<Without>) -> Self {
        let tables = point.tables.iter().map(|table| SnapshotTable { table: table.clone(), estimated_rows: 0 });
        let scheduler = RangeScheduler::new(advance, ORIGIN, tables.collect(), splitting);
        Self { point, scheduler, idle: splitting.readers, busy: Vec::new(), without }
    }

    /// Gives the idle readers ranges, and the scheduler the next event of any one reader. False once it is time to end.
    pub fn step(&mut self, advance: &mut SnapshotAdvance, rng: &mut Rng, faults: Faults) -> Result<bool> {
        if faults.strike(rng, 40) {
            self.scheduler.wind_down();
        }
        while self.idle > 0
            && let Some(scan) = self.scheduler.assign(advance)
        {
            self.idle -= 1;
            self.busy.push(BusyReader { scan, events: VecDeque::new() });
        }
        let is_out_of_time = self.scheduler.is_winding_down() && faults.strike(rng, 10);
        if !self.scheduler.is_reading() || is_out_of_time {
            return Ok(false);
        }
        let mut reader = self.busy.swap_remove(rng.usize(..self.busy.len()));
        if reader.events.is_empty() {
            reader.events = self.query(&mut reader.scan, rng, faults);
        }
        let (range, event) = reader.events.pop_front().unwrap();
        match event {
            _ if !reader.events.is_empty() => self.busy.push(reader),
            RangeEvent::Continued(_) => self.busy.push(reader),
            // Its connection, and with it the point, may be gone.
            RangeEvent::Failed(_) => self.idle += rng.usize(..2),
            _ => self.idle += 1,
        }
        self.scheduler.receive(advance, range, event).map(|()| true)
    }

    pub fn end(self, advance: &mut SnapshotAdvance) {
        self.scheduler.end(advance);
    }

    /// The events of the scan's next query, which may break off after any of them.
    fn query(&self, scan: &mut RangeScan, rng: &mut Rng, faults: Faults) -> VecDeque<(RangeId, RangeEvent)> {
        let range = scan.range();
        let table = &range.table;
        let mut events = VecDeque::new();
        if let Some(rows) = scan.rows_before_cut() {
            let rest = self.point.select(table, &KeyRange { after: range.after.clone(), through: None });
            events.extend(rest.get(rows as usize - 1).map(|tuple| (range.clone(), scan.cut(key_of(tuple.id)))));
        }
        let mut tuples = match scan.query() {
            Scan::Range(keys) | Scan::Page(keys, _) => self.point.select(table, keys),
            Scan::Query(_) => self.point.select(table, &KeyRange::default()),
        };
        match scan.query() {
            Scan::Page(_, rows) => tuples.truncate(rows as usize),
            Scan::Range(_) | Scan::Query(_) => rng.shuffle(&mut tuples),
        }
        let mut seen = RowsSeen::default();
        for piece in tuples.chunks(rng.usize(1..5)) {
            let rows = database::rows_of(piece);
            seen.add(table, &rows);
            let after =
                if self.without == Some(Without::RangeOfHeldRow) { Some(key_of(-1)) } else { range.after.clone() };
            events.push_back((RangeId { table: table.clone(), after }, RangeEvent::Rows(rows)));
        }
        let end = if faults.strike(rng, 6) {
            events.truncate(rng.usize(..=events.len()));
            self.failure(rng)
        } else {
            scan.end_query(seen, self.scheduler.is_winding_down())
        };
        let overtakes = self.without == Some(Without::EventOrder)
            && matches!((events.back(), &end), (Some((_, RangeEvent::Rows(_))), RangeEvent::Done { .. }));
        events.insert(events.len() - usize::from(overtakes), (range, end));
        events
    }

    fn failure(&self, rng: &mut Rng) -> RangeEvent {
        match rng.u8(..4) {
            _ if self.without == Some(Without::FailureReports) => RangeEvent::Done { cut: None },
            0 => RangeEvent::Failed(Error::fatal("denied", "Grant it")),
            _ => RangeEvent::Failed(Error::transient("cut", "Wait")),
        }
    }
}
