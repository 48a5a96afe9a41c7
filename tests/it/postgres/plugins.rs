//! What decoderbufs and wal2json leave unsaid.

use serde_json::json;

use super::*;

#[test]
fn a_new_key_is_noticed_although_no_column_changes() {
    let db = with_plugins();
    db.sql("CREATE TABLE items (id int PRIMARY KEY, tenant int NOT NULL)");
    let connectors =
        ["decoderbufs", "wal2json"].map(|it| Rowtide::start(config(&db).set("plugin.name", it).set("slot.name", it)));
    wait_until("both to stream", || db.readers() == 2);
    db.sql("INSERT INTO items VALUES (1, 1)");
    connectors.iter().for_each(|rowtide| drop(rowtide.wait_for_records(1)));
    db.sql(
        "BEGIN; ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (id, tenant);
         INSERT INTO items VALUES (1, 2); COMMIT",
    );
    for rowtide in connectors {
        let keys: Vec<_> = rowtide.wait_for_records(2).iter().map(|record| record.key.clone()).collect();
        assert_eq!(keys, [json!({"id": 1}), json!({"id": 1, "tenant": 2})]);
    }
}

#[test]
fn wal2json_never_shows_nan_as_null() {
    let db = with_plugins();
    db.sql("CREATE TABLE items (id int PRIMARY KEY, a float8, b numeric, note text); ALTER TABLE items REPLICA IDENTITY FULL");
    let mut rowtide = begun(config(&db).set("plugin.name", "wal2json").set("decimal.handling.mode", "string"));
    db.sql(
        "INSERT INTO items VALUES (1, '-Infinity', 'NaN'), (2, NULL, NULL);
         UPDATE items SET a = 'NaN', b = 1 WHERE id = 1",
    );
    let records = rowtide.catch_up();
    let first = json!({"id": 1, "a": "-Infinity", "b": "NAN", "note": null});
    assert_eq!(records[0].after(), &first);
    assert_eq!(records[1].after(), &json!({"id": 2, "a": null, "b": null, "note": null}));
    assert_eq!(records[2].before(), &first);
    assert_eq!(records[2].after(), &json!({"id": 1, "a": "NaN", "b": "1", "note": null}));
    assert!(!rowtide.stderr().contains("WARN"), "{}", rowtide.stderr());

    db.sql("INSERT INTO items VALUES (3, NULL, 'NaN')");
    assert_says(&refusal(&mut rowtide), &["public.items", "numeric-data-types-as-string"]);
    assert_eq!(rowtide.line_count(), 3);
}
