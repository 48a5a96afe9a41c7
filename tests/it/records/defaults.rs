//! What records show with nothing set, where Debezium's default would be false or leave something out.

use serde_json::{Value, json};

use super::*;
use crate::operate::{command, expect};
use crate::snapshot::scene::pick;

on_both!(a_null_stays_null_beside_a_default, a_truncate_is_published, check_tells_the_defaults_that_touch_a_table);

fn a_null_stays_null_beside_a_default(db: &Database) {
    db.sql("CREATE TABLE t (id int PRIMARY KEY, v int DEFAULT 7); INSERT INTO t VALUES (1, NULL)");
    let unwrapped = db.config().set("slot.name", "unwrapped").set_all(&[
        ("transforms", "unwrap,rename,stamp,rekey"),
        ("transforms.unwrap.type", "io.debezium.transforms.ExtractNewRecordState"),
        ("transforms.unwrap.delete.tombstone.handling.mode", "rewrite"),
        ("transforms.rename.type", "org.apache.kafka.connect.transforms.ReplaceField$Value"),
        ("transforms.rename.renames", "id:number"),
        ("transforms.stamp.type", "org.apache.kafka.connect.transforms.InsertField$Value"),
        ("transforms.stamp.static.field", "from"),
        ("transforms.stamp.static.value", "shop"),
        ("transforms.rekey.type", "org.apache.kafka.connect.transforms.ValueToKey"),
        ("transforms.rekey.fields", "number,v"),
    ]);
    let row = Rowtide::new(unwrapped).catch_up().remove(0);
    assert_eq!(row.value, json!({"number": 1, "v": null, "__deleted": "false", "from": "shop"}));
    assert_eq!(row.key, json!({"number": 1, "v": null}));

    let mut rowtide = Rowtide::new(db.config());
    rowtide.catch_up();
    db.sql("INSERT INTO t VALUES (2, NULL); DELETE FROM t WHERE id = 1");
    rowtide.catch_up();
    let records = rowtide.records();
    let rows = [records[0].after(), records[1].after(), records[2].before()];
    assert_eq!(rows.map(|row| row.get("v")), [Some(&Value::Null); 3]);
    assert_eq!((&records[1].source()["snapshot"], &fields(&records[1])["v"]["default"]), (&json!("false"), &json!(7)));
}

fn a_truncate_is_published(db: &Database) {
    db.sql("CREATE TABLE t (id int PRIMARY KEY)");
    let mut rowtide = Rowtide::new(db.config());
    rowtide.catch_up();
    db.sql("INSERT INTO t VALUES (1); TRUNCATE t");
    assert_eq!(rowtide.catch_up().iter().map(Record::op).collect::<Vec<_>>(), ["c", "t"]);
}

#[test]
fn an_outbox_event_without_a_payload_does_not_get_the_default_one() {
    let db = Database::postgres();
    db.sql(
        "CREATE TABLE outbox (id int PRIMARY KEY, aggregatetype text, aggregateid text, payload text DEFAULT 'none');
         INSERT INTO outbox VALUES (1, 'order', 'k', NULL)",
    );
    let outbox = [("transforms", "outbox"), ("transforms.outbox.type", "io.debezium.transforms.outbox.EventRouter")];
    assert_eq!(Rowtide::new(db.config().set_all(&outbox)).catch_up()[0].value, Value::Null);
}

#[test]
fn types_without_a_mapping_are_published_in_optional_fields() {
    let db = Database::postgres();
    db.sql(
        "CREATE TYPE address AS (street text, number int);
         CREATE TABLE t (id int PRIMARY KEY, home address NOT NULL, gaps int4multirange NOT NULL, past address[]);
         INSERT INTO t VALUES (1, ('Quay', 5), '{[1,3)}', ARRAY[NULL::address])",
    );
    let mut rowtide = Rowtide::new(db.config());
    rowtide.catch_up();
    db.sql("UPDATE t SET id = 1; DELETE FROM t");
    rowtide.catch_up();
    let records = rowtide.records();
    for record in &records[..2] {
        assert_eq!(record.after(), &json!({"id": 1, "home": "KFF1YXksNSk=", "gaps": "e1sxLDMpfQ==", "past": [null]}));
        let fields = fields(record);
        assert_eq!([&fields["home"], &fields["gaps"], &fields["past"]["items"]].map(|it| &it["optional"]), [true; 3]);
    }
    assert_eq!(records[2].before(), &json!({"id": 1, "home": null, "gaps": null, "past": null}));
}

#[test]
fn a_required_geometry_is_optional_and_a_geography_is_not() {
    let db = Database::on("postgres-extensions");
    db.sql(
        "CREATE EXTENSION postgis; CREATE TABLE t (id int PRIMARY KEY, flat geometry NOT NULL, round geography NOT NULL);
         INSERT INTO t VALUES (1, 'POINT(1 2)', 'POINT(1 2)')",
    );
    let fields = fields(&Rowtide::new(db.config().set("table.include.list", "public.t")).catch_up()[0]);
    assert_eq!([&fields["flat"]["optional"], &fields["round"]["optional"]], [true, false]);
}

#[test]
fn an_interval_keeps_its_last_microsecond() {
    let db = Database::postgres();
    db.sql(
        "CREATE TABLE t (id int PRIMARY KEY, short interval, long interval);
         INSERT INTO t VALUES (1, '0.000249 s', '200000 days 0.000001 s')",
    );
    let expected = json!({"id": 1, "short": 249, "long": 17_280_000_000_000_001_i64});
    assert_eq!(Rowtide::new(db.config()).catch_up()[0].after(), &expected);
}

#[test]
fn a_mysql_date_of_the_first_century_is_not_moved() {
    let db = Database::mysql();
    db.sql("CREATE TABLE t (id int PRIMARY KEY, day date); INSERT INTO t VALUES (1, '0001-01-01')");
    assert_eq!(Rowtide::new(db.config()).catch_up()[0].after()["day"], -719_162);
}

#[test]
fn a_mysql_key_has_one_spelling_in_snapshot_and_stream() {
    let db = Database::mysql();
    db.sql(
        r#"CREATE TABLE t (at timestamp(6) PRIMARY KEY); INSERT INTO t VALUES ('2024-01-01 00:00:06.5');
           CREATE TABLE docs (doc json); INSERT INTO docs VALUES ('{"a": [1, "b \\" c"]}')"#,
    );
    let plain = db.config().set("message.key.columns", "inventory.docs:doc");
    let rekeyed = db.config().set_all(&[
        ("table.include.list", "inventory.t"),
        ("transforms", "unwrap,rekey"),
        ("transforms.unwrap.type", "io.debezium.transforms.ExtractNewRecordState"),
        ("transforms.unwrap.delete.tombstone.handling.mode", "rewrite"),
        ("transforms.rekey.type", "org.apache.kafka.connect.transforms.ValueToKey"),
        ("transforms.rekey.fields", "at"),
    ]);
    let mut connectors = [plain, rekeyed].map(Rowtide::new);
    let read = connectors.each_mut().map(Rowtide::catch_up);
    db.sql("DELETE FROM t; DELETE FROM docs");
    for (read, deleted) in read.iter().zip(connectors.each_mut().map(Rowtide::catch_up)) {
        assert!(!read.is_empty());
        for row in read {
            assert!(deleted.iter().any(|delete| delete.raw_key == row.raw_key), "{:?} in {deleted:?}", row.raw_key);
        }
    }
}

fn check_tells_the_defaults_that_touch_a_table(db: &Database) {
    let columns = pick(db, "n numeric, mark pg_lsn", "n bigint unsigned, day date");
    db.sql(&format!("CREATE TABLE t (id int PRIMARY KEY, v int DEFAULT 7, w int DEFAULT 8, {columns})"));
    let mut settings =
        vec!["value.converter.replace.null.with.default=true", "event.converting.failure.handling.mode=warn"];
    settings.extend(pick(
        db,
        &["include.unknown.datatypes=false"][..],
        &["bigint.unsigned.handling.mode=long", "enable.time.adjuster=true"],
    ));
    let mut rowtide = Rowtide::new(db.config());
    let said = expect(command(&rowtide, "check", &[], ""), 0, &settings);
    assert_says(&said, &[&format!("A NULL stays null in {}.v and 1 more column.", db.qualified("t"))]);

    for (name, value) in settings.iter().filter_map(|setting| setting.split_once('=')) {
        rowtide.set(name, value);
    }
    let said = expect(command(&rowtide, "check", &[], ""), 0, &[]);
    assert!(settings.iter().all(|setting| !said.contains(setting)), "{said}");
}
