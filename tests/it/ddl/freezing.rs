//! The lock that lines a snapshot up with the binlog, and what happens without it.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

/// A connector whose account has `privileges` besides those for reading.
fn account(db: &Database, privileges: &str) -> Config {
    db.sql(&format!(
        "DROP USER IF EXISTS modest; CREATE USER modest IDENTIFIED BY 'secret';
         GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT{privileges} ON *.* TO modest"
    ));
    db.config().without_schemas().set("database.user", "modest")
}

fn status(db: &Database, name: &str) -> u64 {
    db.query(&format!("SHOW GLOBAL STATUS LIKE '{name}'"))[0][1].as_ref().unwrap().parse().unwrap()
}

/// Runs `statement(0)`, `statement(1)` and so on for as long as `meanwhile` takes.
fn repeating<T>(db: &Database, statement: impl Fn(u32) -> String + Sync, meanwhile: impl FnOnce() -> T) -> T {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let stopped = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| (0..).take_while(|_| !stopped.load(Ordering::Relaxed)).for_each(|n| db.sql(&statement(n))));
        let _stop = Stop(&stopped);
        meanwhile()
    })
}

#[test]
fn under_either_lock_each_row_comes_from_the_snapshot_or_the_stream_and_never_both() {
    for (privileges, counter) in [(", RELOAD", "Com_flush"), (", LOCK TABLES", "Com_lock_tables")] {
        let db = Database::mysql();
        db.sql("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO a VALUES (-1)");
        let mut rowtide = Rowtide::new(account(&db, privileges).set("snapshot.max.threads", 2));
        let locks = status(&db, counter);
        let insert = |n| format!("INSERT INTO {} VALUES ({n})", ["a", "b"][n as usize % 2]);
        let mut records = repeating(&db, insert, || rowtide.catch_up());
        records.extend(rowtide.catch_up());
        assert!(status(&db, counter) > locks);
        assert_eq!(records.len().to_string(), db.value("SELECT (SELECT COUNT(*) FROM a) + (SELECT COUNT(*) FROM b)"));
        assert_eq!(fold(&records, &db.topic("a"), &["id"]), db.rows("SELECT id FROM a ORDER BY CAST(id AS char)"));
        assert!(records.iter().all(|record| record.source()["snapshot"] != "incremental"));
    }
}

#[test]
fn without_a_lock_the_catalog_still_fits_the_position_while_ddl_runs() {
    let db = Database::mysql();
    db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (-1)");
    let config = account(&db, "");
    let change = |n| match n % 20 {
        0 if n < 2000 => format!("ALTER TABLE t ADD c{n} tinyint FIRST"),
        _ => format!("INSERT INTO t (id) VALUES ({n})"),
    };
    let rowtide = repeating(&db, change, || {
        let rowtide = Rowtide::start(config);
        rowtide.wait_for_record(|record| record.op() == "c");
        rowtide
    });
    rowtide.wait_until_folded(&db, "t", &["id"]);
    assert!(rowtide.stderr().contains("neither RELOAD nor LOCK TABLES"), "{}", rowtide.stderr());
}

#[test]
fn a_lock_that_is_not_to_be_had_is_given_up_and_writers_go_on() {
    let db = Database::mysql();
    db.sql("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (id int); INSERT INTO t VALUES (1)");
    let (mut holder, mut writer) = (db.session(), db.session());
    holder.sql("LOCK TABLES other WRITE");
    writer.sql("BEGIN; INSERT INTO t VALUES (2)");
    let config = db.config().without_schemas().set("table.include.list", "inventory.t");
    let rowtide = Rowtide::start(config.set("snapshot.lock.timeout.ms", 1500));
    let waiting =
        "SELECT COUNT(*) FROM information_schema.processlist WHERE state LIKE 'Waiting for%lock' AND user = 'cdc'";
    rowtide.wait_until("a lock to be asked for", || db.value(waiting) != "0");
    db.sql("INSERT INTO t VALUES (3)");
    rowtide.wait_for_log("no read lock came free");
    writer.sql("COMMIT");
    holder.sql("UNLOCK TABLES");
    rowtide.wait_until_folded(&db, "t", &["id"]);
}

#[test]
fn no_lock_is_taken_when_the_mode_says_none() {
    let db = Database::mysql();
    db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let locks = || status(&db, "Com_flush") + status(&db, "Com_lock_tables");
    let before = locks();
    Rowtide::start(db.config().without_schemas().set("snapshot.locking.mode", "none")).wait_until_folded(
        &db,
        "t",
        &["id"],
    );
    assert_eq!(locks(), before);
}

#[test]
fn a_stalled_snapshot_blocks_no_ddl_on_other_tables_and_notices_a_swapped_one() {
    let db = Database::mysql();
    db.session().sql(
        "SET cte_max_recursion_depth = 30000; CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1);
         CREATE TABLE b (id int PRIMARY KEY, pad text);
         INSERT INTO b WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000) SELECT i, REPEAT('x', 1500) FROM n;
         CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)",
    );
    let is_older = "SELECT create_time < NOW() FROM information_schema.tables WHERE table_schema = 'inventory' AND table_name = 't'";
    wait_until("the table to be a second old", || db.value(is_older) == "1");
    db.sql("CREATE TABLE _t_gho LIKE t");
    let config = db.config().without_schemas().set("table.exclude.list", "inventory._.*");
    // The server would hang up on a client that reads nothing for a second.
    let mut rowtide = Rowtide::new(config.set("database.initial.statements", "SET net_write_timeout = 1"));
    // With nowhere to spool them, the reader leaves the rows with the server.
    let missing = rowtide.folder().join("missing");
    rowtide.env("TMPDIR", missing.to_str().unwrap());
    rowtide.pause_output(true);
    rowtide.start_again();
    let stalled =
        "SELECT COUNT(*) FROM information_schema.processlist WHERE user = 'cdc' AND info LIKE '%`b`%' AND time > 2";
    rowtide.wait_until("the reader to stall", || db.value(stalled) == "1");

    db.session().sql(
        "SET lock_wait_timeout = 20; ALTER TABLE a ADD n int;
         INSERT INTO _t_gho SELECT * FROM t; RENAME TABLE t TO _t_del, _t_gho TO t",
    );
    rowtide.pause_output(false);
    rowtide.wait_for_record(|record| record.topic == db.topic("t") && record.after()["id"] == 2);
    assert_eq!(rowtide.records_on(&db.topic("b")).len(), 30000);
}
