//! Paging by every kind of key, which only the server can order.

use serde_json::json;

use super::scene::*;
use crate::support::*;

on_both! {
    every_kind_of_key_pages_through_all_rows_once,
    a_table_with_no_usable_key_is_refused_by_name,
    a_surrogate_key_that_repeats_skips_no_row,
}

fn every_kind_of_key_pages_through_all_rows_once(db: &Database) {
    let uuids = "'f0000000-0000-4000-8000-000000000001'|'10000000-0000-4000-8000-000000000002'|'80000000-0000-4000-8000-000000000003'";
    let times = "'2024-01-01 00:00:00.000002'|'1971-03-04 05:06:07'|'2024-01-01 00:00:00.000001'|'2030-01-01 00:00:00'";
    let common = [
        ("decimal(30,10)", "10.5|-3|9.75|12345678901234567890.0000000001|12345678901234567890.0000000002"),
        ("bigint", "9223372036854775807|-9223372036854775808|9223372036854775806|0"),
        ("date", "'2024-02-29'|'1000-01-01'|'1969-12-31'"),
        ("double precision", "0.1|0.30000000000000004|0.3|-1e300"),
    ];
    let postgres = [
        ("text COLLATE \"C\"", r"'a'|'B'|'c'|'Z'|'é'|'it''s'|'\'|''"),
        ("varchar(9) COLLATE \"en-x-icu\"", "'a'|'B'|'c'|'Z'|'é'"),
        ("char(4)", "'a'|'a b'|'b'"),
        ("uuid", uuids),
        ("timestamp", times),
        ("timestamptz", times),
        ("bytea", r"'\x00'|'\xff'|'\x5c27'|'\x0000'|''"),
        ("real", "0.1|1234567.9|1234567.8"),
        ("mood", "'z'|'a'|'m'"),
        ("seat", "'(10,a)'|'(9,b)'|'(9,a)'"),
    ];
    let mysql = [
        ("varchar(9) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci", r"'a'|'B'|'c'|'Z'|'it''s'|'\\'|''"),
        ("varchar(9) CHARACTER SET latin1 COLLATE latin1_german2_ci", "'ä'|'ad'|'af'|'Z'|'ß'"),
        ("char(36)", uuids),
        ("datetime(6)", times),
        ("timestamp(6)", times),
        ("varbinary(4)", "x'00'|x'ff'|x'5c27'|x'0000'|x''"),
        ("binary(4)", "x'00'|x'ff'|x'5c27'"),
        ("float", "0.1|1234567.9|1234567.8"),
        ("bigint unsigned", "18446744073709551615|18446744073709551614|1"),
        ("enum('z', 'a', 'm')", "'z'|'a'|'m'"),
    ];
    db.sql(pick(db, "CREATE TYPE mood AS ENUM ('z', 'a', 'm'); CREATE TYPE seat AS (rank int, place text)", "DO 1"));
    let keys = [&common[..], &pick(db, postgres.to_vec(), mysql.to_vec())].concat();
    for (index, (kind, values)) in keys.iter().enumerate() {
        let rows: Vec<_> = values.split('|').enumerate().map(|(n, value)| format!("({value}, {n}, 0)")).collect();
        db.sql(&format!("CREATE TABLE k{index} (k {kind} PRIMARY KEY, n int, changes int)"));
        db.sql(&format!("INSERT INTO k{index} VALUES {}", rows.join(", ")));
    }
    db.sql(
        "CREATE TABLE k_pair (n int, changes int, city varchar(9), state varchar(9), PRIMARY KEY (state, city));
         INSERT INTO k_pair VALUES (0, 0, 'z', 'a'), (1, 0, 'a', 'b'), (2, 0, 'b', 'b'), (3, 0, 'c', 'b'), (4, 0, 'a', 'c')",
    );
    let tables: Vec<_> = (0..keys.len()).map(|index| format!("k{index}")).chain(["k_pair".into()]).collect();

    let config =
        with_signal_table(db).set("incremental.snapshot.chunk.size", 1).set("bigint.unsigned.handling.mode", "long");
    let mut rt = Rowtide::streaming(db, config);
    snapshot(db, "k.*");
    wait_until_done(&mut rt, db, "k_pair");
    for table in &tables {
        let order = if table == "k_pair" { "state, city" } else { "k" };
        let read: Vec<_> =
            rt.records_on(&db.topic(table)).iter().map(|record| record.after()["n"].to_string()).collect();
        assert_eq!(read, db.rows(&format!("SELECT n FROM {table} ORDER BY {order}")), "{table}");
    }

    // The log must spell each key as the chunk does, or a change would not evict its row.
    rt.set("incremental.snapshot.chunk.size", 100);
    rt.start_again();
    Gate::shut(db).open();
    for table in &tables {
        let gate = Gate::shut_again(db);
        snapshot(db, table);
        gate.wait_for_a_chunk(&rt);
        db.sql(&format!("UPDATE {table} SET changes = 1"));
        gate.open();
        rt.wait_for_log(&format!("{} is done", db.qualified(table)));
    }
    rt.stop();
    tables.iter().for_each(|table| rt.wait_until_folded(db, table, &["n", "changes"]));
}

fn a_table_with_no_usable_key_is_refused_by_name(db: &Database) {
    db.sql(
        "CREATE TABLE bare (n int NOT NULL, code int NOT NULL, maybe int);
         INSERT INTO bare VALUES (1, 1, NULL), (2, 2, 1), (2, 3, 2), (3, 4, 3)",
    );
    db.sql(pick(db, "ALTER TABLE bare REPLICA IDENTITY FULL", "DO 1"));
    let mut rt = Rowtide::streaming(db, with_signal_table(db).set("incremental.snapshot.chunk.size", 2));
    snapshot(db, "bare");
    rt.wait_for_log(&format!("{} has no primary key", db.qualified("bare")));
    snapshot_with(db, "bare", json!({"surrogate-key": "maybe"}));
    rt.wait_for_log("`maybe`, which may hold NULL");
    snapshot_with(db, "bare", json!({"surrogate-key": "n"}));
    rt.wait_for_log("several rows have the same n");
    snapshot_with(db, "bare", json!({"surrogate-key": "code"}));
    wait_until_done(&mut rt, db, "bare");
    assert_eq!(read_column(&rt, "code"), [1, 2, 3, 4]);
}

fn a_surrogate_key_that_repeats_skips_no_row(db: &Database) {
    stock(db, 5);
    db.sql("UPDATE stock SET qty = -1 WHERE id = 40");
    let mut rt = Rowtide::streaming(db, with_signal_table(db).set("incremental.snapshot.chunk.size", 2));
    snapshot_with(db, "stock", json!({"surrogate-key": "qty"}));
    wait_until_done(&mut rt, db, "stock");
    assert_eq!(read_column(&rt, "id"), [40, 10, 20, 30, 50]);
}
