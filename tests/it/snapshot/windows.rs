//! What happens between a chunk's read and its high watermark.

use serde_json::json;

use super::scene::*;
use crate::support::*;

on_both! {
    a_change_in_the_window_evicts_the_stale_row,
    a_key_change_in_the_window_evicts_both_keys,
    a_truncate_in_the_window_leaves_no_row_behind,
    ddl_in_the_window_has_the_chunk_read_again,
    a_chunk_may_have_a_newer_shape_than_the_stream_that_lags,
    a_row_deleted_before_a_crash_stays_deleted_after_it,
    a_change_that_makes_no_record_does_not_cost_the_row,
}

/// Snapshots the three rows of `stock`, and runs `sql` while their window is open.
fn with_sql_in_the_window(db: &Database, options: &[(&str, &str)], sql: &str) -> Rowtide {
    stock(db, 3);
    let config = with_signal_table(db).set_all(options);
    let gate = Gate::shut(db);
    let mut rt = Rowtide::streaming(db, config);
    snapshot(db, "stock");
    gate.wait_for_a_chunk(&rt);
    db.sql(sql);
    gate.open();
    wait_until_done(&mut rt, db, "stock");
    rt.wait_until_folded(db, "stock", &STOCK);
    rt
}

fn a_change_in_the_window_evicts_the_stale_row(db: &Database) {
    let rt = with_sql_in_the_window(db, &[], "UPDATE stock SET qty = 1 WHERE id = 10; DELETE FROM stock WHERE id = 30");
    assert_eq!(read_column(&rt, "id"), [20]);
}

fn a_key_change_in_the_window_evicts_both_keys(db: &Database) {
    let rt = with_sql_in_the_window(db, &[], "UPDATE stock SET id = 9000 WHERE id = 20");
    let operations: Vec<_> = rt.records_on(&db.topic("stock")).iter().map(|record| record.op().to_owned()).collect();
    assert_eq!(operations, ["d", "", "c", "r", "r"]);
}

fn a_truncate_in_the_window_leaves_no_row_behind(db: &Database) {
    let rt = with_sql_in_the_window(db, &[], "TRUNCATE stock");
    assert_eq!(reads(&rt), []);
}

fn ddl_in_the_window_has_the_chunk_read_again(db: &Database) {
    let sql = "ALTER TABLE stock ADD note varchar(9) DEFAULT 'new'; UPDATE stock SET qty = 1 WHERE id = 10";
    let rt = with_sql_in_the_window(db, &[], sql);
    assert_eq!(read_column(&rt, "note"), ["new"; 3]);
}

fn a_chunk_may_have_a_newer_shape_than_the_stream_that_lags(db: &Database) {
    stock(db, 3);
    let mut rt = Rowtide::streaming(db, with_signal_table(db));
    rt.stop();
    db.sql("UPDATE stock SET qty = 1 WHERE id = 10");
    snapshot(db, "stock");
    db.sql("UPDATE stock SET qty = 2 WHERE id = 20; ALTER TABLE stock DROP qty, ADD note varchar(9) DEFAULT 'new'");
    rt.start_again();
    wait_until_done(&mut rt, db, "stock");
    assert_eq!(read_column(&rt, "note"), ["new"; 3]);
}

fn a_change_that_makes_no_record_does_not_cost_the_row(db: &Database) {
    let rt = with_sql_in_the_window(db, &[("skipped.operations", "u")], "UPDATE stock SET qty = 5 WHERE id = 20");
    assert_eq!(reads(&rt).len(), 3);
}

fn a_row_deleted_before_a_crash_stays_deleted_after_it(db: &Database) {
    stock(db, 6);
    let config = with_signal_table(db).set("incremental.snapshot.chunk.size", 2);
    let gate = Gate::shut(db);
    let mut rt = Rowtide::streaming(db, config);
    snapshot(db, "stock");
    gate.wait_for_a_chunk(&rt);
    db.sql("DELETE FROM stock WHERE id = 10");
    rt.wait_for_record(|record| record.op() == "d");
    rt.kill();
    // The dead run's high watermark may still be committed now, and must close no window of the next run.
    gate.open();
    db.sql("DELETE FROM stock WHERE id = 20");
    rt.start_again();
    wait_until_done(&mut rt, db, "stock");
    assert_eq!(read_column(&rt, "id"), [30, 40, 50, 60]);
}

fn documents(db: &Database) {
    db.sql(
        "CREATE TABLE documents (id int PRIMARY KEY, views int, body text);
         ALTER TABLE documents ALTER body SET STORAGE EXTERNAL;
         INSERT INTO documents SELECT n, 0, repeat(n::text, 10000) FROM generate_series(1, 6) n",
    );
}

#[test]
fn an_unchanged_toast_value_is_taken_from_the_chunk_or_read_again() {
    let db = &Database::postgres();
    documents(db);
    let config = with_signal_table(db).set("incremental.snapshot.chunk.size", 3);
    let gate = Gate::shut(db);
    let mut rt = Rowtide::streaming(db, config);
    snapshot(db, "documents");
    gate.wait_for_a_chunk(&rt);
    db.sql(
        "UPDATE documents SET views = 1 WHERE id = 1;
         UPDATE documents SET id = 9000 WHERE id = 2;
         UPDATE documents SET id = 0 WHERE id = 5",
    );
    gate.open();
    wait_until_done(&mut rt, db, "documents");
    rt.wait_until_folded(db, "documents", &["id", "views", "body"]);
    assert!(rt.lines().iter().any(|line| line.contains("__debezium_unavailable_value")));
}

#[test]
fn a_row_that_moves_to_a_key_which_loses_something_in_decoding_is_read_again() {
    for (db, kind, moved) in [
        (&Database::postgres(), "text[]", "'[0:0]={a}'"),
        (&Database::mysql(), "varchar(4) COLLATE cp932_bin", "_cp932 x'61ED40'"),
    ] {
        let keys =
            ["b", "c", "d"].map(|key| if kind == "text[]" { format!("'{{{key}}}'") } else { format!("'{key}'") });
        db.sql(&format!("CREATE TABLE odd (k {kind} PRIMARY KEY, n int)"));
        db.sql(&format!("INSERT INTO odd VALUES ({}, 1), ({}, 2), ({}, 3)", keys[0], keys[1], keys[2]));
        let options = [("incremental.snapshot.chunk.size", "1"), ("skipped.operations", "c")];
        let as_text = pick(db, &[("column.publish.as.text", "public.odd.k")][..], &[]);
        let (config, gate) = (with_signal_table(db).set_all(&options).set_all(as_text), Gate::shut(db));
        let mut rt = Rowtide::streaming(db, config);
        snapshot(db, "odd");
        gate.wait_for_a_chunk(&rt);
        db.sql(&format!("UPDATE odd SET k = {moved} WHERE n = 3"));
        gate.open();
        wait_until_done(&mut rt, db, "odd");
        assert!(read_column(&rt, "n").contains(&json!(3)), "{kind}");
    }
}

#[test]
fn a_generated_column_that_the_log_lacks_does_not_hold_the_snapshot_up() {
    let db = &Database::postgres();
    stock(db, 300);
    db.sql("ALTER TABLE stock ADD twice int GENERATED ALWAYS AS (qty * 2) STORED");
    let mut rt = Rowtide::streaming(db, with_signal_table(db).set("incremental.snapshot.chunk.size", 10));
    under_writes(db, 300, || {
        snapshot(db, "stock");
        rt.wait_for_log("is done");
    });
    rt.wait_until_folded(db, "stock", &STOCK);
    rt.stop();
}

/// `hide` makes commits wait after they are logged, and `reveal` lets them end. On MySQL a blocking snapshot that takes
/// no lock is asked for as well.
fn a_logged_but_invisible_commit_is_not_undone(db: &Database, hide: &str, update: &str, reveal: &str) {
    stock(db, 3);
    let mut rt = Rowtide::streaming(db, with_signal_file(db).set("snapshot.locking.mode", "none"));
    hide.split(';').for_each(|statement| db.sql(statement));
    if db.engine() == Engine::Postgres {
        wait_until("the new setting", || db.session().value("SHOW synchronous_standby_names") == "absent");
    }
    std::thread::scope(|threads| {
        let writer = threads.spawn(|| db.session().sql(update));
        let story = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            rt.wait_for_record(|record| record.op() == "u");
            assert_eq!(db.value("SELECT qty FROM stock WHERE id = 20"), "0");
            // The next run must know by its checkpoint alone what has been streamed.
            rt.stop();
            rt.start_again();
            write_signal(&rt, db, "stock");
            rt.wait_for_log("not yet visible");
            if db.engine() != Engine::Postgres {
                let data = json!({"data-collections": [db.qualified("stock")], "type": "blocking"});
                let signal = json!({"type": "execute-snapshot", "data": data});
                std::fs::write(rt.folder().join("signals"), signal.to_string()).unwrap();
                rt.wait_until("it to wait too", || {
                    rt.stderr().contains("the snapshot waits") || !reads(&rt).is_empty()
                });
            }
            assert!(!writer.is_finished() && reads(&rt).is_empty());
        }));
        db.sql(reveal);
        story.unwrap();
    });
    let snapshots = pick(db, 1, 2);
    rt.wait_until("the snapshots to end", || rt.stderr().matches("stock is done").count() == snapshots);
    rt.stop();
    assert_eq!(read_column(&rt, "qty"), [0, 1, 0].repeat(snapshots));
}

#[test]
fn a_commit_that_waits_for_a_synchronous_standby_is_not_undone_by_a_stale_chunk() {
    a_logged_but_invisible_commit_is_not_undone(
        &Database::postgres(),
        "ALTER SYSTEM SET synchronous_commit = local; ALTER SYSTEM SET synchronous_standby_names = absent;
         SELECT pg_reload_conf()",
        "BEGIN; SET LOCAL synchronous_commit = on; UPDATE stock SET qty = 1 WHERE id = 20; COMMIT",
        "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'",
    );
}

#[test]
fn a_commit_that_waits_for_a_semi_synchronous_replica_is_not_undone_by_a_stale_chunk() {
    a_semi_synchronous_commit_is_not_undone(&Database::mysql());
}

#[test]
fn a_commit_without_a_gtid_is_not_undone_by_a_stale_chunk_either() {
    a_semi_synchronous_commit_is_not_undone(&Database::on("mysql-8.4 gtid-mode=OFF enforce-gtid-consistency=OFF"));
}

fn a_semi_synchronous_commit_is_not_undone(db: &Database) {
    a_logged_but_invisible_commit_is_not_undone(
        db,
        "INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so';
         SET GLOBAL rpl_semi_sync_source_timeout = 600000, GLOBAL rpl_semi_sync_source_enabled = ON",
        "UPDATE stock SET qty = 1 WHERE id = 20",
        "SET GLOBAL rpl_semi_sync_source_enabled = OFF",
    );
}
