//! The supported servers that other tests do not use as a rule.

use super::*;

fn snapshots_streams_and_backfills(server: &str) {
    let db = Database::on(server);
    db.sql(
        "CREATE TABLE items (id int, at timestamp DEFAULT '2024-01-01', note text, PRIMARY KEY (at, id)); INSERT INTO items VALUES (1), (2);
         CREATE TABLE signals (name text PRIMARY KEY, kind text, content text)",
    );
    let options = [
        ("signal.data.collection", "public.signals"),
        ("incremental.snapshot.chunk.size", "1"),
        ("incremental.snapshot.watermarking.strategy", "insert_delete"),
    ];
    let mut rowtide = begun(config(&db).set_all(&options));
    db.sql(
        "UPDATE items SET note = 'changed' WHERE id = 1; DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (3)",
    );
    rowtide.start_again();
    db.sql(r#"INSERT INTO signals VALUES ('s', 'execute-snapshot', '{"data-collections": ["public.items"]}')"#);
    rowtide.wait_for_record(|record| record.op() == "r" && record.after()["id"] == 3);
    let records = rowtide.records_on("shop.public.items");
    assert_eq!(records.iter().map(Record::op).collect::<Vec<_>>(), ["r", "r", "u", "d", "", "c", "r", "r"]);
    assert_eq!(ids(&records), [1, 2, 1, 3, 1, 3]);
}

#[test]
fn postgres_13_snapshots_streams_and_backfills() {
    snapshots_streams_and_backfills("postgres-13");
}

#[test]
fn postgres_14_snapshots_streams_and_backfills() {
    snapshots_streams_and_backfills("postgres-14");
}

#[test]
fn postgres_16_snapshots_streams_and_backfills() {
    snapshots_streams_and_backfills("postgres-16");
}

#[test]
fn postgres_18_snapshots_streams_and_backfills() {
    snapshots_streams_and_backfills("postgres-18");
}
