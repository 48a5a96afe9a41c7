//! Drives a backfill and its checkpoints through seeded interleavings of writes, reads and crashes.
//! Whatever happens, folding the output must give the table.

mod database;

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::backfill::{ChunkQuery, ChunkReply};
use super::paging::Paging;
use super::progress::{Cause, Task};
use super::{Backfill, KeyList, Progress, Repair, SnapshotAdvance};
use crate::config::Selection;
use crate::config::snapshot::{Watermarks, WindowSettings};
use crate::model::{
    Attachments, Batch, Change, Error, Event, Key, Kind, LogLocation, Operation, Scalar, SourceInfo, Table, Value,
};
use crate::source::{Chunk, ChunkRequest, KeyRange};
use database::{Database, Place, Tuple, Write};

const ORIGIN: SourceInfo = SourceInfo {
    time: 0,
    offset: 0,
    location: LogLocation::Postgres { xid: None, previous_commit: None, xmin: None, replication_origin: None },
};

/// A safeguard that the simulation takes away from the backfill, by lying to it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Without {
    Eviction,
    VisibilityCheck,
    ToastHandling,
    /// Without it, a repair deletes a row that was inserted after its read.
    SightOfInserts,
}

#[derive(Clone, Debug)]
enum Record {
    Read(Tuple),
    Change(Write),
    /// A repair's delete.
    Gone(i64),
}

#[derive(Clone)]
struct Checkpoint {
    records: usize,
    position: Place,
    progress: String,
    attachments: Attachments,
}

/// How far the reader is with its order.
enum Reading {
    Ordered(ChunkQuery),
    Read(String, Chunk<Place>),
    Done(ChunkReply<Place>),
}

struct World {
    rng: Rng,
    without: Option<Without>,
    database: Database,
    signals: Arc<Table>,
    settings: WindowSettings,
    output: Vec<Record>,
    /// The first is durable; the others may be.
    checkpoints: Vec<Checkpoint>,
    checkpointed: Progress,
    runs: usize,
    advance: SnapshotAdvance,
    position: Place,
    backfill: Backfill<Place>,
    reading: Option<Reading>,
}

fn backfill(settings: &WindowSettings, signals: &Table, run: usize) -> Backfill<Place> {
    let mut selection = Selection::default();
    selection.signal_table = Some(signals.name.clone());
    Backfill::new(settings.clone(), Arc::new(selection), format!("{run}-"))
}

impl World {
    fn new(seed: u64, without: Option<Without>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let signals = database::table("signals", &[("id", Kind::Text)]);
        let settings = WindowSettings {
            chunk_rows: rng.usize(1..6),
            watermarks: rng.bool().then(|| Watermarks { table: signals.name.clone(), closes_by_delete: rng.bool() }),
            changes_are_withheld: rng.u8(..5) == 0,
        };
        let mut world = Self {
            database: Database::filled(&mut rng),
            backfill: backfill(&settings, &signals, 0),
            rng,
            without,
            signals,
            settings,
            output: Vec::new(),
            checkpoints: Vec::new(),
            checkpointed: Progress::default(),
            runs: 0,
            advance: SnapshotAdvance::new(Progress::default()),
            position: Place::default(),
            reading: None,
        };
        match world.rng.u8(..5) {
            0 => world.crash_an_initial_snapshot(),
            1 => world.repair_a_damaged_topic(),
            _ => world.signal(),
        }
        world.checkpoint();
        world
    }

    fn signal(&mut self) {
        let surrogate_key = (self.rng.u8(..3) == 0).then(|| "rank".into());
        let task = Task { surrogate_key, ..Task::new(self.database.table.name.clone(), Cause::Incremental) };
        self.advance.progress.windowed.edit_waiting(|tasks| tasks.push(task));
    }

    /// It had published the range in the middle.
    fn crash_an_initial_snapshot(&mut self) {
        let queue = &mut self.advance.progress.consistent;
        queue.edit_waiting(|tasks| tasks.push(Task::new(self.database.table.name.clone(), Cause::Initial)));
        let started = queue.start_next().unwrap();
        started.paging = Paging::of(&self.database.table, None, &[]).ok();
        let key = |id| Some(Key(vec![Scalar::Int(id)]));
        started.ranges =
            vec![KeyRange { after: None, through: key(3000) }, KeyRange { after: key(6000), through: None }];
        self.output.extend(self.database.latest.range(3001..=6000).map(|(_, tuple)| Record::Read(*tuple)));
        self.advance.progress.move_to_windows();
    }

    /// The topic lacks some rows, has others wrong, and has rows whose keys the table lacks but may yet get.
    fn repair_a_damaged_topic(&mut self) {
        let mut ids = Vec::new();
        for &tuple in self.database.latest.values() {
            let fault = self.rng.u8(..3);
            ids.extend((fault > 0).then_some(tuple.id));
            let published = if fault == 1 { Tuple { big: !tuple.big, ..tuple } } else { tuple };
            self.output.extend((fault < 2).then_some(Record::Read(published)));
        }
        for _ in 0..self.rng.usize(1..8) {
            let tuple = self.database.vacate(&mut self.rng);
            ids.push(tuple.id);
            self.output.push(Record::Read(tuple));
        }
        let keys = ids.into_iter().map(|id| Key(vec![Scalar::Int(id)])).collect();
        let (table, columns) = (&self.database.table, vec!["id".to_owned()]);
        let paging = Paging::by_record_key(table, &[0], &columns).ok();
        self.advance.repair("repair", &Repair { table: table.name.clone(), rows: KeyList { columns, keys } });
        // A repair knows nothing of the rows that move before it starts.
        self.advance.progress.windowed.start_next().unwrap().paging = paging;
    }

    fn checkpoint(&mut self) {
        let progress = &self.advance.progress;
        let mut attachments = self.checkpoints.last().map(|last| last.attachments.clone()).unwrap_or_default();
        progress.attachments_since(&self.checkpointed).for_each(|change| change.apply_to(&mut attachments));
        self.checkpointed = progress.clone();
        let progress = serde_json::to_string(progress).unwrap();
        self.checkpoints.push(Checkpoint {
            records: self.output.len(),
            position: self.position,
            progress,
            attachments,
        });
    }

    fn crash(&mut self) {
        let recent = self.checkpoints.len().saturating_sub(8)..self.checkpoints.len();
        let mut stored = self.checkpoints.swap_remove(self.rng.usize(recent));
        self.checkpoints = vec![stored.clone()];
        self.output.truncate(self.rng.usize(stored.records..=self.output.len()));
        let mut progress: Progress = serde_json::from_str(&stored.progress).unwrap();
        progress.restore(&mut stored.attachments).unwrap();
        self.checkpointed = progress.clone();
        self.runs += 1;
        (self.advance, self.position) = (SnapshotAdvance::new(progress), stored.position);
        (self.backfill, self.reading) = (backfill(&self.settings, &self.signals, self.runs), None);
    }

    /// Streams a few writes, in a batch that may end inside a transaction.
    fn stream(&mut self) {
        let mut batch = Batch::default();
        for _ in 0..self.rng.usize(1..5) {
            let Place(transaction, index) = self.position;
            let Some(writes) = self.database.log.get(transaction) else { break };
            self.position =
                if index + 1 < writes.len() { Place(transaction, index + 1) } else { Place(transaction + 1, 0) };
            let write = writes[index].clone();
            self.decode(&write, &mut batch);
            if !matches!(write, Write::Update { old, new } if old == new && self.settings.changes_are_withheld) {
                self.output.push(Record::Change(write));
            }
        }
        self.backfill.observe(&mut self.advance, &batch);
        self.weave();
    }

    fn decode(&self, write: &Write, batch: &mut Batch) {
        let mut table = self.database.table.clone();
        let rows = &mut batch.rows;
        let identity = |id| [Value::Int(id), Value::Absent, Value::Absent];
        let (operation, before, after) = match write {
            Write::Truncate => return batch.events.push(Event::Truncate { table, offset: 0 }),
            Write::Signal { id, is_insert } => {
                table = self.signals.clone();
                let row = Some(rows.push_row([Value::Text(id)]));
                if *is_insert { (Operation::Insert, None, row) } else { (Operation::Delete, row, None) }
            }
            Write::Insert(_) if self.without == Some(Without::SightOfInserts) => return,
            Write::Insert(new) => {
                (Operation::Insert, None, Some(rows.push_row([new.id, new.rank, new.big].map(Value::Int))))
            }
            Write::Delete(_) if self.without == Some(Without::Eviction) => return,
            Write::Delete(id) => (Operation::Delete, Some(rows.push_row(identity(*id))), None),
            Write::Update { old, new } if old.id == new.id && self.without == Some(Without::Eviction) => return,
            Write::Update { old, new } => {
                let is_omitted = old.big == new.big && self.without != Some(Without::ToastHandling);
                let big = if is_omitted { Value::Unchanged } else { Value::Int(new.big) };
                let before = (old.id != new.id).then(|| rows.push_row(identity(old.id)));
                (Operation::Update, before, Some(rows.push_row([Value::Int(new.id), Value::Int(new.rank), big])))
            }
        };
        batch.events.push(Event::Change(Change { table, operation, before, after, offset: 0, row: 0 }));
    }

    fn weave(&mut self) {
        while self.backfill.can_close(&self.position) {
            self.backfill.close(&mut self.advance, &self.position, &ORIGIN, |_| None);
            let next = SnapshotAdvance::new(self.advance.progress.clone());
            let closed = std::mem::replace(&mut self.advance, next);
            let rows = closed.slices(1).flat_map(|slice| slice.rows().map(move |row| (slice.emission.are_gone, row)));
            for (is_gone, row) in rows {
                if let (true, Value::Int(id)) = (is_gone, row.get(0)) {
                    self.output.push(Record::Gone(id));
                    continue;
                }
                let [Value::Int(id), Value::Int(rank), Value::Int(big)] = [0, 1, 2].map(|column| row.get(column))
                else {
                    panic!("a read lacks a value: {row:?}");
                };
                self.output.push(Record::Read(Tuple { id, rank, big }));
            }
        }
        if let Some(order) = self.backfill.next_job(&mut self.advance, &self.position) {
            self.reading = Some(Reading::Ordered(order.query));
        }
        self.checkpoint();
    }

    fn watermark(&mut self, id: &str, is_high: bool) {
        if let Some(watermarks) = &self.settings.watermarks {
            let is_insert = !(is_high && watermarks.closes_by_delete);
            let id = format!("{id}-{}", if is_high && is_insert { "close" } else { "open" });
            self.database.log.push(vec![Write::Signal { id, is_insert }]);
        }
    }

    fn read(&mut self) {
        self.reading = Some(match self.reading.take() {
            None => return,
            Some(Reading::Ordered(ChunkQuery::Describe(_))) => {
                Reading::Done(ChunkReply::Described(self.database.table.clone()))
            }
            Some(Reading::Ordered(ChunkQuery::Read { request, id, .. })) => {
                self.watermark(&id, false);
                let mut chunk = self.database.chunk(&request);
                if self.without == Some(Without::VisibilityCheck) {
                    chunk.view = usize::MAX;
                }
                Reading::Read(id, chunk)
            }
            Some(Reading::Read(id, chunk)) => {
                self.watermark(&id, true);
                if self.rng.u8(..4) == 0 && self.database.log.len() < 60 {
                    self.database.commit_random(&mut self.rng);
                }
                Reading::Done(ChunkReply::Read(chunk, self.database.log.len()))
            }
            Some(Reading::Done(reply)) => {
                let reply = if self.rng.u8(..20) == 0 { Err(Error::transient("cut", "Wait")) } else { Ok(reply) };
                self.backfill.receive(&mut self.advance, reply).unwrap();
                return self.weave();
            }
        });
    }

    /// Whether the folded output equals the table, once the writes have ended and all has been read.
    fn play(mut self) -> bool {
        // Each seed has its own odds, so that some starve the stream, some the reader, and some keep commits hidden.
        let odds: [u32; 5] = [1..8, 1..8, 1..12, 1..16, 0..2].map(|range| self.rng.u32(range));
        let steps: Vec<_> = (0..odds.len()).flat_map(|step| std::iter::repeat_n(step, odds[step] as usize)).collect();
        for _ in 0..self.rng.usize(20..200) {
            match self.rng.choice(&steps).unwrap() {
                0 => self.database.commit_random(&mut self.rng),
                1 => drop(self.database.reveal_one(&mut self.rng)),
                2 => self.stream(),
                3 => self.read(),
                _ => self.crash(),
            }
        }
        for round in 0.. {
            assert!(round < 10_000, "the snapshot does not come to an end");
            self.database.reveal_one(&mut self.rng);
            self.read();
            self.stream();
            if !self.advance.progress.has_work() && self.position.0 == self.database.log.len() {
                break;
            }
        }
        let table = self.database.latest.values().map(|tuple| (tuple.id, (tuple.rank, Some(tuple.big))));
        fold(&self.output) == table.collect()
    }
}

/// As a consumer does that keeps the value which it has where a record omits one.
fn fold(output: &[Record]) -> BTreeMap<i64, (i64, Option<i64>)> {
    let mut rows = BTreeMap::new();
    for record in output {
        match *record {
            Record::Read(new) | Record::Change(Write::Insert(new)) => {
                rows.insert(new.id, (new.rank, Some(new.big)));
            }
            Record::Change(Write::Update { old, new }) => {
                let mut kept = |id| rows.remove(&id).and_then(|(_, big)| big);
                let big = (old.big != new.big).then_some(new.big).or(kept(old.id)).or(kept(new.id));
                rows.insert(new.id, (new.rank, big));
            }
            Record::Change(Write::Delete(id)) | Record::Gone(id) => drop(rows.remove(&id)),
            Record::Change(Write::Truncate) => rows.clear(),
            Record::Change(Write::Signal { .. }) => {}
        }
    }
    rows
}

const SEEDS: std::ops::Range<u64> = 0..3000;

#[test]
fn the_folded_output_equals_the_table_in_every_interleaving() {
    assert_eq!(SEEDS.into_iter().find(|&seed| !World::new(seed, None).play()), None);
}

#[test]
fn it_does_not_without_any_one_of_the_safeguards() {
    for without in [Without::Eviction, Without::VisibilityCheck, Without::ToastHandling, Without::SightOfInserts] {
        assert!(SEEDS.into_iter().any(|seed| !World::new(seed, Some(without)).play()), "{without:?} is not missed");
    }
}

/// A snapshot in the order of `rank`, whose first read has been ordered.
fn at_the_first_chunk(chunk_rows: usize) -> World {
    let mut world = SEEDS.map(|seed| World::new(seed, None)).find(|world| world.database.latest.len() > 10).unwrap();
    (world.settings.chunk_rows, world.advance) = (chunk_rows, SnapshotAdvance::new(Progress::default()));
    world.backfill = backfill(&world.settings, &world.signals, 0);
    let task = Task::new(world.database.table.name.clone(), Cause::Incremental);
    let task = Task { surrogate_key: Some("rank".into()), ..task };
    world.advance.progress.windowed.edit_waiting(|tasks| tasks.push(task));
    world.weave();
    world.read();
    world.read();
    world
}

fn ordered(world: &World) -> ChunkRequest {
    let Some(Reading::Ordered(ChunkQuery::Read { request, .. })) = &world.reading else { panic!("no read is ordered") };
    request.clone()
}

#[test]
fn a_large_chunk_that_is_lost_is_tried_again_as_a_small_one() {
    for is_spoiled in [false, true] {
        let mut world = at_the_first_chunk(8192);
        let mut chunk = world.database.chunk(&ChunkRequest { max_rows: 1, ..ordered(&world) });
        (1..1024).for_each(|id| _ = chunk.rows.push_row([id, 0, 0].map(Value::Int)));
        world.backfill.receive(&mut world.advance, Ok(ChunkReply::Read(chunk, 0))).unwrap();
        world.weave();
        assert_eq!(ordered(&world).max_rows, 2048);
        if is_spoiled {
            let mut batch = Batch::default();
            (0..400_000).for_each(|id| world.decode(&Write::Delete(id), &mut batch));
            world.backfill.observe(&mut world.advance, &batch);
        }
        // The reply to a read whose window has spoiled is passed over.
        world.backfill.receive(&mut world.advance, Err(Error::transient("timed out", "Wait"))).unwrap();
        world.weave();
        if is_spoiled {
            // The table is described again.
            world.read();
            world.read();
        }
        assert_eq!(ordered(&world).max_rows, 1024);
    }
}

#[test]
fn after_a_chunk_that_its_bytes_ended_few_more_rows_are_asked_for() {
    let mut world = at_the_first_chunk(1000);
    assert_eq!(ordered(&world).max_rows, 1000);
    let chunk = world.database.chunk(&ChunkRequest { max_rows: 8, ..ordered(&world) });
    world.backfill.receive(&mut world.advance, Ok(ChunkReply::Read(chunk, 0))).unwrap();
    world.weave();
    assert_eq!(ordered(&world).max_rows, 10);
}

#[test]
fn one_busy_row_does_not_make_the_table_start_over() {
    let mut world = at_the_first_chunk(1000);
    let old = *world.database.latest.values().next().unwrap();
    let mut batch = Batch::default();
    (0..3000).for_each(|rank| world.decode(&Write::Update { old, new: Tuple { rank, ..old } }, &mut batch));
    world.backfill.observe(&mut world.advance, &batch);
    assert_eq!(world.advance.progress.windowed.started[0].keys, [Key(vec![Scalar::Int(old.id)])]);
}
