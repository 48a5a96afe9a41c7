//! The oddest names and the deepest values that servers allow, and signals past their limit.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

on_both! {
    names_and_keys_stay_data_in_every_query,
    the_deepest_value_that_a_server_stores_comes_through,
}

/// Whatever a query, a driver or a pattern could take for its own syntax.
const ODD: &str = r#"a"b`c'd\'; -- :e ?$1 %s ("#;

fn quoted(db: &Database, name: &str) -> String {
    pick(db, format!("\"{}\"", name.replace('"', "\"\"")), format!("`{}`", name.replace('`', "``")))
}

fn literal(db: &Database, text: &str) -> String {
    format!("'{}'", text.replace('\\', pick(db, "\\", "\\\\")).replace('\'', "''"))
}

fn names_and_keys_stay_data_in_every_query(db: &Database) {
    let [name, signals] = ["t", "s"].map(|first| format!("{first}{ODD}"));
    let [table, column] = [name.as_str(), ODD].map(|name| quoted(db, name));
    let keys = [r"\", r"\'); DROP TABLE stock; --", "' OR ''='", ODD];
    stock(db, 1);
    db.sql(&format!("CREATE TABLE {table} ({column} varchar(40) PRIMARY KEY, n int)"));
    db.sql(&format!("CREATE TABLE {} ({column} varchar(42) PRIMARY KEY, type text, data text)", quoted(db, &signals)));
    for key in keys {
        db.sql(&format!("INSERT INTO {table} VALUES ({}, 0)", literal(db, key)));
    }
    let config = (plain(db).set("signal.data.collection", db.qualified(&signals)))
        .set("table.include.list", db.qualified("ta.*"))
        .set_all(&[("incremental.snapshot.chunk.size", "1"), ("snapshot.max.threads", "2")])
        .set("incremental.snapshot.watermarking.strategy", "insert_delete");
    let publication = [
        ("publication.name", ODD),
        ("publication.autocreate.mode", "filtered"),
        ("replica.identity.autoset.values", "public.ta.*:FULL"),
    ];
    let mut rt = Rowtide::streaming(db, config.set_all(pick(db, &publication[..], &[])));
    let file = rt.config_file();
    let sent = rowtide(&["snapshot", &file, &db.qualified(&name)]);
    assert!(sent.status.success(), "{sent:?}");
    let wait_for_passes = |passes: usize| {
        let records = || Vec::from_iter(rt.records().into_iter().filter(|record| record.source()["table"] == name));
        rt.wait_until("the table's records", || records().len() >= passes * keys.len());
        records()
    };
    wait_for_passes(2);
    db.sql(&format!("UPDATE {table} SET n = 1"));
    let records = wait_for_passes(3);
    rt.stop();

    let sorted = |mut keys: Vec<String>| {
        keys.sort();
        keys
    };
    let key = |record: &Record| record.key[ODD].as_str().unwrap().to_owned();
    assert_eq!(records.iter().map(Record::op).collect::<String>(), "rrrrrrrruuuu");
    for pass in records.chunks(keys.len()) {
        assert_eq!(sorted(pass.iter().map(key).collect()), sorted(keys.map(String::from).into()));
    }
    let checked = rowtide(&["check", &file]);
    assert!(checked.status.success(), "{checked:?}");
    assert_eq!(db.rows("SELECT id FROM stock"), ["10"]);
}

fn the_deepest_value_that_a_server_stores_comes_through(db: &Database) {
    // PostgreSQL's limit is its stack, and rowtide never looks into its JSON.
    let depth = pick(db, 5000, 100);
    let document = "[".repeat(depth) + &"]".repeat(depth);
    db.sql(&format!("CREATE TABLE t (id int PRIMARY KEY, document json); INSERT INTO t VALUES (1, '{document}')"));
    let mut rt = Rowtide::streaming(db, plain(db));
    db.sql("UPDATE t SET document = '1'");
    db.sql(&format!("UPDATE t SET document = '{document}'"));
    let documents: Vec<Value> =
        rt.wait_for_records(3).iter().map(|record| record.after()["document"].clone()).collect();
    assert_eq!(documents, [document.as_str(), "1", &document]);
    rt.stop();
}

#[test]
fn a_signal_file_past_its_limit_is_left_whole() {
    let db = Database::postgres();
    stock(&db, 1);
    let mut rt = Rowtide::streaming(&db, with_signal_file(&db));
    let signals = (json!({"type": "log", "data": {"message": "heard"}}).to_string() + "\n").repeat(50_000);
    std::fs::write(rt.folder().join("draft"), &signals).unwrap();
    std::fs::rename(rt.folder().join("draft"), rt.folder().join("signals")).unwrap();
    rt.wait_for_log("larger than the limit of 2 MiB");
    assert!(std::fs::read_to_string(rt.folder().join("signals")).unwrap() == signals);
    write_signal(&rt, &db, "stock");
    wait_until_done(&mut rt, &db, "stock");
    assert_eq!(rt.stderr().matches("limit of 2 MiB").count(), 1);
    assert!(!rt.stderr().contains("heard"));
}
