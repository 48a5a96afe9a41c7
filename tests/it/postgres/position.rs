//! Each change comes once, in commit order, wherever a run ends.

use super::*;

#[test]
fn a_transaction_open_across_a_restart_comes_whole_after_one_that_overtook_it() {
    for plugin in PLUGINS {
        let db = with_plugins();
        db.sql(ITEMS);
        let mut rowtide = begun(config(&db).set("plugin.name", plugin).set("provide.transaction.metadata", true));
        let mut early = db.session();
        early.sql("BEGIN; INSERT INTO items VALUES (1), (2)");
        db.sql("INSERT INTO items VALUES (10)");
        // This row's LSN is the one at which the other transaction's commit ends.
        early.sql("INSERT INTO items VALUES (3)");
        assert_eq!(ids(&rowtide.catch_up()), [10], "{plugin}");
        early.sql("COMMIT");
        assert_eq!(ids(&rowtide.catch_up()), [1, 2, 3], "{plugin}");
    }
}

const COPIED: i64 = 12_000;

/// A connector whose sink has stalled early in one large COPY, whose rows share LSNs.
fn stalled_in_a_copy(db: &Database, plugin: &str) -> Rowtide {
    db.sql(ITEMS);
    let mut rowtide = begun(config(db).set("plugin.name", plugin));
    let lines: String = (1..=COPIED).map(|id| format!("{id}\t{:01000}\n", 0)).collect();
    db.session().copy_in("COPY items FROM STDIN", &lines);
    rowtide.pause_output_after(1000);
    rowtide.start_again();
    rowtide.wait_for_records(1000);
    rowtide
}

#[test]
fn a_stop_inside_a_copy_repeats_and_loses_nothing() {
    for plugin in PLUGINS {
        let db = with_plugins();
        let mut rowtide = stalled_in_a_copy(&db, plugin);
        rowtide.signal(libc::SIGTERM);
        rowtide.pause_output(false);
        assert!(rowtide.wait_for_exit().success());
        assert!(rowtide.line_count() < COPIED as usize, "the stop came too late to show anything");
        rowtide.catch_up();
        assert!(ids(&rowtide.records()).into_iter().eq(1..=COPIED), "{plugin}");
    }
}

#[test]
fn a_kill_inside_a_transaction_loses_none_of_its_tail() {
    let db = Database::postgres();
    let mut rowtide = stalled_in_a_copy(&db, "pgoutput");
    wait_for_updates(&db, "1 second");
    rowtide.kill();
    rowtide.pause_output(false);
    wait_for_released_slots(&db);
    rowtide.catch_up();
    assert_eq!(fold(&rowtide.records(), "shop.public.items", &["id"]).len(), COPIED as usize);
}

/// Waits until the same server process has had status updates for so long.
#[track_caller]
fn wait_for_updates(db: &Database, interval: &str) {
    let pid = db.value("SELECT pid FROM pg_stat_replication");
    let start = db.value("SELECT now()");
    let query =
        format!("SELECT reply_time > timestamptz '{start}' + '{interval}' FROM pg_stat_replication WHERE pid = {pid}");
    wait_until("status updates", || {
        let rows = db.rows(&query);
        assert!(!rows.is_empty(), "the server hung up");
        rows == ["t"]
    });
}

#[test]
fn a_sink_that_stalls_past_the_servers_timeout_costs_no_connection() {
    let db = Database::postgres();
    db.sql("ALTER DATABASE inventory SET wal_sender_timeout = '3s'");
    let rowtide = stalled_in_a_copy(&db, "pgoutput");
    // Also longer than a server may stay silent, which an unread one must not be taken for.
    wait_for_updates(&db, "6 seconds");
    rowtide.pause_output(false);
    assert!(ids(&rowtide.wait_for_records(COPIED as usize)).into_iter().eq(1..=COPIED));
    assert!(!rowtide.stderr().contains("said nothing"));
}

#[test]
fn a_stalled_sink_holds_no_shutdown_up_and_loses_nothing_by_it() {
    let db = Database::postgres();
    let rowtide = stalled_in_a_copy(&db, "pgoutput");
    db.server.stop();
    db.server.start_again();
    rowtide.pause_output(false);
    assert!(ids(&rowtide.wait_for_records(COPIED as usize)).into_iter().eq(1..=COPIED));
}

#[test]
fn keepalives_do_not_move_the_slot_past_rows_that_the_sink_has_not_taken() {
    let db = Database::postgres();
    db.sql(ITEMS);
    let mut rowtide = Rowtide::streaming(&db, config(&db));
    rowtide.pause_output(true);
    // More than a pipe holds, and less than the connector's queue does.
    db.sql("INSERT INTO items SELECT generate_series(1, 1000)");
    let committed = db.value("SELECT pg_current_wal_lsn()");
    db.sql("CREATE TYPE elsewhere AS ()");
    wait_for_true(&db, &format!("SELECT sent_lsn > '{committed}' FROM pg_stat_replication"));
    wait_for_updates(&db, "1 second");
    assert_eq!(db.value(&format!("SELECT confirmed_flush_lsn < '{committed}' FROM pg_replication_slots")), "t");
    rowtide.kill();
    rowtide.pause_output(false);
    wait_for_released_slots(&db);
    assert_eq!(ids(&rowtide.catch_up()).last(), Some(&1000));
}

#[test]
fn a_savepoint_in_a_spilled_transaction_takes_back_only_its_own_rows() {
    let db = Database::postgres();
    db.sql(&format!("{ITEMS}; ALTER DATABASE inventory SET logical_decoding_work_mem = '64kB'"));
    let mut rowtide = begun(config(&db));
    db.session().sql(
        "BEGIN; INSERT INTO items SELECT generate_series(1, 500);
         SAVEPOINT s; INSERT INTO items SELECT generate_series(1001, 1500); ROLLBACK TO s;
         INSERT INTO items SELECT generate_series(501, 505); COMMIT",
    );
    assert!(ids(&rowtide.catch_up()).into_iter().eq(1..=505));
}

#[test]
fn catching_up_includes_a_commit_that_is_visible_but_not_flushed() {
    let db = Database::on("postgres-17 wal_writer_delay=2s");
    db.sql(ITEMS);
    let mut rowtide = begun(config(&db));
    db.session().sql("SET synchronous_commit = off; INSERT INTO items VALUES (1)");
    assert_eq!(ids(&rowtide.catch_up()), [1]);
}

#[test]
fn a_connection_that_goes_silent_is_replaced_though_it_still_holds_the_slot() {
    let db = Database::postgres();
    db.sql(&format!("{ITEMS}; ALTER DATABASE inventory SET wal_sender_timeout = 0"));
    let proxy = Proxy::to(db.server.port());
    let rowtide = Rowtide::streaming(&db, config(&db).set("database.port", proxy.port()));
    db.sql("INSERT INTO items VALUES (1)");
    rowtide.wait_for_records(1);
    proxy.freeze();
    db.sql("INSERT INTO items VALUES (2)");
    assert_eq!(ids(&rowtide.wait_for_records(2)), [1, 2]);
    assert_says(&rowtide.stderr(), &["said nothing"]);
}

#[test]
fn a_change_names_its_replication_origin() {
    let db = Database::postgres();
    db.sql(ITEMS);
    let mut rowtide = begun(config(&db));
    db.session().sql(
        "SELECT pg_replication_origin_create('east'); SELECT pg_replication_origin_session_setup('east');
         BEGIN; SELECT pg_replication_origin_xact_setup('0/10', now()); INSERT INTO items VALUES (1); COMMIT;
         SELECT pg_replication_origin_session_reset(); INSERT INTO items VALUES (2)",
    );
    let records = rowtide.catch_up();
    db.sql("SELECT pg_replication_origin_drop('east')");
    assert_eq!((&records[0].source()["origin"], &records[0].source()["origin_lsn"]), (&"east".into(), &16.into()));
    assert!(records[1].source()["origin"].is_null());
}
