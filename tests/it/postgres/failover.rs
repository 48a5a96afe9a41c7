//! Other servers behind the same address, and standbys.

use super::*;

#[test]
fn another_server_with_a_slot_of_the_same_name_stops_the_run() {
    let db = Database::postgres();
    let other = with_plugins();
    other.sql("SELECT pg_create_logical_replication_slot('debezium', 'pgoutput')");
    let mut rowtide = begun(config(&db));
    rowtide.set("database.port", other.server.port());
    assert_says(&refusal(&mut rowtide), &["another server", "system identifier"]);
}

#[test]
fn a_timeline_that_forked_before_the_position_stops_the_run() {
    let db = Database::postgres();
    db.sql(ITEMS);
    let mut rowtide = begun(config(&db));
    let standby = db.replica("");
    standby.server.promote();
    db.sql("INSERT INTO items VALUES (1)");
    assert_eq!(ids(&rowtide.catch_up()), [1]);
    // The slot is there and not ahead, and the log is long enough: only the history tells.
    standby.sql("SELECT pg_create_logical_replication_slot('debezium', 'pgoutput'); INSERT INTO items SELECT generate_series(2, 5000)");
    rowtide.set("database.port", standby.server.port());
    assert_says(&refusal(&mut rowtide), &["timeline 2 forked from timeline 1"]);
}

#[test]
fn a_failover_slot_goes_on_without_a_gap_on_the_promoted_standby() {
    let db = Database::postgres();
    db.sql(ITEMS);
    let standby = db.replica("");
    let proxy = Proxy::to(db.server.port());
    let rowtide = Rowtide::streaming(&db, config(&db).set("database.port", proxy.port()).set("slot.failover", true));
    db.sql("INSERT INTO items VALUES (1)");
    rowtide.wait_for_records(1);
    wait_until("the slot to be copied", || {
        db.sql("SELECT pg_log_standby_snapshot()");
        standby.catch_up_with(&db);
        standby.sql("SELECT pg_sync_replication_slots()");
        standby.rows("SELECT synced AND NOT temporary FROM pg_replication_slots") == ["t"]
    });
    db.sql(&format!(
        "ALTER SYSTEM SET synchronized_standby_slots = 'standby_{}'; SELECT pg_reload_conf()",
        standby.server.port()
    ));
    wait_until("the new setting", || !db.session().value("SHOW synchronized_standby_slots").is_empty());
    // What the standby lacks is not published, since a promotion would take it back.
    standby.server.stop();
    db.sql("INSERT INTO items VALUES (2)");
    wait_for_true(&db, "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'WaitForStandbyConfirmation'");
    assert_eq!(rowtide.line_count(), 1);
    standby.server.start_again();
    rowtide.wait_for_records(2);

    proxy.refuse();
    db.sql("INSERT INTO items VALUES (3)");
    standby.catch_up_with(&db);
    db.server.kill();
    standby.server.promote();
    standby.sql("INSERT INTO items VALUES (4)");
    proxy.redirect(standby.server.port());
    assert_eq!(ids(&rowtide.wait_for_records(4)), [1, 2, 3, 4]);
}

#[test]
fn a_standby_is_followed_through_its_own_promotion() {
    let db = Database::postgres();
    db.sql(&format!("{ITEMS}; INSERT INTO items VALUES (1); CREATE PUBLICATION dbz_publication FOR ALL TABLES"));
    let standby = db.replica("");
    let mut rowtide = Rowtide::start(config(&standby));
    rowtide.wait_until("the slot to be made", || {
        db.sql("SELECT pg_log_standby_snapshot()");
        standby.readers() > 0
    });
    rowtide.wait_for_records(1);
    rowtide.stop();
    db.sql("INSERT INTO items VALUES (2)");
    standby.catch_up_with(&db);
    assert_eq!(ids(&rowtide.catch_up()), [2]);

    // It is stopped before it next asks for the timeline.
    rowtide.set("status.update.interval.ms", 10_000);
    rowtide.start_again();
    rowtide.wait_until_streaming(&standby);
    // An open transaction keeps another connector's slot in the making until the promotion.
    let mut open = db.session();
    open.sql("BEGIN; INSERT INTO items VALUES (0)");
    db.sql("SELECT pg_log_standby_snapshot()");
    standby.catch_up_with(&db);
    let late = Rowtide::start(config(&standby).set("slot.name", "late").set("snapshot.mode", "no_data"));
    wait_for_true(&standby, "SELECT count(*) = 1 FROM pg_replication_slots WHERE slot_name = 'late'");
    standby.server.promote();
    late.wait_until("its slot to be made", || {
        standby.sql("SELECT pg_log_standby_snapshot()");
        late.stderr().contains("streaming from")
    });
    standby.sql("INSERT INTO items VALUES (3)");
    assert_eq!(ids(&late.wait_for_records(1)), [3]);
    rowtide.wait_for_records(3);
    rowtide.stop();
    standby.sql("INSERT INTO items VALUES (4)");
    assert_eq!(ids(&rowtide.catch_up()), [4]);
}
