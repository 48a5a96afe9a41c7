//! The server's and the role's settings, and the roles of managed services.

use super::*;
use crate::operate::{command, expect};

const CDC: &str = "CREATE ROLE cdc LOGIN PASSWORD 'unused'; GRANT SELECT ON items TO cdc";

#[track_caller]
fn name_standbys(db: &Database, names: &str) {
    db.sql(&format!("ALTER SYSTEM SET synchronous_standby_names = '{names}'; SELECT pg_reload_conf()"));
    wait_until("the new setting", || db.session().value("SHOW synchronous_standby_names") == names);
}

/// Both `check` and `run` say this, and nothing is made.
#[track_caller]
fn assert_refused(db: &Database, config: Config, parts: &[&str]) {
    let mut rowtide = Rowtide::new(config);
    expect(command(&rowtide, "check", &[], ""), 1, parts);
    assert_says(&refusal(&mut rowtide), parts);
    assert_eq!(db.value("SELECT count(*) FROM pg_replication_slots"), "0");
}

#[test]
fn rowtide_is_never_a_synchronous_standby() {
    let db = Database::on("postgres-17 synchronous_commit=local");
    db.sql(ITEMS);
    let long = "s".repeat(63);
    let cut = format!("\"rowtide {}\"", &long[..55]);
    for (names, slot) in [
        ("*", "debezium"),
        ("ANY 2 (a,\"*\")", "debezium"),
        ("FIRST 1 (\"a\"\"b\", \"Rowtide Debezium\")", "debezium"),
        (&cut, &long),
    ] {
        name_standbys(&db, names);
        assert_refused(&db, config(&db).set("slot.name", slot), &["synchronous_standby_names", "real standbys"]);
    }
    // These never report a flushed position.
    name_standbys(&db, "*");
    begun(config(&db).set("snapshot.mode", "initial_only"));
    begun(config(&db).set("lsn.flush.mode", "manual").set("slot.name", "manual"));

    name_standbys(&db, "2 (rowtide, \"a*\", \"a\"\"*\", \"rowtide other\")");
    wait_for_released_slots(&db);
    let mut rowtide = Rowtide::streaming(&db, config(&db));
    // Not even a stalled sink keeps it in the stream.
    rowtide.pause_output(true);
    db.sql("INSERT INTO items SELECT generate_series(1, 2000)");
    name_standbys(&db, "real, *");
    wait_for_true(&db, "SELECT count(*) = 0 FROM pg_stat_replication");
    rowtide.pause_output(false);
    assert_says(&rowtide.wait_for_failure(), &["synchronous_standby_names is 'real, *'"]);
    name_standbys(&db, "real");
    rowtide.catch_up();
    assert_eq!(fold(&rowtide.records(), "shop.public.items", &["id"]).len(), 2000);
}

#[test]
fn a_roles_timeouts_do_not_keep_the_slot_from_being_made() {
    let db = Database::postgres();
    db.sql(&format!(
        "{ITEMS}; {CDC}; ALTER ROLE cdc REPLICATION; CREATE PUBLICATION dbz_publication FOR TABLE items;
         ALTER ROLE cdc SET lock_timeout = '1ms'; ALTER ROLE cdc SET statement_timeout = '500ms'"
    ));
    let mut open = db.session();
    open.sql("BEGIN; INSERT INTO items VALUES (1)");
    let rowtide = Rowtide::start(config(&db).set("database.user", "cdc").set("errors.max.retries", 0));
    let waiting = "SELECT FROM pg_locks WHERE NOT granted AND waitstart < now() - interval '600 ms'";
    rowtide.wait_until("the slot to outwait both timeouts", || !db.rows(waiting).is_empty());
    open.sql("COMMIT");
    assert_eq!(ids(&rowtide.wait_for_records(1)), [1]);
}

#[test]
fn a_managed_services_role_stands_in_for_no_privilege() {
    let db = Database::postgres();
    db.sql(&format!("{ITEMS}; {CDC}"));
    let config = config(&db).set("database.user", "cdc");
    for (role, remedy) in [
        ("rds_replication", "GRANT rds_replication TO \"cdc\""),
        ("cloudsqlsuperuser", "ALTER ROLE \"cdc\" REPLICATION"),
    ] {
        db.sql(&format!("CREATE ROLE {role}; GRANT {role} TO cdc"));
        assert_refused(&db, config.clone(), &["may not replicate", remedy]);
        db.sql("ALTER ROLE cdc REPLICATION");
        assert_refused(&db, config.clone().set("publication.autocreate.mode", "all_tables"), &["FOR ALL TABLES"]);
        assert_refused(&db, config.clone().set("publication.autocreate.mode", "filtered"), &["public.items"]);
        db.sql(&format!("ALTER ROLE cdc NOREPLICATION; DROP ROLE {role}"));
    }
}

#[test]
fn a_column_that_may_not_be_read_is_refused_unless_it_is_left_out() {
    let db = Database::postgres();
    db.sql(&format!(
        "{ITEMS}; INSERT INTO items VALUES (1); CREATE PUBLICATION dbz_publication FOR TABLE items;
         CREATE ROLE cdc LOGIN REPLICATION PASSWORD 'unused'; GRANT SELECT (id) ON items TO cdc"
    ));
    let config = config(&db).set("database.user", "cdc");
    assert_refused(&db, config.clone(), &["may not read public.items.note"]);
    assert_eq!(ids(&begun(config.set("column.exclude.list", "public.items.note")).records()), [1]);
}

#[test]
fn a_managed_service_is_told_its_own_way_to_logical_decoding() {
    let db = Database::on("postgres-17 wal_level=replica max_replication_slots=0");
    for (role, remedy) in [
        ("rds_superuser", "rds.logical_replication"),
        ("cloudsqlsuperuser", "cloudsql.logical_decoding"),
        ("azure_pg_admin", "server parameters"),
    ] {
        db.sql(&format!("CREATE ROLE {role}"));
        let report = expect(command(&Rowtide::new(config(&db)), "check", &[], ""), 1, &[remedy]);
        assert!(!report.contains("ALTER SYSTEM"), "{report}");
        db.sql(&format!("DROP ROLE {role}"));
    }
}

/// Aurora refuses these functions unless its log is logical.
#[test]
fn a_snapshot_alone_needs_no_function_of_the_log() {
    let db = Database::postgres();
    db.sql(&format!(
        "{ITEMS}; {CDC}; INSERT INTO items VALUES (1);
         REVOKE ALL ON FUNCTION pg_current_wal_lsn, pg_current_wal_flush_lsn, pg_current_wal_insert_lsn,
            pg_last_wal_replay_lsn FROM PUBLIC"
    ));
    let rowtide = begun(config(&db).set("database.user", "cdc").set("snapshot.mode", "initial_only"));
    assert_eq!(ids(&rowtide.records()), [1]);
    expect(command(&rowtide, "check", &[], ""), 0, &[]);
    expect(command(&rowtide, "status", &[], ""), 0, &[]);
}

#[test]
fn tables_that_others_drop_all_the_while_stop_nothing() {
    let db = Database::postgres();
    db.sql(&format!(
        "{ITEMS}; {CDC}; ALTER ROLE cdc REPLICATION; CREATE PUBLICATION dbz_publication FOR ALL TABLES;
         ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO cdc;
         DO $$ BEGIN FOR n IN 1..300 LOOP EXECUTE format('CREATE TABLE quiet_%s (id int PRIMARY KEY)', n); END LOOP; END $$"
    ));
    let churn = |n| {
        format!(
            "BEGIN; DROP TABLE IF EXISTS staging, items_copy; DROP TYPE IF EXISTS mood; CREATE TYPE mood AS ENUM ('a');
             CREATE TABLE staging (id int PRIMARY KEY); CREATE TABLE items_copy (id int PRIMARY KEY, m mood DEFAULT 'a');
             INSERT INTO items VALUES ({n}); COMMIT"
        )
    };
    let config = config(&db).set("database.user", "cdc").set("table.include.list", "public.items.*");
    let mut rowtide = begun(config.clone().set("errors.max.retries", 0));
    while_writing(&db, churn, || {
        for _ in 0..5 {
            expect(command(&Rowtide::new(config.clone().set("slot.name", "new")), "check", &[], ""), 0, &[]);
            rowtide.catch_up();
        }
    });
    rowtide.start_again();
    rowtide.wait_until_folded(&db, "items", &["id"]);
}
