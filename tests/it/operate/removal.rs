use super::*;

on_both! {
    drop_asks_first_and_refuses_while_the_connector_runs,
}

const ON_SERVER: &str =
    "SELECT slot_name::text FROM pg_replication_slots UNION ALL SELECT pubname::text FROM pg_publication ORDER BY 1";

fn drop_asks_first_and_refuses_while_the_connector_runs(db: &Database) {
    stock(db);
    let mut rt = Rowtide::streaming(db, db.config());
    expect(command(&rt, "drop", &["--yes"], ""), 1, &["another rowtide"]);
    rt.stop();
    db.disconnect_readers();
    let state = rt.folder().join("state");
    std::fs::write(state.join("notes"), "mine").unwrap();
    expect(command(&rt, "drop", &["--yes", "--set", "name=other"], ""), 1, &["the connector `shop`"]);
    let plan =
        pick(db, &["the slot debezium", "the publication dbz_publication", "the state in"][..], &["the state in"]);
    for reply in ["", "no\n"] {
        assert!(expect(command(&rt, "drop", &[], reply), 1, plan).contains("nothing was removed"));
    }
    assert!(rt.catch_up().is_empty());

    db.disconnect_readers();
    expect(command(&rt, "drop", &[], "Yes\r\n"), 0, plan);
    assert!(db.engine() == Engine::Mysql || db.rows(ON_SERVER).is_empty());
    assert_eq!(std::fs::read_dir(&state).unwrap().map(|file| file.unwrap().file_name()).collect::<Vec<_>>(), ["notes"]);
    expect(command(&rt, "drop", &[], ""), 0, &["nothing to remove"]);
    assert_eq!(rt.catch_up().len(), 2);
}

#[test]
fn drop_keeps_a_publication_that_another_slot_may_need() {
    let db = Database::postgres();
    let mut rt = Rowtide::new(db.config());
    rt.catch_up();
    db.disconnect_readers();
    db.sql("SELECT pg_create_logical_replication_slot('neighbour', 'pgoutput')");
    expect(command(&rt, "drop", &["--yes"], ""), 0, &["keeps the publication dbz_publication", "neighbour"]);
    assert_eq!(db.rows(ON_SERVER), ["dbz_publication", "neighbour"]);
}

#[test]
fn a_state_in_kafka_is_read_without_fencing_and_dropped_only_after_a_stop() {
    let (db, kafka) = (Database::mysql(), Kafka::shared());
    stock(&db);
    let mut rt = Rowtide::new(kafka.config(&db).set("exactly.once.source.support", "enabled"));
    let too_many = ["--set", "state.topic.replication.factor=3"];
    expect(command(&rt, "check", &too_many, ""), 1, &["state.topic.replication.factor is 3"]);
    rt.start_again();
    let topic = kafka.topic(&db, "stock");
    kafka.wait_for_records(&rt, &topic, 2);
    rt.wait_until_streaming(&db);
    expect(command(&rt, "status", &[], ""), 0, &["streaming: ", "binlog.0"]);
    expect(command(&rt, "check", &[], ""), 0, &["exactly once"]);
    expect(command(&rt, "drop", &["--yes"], ""), 1, &["the connector is running"]);
    db.sql("INSERT INTO stock VALUES (3, 'c')");
    kafka.wait_for_records(&rt, &topic, 3);
    rt.stop();

    db.disconnect_readers();
    expect(command(&rt, "drop", &["--yes"], ""), 0, &["the state topic rowtide-state.", "removed"]);
    expect(command(&rt, "status", &[], ""), 0, &["never started"]);
    assert_eq!(kafka.read(&topic).len(), 3);
}
