//! Unchanged TOAST values with nothing set.

use serde_json::{Value, json};

use crate::support::*;

const PLACEHOLDER: &str = "__debezium_unavailable_value";
/// The columns whose types have no placeholder.
const UNFIT: [&str; 4] = ["floats", "flags", "amount", "amounts"];

/// Has read the first `rows` rows of `samples`.
fn samples(db: &Database, rows: usize, config: Config) -> Rowtide {
    db.sql(
        "CREATE TABLE samples (id int PRIMARY KEY, hits int, body text, floats float8[], flags bool[], amount numeric, amounts numeric(9, 2)[]);
         ALTER TABLE samples ALTER body SET STORAGE EXTERNAL, ALTER floats SET STORAGE EXTERNAL, ALTER flags SET STORAGE EXTERNAL,
             ALTER amount SET STORAGE EXTERNAL, ALTER amounts SET STORAGE EXTERNAL",
    );
    (1..=rows).for_each(|id| insert(db, id));
    let mut rt = Rowtide::new(config.without_schemas().set("tombstones.on.delete", false));
    rt.catch_up();
    rt
}

fn insert(db: &Database, id: usize) {
    db.sql(&format!(
        "INSERT INTO samples VALUES ({id}, 0, repeat('{id}', 2100), array_fill({id}.5::float8, '{{300}}'),
             array_fill(true, '{{2100}}'), repeat('{id}', 4200)::numeric, array_fill({id}.25, '{{300}}'))"
    ));
}

fn unfit(record: &Record) -> [&Value; 4] {
    UNFIT.map(|column| &record.after()[column])
}

fn a_type_without_a_placeholder_keeps_its_value(db: &Database, plugin: &str) {
    let mut rt = samples(db, 2, db.config().set("plugin.name", plugin));
    let read = rt.records();
    db.sql("UPDATE samples SET hits = 1 WHERE id = 1; UPDATE samples SET hits = 2 WHERE id = 1");
    db.sql("UPDATE samples SET id = 20 WHERE id = 2");
    let records = rt.catch_up();
    assert_eq!(records.iter().map(Record::op).collect::<String>(), "uudc", "{plugin}");
    for (updated, original) in [(0, &read[0]), (1, &read[0]), (3, &read[1])] {
        assert!(unfit(&records[updated]) == unfit(original), "{plugin}: record {updated}");
        assert_eq!(records[updated].after()["body"], PLACEHOLDER);
    }
    assert!(!rt.stderr().contains("samples"), "{}", rt.stderr());
}

#[test]
fn a_type_without_a_placeholder_keeps_its_value_under_every_plugin() {
    a_type_without_a_placeholder_keeps_its_value(&Database::postgres(), "pgoutput");
    for plugin in ["decoderbufs", "wal2json"] {
        a_type_without_a_placeholder_keeps_its_value(&Database::on("postgres-15"), plugin);
    }
}

#[test]
fn a_value_that_is_gone_by_then_is_a_placeholder_and_never_null() {
    let db = &Database::postgres();
    let mut rt = samples(db, 2, db.config());
    db.sql("UPDATE samples SET hits = 1; DELETE FROM samples WHERE id = 1");
    db.sql("UPDATE samples SET floats = NULL, flags = NULL, amount = NULL, amounts = NULL WHERE id = 2");
    let records = rt.catch_up();
    assert_eq!(records.iter().map(Record::op).collect::<String>(), "uudu");
    for record in &records[..2] {
        assert_eq!(record.after()["floats"], json!(PLACEHOLDER.bytes().map(f64::from).collect::<Vec<_>>()));
        assert_eq!(record.after()["amount"], json!({"scale": 0, "value": "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="}));
        assert!(!unfit(record).contains(&&Value::Null));
    }
    assert_eq!(unfit(&records[3]), [&Value::Null; 4]);
}

#[test]
fn vectors_and_shapes_keep_their_values() {
    let db = &Database::on("postgres-extensions");
    db.sql(
        "CREATE EXTENSION postgis; CREATE EXTENSION vector;
         CREATE TABLE places (id int PRIMARY KEY, hits int, shape geometry, embedding vector(600), sparse sparsevec(600));
         ALTER TABLE places ALTER shape SET STORAGE EXTERNAL;
         INSERT INTO places SELECT n, 0, ST_Buffer(ST_Point(n, n), 1, 80), array_fill(n, '{600}')::vector,
             array_fill(n, '{600}')::vector::sparsevec FROM generate_series(1, 2) n",
    );
    let mut rt = Rowtide::new(db.config().without_schemas().set("table.include.list", "public.places"));
    let read = rt.catch_up();
    db.sql("UPDATE places SET hits = 1; DELETE FROM places WHERE id = 2");
    let records = rt.catch_up();
    for column in ["shape", "embedding", "sparse"] {
        assert!(records[0].after()[column] == read[0].after()[column], "{column}");
        assert!(!records[1].after()[column].is_null(), "{column}");
    }
}

#[test]
fn a_value_that_may_not_be_selected_stops_the_run_until_it_may() {
    let db = &Database::postgres();
    let mut rt = samples(db, 1, db.config());
    db.sql("DROP ROLE IF EXISTS blind; CREATE ROLE blind LOGIN REPLICATION PASSWORD 'unused'; GRANT SELECT ON samples TO blind");
    rt.set("database.user", "blind");
    rt.start_again();
    rt.wait_for_log("streaming from");
    db.sql("REVOKE SELECT ON samples FROM blind; UPDATE samples SET hits = 1");
    let message = rt.wait_for_failure();
    assert!(message.contains("public.samples") && message.contains("the value of floats"), "{message}");
    assert_eq!(rt.line_count(), 1);

    db.sql("GRANT SELECT ON samples TO blind");
    let records = rt.catch_up();
    assert!(unfit(&records[0]) == unfit(&rt.records()[0]));
}

#[test]
fn a_compacted_topic_gets_the_value_and_masks_still_hold() {
    let (db, kafka) = (&Database::postgres(), Kafka::shared());
    for table in ["kept", "plain"] {
        db.sql(&format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, hits int, body text, secret text);
             ALTER TABLE {table} ALTER body SET STORAGE EXTERNAL, ALTER secret SET STORAGE EXTERNAL;
             INSERT INTO {table} VALUES (1, 0, repeat('b', 2100), repeat('s', 2100))"
        ));
    }
    let [kept, plain] = ["kept", "plain"].map(|table| kafka.topic(db, table));
    kafka.create_topic(&kept, 1, &[("cleanup.policy", "compact")]);
    let config = kafka.config(db).without_schemas().set("column.mask.hash.v2.SHA-256.with.salt.pepper", ".*secret");
    let mut rt = Rowtide::new(config);
    rt.catch_up();
    db.sql("UPDATE kept SET hits = 1; UPDATE kept SET id = 2; UPDATE plain SET hits = 1");
    rt.catch_up();
    let records = kafka.read(&kept);
    assert_eq!(records.iter().map(Record::op).collect::<String>(), "rudc");
    for record in [&records[1], &records[4]] {
        assert_eq!(record.after()["body"], "b".repeat(2100));
        assert_eq!(record.after()["secret"], records[0].after()["secret"]);
    }
    assert_eq!(kafka.read(&plain)[1].after()["body"], PLACEHOLDER);

    rt.set("unavailable.value.placeholder", PLACEHOLDER);
    db.sql("UPDATE kept SET hits = 2");
    rt.catch_up();
    assert_eq!(kafka.read(&kept)[5].after()["body"], PLACEHOLDER);
}

#[test]
fn large_values_are_fetched_a_few_at_a_time() {
    let db = &Database::postgres();
    db.sql(
        "CREATE TABLE pages (id int PRIMARY KEY, hits int, body text); ALTER TABLE pages ALTER body SET STORAGE EXTERNAL;
         INSERT INTO pages VALUES (1, 0, repeat('b', 200000))",
    );
    let processor =
        [("post.processors", "again"), ("again.type", "io.debezium.processors.reselect.ReselectColumnsPostProcessor")];
    let mut rt = Rowtide::new(db.config().without_schemas().set_all(&processor));
    rt.catch_up();
    db.sql("DO 'BEGIN FOR n IN 1..1000 LOOP UPDATE pages SET hits = n; END LOOP; END'");
    rt.pause_output_after(100);
    rt.start_again();
    rt.wait_until("some updates", || rt.line_count() >= 100);
    assert!(rt.lines().iter().all(|line| line.len() > 200_000));
    assert!(rt.peak_rss_bytes() < 150 << 20, "{} bytes", rt.peak_rss_bytes());
}

#[test]
fn check_tells_which_values_are_selected_and_how_to_keep_debeziums_null() {
    let db = &Database::postgres();
    let mut rt = samples(db, 1, db.config());
    let said = rowtide(&["check", &rt.config_file()]).stdout;
    assert!(said.contains("TOAST value is selected from the table in public.samples.floats and 3 more"), "{said}");

    rt.set("unavailable.value.placeholder", PLACEHOLDER);
    rt.set("event.converting.failure.handling.mode", "warn");
    assert!(!rowtide(&["check", &rt.config_file()]).stdout.contains("TOAST"));
    db.sql("UPDATE samples SET hits = 1");
    assert_eq!(unfit(&rt.catch_up()[0]), [&Value::Null; 4]);
}
