//! What cannot be known is said, and is neither passed nor called damage.

use super::*;

#[test]
fn a_placeholder_hides_neither_damage_nor_its_absence() {
    let (db, kafka) = (&Database::postgres(), Kafka::shared());
    db.sql(
        "CREATE TABLE pages (id int PRIMARY KEY, hits int, body text); ALTER TABLE pages ALTER body SET STORAGE EXTERNAL;
         INSERT INTO pages SELECT n, 0, repeat('old', 1000) FROM generate_series(1, 3) n",
    );
    let channel = [("signal.enabled.channels", "kafka"), ("signal.poll.interval.ms", "20")];
    let signals = format!("{}-signals", kafka.prefix);
    kafka.create_topic(&signals, 1, &[]);
    let config = kafka.config(db).set_all(&channel).set("signal.kafka.topic", signals);
    let config =
        config.set("signal.kafka.bootstrap.servers", kafka.bootstrap()).set("key.converter", "StringConverter");
    let (rt, topic) = (Rowtide::streaming(db, config.without_schemas()), kafka.topic(db, "pages"));
    let first = kafka.wait_for_records(&rt, &topic, 3);
    db.sql("UPDATE pages SET body = repeat('new', 1000) WHERE id = 1; DELETE FROM pages WHERE id = 2");
    // A new key has no earlier record to take the value from, just as after a compaction.
    db.sql("UPDATE pages SET id = 4 WHERE id = 3; INSERT INTO pages VALUES (5, 0, repeat('kept', 1000))");
    kafka.wait_for_records(&rt, &topic, 10);
    forge(&kafka, &[copy(&first[0]), copy(&first[1])]);
    db.sql("UPDATE pages SET hits = hits + 1");

    let blank = "  body is not compared in 1 row, for which the topic lacks its value";
    under_writes(
        db,
        |_| "UPDATE pages SET hits = hits + 1".into(),
        || {
            let report = [
                "@pages: 3 rows, 1 stale, 1 left over",
                "  stale     Struct{id=1} in body",
                "  left over Struct{id=2}",
                blank,
                "after the repair:",
                "@pages: 3 rows, no difference",
                blank,
            ];
            verify(&rt, db, &["--repair"], 0, &report);
        },
    );
}

#[test]
fn lag_is_not_damage_and_what_does_not_fold_is_refused_by_name() {
    let (db, kafka) = (&Database::postgres(), Kafka::shared());
    db.sql(
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); CREATE TABLE log (line text);
         INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (1)",
    );
    let mut rt = Rowtide::streaming(db, kafka.config(db).set("skipped.operations", "none"));
    db.sql("TRUNCATE a; INSERT INTO a VALUES (3)");
    let keyless = "@log: not compared, since it has no key. Add a primary key, or name its key in message.key.columns";
    let said = verify(&rt, db, &[], 1, &[keyless, "@a: 1 row, no difference", "@b: 1 row, no difference"]);
    assert!(said.contains("1 table was not compared"), "{said}");

    rt.stop();
    db.sql("INSERT INTO a VALUES (4)");
    let report = ["@a: 2 rows, 1 missing (unconfirmed)", r#"  missing   {"id":4}"#];
    let said = verify(&rt, db, &["public.a", "--settle=0"], 1, &report);
    assert!(said.contains("may be lag, since the connector is stopped"), "{said}");

    // The connector comes back while the key is a suspect.
    let mut waiting = Rowtide::new(rt.config.clone());
    waiting.spawn(&["verify", &waiting.config_file(), "public.a", "--settle=120", "--wait=120"]);
    waiting.wait_for_log("waiting for the connector");
    rt.start_again();
    assert!(waiting.wait_for_exit().success(), "{}", waiting.stderr());
    assert_eq!(waiting.lines(), ["public.a: 2 rows, no difference"]);

    let step = |class: &str, more: &[&'static str]| {
        let options = ["transforms=t".into(), format!("transforms.t.type={class}")].into_iter();
        options.chain(more.iter().map(|option| format!("transforms.t.{option}"))).collect::<Vec<_>>()
    };
    let registry = format!("key.converter.schema.registry.url=http://{}", kafka.bootstrap());
    for (options, cause) in [
        (vec!["skipped.operations=d".to_owned()], "skipped.operations leaves"),
        (vec!["key.converter=AvroConverter".into(), registry], "verify cannot read Avro"),
        (vec!["value.converter=canal".into()], "verify cannot read canal or river"),
        (vec!["value.converter=StringConverter".into()], "public.a: not compared, since its values are not JSON"),
        (
            step("org.apache.kafka.connect.transforms.RegexRouter", &["regex=.*", "replacement=all"]),
            "public.a: not compared, since it shares the topic all with public.b",
        ),
        (
            step("io.debezium.transforms.ExtractNewRecordState", &["delete.tombstone.handling.mode=drop"]),
            "public.a: not compared, since a transform drops its deletes",
        ),
    ] {
        let options: Vec<_> = options.iter().flat_map(|option| ["--set", option]).chain(["public.a"]).collect();
        expect(command(&rt, "verify", &options, ""), 1, &[cause]);
    }
    expect(command(&rt, "verify", &["public.c"], ""), 1, &["no captured table matches public.c"]);
    expect(command(&rt, "verify", &["public.a", "--repair"], ""), 1, &["no channel for signals"]);
}

/// cp932 has two codes for each of these letters, and the server finds only the other one by the decoded text.
#[test]
fn a_row_that_its_key_does_not_find_is_neither_passed_nor_deleted() {
    let (db, kafka) = (&Database::mysql(), Kafka::shared());
    db.sql("CREATE TABLE names (id varchar(4) CHARACTER SET cp932 COLLATE cp932_bin PRIMARY KEY, qty int)");
    db.sql("INSERT INTO names VALUES (_cp932 x'ED40', 0)");
    let config = kafka.config(db).set_all(&[
        ("read.only", "true"),
        ("signal.enabled.channels", "file"),
        ("signal.file", "signals"),
        ("signal.poll.interval.ms", "20"),
    ]);
    let (rt, topic) = (Rowtide::streaming(db, config), kafka.topic(db, "names"));
    kafka.wait_for_records(&rt, &topic, 1);
    db.sql(
        "SET sql_log_bin = 0; UPDATE names SET qty = 1; INSERT INTO names VALUES (_cp932 x'ED41', 0);
         SET sql_log_bin = 1",
    );

    let report = ["@names: 2 rows, 1 missing, 1 stale", "  and 2 more"];
    let report = [&report[..], &["after the repair:"], &report[..]].concat();
    let said = verify(&rt, db, &["--repair", "--list=0"], 1, &report);
    assert!(said.contains("cannot be repaired"), "{said}");
    assert_eq!(kafka.read(&topic).len(), 1);
}
