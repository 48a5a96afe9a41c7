//! What a `read_committed` consumer sees under `exactly.once.source.support=enabled`.

use super::*;

pub fn config(kafka: &Kafka, db: &Database) -> Config {
    kafka.config(db).set("exactly.once.source.support", "enabled")
}

fn five_rows(step: usize) -> String {
    let rows: Vec<_> = (step * 5 - 4..=step * 5).map(|id| format!("({id}, 'x')")).collect();
    format!("INSERT INTO t VALUES {}", rows.join(","))
}

fn each_change_once_under_kills(db: Database) {
    let kafka = Kafka::shared();
    let mut rowtide = one_row_published(&kafka, &db, config(&kafka, &db));
    let topic = kafka.topic(&db, "t");
    let written = while_writing(&db, five_rows, || {
        for more in [400, 1, 900, 100] {
            wait_for_more(&kafka, &rowtide, &topic, more);
            rowtide.kill();
            assert_eq!(kafka.read(&topic).len() % 5, 1, "a source transaction is visible in part");
            rowtide.start_again();
        }
    });
    kafka.wait_until_folded(&rowtide, &db, "t", &["id"]);
    assert_eq!(ids(&kafka.read(&topic)), Vec::from_iter(0..=5 * written as i64));
}

#[test]
fn postgres_changes_arrive_once_and_in_order_under_kills() {
    each_change_once_under_kills(Database::postgres());
}

#[test]
fn mysql_changes_arrive_once_and_in_order_under_kills() {
    each_change_once_under_kills(Database::mysql());
}

#[test]
fn a_source_transaction_that_outlasts_kafkas_is_resumed_in_its_middle() {
    const ROWS: i64 = 3000;
    let (kafka, db) = (Kafka::shared(), Database::postgres());
    // The transaction's end never comes through.
    let proxy = Proxy::to(db.server.port());
    proxy.ration(1 << 20);
    let settings = config(&kafka, &db).set("producer.transaction.timeout.ms", 12_000);
    let mut rowtide = one_row_published(&kafka, &db, settings.set("database.port", proxy.port()));
    let topic = kafka.topic(&db, "t");
    db.sql(&format!("INSERT INTO t SELECT generate_series(1, {ROWS}), repeat('x', 500)"));
    kafka.wait_for_records(&rowtide, &topic, 2);
    rowtide.kill();
    proxy.cut();
    let part = kafka.read(&topic).len() as i64;
    assert!(1 < part && part < ROWS, "{part} records were committed");

    rowtide.config = config(&kafka, &db).without_schemas();
    rowtide.catch_up();
    assert!(ids(&kafka.read(&topic)).into_iter().eq(0..=ROWS));
}

#[test]
fn a_stop_inside_a_source_transaction_commits_no_part_of_it() {
    let (kafka, db) = (Kafka::shared(), Database::postgres());
    let settings = config(&kafka, &db).set("producer.transaction.timeout.ms", 900_000);
    let slow = settings.clone().set("producer.buffer.memory", 1).set("producer.linger.ms", 100);
    let mut rowtide = one_row_published(&kafka, &db, slow);
    let topic = kafka.topic(&db, "t");
    db.sql("INSERT INTO t SELECT generate_series(1, 1000), repeat('x', 30000)");
    wait_for_more(&kafka, &rowtide, &topic, 1);
    rowtide.stop();
    // Only a stop that came after the last row finds the transaction whole.
    assert!([1, 1001].contains(&kafka.read(&topic).len()));

    rowtide.config = settings.without_schemas().set("column.exclude.list", "public.t.body");
    rowtide.catch_up();
    assert!(ids(&kafka.read(&topic)).into_iter().eq(0..=1000));
}

#[test]
fn a_second_instance_fences_the_first() {
    let (kafka, db) = (Kafka::shared(), Database::mysql());
    // The server would hang up on the first if both had one id.
    let mut first = one_row_published(&kafka, &db, config(&kafka, &db).set("database.server.id", 7001));
    let topic = kafka.topic(&db, "t");
    let mut second = Rowtide::new(first.config.clone().set("database.server.id", 7002));
    let written = while_writing(&db, five_rows, || {
        wait_for_more(&kafka, &first, &topic, 50);
        second.start_again();
        let message = first.wait_for_failure();
        assert!(message.contains("was fenced"), "{message}");
        wait_for_more(&kafka, &second, &topic, 50);
    });
    kafka.wait_until_folded(&second, &db, "t", &["id"]);
    assert_eq!(ids(&kafka.read(&topic)), Vec::from_iter(0..=5 * written as i64));
}
