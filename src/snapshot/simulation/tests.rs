use fastrand::Rng;

use super::Without;
use super::database::{Database, Tuple, Write};
use super::readers::{Faults, Point, Readers};
use super::world::{ChunkRead, Scenario, World, backfill};
use crate::model::{Batch, Error, Key, Scalar, SnapshotMarker, Value};
use crate::snapshot::backfill::{ChunkQuery, ChunkReply};
use crate::snapshot::consistent::range_scan::Splitting;
use crate::snapshot::progress::{Cause, Task};
use crate::snapshot::{Progress, SnapshotAdvance};
use crate::source::ChunkRequest;

/// The first seed whose destination ends up unlike its tables.
fn failing_seed(scenario: Scenario, without: Option<Without>) -> Option<u64> {
    // A world with several tables and readers takes more steps.
    let count = if scenario == Scenario::Backfill { 3000 } else { 1000 };
    (0..count).find(|&seed| !World::new(seed, scenario, without).play())
}

#[test]
fn the_folded_output_equals_the_table_in_every_interleaving() {
    assert_eq!(failing_seed(Scenario::Backfill, None), None);
}

#[test]
fn it_does_not_without_any_one_of_the_safeguards() {
    for without in [Without::Eviction, Without::VisibilityCheck, Without::ToastHandling, Without::SightOfInserts] {
        assert!(failing_seed(Scenario::Backfill, Some(without)).is_some(), "{without:?} is not missed");
    }
}

#[test]
fn a_consistent_snapshot_and_its_stream_give_the_tables_in_every_interleaving() {
    assert_eq!(failing_seed(Scenario::Initial, None), None);
}

#[test]
fn a_snapshot_with_no_stream_loses_no_row_in_any_interleaving() {
    assert_eq!(failing_seed(Scenario::InitialOnly, None), None);
}

#[test]
fn a_consistent_snapshot_goes_wrong_without_any_one_of_its_safeguards() {
    use Without::*;
    for scenario in [Scenario::Initial, Scenario::InitialOnly] {
        for without in [RowsBeforeCheckpoint, RangeOfHeldRow, EventOrder, FailureReports] {
            assert!(failing_seed(scenario, Some(without)).is_some(), "{without:?} is not missed in {scenario:?}");
        }
    }
    // The last two show that resumption goes through windows.
    for without in [StreamPause, Eviction, ToastHandling] {
        assert!(failing_seed(Scenario::Initial, Some(without)).is_some(), "{without:?} is not missed");
    }
}

#[test]
fn an_undisturbed_consistent_snapshot_gives_each_row_once_and_marks_the_first_and_last() {
    use SnapshotMarker::*;
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let mut database = Database::filled(&mut rng, 3);
        let mut advance = SnapshotAdvance::new(Progress::default());
        let tasks = database.tables.iter().map(|table| Task::new(table.name.clone(), Cause::Initial));
        advance.progress.consistent.edit_waiting(|waiting| waiting.extend(tasks));
        let splitting = Splitting { readers: rng.usize(1..4), range_rows: rng.u64(1..6) };
        let mut readers = Readers::new(Point::open(&mut database, &mut rng), splitting, &mut advance, None);
        while readers.step(&mut advance, &mut rng, Faults::Never).unwrap() {}
        readers.end(&mut advance);
        assert!(!advance.progress.has_work(), "seed {seed}");

        let rows: Vec<_> = advance.slices(1).collect();
        let mut tuples: Vec<_> = rows.iter().flat_map(|slice| slice.rows().map(Tuple::of)).collect();
        tuples.sort_by_key(|tuple| tuple.id);
        assert!(tuples.iter().eq(database.latest.values()), "seed {seed}");
        for (index, row) in rows.iter().enumerate() {
            let table = &row.emission.table;
            let opens_table = rows[..index].iter().all(|other| other.emission.table != *table);
            let ends_table = rows[index + 1..].iter().all(|other| other.emission.table != *table);
            // With several readers, another table's rows may arrive before the first table's, and then none is `First`.
            let came_first = splitting.readers == 1 || row.emission.marker == First;
            let expected = match (opens_table, ends_table) {
                _ if index + 1 == rows.len() => Last,
                (true, _) if *table == database.tables[0] && came_first => First,
                (_, true) => LastInTable,
                (true, _) => FirstInTable,
                _ => Middle,
            };
            assert_eq!(row.emission.marker, expected, "seed {seed}, row {index}");
        }
    }
}

/// A snapshot in the order of `rank`, whose first read has been ordered.
fn at_the_first_chunk(chunk_rows: usize) -> World {
    let mut world = (0..)
        .map(|seed| World::new(seed, Scenario::Backfill, None))
        .find(|world| world.database.latest.len() > 10)
        .unwrap();
    world.settings.chunk_rows = chunk_rows;
    world.advance = SnapshotAdvance::new(Progress::default());
    world.backfill = backfill(&world.settings, &world.signals, 0);
    let task = Task::new(world.database.tables[0].name.clone(), Cause::Incremental);
    let task = Task { surrogate_key: Some("rank".into()), ..task };
    world.advance.progress.windowed.edit_waiting(|tasks| tasks.push(task));
    world.turn_backfill();
    world.read();
    world.read();
    world
}

fn ordered(world: &World) -> ChunkRequest {
    let Some(ChunkRead::Asked(ChunkQuery::Read { request, .. })) = &world.reading else { panic!("no read is ordered") };
    request.clone()
}

#[test]
fn a_large_chunk_that_is_lost_is_tried_again_as_a_small_one() {
    for is_spoiled in [false, true] {
        let mut world = at_the_first_chunk(8192);
        let mut chunk = world.database.chunk(&ChunkRequest { max_rows: 1, ..ordered(&world) });
        (1..1024).for_each(|id| _ = chunk.rows.push_row([id, 0, 0].map(Value::Int)));
        world.backfill.receive(&mut world.advance, Ok(ChunkReply::Read(chunk, 0))).unwrap();
        world.turn_backfill();
        assert_eq!(ordered(&world).max_rows, 2048);
        if is_spoiled {
            let mut batch = Batch::default();
            (0..400_000).for_each(|id| world.decode(&Write::Delete(id), &mut batch));
            world.backfill.observe(&mut world.advance, &batch);
        }
        // The reply to a read whose window has spoiled is passed over.
        world.backfill.receive(&mut world.advance, Err(Error::transient("timed out", "Wait"))).unwrap();
        world.turn_backfill();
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
    world.turn_backfill();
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
