//! Tables that come to be captured after the first start.

use super::*;

const LATE: &str = "CREATE TABLE late (id int PRIMARY KEY, note text); INSERT INTO late VALUES (1, 'a'), (2, 'b')";
const IS_LATE_PUBLISHED: &str = "SELECT EXISTS (SELECT FROM pg_publication_tables WHERE tablename = 'late')";

#[test]
fn the_application_never_notices_an_uncaptured_table_without_a_key() {
    let db = Database::postgres();
    db.sql(&format!("{ITEMS}; CREATE TABLE keyless (n int); INSERT INTO keyless VALUES (1)"));
    let rowtide = Rowtide::streaming(&db, config(&db).set("table.include.list", "public.items"));
    db.sql("CREATE TABLE later (n int); INSERT INTO later VALUES (1)");
    db.sql("UPDATE keyless SET n = 2; DELETE FROM later; INSERT INTO items VALUES (1)");
    rowtide.wait_for_records(1);
    assert_eq!(db.rows(PUBLISHED), ["items"]);
}

#[test]
fn tables_that_are_made_renamed_moved_or_attached_are_added_and_filled() {
    for (server, is_running) in [("postgres-13", true), ("postgres-18", false)] {
        let db = Database::on(server);
        db.sql(
            "CREATE TABLE draft (id int PRIMARY KEY, note text); INSERT INTO draft VALUES (1, 'a');
             CREATE SCHEMA away; CREATE TABLE away.late_moved (LIKE draft INCLUDING ALL);
             INSERT INTO away.late_moved VALUES (2, 'b');
             CREATE TABLE late_parts (id int PRIMARY KEY, note text) PARTITION BY LIST (id);
             CREATE TABLE late_loose (id int, note text) PARTITION BY LIST (id)",
        );
        let mut rowtide = begun(config(&db).set("table.include.list", "public.late.*"));
        if is_running {
            rowtide.start_again();
            rowtide.wait_until_streaming(&db);
        }
        db.sql(&format!(
            "{LATE}; ALTER TABLE draft RENAME TO late_renamed; ALTER TABLE away.late_moved SET SCHEMA public;
             CREATE TABLE late_3 PARTITION OF late_parts FOR VALUES IN (3); INSERT INTO late_parts VALUES (3, 'c');
             BEGIN; CREATE TABLE late_4 (LIKE late_parts); INSERT INTO late_4 VALUES (4, 'd');
             ALTER TABLE late_parts ATTACH PARTITION late_4 FOR VALUES IN (4); COMMIT;
             BEGIN; CREATE TABLE late_5 PARTITION OF late_loose FOR VALUES IN (5);
             INSERT INTO late_loose VALUES (5, 'e'); UPDATE late_loose SET note = 'f';
             ALTER TABLE late_5 REPLICA IDENTITY FULL; COMMIT"
        ));
        if is_running {
            wait_for_true(&db, "SELECT count(*) = 6 FROM pg_publication_tables");
            rowtide.stop();
        }
        rowtide.catch_up();
        for table in ["late", "late_renamed", "late_moved", "late_3", "late_4"] {
            rowtide.wait_until_folded(&db, table, &["id", "note"]);
        }
        assert_eq!(rowtide.records_on("shop.public.late_5")[0].after()["note"], "f");
        // A partition that was published from its first row on is not read.
        assert_eq!(rowtide.records_on("shop.public.late_3").iter().map(Record::op).collect::<Vec<_>>(), ["c"]);
        assert!(rowtide.catch_up().is_empty());
    }
}

#[test]
fn a_write_that_was_open_when_its_table_was_added_survives_a_kill() {
    let db = Database::postgres();
    db.sql(ITEMS);
    let mut rowtide = begun(config(&db));
    db.sql(LATE);
    let mut writer = db.session();
    writer.sql("BEGIN; INSERT INTO late VALUES (3, 'c'); UPDATE late SET note = 'x' WHERE id = 1");
    rowtide.start_again();
    rowtide.wait_for_log("wait for transactions that were open");
    assert_eq!(db.value(IS_LATE_PUBLISHED), "t");
    db.sql("INSERT INTO items VALUES (1)");
    rowtide.wait_for_records(1);
    rowtide.kill();
    rowtide.spawn(&["run", &rowtide.config_file(), "--until", "caught-up"]);
    rowtide.wait_for_log("wait for transactions that were open");
    writer.sql("COMMIT");
    assert!(rowtide.wait_for_exit().success(), "{}", rowtide.stderr());
    rowtide.wait_until_folded(&db, "late", &["id", "note"]);
}

#[test]
fn a_table_that_is_locked_holds_up_neither_the_application_nor_the_stream() {
    let db = Database::postgres();
    db.sql(ITEMS);
    let mut rowtide = begun(config(&db));
    db.sql(LATE);
    let mut holder = db.session();
    holder.sql("BEGIN; LOCK TABLE late IN SHARE UPDATE EXCLUSIVE MODE");
    rowtide.start_again();
    rowtide.wait_for_log("It will be tried again");
    db.sql("INSERT INTO late VALUES (3, 'c'); INSERT INTO items VALUES (1)");
    rowtide.wait_for_records(1);
    holder.sql("COMMIT");
    rowtide.wait_until_folded(&db, "late", &["id", "note"]);
}

#[test]
fn a_role_that_cannot_add_or_read_a_table_is_red_until_somebody_has_run_the_sql() {
    let db = Database::postgres();
    db.sql(&format!(
        "{ITEMS}; DROP ROLE IF EXISTS modest; CREATE ROLE modest LOGIN REPLICATION PASSWORD 'unused';
         GRANT SELECT ON items TO modest; CREATE PUBLICATION dbz_publication FOR TABLE items"
    ));
    let mut rowtide = begun(watched(config(&db)).set("database.user", "modest"));
    db.sql(LATE);
    let add = r#"ALTER PUBLICATION "dbz_publication" ADD TABLE "public"."late""#;
    expect(command(&rowtide, "check", &[], ""), 1, &[add]);
    expect(command(&rowtide, "run", &["--until", "caught-up"], ""), 1, &[add]);
    rowtide.start_again();
    let web = Web::of(&rowtide);
    for statement in [add, r#"GRANT SELECT ON "public"."late" TO "modest""#] {
        web.wait_for_health("red", statement);
        db.sql(statement);
    }
    web.wait_for_health("green", "caught up");
    rowtide.wait_until_folded(&db, "late", &["id", "note"]);
}

#[test]
fn a_table_is_published_only_while_it_has_a_replica_identity() {
    let db = Database::postgres();
    db.sql(ITEMS);
    let rowtide = Rowtide::streaming(&db, watched(config(&db)));
    let web = Web::of(&rowtide);
    db.sql("CREATE TABLE late (id int, note text); INSERT INTO late VALUES (1, 'a')");
    for note in ["b", "c"] {
        web.wait_for_health("red", r#"ALTER TABLE "public"."late" REPLICA IDENTITY FULL"#);
        db.sql(&format!("UPDATE late SET note = '{note}'; ALTER TABLE late ADD PRIMARY KEY (id)"));
        web.wait_for_health("green", "caught up");
        rowtide.wait_until_folded(&db, "late", &["id", "note"]);
        db.sql("ALTER TABLE late DROP CONSTRAINT late_pkey");
    }
}

#[test]
fn a_table_that_was_out_of_the_publication_for_a_while_is_read_again() {
    let db = Database::postgres();
    db.sql(LATE);
    let mut rowtide = begun(config(&db));
    db.sql(
        "UPDATE late SET note = 'seen'; ALTER PUBLICATION dbz_publication DROP TABLE late;
         UPDATE late SET note = 'unseen'; ALTER PUBLICATION dbz_publication ADD TABLE late",
    );
    rowtide.catch_up();
    rowtide.wait_until_folded(&db, "late", &["id", "note"]);
}

#[test]
fn only_an_attached_partitions_rows_are_read_under_its_roots_name() {
    let db = Database::postgres();
    db.sql(&format!("{EVENTS}; CREATE TABLE high (LIKE events INCLUDING ALL); INSERT INTO high VALUES (21)"));
    let config = config(&db).set("publish.via.partition.root", true).set("table.include.list", "public.events");
    let mut rowtide = begun(config);
    db.sql("ALTER TABLE events ATTACH PARTITION high FOR VALUES FROM (20) TO (30)");
    assert_eq!(ids(&rowtide.catch_up()), [21]);
    rowtide.wait_until_folded(&db, "events", &["id"]);
}

#[test]
fn where_every_table_is_sent_only_one_that_is_renamed_in_is_read() {
    for plugin in ["pgoutput", "decoderbufs"] {
        let db = with_plugins();
        db.sql(
            "CREATE PUBLICATION dbz_publication FOR ALL TABLES; CREATE TABLE keyless (n int);
             CREATE TABLE draft (id int PRIMARY KEY); INSERT INTO draft VALUES (7)",
        );
        let mut rowtide = begun(config(&db).set("plugin.name", plugin).set("table.include.list", "public.late.*"));
        db.sql(&format!("{LATE}; ALTER TABLE draft RENAME TO late_renamed"));
        assert_eq!(ids(&rowtide.catch_up()), [1, 2, 7], "{plugin}");
        assert_eq!(db.value("SELECT puballtables FROM pg_publication"), "t");
        assert_eq!(rowtide.stderr().contains(r#""public"."keyless" REPLICA IDENTITY FULL"#), plugin == "pgoutput");
    }
}

#[test]
fn an_old_table_that_joins_the_include_list_is_read_unless_no_data_is_wanted() {
    for (mode, expected) in [("initial", &[1, 2, 9][..]), ("no_data", &[9])] {
        let db = Database::postgres();
        db.sql(&format!("{ITEMS}; {LATE}; CREATE TABLE keyless (n int)"));
        let mut rowtide = begun(config(&db).set("snapshot.mode", mode).set("table.include.list", "public.items"));
        rowtide.set("table.include.list", "public.(items|late|new|keyless)");
        assert_says(&refusal(&mut rowtide), &["public.keyless has no replica identity"]);
        assert_eq!(db.rows(PUBLISHED), ["items"]);
        rowtide.set("table.include.list", "public.(items|late|new)");
        rowtide.catch_up();
        db.sql("CREATE TABLE new (id int PRIMARY KEY); INSERT INTO new VALUES (9)");
        rowtide.catch_up();
        assert_eq!(ids(&rowtide.records()), expected, "{mode}");
    }
}

#[test]
fn a_table_that_replaces_one_with_a_row_filter_is_not_published_without_it() {
    let db = Database::postgres();
    let add = "ALTER PUBLICATION dbz_publication ADD TABLE late WHERE (id > 1)";
    db.sql(&format!("{LATE}; CREATE PUBLICATION dbz_publication; {add}"));
    let mut rowtide = begun(config(&db));
    db.sql(&format!("DROP TABLE late; {LATE}"));
    expect(
        command(&rowtide, "run", &["--until", "caught-up"], ""),
        1,
        &["public.late had a column list or a row filter"],
    );
    assert_eq!(db.value(IS_LATE_PUBLISHED), "f");
    db.sql(add);
    assert_eq!(ids(&rowtide.catch_up()), [2]);
}

#[test]
fn partitions_are_taken_out_when_their_parent_loses_its_key() {
    let db = Database::postgres();
    db.sql(&format!("{EVENTS}; ALTER TABLE events_mid REPLICA IDENTITY FULL"));
    let rowtide = Rowtide::streaming(&db, config(&db));
    db.sql("ALTER TABLE events DROP CONSTRAINT events_pkey");
    rowtide.wait_for_log("public.events_low cannot be published");
    db.sql("UPDATE events SET note = 'x'");
    assert_eq!(db.rows(PUBLISHED), ["events_mid"]);
}

#[test]
fn a_table_that_is_dropped_while_the_publication_is_made_stops_nothing() {
    let db = Database::postgres();
    db.sql(&format!("{ITEMS}; INSERT INTO items VALUES (7); {LATE}"));
    let mut dropper = db.session();
    dropper.sql("BEGIN; DROP TABLE late");
    let rowtide = Rowtide::start(config(&db));
    wait_for_true(&db, "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)");
    dropper.sql("COMMIT");
    rowtide.wait_until_streaming(&db);
    db.sql("INSERT INTO items VALUES (8)");
    assert_eq!(ids(&rowtide.wait_for_records(2)), [7, 8]);
}

#[test]
fn a_state_without_streamed_tables_goes_on_with_its_publication() {
    let db = Database::postgres();
    db.sql(&format!("{ITEMS}; INSERT INTO items VALUES (7); CREATE TABLE keyless (id int)"));
    let mut rowtide = begun(mode(&db, "all_tables"));
    let oid = db.value("SELECT oid FROM pg_publication");
    db.sql("COMMENT ON PUBLICATION dbz_publication IS NULL; INSERT INTO keyless VALUES (8)");
    // This puts today's tables in place of all that is stored beside the position.
    rowtide.config = rowtide.config.clone().without("publication.autocreate.mode").set("snapshot.mode", "recovery");
    assert_eq!(ids(&rowtide.catch_up()), [8]);
    assert_says(&rowtide.stderr(), &[r#""public"."keyless" REPLICA IDENTITY FULL"#]);
    assert_eq!(db.value("SELECT oid FROM pg_publication WHERE puballtables"), oid);
}

#[test]
fn updates_that_a_plugin_skipped_before_a_new_table_had_its_key_are_made_up_for() {
    let db = Database::on("postgres-15");
    let mut rowtide = begun(config(&db).set("plugin.name", "decoderbufs"));
    db.sql("CREATE TABLE loaded (id int, note text); INSERT INTO loaded VALUES (1, 'a'); UPDATE loaded SET note = 'b'");
    db.sql(&format!("ALTER TABLE loaded ADD PRIMARY KEY (id); {LATE}"));
    rowtide.catch_up();
    assert_eq!(rowtide.records_on("shop.public.loaded").last().unwrap().after()["note"], "b");
    // One that had its key from the start is not read.
    assert_eq!(rowtide.records_on("shop.public.late").iter().map(Record::op).collect::<Vec<_>>(), ["c", "c"]);
}
