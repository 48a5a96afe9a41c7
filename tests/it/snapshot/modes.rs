//! The snapshot modes that no recorded case shows.

use super::scene::*;
use crate::support::*;

on_both! {
    only_when_needed_snapshots_again_by_itself,
    the_old_modes_read_no_rows,
    configuration_based_follows_its_options,
    initial_only_resumes_and_ends_by_itself,
    tables_are_read_in_the_order_of_their_size,
}

fn only_when_needed_snapshots_again_by_itself(db: &Database) {
    stock(db, 2);
    let mut rt = Rowtide::new(plain(db).set("snapshot.mode", "when_needed"));
    assert_eq!(rt.catch_up().len(), 2);
    assert_eq!(rt.catch_up().len(), 0);
    db.sql("UPDATE stock SET qty = 1");
    db.disconnect_readers();
    if db.engine() == Engine::Postgres {
        db.sql("SELECT pg_drop_replication_slot('debezium')");
    } else {
        db.sql("FLUSH BINARY LOGS");
        db.sql(&format!("PURGE BINARY LOGS TO '{}'", db.query("SHOW BINARY LOG STATUS")[0][0].as_ref().unwrap()));
    }
    for mode in ["initial", "always"] {
        rt.set("snapshot.mode", mode);
        rt.start_again();
        assert!(rt.wait_for_failure().contains("when_needed"));
    }
    rt.set("snapshot.mode", "when_needed");
    assert_eq!(rt.catch_up().len(), 2);
    db.sql("DELETE FROM stock WHERE id = 10");
    rt.catch_up();
    rt.wait_until_folded(db, "stock", &STOCK);
}

fn the_old_modes_read_no_rows(db: &Database) {
    stock(db, 2);
    for (index, mode) in ["never", "SCHEMA_ONLY"].into_iter().enumerate() {
        let mut rt = Rowtide::new(plain(db).set("snapshot.mode", mode).set("slot.name", format!("slot{index}")));
        assert_eq!(rt.catch_up(), []);
        db.sql("UPDATE stock SET qty = qty + 1 WHERE id = 10");
        assert_eq!(rt.catch_up().len(), 1);
    }
}

fn configuration_based_follows_its_options(db: &Database) {
    stock(db, 2);
    let option = |name| format!("snapshot.mode.configuration.based.{name}");
    let mut rt = Rowtide::new(plain(db).set("snapshot.mode", "configuration_based").set(&option("start.stream"), true));
    assert_eq!(rt.catch_up(), []);
    db.sql("UPDATE stock SET qty = 1 WHERE id = 10");
    rt.set(&option("snapshot.data"), true);
    let operations: Vec<_> = rt.catch_up().iter().map(|record| record.op().to_owned()).collect();
    assert_eq!(operations, ["u", "r", "r"]);
}

fn initial_only_resumes_and_ends_by_itself(db: &Database) {
    stock(db, 50_000);
    let mut rt = Rowtide::new(plain(db).set("snapshot.mode", "initial_only"));
    rt.pause_output_after(100);
    rt.start_again();
    rt.wait_until("the first rows", || rt.line_count() >= 100);
    rt.stop();
    assert!(rt.line_count() < 50_000);
    for _ in 0..2 {
        rt.start_again();
        assert!(rt.wait_for_exit().success());
        assert_eq!(rt.line_count(), 50_000);
    }
    if db.engine() == Engine::Postgres {
        wait_until("no slot to be left", || db.rows("SELECT 1 FROM pg_replication_slots").is_empty());
    }
}

fn tables_are_read_in_the_order_of_their_size(db: &Database) {
    stock(db, 500);
    db.sql("CREATE TABLE few (id int PRIMARY KEY); INSERT INTO few VALUES (1)");
    db.sql(pick(db, "ANALYZE", "ANALYZE TABLE stock, few"));
    let records = Rowtide::new(plain(db).set("snapshot.tables.order.by.row.count", "descending")).catch_up();
    assert_eq!([&records[0].topic, &records[500].topic], [&db.topic("stock"), &db.topic("few")]);
}

#[test]
fn recovery_takes_todays_catalog_and_keeps_the_position() {
    let db = &Database::mysql();
    stock(db, 1);
    let mut rt = Rowtide::start(plain(db).set("snapshot.mode", "recovery"));
    assert!(rt.wait_for_failure().contains("needs a stored position"));
    rt.set("snapshot.mode", "no_data");
    rt.catch_up();
    db.session()
        .sql("SET sql_log_bin = 0; ALTER TABLE stock ADD note int; SET sql_log_bin = 1; UPDATE stock SET note = 7");
    rt.start_again();
    assert!(rt.wait_for_failure().contains("recovery"));
    rt.set("snapshot.mode", "recovery");
    assert_eq!(rt.catch_up()[0].after()["note"], 7);
}
