//! Signals by each channel, and the notifications that answer them.

use serde_json::json;

use super::scene::*;
use crate::support::*;

on_both! {
    a_bad_signal_is_reported_and_the_stream_goes_on,
    a_snapshot_is_paused_across_a_restart_then_resumed_or_stopped,
    a_blocking_snapshot_stands_at_one_point_of_the_stream,
    notifications_tell_of_each_step,
}

/// Runs `rowtide snapshot CONFIG ARGUMENTS`.
fn command(rt: &Rowtide, arguments: &[&str]) -> Outcome {
    rowtide(&[&["snapshot", &rt.config_file()], arguments].concat())
}

fn a_bad_signal_is_reported_and_the_stream_goes_on(db: &Database) {
    stock(db, 2);
    let mut rt = Rowtide::streaming(db, with_signal_table(db));
    let filtered =
        |filter| json!({"additional-conditions": [{"data-collection": db.qualified("stock"), "filter": filter}]});
    signal(db, "execute-snapshot", "{\"data-collections\": [");
    rt.wait_for_log("it is not JSON");
    signal(db, "reboot", "");
    rt.wait_for_log("its type \"reboot\" is none of");
    snapshot(db, "stok");
    rt.wait_for_log("stok`, which matches no captured table");
    snapshot_with(db, "stock", filtered("colour = 1"));
    rt.wait_for_log("colour");
    snapshot_with(db, "stock", filtered("true); DELETE FROM stock; SELECT (1"));
    // Outside its parentheses it would outvote the key range, and the same rows would be read for ever.
    snapshot_with(db, "stock", filtered("id = 10) OR (id = 20"));
    rt.wait_until("three failures", || rt.stderr().matches("stock failed").count() == 3 || !reads(&rt).is_empty());
    assert_eq!(reads(&rt), []);
    signal(db, "LOG", r#"{"message": "still here"}"#);
    rt.wait_for_log("still here");
    snapshot_with(db, "stock", filtered("id > 10 OR id < 0 ;"));
    wait_until_done(&mut rt, db, "stock");
    assert_eq!(read_column(&rt, "id"), [20]);
}

fn a_snapshot_is_paused_across_a_restart_then_resumed_or_stopped(db: &Database) {
    stock(db, 4);
    let config = with_signal_table(db);
    let gate = Gate::shut(db);
    let mut rt = Rowtide::streaming(db, config);
    let ask = |rt: &Rowtide, argument: &str, answer: &str| {
        let outcome = command(rt, &[argument]);
        assert!(outcome.status.success(), "{outcome:?}");
        rt.wait_for_log(answer);
    };
    ask(&rt, &db.qualified("stock"), "starts a snapshot of 1 tables");
    gate.wait_for_a_chunk(&rt);
    ask(&rt, "--pause", "pauses the snapshot");
    gate.open();
    rt.stop();
    db.sql("UPDATE stock SET qty = 1 WHERE id = 10");
    rt.catch_up();
    assert_eq!(reads(&rt), []);

    rt.start_again();
    ask(&rt, "--resume", "is done");
    let gate = Gate::shut_again(db);
    ask(&rt, &db.qualified("stock"), "starts a snapshot");
    gate.wait_for_a_chunk(&rt);
    ask(&rt, "--stop", "stops the snapshot of 1 tables");
    gate.open();
    rt.stop();
    rt.catch_up();
    assert_eq!(read_column(&rt, "id"), [10, 20, 30, 40]);

    let outcome = command(&rt, &["stock"]);
    assert!(!outcome.status.success() && outcome.stderr.contains("no captured table matches stock"), "{outcome:?}");
}

fn a_blocking_snapshot_stands_at_one_point_of_the_stream(db: &Database) {
    stock(db, 500);
    let mut rt = Rowtide::streaming(db, with_signal_table(db));
    under_writes(db, 500, || {
        rt.wait_for_records(20);
        snapshot_with(db, "stock", json!({"type": "blocking"}));
        rt.wait_for_record(|record| record.source()["snapshot"] == "last");
    });
    rt.wait_until_folded(db, "stock", &STOCK);
    rt.stop();
    // What the stream said before the snapshot is exactly what the snapshot says of those rows.
    let (topic, records) = (db.topic("stock"), rt.records_on(&db.topic("stock")));
    let first = records.iter().position(|record| record.op() == "r").unwrap();
    let (streamed, read) = (fold(&records[..first], &topic, &STOCK), fold(&reads(&rt), &topic, &STOCK));
    assert!(!streamed.is_empty() && streamed.iter().all(|row| read.contains(row)));
    assert!(records[first..first + read.len()].iter().all(|record| record.op() == "r"));
}

fn notifications_tell_of_each_step(db: &Database) {
    stock(db, 3);
    let config = with_signal_table(db).set_all(&[
        ("snapshot.mode", "initial"),
        ("snapshot.include.collection.list", ".*stock"),
        ("incremental.snapshot.chunk.size", "2"),
        ("notification.enabled.channels", "sink, LOG"),
        ("notification.sink.topic.name", "news"),
    ]);
    let mut rt = Rowtide::streaming(db, config);
    db.sql(r#"INSERT INTO signals VALUES ('mine', 'execute-snapshot', '{"data-collections": [".*stock"]}')"#);
    rt.wait_for_log("notification \"mine\": Incremental Snapshot COMPLETED");
    rt.stop();
    let news = rt.records_on("news");
    let steps: Vec<_> = news.iter().map(|record| record.value["type"].as_str().unwrap()).collect();
    assert_eq!(steps[..4], ["STARTED", "IN_PROGRESS", "TABLE_SCAN_COMPLETED", "COMPLETED"]);
    assert_eq!(steps[4..], ["STARTED", "IN_PROGRESS", "IN_PROGRESS", "TABLE_SCAN_COMPLETED", "COMPLETED"]);
    assert_eq!(news[0].value["aggregate_type"], "Initial Snapshot");
    assert_eq!(news[5].key, json!({"id": "mine"}));
    let (table, progress) = (db.qualified("stock"), &news[5].value["additional_data"]);
    assert_eq!((&progress["last_processed_key"], &progress["maximum_key"]), (&json!("20"), &json!("30")));
    assert_eq!(
        news[6].value["additional_data"],
        json!({"connector_name": "shop", "data_collections": table, "current_collection_in_progress": table,
               "maximum_key": "30", "last_processed_key": "30"})
    );
    assert_eq!(
        news[7].value["additional_data"],
        json!({"connector_name": "shop", "data_collections": table, "scanned_collection": table,
               "total_rows_scanned": "3", "status": "SUCCEEDED"})
    );
}

#[test]
fn a_blocking_snapshot_that_gets_no_slot_fails_and_the_stream_goes_on() {
    let db = &Database::postgres();
    stock(db, 2);
    let mut rt = Rowtide::streaming(db, with_signal_table(db));
    let mut others = db.session();
    others.sql(
        "SELECT pg_create_physical_replication_slot('other' || n, false, true)
         FROM generate_series(2, current_setting('max_replication_slots')::int) n",
    );
    snapshot_with(db, "stock", json!({"type": "blocking"}));
    rt.wait_for_log("snapshot of public.stock failed");
    db.sql("UPDATE stock SET qty = 1 WHERE id = 10");
    rt.wait_for_record(|record| record.op() == "u");
    rt.stop();
    assert_eq!(rt.catch_up(), []);
    assert!(!rt.stderr().contains("failed"));
}

#[test]
fn notifications_list_an_initial_snapshots_tables_whole_and_a_signals_in_its_order() {
    let db = &Database::postgres();
    db.sql("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)");
    let mut rt = Rowtide::streaming(
        db,
        with_signal_table(db).set_all(&[
            ("snapshot.mode", "initial"),
            ("snapshot.include.collection.list", "public.[ab]"),
            ("notification.enabled.channels", "sink"),
            ("notification.sink.topic.name", "news"),
        ]),
    );
    signal(db, "execute-snapshot", r#"{"data-collections": ["public.b", "public.a"]}"#);
    rt.wait_for_record(|news| news.value["type"] == "COMPLETED" && news.value["aggregate_type"] != "Initial Snapshot");
    rt.stop();
    let scans = rt.records_on("news").into_iter().filter(|news| news.value["type"] == "TABLE_SCAN_COMPLETED");
    let lists: Vec<_> = scans.map(|news| news.value["additional_data"]["data_collections"].clone()).collect();
    assert_eq!(lists, ["public.a,public.b", "public.a,public.b", "public.b,public.a", "public.a"]);
}

#[test]
fn the_signal_file_is_emptied_once_its_signals_are_stored() {
    let db = &Database::postgres();
    stock(db, 3);
    let mut rt = Rowtide::new(with_signal_file(db));
    let file = rt.folder().join("signals");
    rt.set("signal.file", file.display());
    std::fs::write(&file, "\u{feff}nonsense\r\n{\r\n \"type\": \"log\", \"data\": {\"message\": \"hello\"}\r\n}\r\n")
        .unwrap();
    assert!(command(&rt, &["public.stock", "--where", "id <> 20"]).status.success());
    rt.start_again();
    wait_until_done(&mut rt, db, "stock");
    assert!(rt.stderr().contains("it is not JSON") && rt.stderr().contains("hello"));
    assert_eq!(read_column(&rt, "id"), [10, 30]);
    assert_eq!(std::fs::read(file).unwrap(), b"");
}

#[test]
fn a_kafka_signal_counts_once_and_only_for_its_own_connector() {
    let (db, kafka) = (&Database::mysql(), Kafka::shared());
    stock(db, 3);
    let signals = kafka.topic(db, "signals");
    kafka.create_topic(&signals, 1, &[]);
    let config = kafka.config(db).set("snapshot.mode", "no_data").set("signal.enabled.channels", "kafka");
    let mut rt = Rowtide::streaming(db, config.set("signal.kafka.topic", &signals));
    let request = json!({"type": "execute-snapshot", "data": {"data-collections": ["inventory.stock"]}});
    kafka.produce(&signals, "another", &request.to_string());
    assert!(command(&rt, &["inventory.stock", "--where", "id = 20"]).status.success());
    wait_until_done(&mut rt, db, "stock");
    rt.start_again();
    kafka.produce(&signals, &kafka.prefix, r#"{"type": "log", "data": {"message": "the end"}}"#);
    rt.wait_for_log("the end");
    assert!(!rt.stderr().contains("starts a snapshot"));
    rt.stop();
    let ids: Vec<_> = kafka.read(&kafka.topic(db, "stock")).iter().map(|record| record.key["id"].clone()).collect();
    assert_eq!(ids, [20]);
}
