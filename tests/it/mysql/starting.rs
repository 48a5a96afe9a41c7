//! A first start beside an application that does not pause for it.

use super::*;

fn flushes(db: &Database) -> String {
    db.value("SHOW GLOBAL STATUS LIKE 'Com_flush'")
}

#[test]
fn no_flush_is_asked_for_while_a_table_is_in_use() {
    for spec in ["mysql-8.4 performance-schema=OFF", "mysql-5.7", MARIADB] {
        let db = Database::on(spec);
        db.sql(&format!(
            "{TABLE}; INSERT INTO t VALUES (1, 'x'); CREATE TABLE other LIKE t; INSERT INTO other SELECT * FROM t"
        ));
        let config = reader(&db).set("table.include.list", "inventory.t").set("snapshot.max.threads", 2);
        let before = flushes(&db);
        let assert_harmless = |config: &Config| {
            let records = Rowtide::new(config.clone()).catch_up();
            assert_eq!((story(&records), flushes(&db)), ("r1".into(), before.clone()), "{spec}");
            assert_ne!(records[0].source()["snapshot"], "incremental", "{spec}");
        };
        let report = "SELECT id FROM information_schema.processlist WHERE state = 'User sleep'";
        std::thread::scope(|scope| {
            scope.spawn(|| db.session().try_sql("SELECT SLEEP(100) FROM other"));
            wait_until("the report to run", || !db.rows(report).is_empty());
            assert_harmless(&config);
            // This account is not shown that the table is in use.
            db.sql("CREATE USER local IDENTIFIED BY 'secret'; GRANT SELECT ON inventory.t TO local");
            db.sql("GRANT RELOAD, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO local");
            assert_harmless(&config.clone().set("database.user", "local"));
            db.sql(&format!("KILL QUERY {}", db.value(report)));
        });
        let mut backup = db.session();
        backup.sql("LOCK TABLES other READ");
        assert_harmless(&config);
    }
}

#[test]
fn without_a_lock_each_row_of_a_table_without_a_key_still_comes_once() {
    for spec in ["mysql-8.4", NO_GTIDS, MARIADB] {
        let db = Database::on(spec);
        db.sql("CREATE TABLE clicks (n int)");
        let mut rowtide = Rowtide::new(reader(&db).set("snapshot.max.threads", 2));
        db.sql("REVOKE RELOAD ON *.* FROM reader");
        let count = while_writing(&db, |n| format!("INSERT INTO clicks VALUES ({n})"), || drop(rowtide.catch_up()));
        rowtide.catch_up();
        let numbers = rowtide.records().into_iter().map(|record| record.after()["n"].as_u64().unwrap());
        assert!(numbers.eq(1..=count as u64), "{spec}");
    }
}

#[test]
fn mariadb_tells_the_snapshots_place_while_a_commit_hangs() {
    let db = Database::on(MARIADB);
    db.sql("CREATE TABLE clicks (n int); INSERT INTO clicks VALUES (1)");
    let mut rowtide = Rowtide::new(reader(&db).set("snapshot.mode", "initial_only"));
    db.sql("SET GLOBAL rpl_semi_sync_master_timeout = 600000, GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC");
    db.sql("SET GLOBAL rpl_semi_sync_master_enabled = ON");
    let waiting = "SELECT id FROM information_schema.processlist WHERE state LIKE 'Waiting for semi-sync ACK%'";
    std::thread::scope(|scope| {
        scope.spawn(|| db.sql("INSERT INTO clicks VALUES (2)"));
        wait_until("the commit to wait", || !db.rows(waiting).is_empty());
        assert_eq!(rowtide.catch_up().len(), 1);
        db.sql("SET GLOBAL rpl_semi_sync_master_enabled = OFF");
    });
    rowtide.set("snapshot.mode", "initial");
    assert_eq!(rowtide.catch_up().iter().map(|record| record.after().to_string()).collect::<Vec<_>>(), [r#"{"n":2}"#]);
}

#[test]
fn reading_writes_nothing_to_mariadbs_binlog() {
    let db = Database::on(MARIADB);
    db.sql(&format!("{TABLE}; INSERT INTO t VALUES (1, 'x')"));
    let config = reader(&db);
    let before = db.value("SELECT @@gtid_binlog_pos");
    for locking in ["minimal", "none"] {
        assert_eq!(story(&Rowtide::new(config.clone().set("snapshot.locking.mode", locking)).catch_up()), "r1");
    }
    assert_eq!(db.value("SELECT @@gtid_binlog_pos"), before);
}

#[test]
fn a_table_without_a_key_that_is_made_anew_before_its_turn_comes_from_the_stream() {
    let db = Database::mysql();
    db.sql("CREATE TABLE t (id int PRIMARY KEY, note text); CREATE TABLE unkeyed (n int)");
    db.sql(&bulk_insert(0, 4, "REPEAT('x', 4000)"));
    let mut rowtide = Rowtide::new(config(&db));
    rowtide.pause_output_after(1);
    rowtide.start_again();
    rowtide.wait_for_records(1);
    db.sql("DROP TABLE unkeyed; CREATE TABLE unkeyed (id int); INSERT INTO unkeyed VALUES (1)");
    rowtide.pause_output(false);
    rowtide.wait_for_log("inventory.unkeyed is done");
    db.sql("INSERT INTO unkeyed VALUES (2)");
    rowtide.wait_until("the last row", || rowtide.lines().last().is_some_and(|line| line.contains(r#"{"id":2}"#)));
    assert_eq!(rowtide.records_on(&db.topic("unkeyed")).iter().map(Record::op).collect::<Vec<_>>(), ["c", "c"]);
}

#[test]
fn a_first_start_gets_on_while_captured_tables_are_replaced_all_the_time() {
    const STEADY: usize = 150;
    // Each statement leaves a table in another shape, so a catalog that is one statement off stops the stream.
    let churn = |n: usize| {
        let (side, old) = (n % 2, n - 1);
        format!(
            "CREATE TABLE fresh (id int PRIMARY KEY, c{n} int, d{side} char({})); INSERT INTO fresh (id) VALUES ({n});
             RENAME TABLE stage TO stale, fresh TO stage; DROP TABLE stale; INSERT INTO stage (id) VALUES (-{n});
             ALTER TABLE t CHANGE c{old} c{n} int; INSERT INTO t VALUES ({n}, {n});
             CREATE TABLE job_{n} LIKE t; INSERT INTO job_{n} VALUES ({n}, {n}); DROP TABLE IF EXISTS job_{old}",
            n % 200 + 1
        )
    };
    for (spec, user) in [("mysql-8.4", "reader"), ("mysql-5.7", "cdc"), (MARIADB, "reader")] {
        let db = Database::on(spec);
        for table in 0..STEADY {
            db.sql(&format!("CREATE TABLE s{table} (id int PRIMARY KEY); INSERT INTO s{table} VALUES (1)"));
        }
        db.sql("CREATE TABLE stage (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY, c0 int)");
        let mut rowtide = Rowtide::new(reader(&db).set("database.user", user).set("include.schema.changes", true));
        let rounds = while_writing(&db, churn, || {
            wait_until("the churn to begin", || !db.rows("SELECT id FROM t").is_empty());
            rowtide.start_again();
            rowtide.wait_until("the steady tables and the stream", || {
                let records = rowtide.records();
                let read =
                    records.iter().filter(|record| record.op() == "r" && !record.topic.contains("inventory.sta"));
                read.filter(|record| record.topic.contains("inventory.s")).count() == STEADY
                    && records.iter().any(|record| record.op() == "c")
            });
        });
        rowtide.wait_until_folded(&db, "t", &["id"]);
        rowtide.wait_for_record(|record| record.topic == db.topic("stage") && record.key["id"] == -(rounds as i64));
        for record in rowtide.records_on(&db.topic("t")).iter().filter(|record| record.op() == "c") {
            assert_eq!(record.after()[format!("c{}", record.key["id"])], record.key["id"], "{spec}");
        }
        assert_eq!(rowtide.stderr().matches("taking a snapshot").count(), 1, "{spec}");
    }
}
