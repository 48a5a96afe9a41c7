//! A change is read with its table as that was then, whatever has happened to it since.

use serde_json::{Value, json};

use super::*;

/// The schema of a column, from a record that embeds it.
fn field(record: &Record, name: &str) -> Value {
    let value: Value = serde_json::from_str(record.raw_value.as_ref().unwrap()).unwrap();
    let fields = value["schema"]["fields"][1]["fields"].as_array().unwrap();
    fields.iter().find(|field| field["field"] == name).unwrap().clone()
}

#[test]
fn a_table_dropped_meanwhile_keeps_its_key_and_defaults() {
    for plugin in PLUGINS {
        let db = with_plugins();
        db.sql("CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE t (a int, b int, n int NOT NULL DEFAULT 5, m mood, PRIMARY KEY (b, a))");
        let mut rowtide = begun(db.config().set("plugin.name", plugin));
        db.sql("INSERT INTO t VALUES (1, 2, 3, 'calm'); DROP TABLE t; DROP TYPE mood");
        let record = &rowtide.catch_up()[0];
        assert_eq!(record.key.to_string(), r#"{"b":2,"a":1}"#, "{plugin}");
        assert_eq!(field(record, "n"), json!({"type": "int32", "optional": false, "default": 5, "field": "n"}));
        assert_eq!(field(record, "m")["parameters"]["allowed"], "calm");
    }
}

#[test]
fn a_table_made_and_dropped_unseen_has_the_key_that_the_log_flags() {
    let db = Database::postgres();
    let mut rowtide = begun(config(&db).set("publication.autocreate.mode", "all_tables"));
    db.sql(&format!("{ITEMS}; INSERT INTO items VALUES (1, 'x'); DROP TABLE items"));
    assert_eq!(rowtide.catch_up()[0].key, json!({"id": 1}));
}

#[test]
fn later_constraints_and_defaults_do_not_reach_earlier_rows() {
    let db = Database::postgres();
    db.sql("CREATE TABLE u (id int PRIMARY KEY, a int)");
    let mut rowtide = begun(db.config().set("publication.autocreate.mode", "all_tables"));
    db.sql(
        "INSERT INTO u VALUES (1, NULL); UPDATE u SET a = 3; ALTER TABLE u ALTER a SET NOT NULL, ALTER a SET DEFAULT 7;
         UPDATE u SET a = 4;
         CREATE TABLE v (id int PRIMARY KEY, a int); INSERT INTO v VALUES (1, NULL); UPDATE v SET a = 3;
         ALTER TABLE v ALTER a SET NOT NULL",
    );
    let records = rowtide.catch_up();
    let seen: Vec<_> =
        records.iter().map(|record| json!([record.after()["a"], field(record, "a")["optional"]])).collect();
    assert_eq!(json!(seen), json!([[null, true], [3, true], [4, false], [null, true], [3, true]]));
    assert_eq!(field(&records[2], "a")["default"], 7);
}

#[test]
fn a_label_added_while_streaming_is_in_the_schema() {
    let db = Database::postgres();
    db.sql("CREATE TYPE mood AS ENUM ('calm', 'rough'); CREATE TABLE t (id int PRIMARY KEY, m mood)");
    let rowtide = Rowtide::streaming(&db, db.config());
    db.sql("INSERT INTO t VALUES (1, 'calm')");
    rowtide.wait_for_records(1);
    db.sql("ALTER TYPE mood ADD VALUE 'choppy' AFTER 'calm'; INSERT INTO t VALUES (2, 'choppy')");
    assert_eq!(field(&rowtide.wait_for_records(2)[1], "m")["parameters"]["allowed"], "calm,choppy,rough");
}

#[test]
fn every_plugin_follows_columns_through_a_backlog_of_changes() {
    for plugin in PLUGINS {
        let db = with_plugins();
        db.sql("CREATE TABLE t (id int PRIMARY KEY, old text, price numeric(6,2))");
        let mut rowtide = begun(db.config().set("plugin.name", plugin));
        db.sql(
            r#"INSERT INTO t VALUES (1, 'a', 1.28); ALTER TABLE t ALTER price TYPE numeric(7,3); UPDATE t SET old = 'b';
               ALTER TABLE t DROP old; UPDATE t SET price = 0.001; ALTER TABLE t ADD "New ""one""" int; UPDATE t SET price = 0;
               DELETE FROM t"#,
        );
        let records = rowtide.catch_up();
        let expected = json!([
            {"id": 1, "old": "a", "price": "AIA="},
            {"id": 1, "old": "b", "price": "BQA="},
            {"id": 1, "price": "AQ=="},
            {"id": 1, "price": "AA==", "New \"one\"": null},
        ]);
        assert_eq!(json!(records[..4].iter().map(Record::after).collect::<Vec<_>>()), expected, "{plugin}");
        assert_eq!((records[4].op(), &records[4].key), ("d", &json!({"id": 1})), "{plugin}");
    }
}

#[test]
fn an_identity_index_without_the_primary_key_never_invents_one() {
    let db = Database::postgres();
    db.sql("CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL UNIQUE); ALTER TABLE t REPLICA IDENTITY USING INDEX t_code_key");
    let mut rowtide = begun(config(&db).set("skipped.operations", "d"));
    db.sql("INSERT INTO t VALUES (7, 'a'); UPDATE t SET code = 'b'");
    let records = rowtide.catch_up();
    assert_eq!((records.len(), records[1].op(), &records[1].key), (2, "u", &json!({"id": 7})));
    rowtide.set("skipped.operations", "none");
    assert_says(&refusal(&mut rowtide), &["replica identity of public.t"]);
    rowtide.set("message.key.columns", "public.t:code");
    rowtide.catch_up();
    db.sql("DELETE FROM t");
    assert_eq!(rowtide.catch_up()[0].key, json!({"code": "b"}));
}

#[test]
fn a_key_column_that_is_not_included_is_still_read() {
    let db = Database::postgres();
    db.sql(&format!("{ITEMS}; INSERT INTO items VALUES (1, 'x')"));
    let record = &begun(config(&db).set("column.include.list", "public.items.note")).records()[0];
    assert_eq!((&record.key, record.after()), (&json!({"id": 1}), &json!({"note": "x"})));
}

#[test]
fn an_index_under_which_two_rows_can_be_alike_is_no_key() {
    let db = Database::postgres();
    db.sql(
        "CREATE TABLE t (a int UNIQUE, b int NOT NULL); CREATE UNIQUE INDEX ON t (b) WHERE a > 0;
         ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (NULL, 1)",
    );
    let mut rowtide = begun(config(&db));
    db.sql("INSERT INTO t VALUES (NULL, 1)");
    rowtide.catch_up();
    let keys: Vec<_> = rowtide.records().iter().map(|record| record.raw_key.clone()).collect();
    assert_eq!(keys, [None, None]);
}

#[test]
fn a_generated_column_that_the_log_lacks_is_left_out_of_snapshots_too() {
    const TABLE: &str =
        "CREATE TABLE t (id int PRIMARY KEY, g int GENERATED ALWAYS AS (id * 2) STORED); INSERT INTO t VALUES (1)";
    let publishing = "CREATE PUBLICATION dbz_publication FOR TABLE t WITH (publish_generated_columns = stored)";
    for (server, setup, read, streamed) in [
        ("postgres-17", "SELECT 1", json!({"id": 1}), json!({"id": 2})),
        ("postgres-18", publishing, json!({"id": 1, "g": 2}), json!({"id": 2, "g": 4})),
    ] {
        let db = Database::on(server);
        db.sql(&format!("{TABLE}; {setup}"));
        let mut rowtide = begun(config(&db));
        assert_eq!(rowtide.records()[0].after(), &read);
        db.sql("INSERT INTO t VALUES (2)");
        assert_eq!(rowtide.catch_up()[0].after(), &streamed);
        let log = rowtide.stderr();
        let warnings: Vec<_> = log.lines().filter(|line| line.contains("public.t.g ")).collect();
        assert_eq!(warnings.len(), usize::from(server == "postgres-17"), "{log}");
        warnings.iter().for_each(|line| assert_says(line, &["is not in the log", "publish_generated_columns"]));
        let export = begun(config(&db).set("snapshot.mode", "initial_only").set("slot.name", "none"));
        assert_eq!(export.records()[0].after(), &json!({"id": 1, "g": 2}));
    }
}

#[test]
fn an_unchanged_toast_value_is_never_taken_for_null() {
    for plugin in PLUGINS {
        let db = with_plugins();
        db.sql(
            "CREATE TABLE t (id int PRIMARY KEY, body text, emptied text, n int);
             ALTER TABLE t ALTER body SET STORAGE EXTERNAL; INSERT INTO t VALUES (1, repeat('b', 9000), 'e', 0)",
        );
        let mut rowtide = begun(config(&db).set("plugin.name", plugin));
        db.sql("UPDATE t SET n = 1, emptied = NULL; ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET n = 2");
        let records = rowtide.catch_up();
        assert_eq!(
            records[0].after(),
            &json!({"id": 1, "body": "__debezium_unavailable_value", "emptied": null, "n": 1}),
            "{plugin}"
        );
        assert_eq!(records[1].after()["body"], "b".repeat(9000), "{plugin}");
    }
}

#[test]
fn a_table_rewritten_after_the_snapshot_began_does_not_pass_for_empty() {
    let db = Database::postgres();
    db.sql(&format!(
        "CREATE TABLE first (id int PRIMARY KEY, pad text); INSERT INTO first SELECT n, repeat('p', 1000) FROM generate_series(1, 20000) n;
         {ITEMS}; INSERT INTO items VALUES (1), (2)"
    ));
    let mut rowtide = Rowtide::new(config(&db));
    rowtide.pause_output_after(1);
    rowtide.start_again();
    rowtide.wait_for_records(1);
    db.sql("ALTER TABLE items ALTER id TYPE bigint");
    rowtide.pause_output(false);
    rowtide.wait_until_folded(&db, "items", &["id"]);
}
