//! What a mask, a hash or a truncation hides is nowhere, or the config is refused.

use serde_json::json;

use super::*;
use crate::operate::{command, expect};
use crate::snapshot::scene::{pick, snapshot, with_signal_table};

const HASH: &str = "column.mask.hash.v2.SHA-256.with.salt.pepper";
/// In every value that is to be hidden.
const SECRET: &str = "4111222233";

on_both!(
    masks_hold_on_every_type,
    a_hashed_key_tells_rows_apart_and_shows_nowhere,
    a_mask_that_would_merge_keys_is_refused,
    verify_compares_hashed_keys_and_masked_columns,
);

fn hash(text: &str) -> String {
    hex::encode(openssl::sha::sha256(format!("pepper{text}").as_bytes()))
}

#[track_caller]
fn assert_hidden(rowtide: &Rowtide) {
    let shown = rowtide.lines().join("\n") + &rowtide.stderr();
    assert!(!shown.contains(SECRET), "{shown}");
}

fn masks_hold_on_every_type(db: &Database) {
    let common = [
        ("bigint NOT NULL DEFAULT 4111222233", "4111222233"),
        ("decimal(12,2)", "4111222233"),
        ("double precision", "4111222233"),
        ("varchar(20) DEFAULT '4111222233'", "'4111222233'"),
        ("json", "'[4111222233]'"),
        ("date", "'2024-02-29'"),
    ];
    let postgres = [
        ("jsonb", "'[4111222233]'"),
        ("text[]", "'{4111222233}'"),
        ("bigint[]", "'{{4111222233}}'"),
        ("uuid", "'11111111-1111-4111-8111-004111222233'"),
        ("point", "'(4111222233,1)'"),
        ("int8multirange", "'{[4111222233,)}'"),
        ("bytea", "'4111222233'"),
    ];
    let mysql = [("bigint unsigned", "4111222233"), ("bit(40)", "4111222233"), ("blob", "'4111222233'")];
    let cases = [&common[..], pick(db, &postgres[..], &mysql)].concat();
    let columns: String = cases.iter().enumerate().map(|(index, case)| format!(", c{index} {}", case.0)).collect();
    let values: String = cases.iter().map(|case| format!(", {}", case.1)).collect();
    db.sql(&format!("CREATE TABLE t (id int PRIMARY KEY{columns}); INSERT INTO t VALUES (1{values})"));
    db.sql(pick(db, "ALTER TABLE t REPLICA IDENTITY FULL", "DO 1"));

    let mut connectors = Vec::new();
    for mask in ["column.mask.with.3.chars", HASH, "column.truncate.to.3.chars"] {
        for format in ["JsonConverter", "canal"] {
            let config = db.config().set(mask, r".*\.t\.c\d+").set("value.converter", format);
            let config = config.set("include.schema.changes", true).set("slot.name", format!("s{}", connectors.len()));
            connectors.push((mask, Rowtide::new(config)));
        }
    }
    connectors.iter_mut().for_each(|(_, rowtide)| drop(rowtide.catch_up()));
    db.sql("ALTER TABLE t ALTER c3 SET DEFAULT '04111222233'; DELETE FROM t");
    for (mask, rowtide) in &mut connectors {
        rowtide.catch_up();
        assert_hidden(rowtide);
        let records = rowtide.records_on(&db.topic("t"));
        let rows = match records[0].op() {
            "r" => [records[0].after(), records[1].before()],
            _ => [&records[0].value["data"][0], &records[1].value["data"][0]],
        };
        assert_eq!(rows[0], rows[1], "{mask}");
        for (index, case) in cases.iter().enumerate() {
            let shown = &rows[0][format!("c{index}")];
            // Three bytes are four characters in base64.
            let text = shown.get(0).unwrap_or(shown).as_str().unwrap_or_else(|| panic!("{shown} for {case:?}"));
            match *mask {
                HASH => assert!(text.len() >= 20 && hex::decode(text).is_ok(), "{text} for {case:?}"),
                "column.mask.with.3.chars" => assert_eq!(text, "***"),
                _ => assert!(text.len() <= 4, "{text} for {case:?}"),
            }
        }
    }
}

fn a_hashed_key_tells_rows_apart_and_shows_nowhere(db: &Database) {
    db.sql(
        "CREATE TABLE t (card bigint, kind char(1), n int, PRIMARY KEY (card, kind));
         INSERT INTO t VALUES (4111222233, 'a', 1), (41112222330, 'b', 1)",
    );
    let mut rowtide = Rowtide::streaming(
        db,
        with_signal_table(db).set_all(&[
            (HASH, r".*\.t\.(card|kind)"),
            ("incremental.snapshot.chunk.size", "1"),
            ("notification.enabled.channels", "sink,log"),
            ("notification.sink.topic.name", "news"),
        ]),
    );
    snapshot(db, "t");
    rowtide.wait_for_log("Incremental Snapshot COMPLETED");
    db.sql("UPDATE t SET kind = 'c' WHERE kind = 'a'");
    let created = rowtide.wait_for_record(|record| record.op() == "c" && record.topic == db.topic("t"));
    let key = |kind| json!({"card": hash(SECRET), "kind": hash(kind)});
    let keys: Vec<_> = rowtide.records_on(&db.topic("t")).iter().map(|record| record.key.clone()).collect();
    assert_eq!(keys, [key("a"), json!({"card": hash("41112222330"), "kind": hash("b")}), key("a"), key("a"), key("c")]);
    assert_eq!(created.headers["__debezium.oldkey"], Some(key("a").to_string()));
    assert_eq!(created.after()["kind"], hash("c"));

    let (column, value) = pick(db, ("numeric", "'NaN'"), ("bigint unsigned", "~0"));
    db.sql(&format!("ALTER TABLE t ADD odd {column}; UPDATE t SET odd = {value} WHERE kind = 'c'"));
    assert_says(&rowtide.wait_for_failure(), &[".t.odd has ", &hash(SECRET)]);
    assert_hidden(&rowtide);
}

fn a_mask_that_would_merge_keys_is_refused(db: &Database) {
    db.sql(
        "CREATE TABLE t (card varchar(20) PRIMARY KEY, mail text); INSERT INTO t VALUES ('4111222233', '4111222233')",
    );
    let rekeyed = [
        ("column.mask.with.3.chars", ".*mail"),
        ("transforms", "unwrap,rekey"),
        ("transforms.unwrap.type", "io.debezium.transforms.ExtractNewRecordState"),
        ("transforms.rekey.type", "org.apache.kafka.connect.transforms.ValueToKey"),
        ("transforms.rekey.fields", "mail"),
    ];
    for settings in [
        &[("column.mask.with.3.chars", ".*card")][..],
        &[("column.truncate.to.3.chars", ".*card"), ("column.exclude.list", ".*card")],
        &[("column.mask.with.3.chars", ".*mail"), ("message.key.columns", ".*:mail")],
        &rekeyed,
    ] {
        let mut rowtide = Rowtide::new(db.config().set_all(settings));
        expect(command(&rowtide, "check", &[], ""), 1, &["part of the key", "column.mask.hash"]);
        assert_says(&failure(&mut rowtide), &["part of the key"]);
        assert_eq!(rowtide.line_count(), 0);
    }
    // This one can cut no key.
    assert_eq!(Rowtide::new(db.config().set("column.truncate.to.20.chars", ".*")).catch_up().len(), 1);
}

fn verify_compares_hashed_keys_and_masked_columns(db: &Database) {
    let kafka = Kafka::shared();
    db.sql(
        r#"CREATE TABLE t (card bigint PRIMARY KEY, doc json, pin int, n int);
           INSERT INTO t VALUES (4111222233, '{"a": 1}', 1, 1), (41112222330, '[]', 2, 1)"#,
    );
    db.sql("CREATE TABLE signals (id varchar(42) PRIMARY KEY, type varchar(32) NOT NULL, data text)");
    let config = kafka.config(db).set(HASH, r".*\.(card|doc)").set("column.mask.with.3.chars", ".*pin");
    let rowtide = Rowtide::streaming(db, config.set("signal.data.collection", db.qualified("signals")));
    db.sql("UPDATE t SET n = 2");
    let records = kafka.wait_for_records(&rowtide, &kafka.topic(db, "t"), 4);
    expect(command(&rowtide, "verify", &[], ""), 0, &["2 rows, no difference"]);

    let old = records.iter().find(|record| record.op() == "r").unwrap();
    kafka.produce(&old.topic, old.raw_key.as_ref().unwrap(), old.raw_value.as_ref().unwrap());
    let said = expect(command(&rowtide, "verify", &["--repair"], ""), 1, &["1 stale", "cannot be repaired"]);
    assert!(!said.contains(SECRET) && !db.rows("SELECT data FROM signals").concat().contains(SECRET), "{said}");
}

#[test]
fn no_statement_is_shown_beside_a_mask() {
    let db = Database::on("mysql-8.4 binlog-rows-query-log-events=ON");
    db.sql("CREATE TABLE t (id int PRIMARY KEY, card text, size enum('4111222233')); CREATE TABLE audit (id int PRIMARY KEY)");
    db.sql("CREATE TRIGGER audited AFTER INSERT ON t FOR EACH ROW INSERT INTO audit VALUES (NEW.id)");
    let masks = [("column.mask.with.3.chars", ".*card"), ("column.truncate.to.2.chars", ".*size")];
    let mut rowtide = Rowtide::new(db.config().without_schemas().set("include.query", true).set_all(&masks));
    rowtide.catch_up();
    db.sql("INSERT INTO t VALUES (1, '4111222233', 1)");
    assert_eq!(rowtide.catch_up().len(), 2);
    assert_hidden(&rowtide);
}

#[test]
fn a_sink_of_rows_masks_other_types_as_text_or_refuses() {
    let db = Database::postgres();
    db.sql("CREATE TABLE t (id int PRIMARY KEY, card bigint); INSERT INTO t VALUES (1, 4111222233)");
    let mut rowtide = Rowtide::new(db.config().set("sink.type", "sql").set("column.truncate.to.3.chars", ".*card"));
    expect(command(&rowtide, "check", &[], ""), 1, &["public.t.card is not text", "column.publish.as.text"]);
    rowtide.set("column.publish.as.text", "public.t.card");
    assert_says(&expect(command(&rowtide, "run", &["--until", "caught-up"], ""), 0, &[]), &["(1, '411')"]);
}

#[test]
fn what_is_hidden_in_a_parent_is_hidden_in_its_partitions_and_children() {
    for (server, plugin) in [("postgres-17", "pgoutput"), ("postgres-15", "decoderbufs")] {
        let db = Database::on(server);
        let insert = |table: &str, id: u32| db.sql(&format!("INSERT INTO {table} VALUES ({id}, {SECRET}, {SECRET})"));
        db.sql(
            "CREATE TABLE t (id int PRIMARY KEY, card text, pin bigint) PARTITION BY RANGE (id);
             CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10) PARTITION BY RANGE (id);
             CREATE TABLE lowest PARTITION OF low DEFAULT;
             CREATE TABLE parent (LIKE t INCLUDING ALL); CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent)",
        );
        insert("t", 1);
        insert("child", 1);
        let config = db.config().set("plugin.name", plugin).set("column.mask.with.3.chars", "public.(t|parent).card");
        let mut rowtide = Rowtide::new(config.set("column.exclude.list", "public.(t|parent).pin"));
        rowtide.catch_up();
        db.sql("CREATE TABLE high PARTITION OF t DEFAULT");
        insert("t", 2);
        insert("t", 11);
        insert("child", 2);
        db.sql("ALTER TABLE t DETACH PARTITION low; DROP TABLE low");
        rowtide.catch_up();
        assert_hidden(&rowtide);
        for (table, id) in [("lowest", 2), ("high", 11), ("child", 2)] {
            let records = rowtide.records_on(&db.topic(table));
            assert_eq!(*records.last().unwrap().after(), json!({"id": id, "card": "***"}));
        }
    }
}

#[test]
fn hiding_a_column_only_in_partitions_that_are_published_as_their_root_is_refused() {
    let db = Database::postgres();
    db.sql(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, card text) PARTITION BY RANGE (id);
         CREATE TABLE t_all PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, '{SECRET}')"
    ));
    for (slot, option) in [("a", "column.mask.with.3.chars"), ("b", "column.exclude.list")] {
        let config = db.config().set("publish.via.partition.root", true).set("slot.name", slot);
        let mut rowtide = Rowtide::new(config.set(option, "public.t_.*.card"));
        expect(command(&rowtide, "check", &[], ""), 1, &["Add public.t.card"]);
        expect(command(&rowtide, "run", &["--until", "caught-up"], ""), 1, &["Add public.t.card"]);
        rowtide.set(option, "public.t_.*.card,public.t.card");
        assert_eq!(rowtide.catch_up().len(), 1);
        assert_hidden(&rowtide);
    }
}
