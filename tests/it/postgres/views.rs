//! Materialized views, whose rows decoderbufs and wal2json send as if they were a table's.

use super::*;

#[test]
fn a_materialized_view_is_never_published_and_a_table_of_its_name_is() {
    let db = with_plugins();
    let view =
        |name| format!("CREATE MATERIALIZED VIEW {name} AS SELECT * FROM items; CREATE UNIQUE INDEX ON {name} (id)");
    db.sql(&format!(
        "{ITEMS}; INSERT INTO items VALUES (1); {}; {}; {}",
        view("kept"),
        view("dropped"),
        view("replaced")
    ));
    db.sql("CREATE TABLE former (id int, note text); ALTER TABLE former REPLICA IDENTITY FULL");
    let connectors =
        ["decoderbufs", "wal2json"].map(|it| begun(config(&db).set("plugin.name", it).set("slot.name", it)));
    db.sql(&format!(
        "UPDATE items SET id = 2; REFRESH MATERIALIZED VIEW CONCURRENTLY kept; REFRESH MATERIALIZED VIEW kept;
         REFRESH MATERIALIZED VIEW CONCURRENTLY dropped; DROP MATERIALIZED VIEW dropped;
         REFRESH MATERIALIZED VIEW CONCURRENTLY replaced; DROP MATERIALIZED VIEW replaced;
         CREATE TABLE replaced (id int, note text); ALTER TABLE replaced REPLICA IDENTITY FULL; INSERT INTO replaced VALUES (3);
         INSERT INTO former VALUES (4); DROP TABLE former; {}; {}",
        view("former"),
        view("fresh")
    ));
    for mut rowtide in connectors {
        let records = rowtide.catch_up();
        let changes = records.iter().filter(|record| record.topic != "shop.public.items");
        let changes: Vec<_> = changes.map(|record| format!("{} {}", record.topic, record.after()["id"])).collect();
        assert_eq!(changes, ["shop.public.replaced 3", "shop.public.former 4"]);
        assert!(!rowtide.stderr().contains("kept"), "{}", rowtide.stderr());
    }
}
