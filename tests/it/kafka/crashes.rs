//! At least once: a kill loses nothing, and a clean stop repeats nothing.

use std::collections::BTreeSet;

use super::*;

const PARTITIONS: usize = 7;

fn mixed_writes(step: usize) -> String {
    let (key, older) = (format!("'ключ {step}'"), format!("'ключ {}'", step / 2));
    match step % 4 {
        0 => format!("INSERT INTO t VALUES ({key}, 0); DELETE FROM t WHERE id = 'ключ {}'", step / 3),
        1 => format!("BEGIN; INSERT INTO t VALUES ({key}, 0); UPDATE t SET n = {step} WHERE id = {older}; COMMIT"),
        2 => format!("UPDATE t SET id = {key} WHERE id = {older}; UPDATE t SET n = n + 1 WHERE id LIKE 'old 1%'"),
        _ => format!("INSERT INTO t VALUES ({key}, {step}); BEGIN; DELETE FROM t WHERE id = {older}; ROLLBACK"),
    }
}

fn survives_kills(db: Database, text: &str) {
    let kafka = Kafka::shared();
    let old: Vec<_> = (0..20).map(|n| format!("('old {n}', 0)")).collect();
    db.sql(&format!("CREATE TABLE t (id {text} PRIMARY KEY, n int); INSERT INTO t VALUES {}", old.join(",")));
    let config = kafka.config(&db).set("topic.creation.default.partitions", PARTITIONS);
    let mut rowtide = Rowtide::start(config.set("value.converter.schemas.enable", false));
    let topic = kafka.topic(&db, "t");
    rowtide.wait_until("the topic", || kafka.partitions(&topic) > 0);
    while_writing(&db, mixed_writes, || {
        for more in [1, 700, 50, 300] {
            wait_for_more(&kafka, &rowtide, &topic, more);
            rowtide.kill();
            rowtide.start_again();
        }
    });
    kafka.wait_until_folded(&rowtide, &db, "t", &["id", "n"]);
    rowtide.stop();

    let records = kafka.read(&topic);
    let keys = rowtide.folder().join("keys");
    std::fs::write(&keys, records.iter().map(|record| record.raw_key.clone().unwrap() + "\n").collect::<String>())
        .unwrap();
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/kafka/JavaPartitions.java");
    let javas = output_of(kafka.jdk("java").arg(program).arg(keys).arg(PARTITIONS.to_string()));
    let ours: Vec<_> = records.iter().map(|record| record.partition.unwrap().to_string()).collect();
    assert_eq!(ours, javas.lines().collect::<Vec<_>>());
    assert_eq!(BTreeSet::from_iter(ours).len(), PARTITIONS);
}

#[test]
fn postgres_topics_fold_to_the_table_after_kills_on_javas_partitions() {
    survives_kills(Database::postgres(), "text");
}

#[test]
fn mysql_topics_fold_to_the_table_after_kills_on_javas_partitions() {
    survives_kills(Database::mysql(), "varchar(40) CHARACTER SET utf8mb4");
}

#[test]
fn a_clean_stop_under_writes_repeats_nothing() {
    for db in [Database::postgres(), Database::mysql()] {
        let kafka = Kafka::shared();
        let mut rowtide = one_row_published(&kafka, &db, kafka.config(&db));
        let topic = kafka.topic(&db, "t");
        let insert = |id| format!("INSERT INTO t VALUES ({id}, 'x')");
        let written = while_writing(&db, insert, || {
            for _ in 0..2 {
                wait_for_more(&kafka, &rowtide, &topic, 20);
                rowtide.stop();
                rowtide.start_again();
            }
        });
        kafka.wait_until_folded(&rowtide, &db, "t", &["id"]);
        assert_eq!(ids(&kafka.read(&topic)), Vec::from_iter(0..=written as i64));
    }
}
