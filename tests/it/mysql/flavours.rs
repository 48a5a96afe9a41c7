//! What other versions of MySQL, and MariaDB, log in their own ways.

use super::*;

#[test]
fn every_version_streams_across_ddl_rotation_and_a_restart() {
    for spec in ["mysql-5.7", "mysql-8.0", "mysql-9.6", MARIADB] {
        let db = Database::on(spec);
        db.sql(&format!("{TABLE}; INSERT INTO t VALUES (1, 'x')"));
        let mut rowtide = Rowtide::streaming(&db, config(&db));
        db.sql("INSERT INTO t VALUES (2, 'x'); UPDATE t SET note = 'y' WHERE id = 1");
        rowtide.wait_for_records(3);
        rowtide.stop();
        db.sql("FLUSH BINARY LOGS; ALTER TABLE t ADD n int FIRST; INSERT INTO t VALUES (7, 3, 'z'); DELETE FROM t WHERE id = 2");
        rowtide.catch_up();
        assert_eq!(story(&rowtide.records()), "r1 c2 u1 c3 d2", "{spec}");
        assert_eq!(fold(&rowtide.records(), &db.topic("t"), &["id", "note"]), ["1|y", "3|z"], "{spec}");
    }
}

#[test]
fn the_hidden_columns_of_indexes_are_passed_over() {
    for (spec, indexes) in [
        ("mysql-8.4", "KEY ((id + 1)), KEY ((CAST(doc AS char(9) ARRAY))), KEY ((LEFT(note, 2)))"),
        (MARIADB, "UNIQUE (note), UNIQUE (doc)"),
    ] {
        let db = Database::on(spec);
        db.sql(&format!("CREATE TABLE t (id int PRIMARY KEY, note text, doc json, {indexes})"));
        let mut rowtide = begun(config(&db));
        db.sql(r#"ALTER TABLE t ADD n int; INSERT INTO t VALUES (1, 'x', '["a"]', 5), (2, NULL, NULL, 6), (3, 'z', '["c"]', 7)"#);
        db.sql("UPDATE t SET n = n + 1; DELETE FROM t WHERE id = 3");
        assert_eq!(fold(&rowtide.catch_up(), &db.topic("t"), &["id", "note", "n"]), ["1|x|6", "2|NULL|7"], "{spec}");
    }
}

#[test]
fn mariadbs_compressed_events_annotations_domains_and_sequences() {
    let db = Database::on("mariadb-10.11 log-bin-compress=ON log-bin-compress-min-len=10 binlog-alter-two-phase=ON");
    let mut rowtide = begun(config(&db).set("include.query", true));
    db.sql(&format!("{TABLE}; CREATE SEQUENCE ids; INSERT INTO t VALUES (NEXTVAL(ids), REPEAT('x', 200))"));
    db.session().sql("SET gtid_domain_id = 5; ALTER TABLE t ADD n int, ALGORITHM = COPY; UPDATE t SET n = 1");
    let events = db.rows("SHOW BINLOG EVENTS").join("\n");
    assert!(
        ["Write_rows_compressed", "Query_compressed", "START ALTER"].iter().all(|kind| events.contains(kind)),
        "{events}"
    );
    let records = rowtide.catch_up();
    assert_eq!(story(&records), "c1 u1");
    assert_eq!(records[1].after(), &serde_json::json!({"id": 1, "note": "x".repeat(200), "n": 1}));
    assert_eq!(records[1].source()["query"], "UPDATE t SET n = 1");
    assert_eq!(records[1].source()["gtid"], "5-1-3");
    db.sql("DELETE FROM t");
    assert_eq!(story(&rowtide.catch_up()), "d1");
}

#[test]
fn the_old_value_of_a_virtual_json_column_is_left_out_where_5_7_garbles_it() {
    let db = Database::on("mysql-5.7");
    db.sql(
        r#"CREATE TABLE t (id int PRIMARY KEY, doc json, made json AS (doc -> '$.a') VIRTUAL, kept json AS (doc -> '$.a') STORED);
           INSERT INTO t (id, doc) VALUES (1, '{"a": [1]}')"#,
    );
    let mut connectors = [config(&db), config(&db).set("column.exclude.list", "inventory.t.made")].map(begun);
    // The first keeps the length, so the garbled value would pass for a document.
    db.sql(r#"UPDATE t SET doc = '{"a": [2]}'; UPDATE t SET doc = '{"a": ["longer"]}'; DELETE FROM t"#);
    let [all, some] = connectors.each_mut().map(Rowtide::catch_up);
    let shown = |row: &serde_json::Value| ["made", "kept"].map(|name| row[name].as_str().unwrap_or("-")).join(" ");
    let rows: Vec<_> = all[..3].iter().map(|record| [shown(record.before()), shown(record.after())]).collect();
    let long = r#"["longer"] ["longer"]"#;
    assert_eq!(rows, [["- [1]", "[2] [2]"], ["- [2]", long], [long, "- -"]]);
    assert_eq!(story(&some), "u1 u1 d1");
}

#[test]
fn the_row_id_of_alibabas_rds_is_passed_over() {
    let db = Database::mysql();
    db.sql("SET GLOBAL binlog_row_metadata = FULL; CREATE TABLE t (n int)");
    let mut rowtide = begun(config(&db));
    db.session().sql("SET sql_log_bin = 0; ALTER TABLE t ADD `__#alibaba_rds_row_id#__` bigint AUTO_INCREMENT UNIQUE");
    db.sql("INSERT INTO t (n) VALUES (7), (8); SET GLOBAL binlog_row_metadata = DEFAULT");
    let rows: Vec<_> = rowtide.catch_up().iter().map(|record| record.after().to_string()).collect();
    assert_eq!(rows, [r#"{"n":7}"#, r#"{"n":8}"#]);
}
