//! Two groups of workers on one cluster, and a control topic that goes.

use super::*;

#[test]
fn a_connector_of_another_groups_name_is_refused_until_its_state_is_its_own_or_free() {
    let (kafka, other, db, other_db) = (Kafka::shared(), Kafka::shared(), Database::mysql(), Database::postgres());
    let (first, second) = (Worker::start(&kafka, ""), Worker::start(&other, ""));
    let (name, config) = (&kafka.prefix, one_row(&kafka, &db));
    let (path, rival) = (format!("/connectors/{name}"), one_row(&other, &other_db).set("name", name));
    first.ask("POST /connectors", posted(&config), 201);
    first.wait_for_records(&kafka, &db, 1);
    assert_says(&second.ask("POST /connectors", posted(&rival), 409), "another group of workers");

    // As if a release that did not look had taken it.
    let control = format!("rowtide-control.{}", other.prefix);
    let record = json!({ "version": 1, "config": posted(&rival)["config"] }).to_string();
    let partition = (crc32fast::hash(name.as_bytes()) % 4) as i32;
    other.produce_to(&control, Some(partition), &format!("config/{name}"), &record);
    assert_says(&second.wait_for_state(name, "FAILED"), "another group of workers");
    assert_says(&second.tell(&format!("GET {path}/offsets"), 500), "another group of workers");

    second.ask(&format!("PATCH {path}/config"), json!({ "state.topic": format!("{}-state", other.prefix) }), 200);
    second.wait_for_records(&other, &other_db, 1);
    db.sql("INSERT INTO t VALUES (1)");
    first.wait_for_records(&kafka, &db, 2);
    assert!(!first.process.stderr().contains("fenced"), "{}", first.process.stderr());

    second.tell(&format!("DELETE {path}"), 204);
    first.tell(&format!("PUT {path}/stop"), 204);
    first.wait_for_state(name, "STOPPED");
    second.ask("POST /connectors", posted(&config), 409);
    first.tell(&format!("DELETE {path}"), 204);
    db.sql("INSERT INTO t VALUES (2)");
    second.ask("POST /connectors", posted(&config), 201);
    assert_eq!(ids(&second.wait_for_records(&kafka, &db, 3)), [0, 1, 2]);
}

#[test]
fn a_worker_stops_when_its_control_topic_goes_and_its_connectors_keep_their_positions() {
    let (kafka, db) = (Kafka::shared(), Database::postgres());
    let (control, config) = (format!("rowtide-control.{}", kafka.prefix), one_row(&kafka, &db));
    let mut worker = Worker::start(&kafka, "");
    worker.ask("POST /connectors", posted(&config), 201);
    worker.wait_for_records(&kafka, &db, 1);
    worker.wait_for_state(&kafka.prefix, "RUNNING");
    let topics = format!("/connectors/{}/topics", kafka.prefix);
    worker.process.wait_until("its last report", || worker.get(&topics).to_string().contains("public.t"));
    kafka.replace_topic(&control, 4, "delete");
    let message = worker.process.wait_for_failure();
    assert!(message.contains("was deleted, and the connectors' configs with it"), "{message}");
    assert!(kafka.read(&control).is_empty());
    worker.process.spawn(&["serve", "worker.properties"]);
    assert!(worker.process.wait_for_failure().contains("Set its cleanup.policy to compact"));

    kafka.set_policy(&control, "compact");
    db.sql("INSERT INTO t VALUES (1)");
    let worker = Worker::start(&kafka, "");
    worker.ask("POST /connectors", posted(&config), 201);
    assert_eq!(ids(&worker.wait_for_records(&kafka, &db, 2)), [0, 1]);
}
