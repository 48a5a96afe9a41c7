//! Labels and defaults with characters that SHOW CREATE TABLE prints as `?`.

use serde_json::json;

use super::*;

/// A server may take two labels that they print alike only outside strict mode.
const TABLE: &str = "SET sql_mode = '';
    CREATE TABLE t (id int PRIMARY KEY, e enum('👍', '👎', 'why?') NOT NULL DEFAULT '👎',
        s set('🍎', 'b', '🍌') COLLATE utf16_bin DEFAULT '🍎,b', v varchar(9) NOT NULL DEFAULT 'a😀?',
        raw varbinary(4) DEFAULT '😀') COLLATE utf8mb4_bin";

fn begun(db: &Database, rows: &str) -> (Rowtide, Vec<Record>) {
    db.session().sql(&format!("{TABLE}; {rows}"));
    let mut rowtide = Rowtide::new(db.config());
    let records = rowtide.catch_up();
    (rowtide, records)
}

fn labels(records: &[Record]) -> Vec<String> {
    rows(records).iter().map(|row| format!("{}|{}", row["e"].as_str().unwrap(), row["s"].as_str().unwrap())).collect()
}

#[track_caller]
fn assert_has_exact_schema(record: &Record) {
    let fields = fields(record);
    let allowed = [1, 2].map(|column| &fields[column]["parameters"]["allowed"]);
    assert_eq!(allowed, ["👍,👎,why?", "🍎,b,🍌"]);
    assert_eq!([1, 2, 3, 4].map(|column| &fields[column]["default"]), ["👎", "🍎,b", "a😀?", "8J+YgA=="]);
}

#[test]
fn labels_and_defaults_are_exact_in_the_snapshot_and_the_stream() {
    for server in [MYSQL_5_7, MYSQL_8_4, MARIADB] {
        let db = Database::on(server);
        let (mut rowtide, read) = begun(&db, "INSERT INTO t (id, e, s) VALUES (1, 1, 7), (2, 2, 4), (3, 3, 0)");
        db.sql("INSERT INTO t (id, e, s) SELECT id + 3, e, s FROM t");
        let streamed = rowtide.catch_up();
        for records in [read, streamed] {
            assert_eq!(labels(&records), ["👍|🍎,b,🍌", "👎|🍌", "why?|"], "on {server}");
            assert_has_exact_schema(&records[0]);
        }
    }
}

#[test]
fn labels_that_no_row_had_at_the_start_are_found_when_one_does() {
    for server in [MYSQL_5_7, MYSQL_8_4, MARIADB] {
        let db = Database::on(server);
        let mut rowtide = begun(&db, "DO 0").0;
        db.sql("INSERT INTO t (id, e, s) VALUES (1, 2, 2), (2, 3, 5); INSERT INTO t (id, e, s) VALUES (3, 1, 0)");
        db.session().sql("SET sql_mode = ''; CREATE INDEX later ON t (v)");
        let records = rowtide.catch_up();
        assert_eq!(labels(&records), db.rows("SELECT e, s FROM t ORDER BY id"), "on {server}");
        assert_has_exact_schema(&records[2]);
    }
}

#[test]
fn a_label_is_found_beyond_the_first_rows_and_within_a_large_transaction() {
    let db = Database::mysql();
    db.sql("CREATE TABLE t (id int PRIMARY KEY, e enum('a', '👍'), pad text) CHARSET utf8mb4");
    let mut rowtide = Rowtide::new(db.config().without_schemas().set("column.exclude.list", "inventory.t.pad"));
    rowtide.catch_up();
    db.session().sql(
        "SET cte_max_recursion_depth = 20000; BEGIN; SAVEPOINT held;
         INSERT INTO t WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 12000)
             SELECT IF(i = 5, 20000, i), IF(i = 5, 2, 1), REPEAT('x', 1000) FROM n; COMMIT",
    );
    assert_eq!(fold(&rowtide.catch_up(), &db.topic("t"), &["id", "e"]).len(), 12000);
    assert_eq!(rowtide.line_count(), 12000);
    assert_eq!(rowtide.records()[4].after(), &json!({"id": 20000, "e": "👍"}));
}

#[test]
fn full_metadata_has_the_labels_of_rows_that_are_gone() {
    let db = Database::mysql();
    let mut rowtide = begun(&db, "SET GLOBAL binlog_row_metadata = FULL").0;
    db.sql("INSERT INTO t (id, e, s) VALUES (1, 1, 5); DROP TABLE t; SET GLOBAL binlog_row_metadata = MINIMAL");
    let records = rowtide.catch_up();
    assert_eq!(labels(&records), ["👍|🍎,🍌"]);
    assert_has_exact_schema(&records[0]);
}

#[test]
fn a_label_that_nothing_tells_stops_the_run_until_a_row_has_it() {
    let db = Database::mysql();
    let mut rowtide = begun(&db, "DO 0").0;
    db.sql("INSERT INTO t (id, e, s) VALUES (1, 1, 2); DELETE FROM t");
    rowtide.start_again();
    let said = rowtide.wait_for_failure();
    assert!(said.contains("label 1 of inventory.t.e") && said.contains("binlog_row_metadata=FULL"), "{said}");
    db.sql("INSERT INTO t (id, e, s) VALUES (2, 1, 2)");
    rowtide.catch_up();
    assert_eq!(labels(&rowtide.records()), ["👍|b", "👍|b"]);
}

#[test]
fn a_true_question_mark_that_no_row_has_is_told_by_restating_the_column() {
    let db = Database::mysql();
    let mut rowtide = begun(&db, "DO 0").0;
    db.sql("INSERT INTO t (id, e, s) VALUES (1, 'why?', 2); DELETE FROM t");
    rowtide.start_again();
    let said = rowtide.wait_for_failure();
    assert!(said.contains("ALTER TABLE ... MODIFY"), "{said}");
    db.session().sql("SET sql_mode = ''; ALTER TABLE t MODIFY e enum('👍', '👎', 'why?')");
    rowtide.catch_up();
    assert_eq!(labels(&rowtide.records()), ["why?|b"]);
}

#[test]
fn labels_that_later_ddl_has_swapped_are_not_taken_from_today() {
    let db = Database::mysql();
    let mut rowtide = begun(&db, "DO 0").0;
    db.sql("INSERT INTO t (id, e, s) VALUES (1, 1, 2), (2, 2, 2)");
    db.session().sql("SET sql_mode = ''; ALTER TABLE t MODIFY e enum('👎', '👍', 'why?')");
    rowtide.start_again();
    assert!(rowtide.wait_for_failure().contains("label 1 of inventory.t.e"));
    assert_eq!(rowtide.records(), []);
}

#[test]
fn streamed_ddl_gives_the_labels_that_the_server_made_of_it() {
    let script = "CREATE TABLE converted (e enum('é', 'b')) CHARSET utf8mb4;
        ALTER TABLE converted CONVERT TO CHARACTER SET latin1; INSERT INTO converted VALUES (1);
        CREATE TABLE narrow (e enum('é😀') CHARSET latin1); INSERT INTO narrow VALUES (1);
        SET NAMES utf8; CREATE TABLE old_client (e enum('é😀') CHARSET utf8mb4); INSERT INTO old_client VALUES (1)";
    for server in [MYSQL_8_4, MARIADB] {
        let db = Database::on(server);
        let selected = |table| json!({"e": db.value(&format!("SELECT e FROM {table}"))});
        let streamed = rows(&stream(&db, db.config(), script));
        assert_eq!(streamed, ["converted", "narrow", "old_client"].map(selected), "on {server}");
    }
}
