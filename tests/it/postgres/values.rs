//! Values that are easy to get wrong, by snapshot and by stream.

use serde_json::{Value, json};

use super::*;

/// Each of `cases` is a column's declaration, a value, and what a record must show.
#[track_caller]
fn check(db: &Database, config: Config, cases: &[(&str, &str, Value)]) {
    let columns: String = cases.iter().enumerate().map(|(index, case)| format!(", c{index} {}", case.0)).collect();
    let values: String = cases.iter().map(|case| format!(", {}", case.1)).collect();
    db.sql(&format!("CREATE TABLE t (id int PRIMARY KEY{columns}); INSERT INTO t VALUES (1{values})"));
    let mut rowtide = begun(config);
    db.sql(&format!("INSERT INTO t VALUES (2{values})"));
    rowtide.catch_up();
    let records = rowtide.records_on("shop.public.t");
    assert_eq!(records.len(), 2);
    for record in records {
        for (index, (declaration, value, expected)) in cases.iter().enumerate() {
            let printed = record.after().get(format!("c{index}"));
            assert_eq!(
                printed,
                Some(expected),
                "{value} as {declaration}, op {}, {:?}",
                record.op(),
                rowtide.config.get("plugin.name")
            );
        }
    }
}

#[test]
fn rare_values_are_right_through_every_plugin() {
    let cases = [
        ("timetz", "'12:00+05:30:15'", json!("06:29:45Z")),
        ("varbit(1)", "B''", json!(false)),
        ("date", "'infinity'", json!(i32::MAX)),
        ("date", "'-infinity'", json!(i32::MIN)),
        ("date", "'0044-03-15 BC'", json!(-735_160)),
        ("date", "'1582-10-10'", json!(-141_432)),
        ("timestamp", "'0001-12-31 23:59:59.5 BC'", json!(-62_135_596_800_500_000_i64)),
        ("numeric(5,-2)", "12300", json!("ew==")),
        ("mood[]", "'{calm,NULL}'", json!(["calm", null])),
        ("time[]", "'{13:14:15.123456}'", json!([47_655_123_456_i64])),
        ("timetz[]", "'{12:00:00.123456+02}'", json!(["10:00:00.123456Z"])),
        ("interval[]", "'{1 hour}'", json!([3_600_000_000_i64])),
        ("money[]", "'{1234.56}'", json!(["AeJA"])),
        ("xml[]", "'{<a/>}'", json!(["<a/>"])),
        ("name[]", "'{n}'", json!(["n"])),
        ("name", "'some_name'", json!("some_name")),
        ("blob", r"'\x00ff'", json!("AP8=")),
        ("blob[]", r"ARRAY['\x00ff'::blob]", json!(["AP8="])),
        ("text DEFAULT 'a' || 'b'", "NULL", Value::Null),
        ("text DEFAULT upper('x')", "NULL", Value::Null),
        ("text DEFAULT 'it''s'", "NULL", Value::Null),
    ];
    for plugin in PLUGINS {
        let db = with_plugins();
        db.sql("CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN blob AS bytea");
        check(&db, config(&db).set("plugin.name", plugin), &cases);
    }
}

#[test]
fn the_databases_own_formats_change_nothing() {
    let db = Database::postgres();
    for setting in [
        "DateStyle = 'SQL, DMY'",
        "TimeZone = 'Asia/Kolkata'",
        "IntervalStyle = sql_standard",
        "bytea_output = escape",
        "extra_float_digits = -5",
        "standard_conforming_strings = off",
        "quote_all_identifiers = on",
    ] {
        db.sql(&format!("ALTER DATABASE inventory SET {setting}"));
    }
    let cases = [
        ("date", "'1970-01-03'", json!(2)),
        ("timestamptz(0)", "'2024-02-01 12:00+00'", json!("2024-02-01T12:00:00Z")),
        ("interval", "'-1 second'", json!(-1_000_000)),
        ("bytea", "decode('00ff', 'hex')", json!("AP8=")),
        ("float8", "0.30000000000000004", json!(0.300_000_000_000_000_04)),
    ];
    check(&db, config(&db), &cases);
}

#[test]
fn postgis_and_pgvector_values_are_read() {
    let db = Database::on("postgres-extensions");
    db.sql("CREATE EXTENSION postgis; CREATE EXTENSION vector");
    let with_srid = "AQEAACDmEAAAAAAAAAAA8D8AAAAAAAAAQA==";
    let without = "AQEAAAAAAAAAAADwPwAAAAAAAABA";
    let cases = [
        ("geometry", "'POINT(1 2)'", json!({"wkb": without, "srid": null})),
        ("geography", "'SRID=4326;POINT(1 2)'", json!({"wkb": with_srid, "srid": 4326})),
        ("geometry[]", "ARRAY['POINT(1 2)'::geometry, NULL]", json!([{"wkb": without, "srid": null}, null])),
        ("vector(2)", "'[1.5,-2]'", json!([1.5, -2.0])),
        ("halfvec", "'[0.25]'", json!([0.25])),
    ];
    check(&db, config(&db), &cases);
}
