//! A value that its schema cannot hold stops the run, and the remedy that is printed keeps it.

use serde_json::{Value, json};

use super::*;

const AS_TEXT: &str = "column.publish.as.text";

/// Does what the error says.
#[track_caller]
fn apply_remedy(rowtide: &mut Rowtide, said: &str) {
    let (_, rest) = said.split_once(&format!("set {AS_TEXT}=")).unwrap_or_else(|| panic!("no remedy in: {said}"));
    rowtide.set(AS_TEXT, rest.split(' ').next().unwrap());
    if rest.contains("key.format.change=true") {
        rowtide.set("key.format.change", true);
    }
}

/// Each case is a column's declaration and a value. A row with all of them stops the run once for each.
#[track_caller]
fn assert_kept_as_text(db: &Database, config: Config, cases: &[(&str, &str)]) {
    let each = |part: fn(usize, &(&str, &str)) -> String| -> String {
        cases.iter().enumerate().map(|(index, case)| part(index, case)).collect()
    };
    let mut session = db.session();
    let table = db.qualified("t");
    let select = match db.engine() {
        Engine::Postgres => each(|index, _| format!(", c{index}::text")),
        Engine::Mysql => {
            session.sql("SET sql_mode = 'ALLOW_INVALID_DATES'");
            each(|index, _| format!(", CAST(c{index} AS char)"))
        }
    };
    session
        .sql(&format!("CREATE TABLE t (id int PRIMARY KEY{})", each(|index, case| format!(", c{index} {}", case.0))));
    let mut streamed = Rowtide::new(config.clone().set("slot.name", "streamed"));
    streamed.catch_up();
    session.sql(&format!("INSERT INTO t VALUES (4711{})", each(|_, case| format!(", {}", case.1))));
    let selected = session.query(&format!("SELECT id{select} FROM t")).remove(0);

    for (mut rowtide, op) in [(streamed, "c"), (Rowtide::new(config), "r")] {
        for (index, case) in cases.iter().enumerate() {
            let said = failure(&mut rowtide);
            assert_says(&said, &[&format!("column {table}.c{index} has "), "(id=4711)"]);
            assert_eq!(rowtide.line_count(), 0, "{case:?}");
            apply_remedy(&mut rowtide, &said);
        }
        let record = rowtide.catch_up().remove(0);
        assert_eq!(record.op(), op);
        for (index, case) in cases.iter().enumerate() {
            assert_eq!(record.after()[format!("c{index}")].as_str(), selected[index + 1].as_deref(), "{case:?}");
        }
    }
}

#[test]
fn on_postgres() {
    let db = Database::postgres();
    let cases = [
        ("numeric(9,2)", "'NaN'"),
        ("numeric NOT NULL DEFAULT 1", "'-Infinity'"),
        ("numeric[]", "'{1.50,NULL,NaN}'"),
        ("int[][]", "'{{1,2},{3,4}}'"),
        ("text[]", r#"'[0:1]={"a b",NULL}'"#),
        ("interval", "'178000000 years -3 days 00:00:01.5'"),
        ("interval", "'infinity'"),
        ("timestamptz", "'294270-01-01 00:00+00'"),
    ];
    assert_kept_as_text(&db, db.config(), &cases);
}

#[test]
fn on_postgres_under_other_modes() {
    let db = Database::postgres();
    let modes = [("time.precision.mode", "nanoseconds"), ("interval.handling.mode", "string")];
    let cases =
        [("timestamp", "'2300-01-01 00:00:00.5'"), ("timestamp[]", "'{0044-03-15 BC}'"), ("interval", "'-infinity'")];
    assert_kept_as_text(&db, db.config().set_all(&modes), &cases);
}

#[test]
fn on_mysql() {
    let db = Database::mysql();
    let cases = [
        ("bigint unsigned", "18446744073709551615"),
        ("date", "'0000-00-00'"),
        ("date NOT NULL DEFAULT '2020-01-01'", "'2024-05-00'"),
        ("datetime(3)", "'2023-02-29 01:02:03.5'"),
        ("timestamp NULL", "0"),
        ("time(1)", "'-25:00:00'"),
    ];
    assert_kept_as_text(&db, db.config().set("time.precision.mode", "connect"), &cases);
}

#[test]
fn a_mysql_boolean_of_two_is_not_called_true() {
    let db = Database::mysql();
    let mut rowtide = Rowtide::new(db.config());
    rowtide.catch_up();
    db.sql("CREATE TABLE t (flag boolean); INSERT INTO t VALUES (2)");
    let said = failure(&mut rowtide);
    assert_says(&said, &["column inventory.t.flag has a BOOLEAN", "a row without a key"]);
    apply_remedy(&mut rowtide, &said);
    assert_eq!(rowtide.catch_up()[0].after(), &json!({"flag": "2"}));
}

#[test]
fn any_postgres_type_as_text_reads_back_as_the_same_value() {
    let db = Database::postgres();
    let cases = [
        ("bool", "true"),
        ("float4", "'-Infinity'"),
        ("float8", "1e300"),
        ("money", "-1234.5"),
        ("bytea", r"'\x00ff'"),
        ("bit(10)", "B'0000000101'"),
        ("varbit(10)", "B'101'"),
        ("varbit", "B'00101'"),
        ("date", "'0044-03-15 BC'"),
        ("date", "'infinity'"),
        ("time", "'24:00'"),
        ("timestamptz", "'12345-01-02 03:04:05.06+02'"),
        ("interval", "'-1 year -2 mons +3 days -04:05:06.7'"),
        ("interval", "'0'"),
        ("hstore", r#"'"k\""=>"v", n=>NULL'"#),
        ("text[]", r#"ARRAY['a,b', '', 'null', NULL, '\"']"#),
        ("bytea[]", r"ARRAY['\x01'::bytea]"),
    ];
    let columns: String = cases.iter().enumerate().map(|(index, case)| format!(", c{index} {}", case.0)).collect();
    let values: String = cases.iter().map(|case| format!(", {}", case.1)).collect();
    db.sql(&format!(
        "CREATE EXTENSION hstore; CREATE TABLE t (id int PRIMARY KEY{columns}); INSERT INTO t VALUES (1{values})"
    ));
    let record = Rowtide::new(db.config().set(AS_TEXT, r"public\.t\.c.*")).catch_up().remove(0);
    for (index, (name, _)) in cases.iter().enumerate() {
        let text = record.after()[format!("c{index}")].as_str().unwrap();
        assert_eq!(
            db.value(&format!("SELECT $${text}$$::{name}::text = c{index}::text FROM t")),
            "t",
            "{text} as {name}"
        );
    }
}

#[test]
fn no_mode_gives_two_rows_one_key() {
    let db = Database::postgres();
    let cases = [
        ("numeric", "('NaN'), ('Infinity')", ("decimal.handling.mode", "precise")),
        ("numeric", "(9007199254740992), (9007199254740993)", ("decimal.handling.mode", "double")),
        ("timestamp", "('2024-01-01 0:0:0.0001'), ('2024-01-01 0:0:0.0002')", ("time.precision.mode", "connect")),
        ("int[]", "('{1,2}'), ('{{1},{2}}')", (FAILURES, "skip")),
        ("varbit", "(B'1'), (B'01')", (FAILURES, "skip")),
        ("interval", "('1 mon'), ('30 days 10:30')", ("interval.handling.mode", "numeric")),
    ];
    for (index, (kind, rows, (option, mode))) in cases.into_iter().enumerate() {
        db.sql(&format!("CREATE TABLE t{index} (k {kind} PRIMARY KEY); INSERT INTO t{index} VALUES {rows}"));
        let config = db.config().set(FAILURES, "warn").set(option, mode).set("snapshot.mode", "initial_only");
        let mut rowtide = Rowtide::new(config.set("table.include.list", format!("public.t{index}")));
        let said = failure(&mut rowtide);
        assert_says(&said, &[&format!("column public.t{index}.k has "), "the same key"]);
        apply_remedy(&mut rowtide, &said);
        let keys: Vec<Value> = rowtide.catch_up().iter().map(|record| record.key["k"].clone()).collect();
        assert_eq!(keys, db.rows(&format!("SELECT k::text FROM t{index}")));
    }
}

#[test]
fn a_value_that_is_not_published_stops_nothing_and_an_old_one_does() {
    let db = Database::postgres();
    db.sql(
        "CREATE TABLE t (id int PRIMARY KEY, hidden numeric, masked numeric, n numeric);
         ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'NaN', 'NaN', 'NaN')",
    );
    let mut rowtide = Rowtide::new(db.config().set_all(&[
        ("snapshot.mode", "no_data"),
        ("column.exclude.list", "public.t.hidden"),
        ("column.mask.with.1.chars", "public.t.masked"),
        ("skip.messages.without.change", "true"),
    ]));
    rowtide.catch_up();
    db.sql("UPDATE t SET n = NULL");
    let said = failure(&mut rowtide);
    apply_remedy(&mut rowtide, &said);
    assert_eq!(rowtide.catch_up()[0].before(), &json!({"id": 1, "masked": "*", "n": "NaN"}));
}

#[test]
fn a_flat_message_shows_an_arrays_shape() {
    let db = Database::postgres();
    db.sql("CREATE TABLE t (id int PRIMARY KEY, grid int[]); INSERT INTO t VALUES (1, '{{1,2},{3,4}}')");
    let record = Rowtide::new(db.config().set("value.converter", "river")).catch_up().remove(0);
    assert_eq!(record.after(), &json!({"id": 1, "grid": "{{1,2},{3,4}}"}));
}

#[test]
fn a_row_that_comes_without_its_key_stops_the_run() {
    let db = Database::mysql();
    db.sql("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 2)");
    let mut rowtide = Rowtide::new(db.config().set_all(&[
        ("snapshot.select.statement.overrides", "inventory.t"),
        ("snapshot.select.statement.overrides.inventory.t", "SELECT n FROM inventory.t"),
    ]));
    assert_says(&failure(&mut rowtide), &["inventory.t came without the columns of its key (id)", "Select them"]);
    assert_eq!(rowtide.line_count(), 0);
}

#[test]
fn a_timestamp_that_decoderbufs_wraps_around_is_kept() {
    let db = Database::on("postgres-15");
    db.sql("CREATE TABLE t (id int PRIMARY KEY, plain timestamp, zoned timestamptz, first timestamp)");
    let mut rowtide = Rowtide::new(db.config().set("plugin.name", "decoderbufs"));
    rowtide.catch_up();
    db.sql("INSERT INTO t VALUES (1, '294276-12-31 10:20:30', '294250-01-01 00:00:00.25+00', '4714-11-24 BC')");
    for column in ["plain", "zoned"] {
        let said = failure(&mut rowtide);
        assert_says(&said, &[&format!("public.t.{column} has a timestamp past the year 294246")]);
        apply_remedy(&mut rowtide, &said);
    }
    let (plain, zoned, first) = ("294276-12-31 10:20:30", "294250-01-01 00:00:00.25+00", -210_866_803_200_000_000_i64);
    assert_eq!(rowtide.catch_up()[0].after(), &json!({"id": 1, "plain": plain, "zoned": zoned, "first": first}));
}
