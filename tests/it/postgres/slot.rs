//! A slot holds no more than it must, and one that lacks changes is never read in silence.

use super::*;

const SLOTS: &str = "SELECT count(*) FROM pg_replication_slots";

/// A stopped connector that has yet to read the row 1.
fn behind(db: &Database) -> Rowtide {
    db.sql(ITEMS);
    let rowtide = begun(config(db));
    wait_for_released_slots(db);
    db.sql("INSERT INTO items VALUES (1)");
    rowtide
}

#[test]
fn an_idle_slot_advances_and_holds_no_shutdown_up() {
    let db = Database::postgres();
    db.sql(ITEMS);
    let rowtide = Rowtide::streaming(&db, db.config());
    db.sql("CREATE DATABASE busy");
    let end = db.value("SELECT pg_current_wal_lsn()");
    wait_for_true(&db, &format!("SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots"));
    db.sql("DROP DATABASE busy");
    db.server.stop();
    db.server.start_again();
    db.sql("INSERT INTO items VALUES (1)");
    assert_eq!(ids(&rowtide.wait_for_records(1)), [1]);
}

#[test]
fn a_slot_that_was_dropped_or_made_anew_stops_the_run() {
    let db = Database::postgres();
    let mut rowtide = behind(&db);
    db.sql("SELECT pg_drop_replication_slot('debezium')");
    assert_says(&refusal(&mut rowtide), &["the slot debezium does not exist", "when_needed"]);
    assert_eq!(db.value(SLOTS), "0");
    db.sql("SELECT pg_create_logical_replication_slot('debezium', 'pgoutput')");
    assert_says(&refusal(&mut rowtide), &["past the position", "when_needed"]);
}

#[test]
fn a_slot_that_was_advanced_stops_the_run_unless_a_snapshot_may_be_taken() {
    let db = Database::postgres();
    let mut rowtide = behind(&db);
    db.sql("SELECT pg_replication_slot_advance('debezium', pg_current_wal_lsn())");
    assert_says(&refusal(&mut rowtide), &["past the position"]);
    rowtide.set("snapshot.mode", "when_needed");
    assert_eq!(ids(&rowtide.catch_up()), [1]);
}

#[test]
fn an_invalidated_slot_stops_the_run_and_is_replaced_only_for_a_snapshot() {
    let db = Database::on("postgres-17 max_slot_wal_keep_size=0");
    let mut rowtide = behind(&db);
    wait_until("the slot to be invalidated", || {
        db.sql("CREATE TABLE filler (); DROP TABLE filler; SELECT pg_switch_wal(); CHECKPOINT");
        db.value("SELECT wal_status FROM pg_replication_slots") == "lost"
    });
    assert_says(&refusal(&mut rowtide), &["invalidated the slot debezium", "max_slot_wal_keep_size"]);
    rowtide.set("snapshot.mode", "when_needed");
    assert_eq!(ids(&rowtide.catch_up()), [1]);
    db.sql("INSERT INTO items VALUES (2)");
    assert_eq!(ids(&rowtide.catch_up()), [2]);
}

#[test]
fn a_slot_made_beforehand_is_streamed_up_to_the_snapshot() {
    for plugin in PLUGINS {
        let db = with_plugins();
        db.sql(&format!(
            "{ITEMS}; INSERT INTO items VALUES (1), (2); CREATE PUBLICATION dbz_publication FOR ALL TABLES;
             SELECT pg_create_logical_replication_slot('debezium', '{plugin}'); DELETE FROM items WHERE id = 1"
        ));
        let records = Rowtide::new(config(&db).set("plugin.name", plugin).set("sink.type", "stdout")).catch_up();
        assert_eq!(records.iter().map(Record::op).collect::<Vec<_>>(), ["d", "", "r"], "{plugin}");
        wait_for_true(&db, "SELECT array_agg(slot_name) = '{debezium}' FROM pg_replication_slots");
    }
}

#[test]
fn the_slot_can_be_dropped_on_stop_or_left_unmoved() {
    let db = Database::postgres();
    let mut rowtide = behind(&db);
    let confirmed = "SELECT confirmed_flush_lsn FROM pg_replication_slots";
    let before = db.value(confirmed);
    rowtide.set("lsn.flush.mode", "manual");
    assert_eq!(ids(&rowtide.catch_up()), [1]);
    assert_eq!(db.value(confirmed), before);
    rowtide.set("slot.drop.on.stop", true);
    rowtide.catch_up();
    assert_eq!(db.value(SLOTS), "0");
}

#[test]
fn a_run_of_only_a_snapshot_leaves_nothing_and_needs_only_select() {
    let db = Database::postgres();
    db.sql(&format!("{ITEMS}; INSERT INTO items VALUES (1); CREATE ROLE reader LOGIN PASSWORD 'unused'; GRANT SELECT ON items TO reader"));
    let mut rowtide = Rowtide::start(config(&db).set("snapshot.mode", "initial_only").set("database.user", "reader"));
    assert!(rowtide.wait_for_exit().success(), "{}", rowtide.stderr());
    assert_eq!(ids(&rowtide.records()), [1]);
    assert_eq!(db.value(&format!("SELECT ({SLOTS}), (SELECT count(*) FROM pg_publication)")), "0|0");
}

fn run_url(db: &Database) -> Rowtide {
    let mut rowtide = Rowtide::new(db.config());
    rowtide.spawn(&["run", db.url()]);
    rowtide.wait_until_streaming(db);
    rowtide
}

#[test]
fn a_run_of_a_url_blocks_no_update_and_leaves_nothing_behind() {
    let db = Database::postgres();
    db.sql(ITEMS);
    run_url(&db).kill();
    wait_for_true(&db, "SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name LIKE 'rowtide%')");
    let mut rowtide = run_url(&db);
    db.sql("CREATE TABLE keyless (n int); INSERT INTO keyless VALUES (1)");
    rowtide.wait_for_log("public.keyless has no replica identity");
    db.sql("UPDATE keyless SET n = 2; INSERT INTO items VALUES (1)");
    rowtide.wait_for_record(|record| record.op() == "c");
    rowtide.stop();
    assert_eq!(db.value("SELECT count(*) FROM pg_publication"), "0");
    wait_for_true(&db, &format!("SELECT ({SLOTS}) = 0"));
}

#[test]
fn a_run_of_a_url_ends_with_its_temporary_slot() {
    let db = Database::postgres();
    db.sql(ITEMS);
    let mut rowtide = run_url(&db);
    db.disconnect_readers();
    assert_says(&rowtide.wait_for_failure(), &["temporary slot", "state.dir"]);
    assert_eq!(db.value("SELECT count(*) FROM pg_publication"), "0");
}
