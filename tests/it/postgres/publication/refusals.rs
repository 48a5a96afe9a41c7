//! Tables whose writes would be blocked, or whose changes cannot arrive.

use super::*;

const ON_SERVER: &str = "SELECT (SELECT count(*) FROM pg_replication_slots), (SELECT count(*) FROM pg_publication_rel),
    (SELECT count(*) FROM pg_publication), (SELECT string_agg(relreplident::text, '' ORDER BY oid) FROM pg_class)";
const TWICE: &str = "CREATE TABLE t (id int PRIMARY KEY, n int, g int GENERATED ALWAYS AS (id * 2)";

#[track_caller]
fn assert_refused(db: &Database, options: &[(&str, &str)], parts: &[&str]) {
    let before = db.value(ON_SERVER);
    let rowtide = Rowtide::new(config(db).set_all(options));
    expect(command(&rowtide, "check", &[], ""), 1, parts);
    expect(command(&rowtide, "run", &["--until", "caught-up"], ""), 1, parts);
    assert_eq!(db.value(ON_SERVER), before);
}

#[test]
fn a_table_whose_writes_would_be_blocked_is_refused() {
    const AUTOSET: &str = "replica.identity.autoset.values";
    let publish = |name, what| format!("{ITEMS}; CREATE PUBLICATION {name} FOR TABLE items {what}");
    for (setup, options, cause) in [
        ("CREATE TABLE t (n int)".into(), &[][..], "has no replica identity"),
        ("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE)".into(), &[], "has no replica identity"),
        (ITEMS.into(), &[(AUTOSET, "public.items:NOTHING")], "has no replica identity"),
        (format!("{TWICE} VIRTUAL); ALTER TABLE t REPLICA IDENTITY FULL"), &[], "virtual generated column g"),
        (publish("dbz_publication", "(id)"), &[(AUTOSET, "public.items:FULL")], "beside a column list"),
        (publish("anothers", "(id)"), &[(AUTOSET, "public.items:FULL")], "in the publication anothers"),
        (publish("dbz_publication", "(note)"), &[], "not in its column list"),
        (publish("dbz_publication", "WHERE (note > 'a')"), &[], "row filter on note"),
        (
            format!("{TWICE} STORED); CREATE PUBLICATION dbz_publication FOR ALL TABLES"),
            &[(AUTOSET, "public.t:FULL")],
            "publish_generated_columns = stored",
        ),
    ] {
        let db = Database::on("postgres-18");
        db.sql(&setup);
        assert_refused(&db, options, &[cause, "refuses to update"]);
    }
}

#[test]
fn a_url_is_refused_likewise() {
    let db = Database::postgres();
    db.sql(&format!("{ITEMS}; CREATE TABLE keyless (n int)"));
    expect(rowtide(&["run", db.url(), "--until", "caught-up"]), 1, &["public.keyless has no replica identity"]);
    assert_eq!(db.value("SELECT count(*) FROM pg_publication"), "0");
}

#[test]
fn a_table_that_is_only_inserted_into_needs_no_identity() {
    let db = Database::postgres();
    db.sql("CREATE TABLE t (id int)");
    let mut rowtide = begun(config(&db).set("skipped.operations", "u,d"));
    db.sql("INSERT INTO t VALUES (1); UPDATE t SET id = 2");
    assert_eq!(ids(&rowtide.catch_up()), [1]);
    rowtide.set("skipped.operations", "none");
    assert_says(&refusal(&mut rowtide), &["public.t has no replica identity"]);
    db.sql("DELETE FROM t");
}

#[test]
fn stored_generated_columns_are_published_where_the_server_can() {
    let db = Database::on("postgres-18");
    db.sql(&format!("{TWICE} STORED); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 0)"));
    db.sql("CREATE TABLE k (n int, g int GENERATED ALWAYS AS (n + 1) STORED, PRIMARY KEY (n, g))");
    let mut rowtide = begun(config(&db));
    db.sql("UPDATE t SET n = 1; INSERT INTO k VALUES (1); DELETE FROM k");
    let records = rowtide.catch_up();
    assert_eq!(records[0].after(), &json!({"id": 1, "n": 1, "g": 2}));
    assert_eq!((records[2].op(), &records[2].key), ("d", &json!({"n": 1, "g": 2})));
}

#[test]
fn a_table_whose_changes_cannot_arrive_is_refused() {
    const FOLDED: &str = "CREATE TABLE t (tenant int, name text, folded text GENERATED ALWAYS AS (lower(name)) STORED,
        PRIMARY KEY (tenant, folded))";
    const BY_CODE: &str = "CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL UNIQUE);
        ALTER TABLE t REPLICA IDENTITY USING INDEX t_code_key";
    let only = |table| [("table.include.list", table)];
    let via_root = [("table.include.list", "public.events"), ("publish.via.partition.root", "true")];
    let heir = format!("{ITEMS}; CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (items)");
    let foreign = format!(
        "{EVENTS}; ALTER TABLE events DROP CONSTRAINT events_pkey; CREATE FOREIGN DATA WRAPPER far;
         CREATE SERVER far FOREIGN DATA WRAPPER far; CREATE FOREIGN TABLE away PARTITION OF events DEFAULT SERVER far"
    );
    let citus = format!("{ITEMS}; CREATE VIEW pg_dist_partition AS SELECT 'items'::regclass AS logicalrelid");
    for (setup, options, cause) in [
        (FOLDED.into(), &[][..], "the generated column folded"),
        (BY_CODE.into(), &[], "message.key.columns=public.t:code"),
        (ITEMS.into(), &[("message.key.columns", "public.items:note")], "a delete could not name the row"),
        (EVENTS.into(), &only("public.events"), "publish.via.partition.root=true"),
        (EVENTS.into(), &only("public.events(_low)?"), "not captured: public.events_mid"),
        (format!("{EVENTS}; ALTER TABLE events_low SET UNLOGGED"), &via_root, "SET LOGGED"),
        (heir, &only("public.items"), "not captured: public.heir"),
        (foreign, &via_root, "is a foreign table"),
        (citus, &[], "distributed by Citus"),
        ("CREATE UNLOGGED TABLE t (id int PRIMARY KEY)".into(), &[], "SET LOGGED"),
        ("CREATE TABLE t (n int)".into(), &[("plugin.name", "decoderbufs")], "sends nothing of its updates"),
        (
            format!("{ITEMS}; CREATE PUBLICATION dbz_publication"),
            &[("publication.autocreate.mode", "disabled")],
            r#"ADD TABLE "public"."items""#,
        ),
        (
            format!("{ITEMS}; CREATE PUBLICATION dbz_publication FOR TABLE items WITH (publish = 'insert, update')"),
            &[],
            "SET (publish = 'insert, update, delete, truncate')",
        ),
    ] {
        let db = with_plugins();
        db.sql(&setup);
        assert_refused(&db, options, &[cause]);
    }
}

#[test]
fn a_partition_or_an_heir_may_be_excluded_by_name() {
    let db = Database::postgres();
    db.sql(&format!("{EVENTS}; {ITEMS}; CREATE TABLE heir () INHERITS (items); INSERT INTO heir VALUES (5)"));
    let mut rowtide = begun(config(&db).set("table.exclude.list", "public.heir,public.events_mid"));
    db.sql("UPDATE events SET note = 'x'; UPDATE items SET note = 'x'");
    rowtide.catch_up();
    assert_eq!(ids(&rowtide.records()), [1, 1]);
}

#[test]
fn a_record_without_its_whole_key_never_leaves() {
    for (change, cause) in [
        (
            "ALTER TABLE items ALTER note SET NOT NULL; CREATE UNIQUE INDEX by_note ON items (note);
             ALTER TABLE items REPLICA IDENTITY USING INDEX by_note; DELETE FROM items",
            "a delete from public.items without id",
        ),
        (
            "CREATE TABLE t (n int, g int GENERATED ALWAYS AS (n + 1) STORED, PRIMARY KEY (n, g));
             INSERT INTO t VALUES (1)",
            "the generated column g",
        ),
    ] {
        let db = Database::postgres();
        db.sql(&format!(
            "{ITEMS}; INSERT INTO items VALUES (1, 'a'); CREATE PUBLICATION dbz_publication FOR ALL TABLES"
        ));
        let mut rowtide = Rowtide::streaming(&db, config(&db));
        db.sql(change);
        assert_says(&rowtide.wait_for_failure(), &[cause]);
        assert_eq!(rowtide.line_count(), 1);
    }
}
