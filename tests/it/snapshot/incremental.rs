//! Incremental snapshots from start to end.

use serde_json::json;

use super::scene::*;
use crate::support::*;

on_both! {
    inserted_watermarks_survive_writes_and_kills,
    deleted_watermarks_survive_writes_and_kills,
    a_read_only_snapshot_survives_writes_and_kills,
    a_read_only_snapshot_ends_on_an_idle_replica,
    chunks_of_large_rows_are_bounded_in_bytes,
    a_cut_connection_only_delays_the_snapshot,
    a_table_listed_later_is_filled_while_the_stream_runs,
}

/// Gives the types of the rows that are left in the signal table.
fn survives_writes_and_kills(db: &Database, option: &str, value: &str) -> Vec<String> {
    stock(db, 2000);
    let config = with_signal_table(db).set("incremental.snapshot.chunk.size", 20).set(option, value);
    let mut rt = Rowtide::streaming(db, config);
    // Parsing the records would take so long that the snapshot ends before the kills.
    let rows_read = |rt: &Rowtide| rt.lines().iter().filter(|line| line.contains(r#""op":"r""#)).count();
    let is_done = |rt: &Rowtide| rt.stderr().contains("is done");
    under_writes(db, 2000, || {
        snapshot(db, "stock");
        let mut was_done = false;
        for kill in 0..3 {
            let before = rows_read(&rt);
            rt.wait_until("more chunks", || rows_read(&rt) > before + 100 || was_done || is_done(&rt));
            rt.kill();
            was_done |= is_done(&rt);
            assert!(kill > 0 || !was_done, "the snapshot ended before the first kill");
            rt.start_again();
        }
        rt.wait_for_record(|record| record.op() == "r" && record.after()["id"].as_i64() > Some(19_500));
    });
    rt.wait_until_folded(db, "stock", &STOCK);
    rt.stop();
    db.rows("SELECT DISTINCT type FROM signals ORDER BY 1")
}

fn inserted_watermarks_survive_writes_and_kills(db: &Database) {
    let left = survives_writes_and_kills(db, "incremental.snapshot.watermarking.strategy", "INSERT_INSERT");
    assert_eq!(left, ["execute-snapshot", "snapshot-window-close", "snapshot-window-open"]);
}

fn deleted_watermarks_survive_writes_and_kills(db: &Database) {
    survives_writes_and_kills(db, "incremental.snapshot.watermarking.strategy", "insert_delete");
    // Each of the four ends of a run may have come between the two watermarks of a window.
    assert!(db.rows("SELECT id FROM signals WHERE type <> 'execute-snapshot'").len() <= 4);
}

fn a_read_only_snapshot_survives_writes_and_kills(db: &Database) {
    assert_eq!(survives_writes_and_kills(db, "read.only", "true"), ["execute-snapshot"]);
}

#[test]
fn a_read_only_snapshot_survives_them_on_mariadb() {
    a_read_only_snapshot_survives_writes_and_kills(&Database::on("mariadb-10.11"));
}

#[test]
fn a_read_only_snapshot_survives_them_without_gtids() {
    let db = Database::on("mysql-8.4 gtid-mode=OFF enforce-gtid-consistency=OFF");
    a_read_only_snapshot_survives_writes_and_kills(&db);
}

fn a_read_only_snapshot_ends_on_an_idle_replica(db: &Database) {
    stock(db, 25);
    db.sql(pick(db, "CREATE PUBLICATION dbz_publication FOR ALL TABLES", "DO 1"));
    let replica = &db.replica("");
    let mut rt = Rowtide::start(with_signal_file(replica).set("incremental.snapshot.chunk.size", 10));
    // A slot on a standby is ready only once the primary has logged its running transactions.
    rt.wait_until("streaming to begin", || {
        db.sql(pick(db, "SELECT pg_log_standby_snapshot()", "DO 1"));
        replica.readers() > 0
    });
    write_signal(&rt, db, "stock");
    wait_until_done(&mut rt, db, "stock");
    rt.wait_until_folded(db, "stock", &STOCK);
}

fn chunks_of_large_rows_are_bounded_in_bytes(db: &Database) {
    db.sql(&format!("CREATE TABLE blobs (id int PRIMARY KEY, body {})", pick(db, "text", "mediumtext")));
    db.sql(&format!("INSERT INTO blobs SELECT n, repeat('x', 500000) FROM {}", numbers(db, 300)));
    let unwrap = [
        ("transforms", "unwrap,id"),
        ("transforms.unwrap.type", "io.debezium.transforms.ExtractNewRecordState"),
        ("transforms.id.type", "org.apache.kafka.connect.transforms.ExtractField$Value"),
        ("transforms.id.field", "id"),
    ];
    let mut rt = Rowtide::streaming(db, with_signal_file(db).set_all(&unwrap));
    write_signal(&rt, db, "blobs");
    rt.wait_for_records(300);
    assert!(rt.peak_rss_bytes() < 120 << 20, "{} bytes for a table of 150 MB", rt.peak_rss_bytes());
    rt.stop();
}

fn a_cut_connection_only_delays_the_snapshot(db: &Database) {
    stock(db, 4);
    let proxy = Proxy::to(db.server.port());
    let config = with_signal_table(db).set("database.port", proxy.port());
    let gate = Gate::shut(db);
    let mut rt = Rowtide::streaming(db, config);
    snapshot(db, "stock");
    gate.wait_for_a_chunk(&rt);
    proxy.cut();
    db.sql("UPDATE stock SET qty = 1 WHERE id = 10");
    gate.open();
    wait_until_done(&mut rt, db, "stock");
    rt.wait_until_folded(db, "stock", &STOCK);
}

fn a_table_listed_later_is_filled_while_the_stream_runs(db: &Database) {
    stock(db, 200);
    db.sql("CREATE TABLE first (id int PRIMARY KEY); INSERT INTO first VALUES (1)");
    let config = with_signal_table(db).set("snapshot.mode", "initial").set("publication.autocreate.mode", "filtered");
    let mut rt = Rowtide::new(config.set("table.include.list", db.qualified("first")));
    assert_eq!(rt.catch_up().len(), 1);
    rt.set("table.include.list", format!("{},{}", db.qualified("first"), db.qualified("stock")));
    rt.start_again();
    rt.wait_for_log("streaming from");
    under_writes(db, 200, || {
        snapshot_with(db, "stock", json!({"type": "INCREMENTAL"}));
        rt.wait_for_log("is done");
    });
    rt.wait_until_folded(db, "stock", &STOCK);
    rt.stop();
}
