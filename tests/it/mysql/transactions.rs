//! Rows that the binlog has although they do not count, or not yet, and rows that it has in another form.

use super::*;

/// A prepared transaction outlives its connection.
fn prepare(db: &Database, xid: &str, sql: &str) {
    let mut session = db.session();
    let thread = session.value("SELECT CONNECTION_ID()");
    session.sql(&format!("XA START {xid}; {sql}; XA END {xid}; XA PREPARE {xid}"));
    drop(session);
    let left = format!("SELECT id FROM information_schema.processlist WHERE id = {thread}");
    wait_until("the session to end", || db.rows(&left).is_empty());
}

#[test]
fn xa_rows_come_at_the_commit_and_never_after_a_rollback() {
    for spec in ["mysql-8.4", "mysql-5.7", MARIADB] {
        let db = Database::on(spec);
        db.sql(TABLE);
        let mut rowtide = begun(config(&db));
        prepare(&db, "'kept', 'branch', 7", "INSERT INTO t VALUES (1, 'x'); UPDATE t SET note = 'y' WHERE id = 1");
        prepare(&db, "'undone'", "INSERT INTO t VALUES (2, 'x')");
        db.session().sql("XA START 'once'; INSERT INTO t VALUES (3, 'x'); XA END 'once'; XA COMMIT 'once' ONE PHASE");
        db.sql("FLUSH BINARY LOGS");
        assert_eq!(story(&rowtide.catch_up()), "c3", "{spec}");
        // The rows can now come only from the connector's state.
        if spec != MARIADB {
            db.disconnect_readers();
            db.sql("PURGE BINARY LOGS TO 'binlog.000002'");
        }
        db.sql("XA ROLLBACK 'undone'; INSERT INTO t VALUES (4, 'x'); XA COMMIT 'kept', 'branch', 7");
        assert_eq!(story(&rowtide.catch_up()), "c4 c1 u1", "{spec}");
        assert!(!rowtide.stderr().contains("looking back"));
        assert_eq!(story(&rowtide.catch_up()), "", "{spec}");
    }
}

#[test]
fn an_xa_transaction_prepared_before_the_snapshot_is_looked_up_at_its_commit() {
    for spec in ["mysql-8.4", MARIADB] {
        let db = Database::on(spec);
        db.sql(TABLE);
        prepare(&db, "'x'", "INSERT INTO t VALUES (1, 'an earlier use of the name')");
        db.sql("XA COMMIT 'x'");
        prepare(&db, "'x'", "INSERT INTO t VALUES (2, 'x')");
        db.sql("FLUSH BINARY LOGS");
        let mut rowtide = begun(config(&db));
        db.sql("XA COMMIT 'x'");
        rowtide.catch_up();
        assert_eq!(story(&rowtide.records()), "r1 c2", "{spec}");
    }
}

#[test]
fn an_xa_commit_whose_rows_were_purged_before_the_snapshot_stops_the_run() {
    let db = Database::mysql();
    db.sql(TABLE);
    prepare(&db, "'x'", "INSERT INTO t VALUES (1, 'x')");
    purge(&db);
    let mut rowtide = begun(config(&db));
    db.sql("XA COMMIT 'x'");
    assert_stops(&mut rowtide, &["XA transaction x'78'", "purged"]);
}

fn logged(db: &Database, statement: &str) -> bool {
    db.query("SHOW BINLOG EVENTS").iter().any(|event| event[5].as_ref().is_some_and(|info| info.starts_with(statement)))
}

#[test]
fn rows_undone_by_a_rollback_to_a_savepoint_are_dropped() {
    for spec in [NO_GTIDS, MARIADB] {
        let db = Database::on(spec);
        db.sql(&format!("{TABLE}; CREATE TABLE plain (id int PRIMARY KEY) ENGINE = MyISAM"));
        let mut rowtide = begun(config(&db));
        db.session().sql(
            "BEGIN; INSERT INTO t VALUES (1, 'x'); SAVEPOINT `Outer``s`; INSERT INTO t VALUES (2, 'x');
             INSERT INTO plain VALUES (100); SAVEPOINT b; INSERT INTO t VALUES (3, 'x'); ROLLBACK TO b;
             INSERT INTO t VALUES (4, 'x'); SET sql_mode = ANSI_QUOTES; ROLLBACK TO \"outer`s\";
             INSERT INTO t VALUES (5, 'x'); SAVEPOINT b; INSERT INTO t VALUES (6, 'x'); COMMIT",
        );
        // MySQL 8.4 cuts the undone rows out by itself.
        assert_eq!(logged(&db, "ROLLBACK TO"), spec == MARIADB);
        assert_eq!(story(&rowtide.catch_up()), "c100 c1 c5 c6", "{spec}");
    }
}

#[test]
fn a_transaction_that_is_logged_with_its_rollback_is_dropped() {
    let db = Database::on("mysql-5.7 gtid-mode=OFF enforce-gtid-consistency=OFF");
    db.sql(TABLE);
    let mut rowtide = begun(config(&db));
    db.session().sql(
        "CREATE TEMPORARY TABLE scratch (id int); BEGIN; INSERT INTO t VALUES (1, 'x'); DROP TEMPORARY TABLE scratch;
         ROLLBACK; INSERT INTO t VALUES (2, 'x')",
    );
    assert!(logged(&db, "ROLLBACK"));
    assert_eq!(story(&rowtide.catch_up()), "c2");
}

const WIDE: &str = "CREATE TABLE t (id int PRIMARY KEY, note longtext)";

fn assert_in_bounded_memory(db: &Database, rowtide: &Rowtide, last: u64) {
    rowtide.wait_for_record(|record| record.key["id"] == last);
    let ids = rowtide.records_on(&db.topic("t")).into_iter().map(|record| record.key["id"].as_u64().unwrap());
    assert!(ids.eq(1..=last));
    assert!(rowtide.peak_rss_bytes() < 90 << 20, "{} MiB for a transaction of 100", rowtide.peak_rss_bytes() >> 20);
}

#[test]
fn a_large_compressed_transaction_passes_in_bounded_memory() {
    let db = Database::mysql();
    db.sql(WIDE);
    let rowtide = Rowtide::streaming(&db, config(&db).set("column.exclude.list", "inventory.t.note"));
    db.session().sql(&format!("SET binlog_transaction_compression = ON; {}", bulk_insert(0, 3, "REPEAT('x', 100000)")));
    assert!(logged(&db, "compression='ZSTD'"));
    assert_in_bounded_memory(&db, &rowtide, 1000);
}

#[test]
fn a_large_transaction_with_savepoints_is_held_in_bounded_memory() {
    let db = Database::on(MARIADB);
    db.sql(&format!("{WIDE}; CREATE TABLE plain (id int PRIMARY KEY) ENGINE = MyISAM"));
    let rowtide = Rowtide::streaming(&db, config(&db).set("column.exclude.list", "inventory.t.note"));
    db.session().sql(&format!(
        "BEGIN; INSERT INTO t VALUES (1, ''); SAVEPOINT s; INSERT INTO plain VALUES (0); {}; SAVEPOINT u; {};
         ROLLBACK TO u; INSERT INTO t VALUES (1002, ''); COMMIT",
        bulk_insert(1, 3, "REPEAT('x', 100000)"),
        bulk_insert(5000, 2, "REPEAT('x', 100000)"),
    ));
    assert!(logged(&db, "ROLLBACK TO"));
    assert_in_bounded_memory(&db, &rowtide, 1002);
}

#[test]
fn a_row_may_span_several_packets() {
    let db = Database::mysql();
    db.sql("CREATE TABLE t (id int PRIMARY KEY, note longtext, last int)");
    let mut rowtide = begun(config(&db).set("column.exclude.list", "inventory.t.note"));
    db.sql("INSERT INTO t VALUES (1, REPEAT('x', 35000000), 7), (2, '', 8)");
    assert_eq!(fold(&rowtide.catch_up(), &db.topic("t"), &["id", "last"]), ["1|7", "2|8"]);
}

#[test]
fn partial_json_updates_give_the_whole_new_document() {
    let db = Database::mysql();
    let document = format!(
        r#"'{{"a": 1, "list": [1, 2, [3, 4], {{"k": "long enough"}}], "odd \\"key\\"": "text", "zz": {{"p": 1, "qq": 2}}, "pad": "{}"}}'"#,
        "x".repeat(500)
    );
    db.sql(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, absent json, other json, doc json, n int);
         INSERT INTO t VALUES (1, NULL, {document}, {document}, 0), (2, NULL, '[]', {document}, 0)"
    ));
    let mut rowtide = begun(config(&db));
    let mut session = db.session();
    session.sql("SET binlog_row_value_options = PARTIAL_JSON");
    let mut expected = Vec::new();
    for change in [
        "doc = JSON_SET(doc, '$.a', 2)",
        "doc = JSON_REPLACE(doc, '$.list[2][last]', 'b', '$.list[last].k', 'short', '$.list[last-2]', NULL)",
        r#"doc = JSON_SET(doc, '$."odd \\"key\\""', 'new', '$.a[0]', 3)"#,
        "doc = JSON_REMOVE(doc, '$.list[0]', '$.zz.p'), other = JSON_REMOVE(other, '$.a')",
        "doc = JSON_SET(doc, '$.zz.r', 1, '$.zz.b', JSON_ARRAY(1.50), '$.list[99]', TRUE, '$.zz.b[0]', 2)",
        "doc = JSON_SET(doc, '$.a', 3)",
    ] {
        session.sql(&format!("UPDATE t SET {change}, n = n + 1"));
        expected.extend(session.query("SELECT other, doc FROM t ORDER BY id"));
    }
    let partial =
        db.query("SHOW BINLOG EVENTS").into_iter().filter(|event| event[2].as_deref() == Some("Update_rows_partial"));
    assert!(partial.count() >= 5);
    let compact = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap().to_string();
    let found = rowtide
        .catch_up()
        .into_iter()
        .map(|record| ["other", "doc"].map(|name| compact(record.after()[name].as_str().unwrap())));
    let expected = expected.iter().map(|row| [0, 1].map(|column| compact(row[column].as_ref().unwrap())));
    assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[test]
fn a_truncate_has_no_row_number_left_over() {
    let db = Database::mysql();
    db.sql(TABLE);
    let mut rowtide = begun(config(&db).set("skipped.operations", "none"));
    db.sql("INSERT INTO t VALUES (1, 'x'), (2, 'x'); TRUNCATE t");
    let rows = rowtide.catch_up().into_iter().map(|record| format!("{}{}", record.op(), record.source()["row"]));
    assert_eq!(rows.collect::<Vec<_>>(), ["c0", "c1", "t0"]);
}
