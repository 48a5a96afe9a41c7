//! Going on where the last run stopped, or saying why that cannot be done.

use super::*;

const SERVERS: [&str; 3] = ["mysql-8.4", NO_GTIDS, MARIADB];

#[test]
fn a_stop_inside_a_transaction_repeats_and_loses_nothing() {
    for (spec, session) in
        [("mysql-8.4", "DO 0"), (NO_GTIDS, "SET binlog_transaction_compression = ON"), (MARIADB, "DO 0")]
    {
        let db = Database::on(spec);
        db.sql(TABLE);
        let mut rowtide = begun(config(&db));
        // The statement makes a table and fills it, so its DDL must not be applied twice either.
        let select = bulk_insert(0, 4, "REPEAT('x', 2000) note").replace("INSERT INTO t SELECT", "").replacen(
            ", REPEAT",
            " id, REPEAT",
            1,
        );
        db.session().sql(&format!("{session}; CREATE TABLE u (id int PRIMARY KEY, note text) SELECT {select}"));
        rowtide.pause_output_after(100);
        rowtide.start_again();
        rowtide.wait_until("the first rows", || rowtide.line_count() >= 100);
        rowtide.signal(libc::SIGTERM);
        rowtide.pause_output(false);
        assert!(rowtide.wait_for_exit().success());
        assert!(rowtide.line_count() < 10_000, "{spec}: the stop came too late to show anything");
        rowtide.catch_up();
        let ids = rowtide.records().into_iter().map(|record| record.key["id"].as_u64().unwrap());
        assert!(ids.eq(1..=10_000), "{spec}");
    }
}

#[test]
fn the_position_moves_past_uncaptured_writes_but_a_purged_change_stops_the_run() {
    for spec in SERVERS {
        let db = Database::on(spec);
        db.sql(&format!("{TABLE}; CREATE TABLE other (id int)"));
        let mut rowtide = begun(config(&db).set("table.include.list", "inventory.t"));
        db.sql("INSERT INTO other VALUES (1); FLUSH BINARY LOGS; INSERT INTO other VALUES (2); FLUSH BINARY LOGS");
        rowtide.catch_up();
        db.disconnect_readers();
        let newest = db.query("SHOW BINARY LOGS").pop().unwrap().remove(0).unwrap();
        db.sql(&format!("PURGE BINARY LOGS TO '{newest}'; INSERT INTO t VALUES (1, 'x')"));
        assert_eq!(story(&rowtide.catch_up()), "c1", "{spec}");

        db.sql("INSERT INTO t VALUES (2, 'x')");
        purge(&db);
        assert_stops(&mut rowtide, &["purged", "snapshot.mode=when_needed"]);
        rowtide.set("snapshot.mode", "when_needed");
        assert_eq!(story(&rowtide.catch_up()), "r1 r2", "{spec}");
    }
}

#[test]
fn reset_logs_stop_the_run_even_when_they_have_grown_past_the_position() {
    for spec in SERVERS {
        let db = Database::on(spec);
        db.sql(TABLE);
        let mut rowtide = begun(config(&db));
        db.sql("INSERT INTO t VALUES (1, 'x')");
        rowtide.catch_up();
        db.disconnect_readers();
        // Files are told apart by the second in which they were begun.
        let now = db.value("SELECT UNIX_TIMESTAMP()");
        wait_until("the next second", || db.value("SELECT UNIX_TIMESTAMP()") != now);
        db.sql(if spec == MARIADB { "RESET MASTER" } else { "RESET BINARY LOGS AND GTIDS" });
        assert_stops(&mut rowtide, &["reset", "when_needed"]);
        (2..20).for_each(|id| db.sql(&format!("INSERT INTO t VALUES ({id}, 'x')")));
        assert_stops(&mut rowtide, &["not the file of that name", "when_needed"]);
    }
}

#[test]
fn gtids_that_the_server_has_given_out_a_second_time_stop_the_run() {
    for spec in ["mysql-8.4", MARIADB] {
        let db = Database::on(spec);
        db.sql(&format!("{TABLE}; FLUSH BINARY LOGS"));
        let mut rowtide = begun(config(&db));
        db.disconnect_readers();
        // As after a restore, the position's file is gone, and other transactions have the GTIDs that were read.
        db.sql(if spec == MARIADB { "RESET MASTER" } else { "RESET BINARY LOGS AND GTIDS" });
        (1..9).for_each(|id| db.sql(&format!("INSERT INTO t VALUES ({id}, 'x')")));
        assert_stops(&mut rowtide, &["a second time", "when_needed"]);
    }
}

#[test]
fn another_server_behind_the_address_stops_the_run() {
    let servers = [Database::mysql(), Database::on(NO_GTIDS)];
    servers.iter().for_each(|db| db.sql(TABLE));
    for (first, second) in [(0, 1), (1, 0)] {
        let mut rowtide = begun(config(&servers[first]));
        rowtide.set("database.port", servers[second].server.port());
        assert_stops(&mut rowtide, &["another server", "when_needed"]);
    }
}

#[test]
fn a_promoted_replica_is_followed_by_gtid() {
    for spec in ["mysql-8.4", MARIADB] {
        let primary = Database::on(spec);
        primary.sql(TABLE);
        let replica = primary.replica("");
        let proxy = Proxy::to(primary.server.port());
        let mut rowtide = Rowtide::streaming(&primary, config(&primary).set("database.port", proxy.port()));
        primary.sql("INSERT INTO t VALUES (1, 'read from the primary')");
        rowtide.wait_for_records(1);
        proxy.refuse();
        primary.sql("ALTER TABLE t ADD n int; INSERT INTO t VALUES (2, 'read from the replica', 2)");
        replica.catch_up_with(&primary);
        primary.server.kill();
        replica.server.promote();
        replica.sql("INSERT INTO t VALUES (3, 'written under a new id', 3)");
        proxy.redirect(replica.server.port());
        rowtide.wait_for_records(3);
        rowtide.stop();
        replica.sql("INSERT INTO t VALUES (4, 'after a restart', 4)");
        rowtide.catch_up();
        assert_eq!(story(&rowtide.records()), "c1 c2 c3 c4", "{spec}");
    }
}

#[test]
fn a_replica_that_was_promoted_too_early_stops_the_run() {
    let primary = Database::mysql();
    primary.sql(TABLE);
    let replica = primary.replica("");
    replica.server.promote();
    let mut rowtide = begun(config(&primary));
    primary.sql("INSERT INTO t VALUES (1, 'never replicated')");
    rowtide.catch_up();
    rowtide.set("database.port", replica.server.port());
    assert_stops(&mut rowtide, &["lacks the transactions", "when_needed"]);
}

#[test]
fn a_replica_that_does_not_log_replicated_writes_is_refused() {
    let primary = Database::on(MARIADB);
    let replica = primary.replica("log-slave-updates=OFF");
    assert_stops(&mut Rowtide::new(config(&replica)), &["log_slave_updates=ON"]);
}

#[test]
fn a_crashed_server_is_followed_into_its_next_file() {
    let db = Database::on(NO_GTIDS);
    db.sql(TABLE);
    let rowtide = Rowtide::streaming(&db, config(&db));
    db.sql("INSERT INTO t VALUES (1, 'x'); FLUSH ENGINE LOGS");
    rowtide.wait_for_records(1);
    db.server.kill();
    db.server.start_again();
    db.session().sql("INSERT INTO t VALUES (2, 'x')");
    assert_eq!(story(&rowtide.wait_for_records(2)), "c1 c2");
}

const FOREIGN: &str = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa";

fn insert_as(db: &Database, gtid: &str, id: u32) {
    db.session().sql(&format!("SET gtid_next = '{gtid}'; INSERT INTO t VALUES ({id}, 'x')"));
}

#[test]
fn holes_and_tags_in_the_gtid_set_survive_restarts() {
    let db = Database::mysql();
    db.sql(TABLE);
    let mut rowtide = begun(config(&db));
    let rounds = [
        ["1", "9", "batch:5000000000"],
        ["5", "batch:1", "a_tag_of_thirty_two_letters_long:1"],
        ["2", "10", "batch:2"],
    ];
    let mut ids = 1..;
    for round in rounds {
        let gtids = round.map(|rest| format!("{FOREIGN}:{rest}"));
        gtids.iter().for_each(|gtid| insert_as(&db, gtid, ids.next().unwrap()));
        let records = rowtide.catch_up();
        // With the position's file gone, the next run has to ask by GTID.
        purge(&db);
        assert_eq!(records.iter().map(|record| record.source()["gtid"].as_str().unwrap()).collect::<Vec<_>>(), gtids);
    }
}

#[test]
fn the_rows_of_an_excluded_source_are_left_out_and_may_be_purged() {
    let db = Database::mysql();
    db.sql(TABLE);
    let mut rowtide = begun(config(&db).set("gtid.source.excludes", "a{8}-.*"));
    insert_as(&db, &format!("{FOREIGN}:1"), 1);
    db.sql("INSERT INTO t VALUES (2, 'x')");
    assert_eq!(story(&rowtide.catch_up()), "c2");
    insert_as(&db, &format!("{FOREIGN}:2"), 3);
    purge(&db);
    rowtide.set("gtid.source.filter.dml.events", false);
    insert_as(&db, &format!("{FOREIGN}:3"), 4);
    assert_eq!(story(&rowtide.catch_up()), "c4");
}

#[test]
fn gtids_may_be_switched_off_and_on_and_checksums_too() {
    let db = Database::mysql();
    db.sql(TABLE);
    let mut rowtide = begun(config(&db));
    let steps = [
        "gtid_mode = ON_PERMISSIVE",
        "gtid_mode = OFF_PERMISSIVE",
        "binlog_checksum = NONE",
        "gtid_mode = ON_PERMISSIVE",
        "gtid_mode = ON",
    ];
    for (id, step) in steps.iter().enumerate() {
        db.sql(&format!("SET GLOBAL {step}; INSERT INTO t VALUES ({id}, 'x')"));
        assert_eq!(story(&rowtide.catch_up()), format!("c{id}"), "{step}");
        if *step == "gtid_mode = ON_PERMISSIVE" {
            // GTIDs that were purged in this mode must not bar a start that the file allows.
            db.sql("FLUSH BINARY LOGS");
            rowtide.catch_up();
            db.disconnect_readers();
            let newest = db.query("SHOW BINARY LOGS").pop().unwrap().remove(0).unwrap();
            db.sql(&format!("PURGE BINARY LOGS TO '{newest}'"));
        }
    }
    // A transaction without a GTID, of which a request by GTID would show no trace.
    db.sql(
        "SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = OFF_PERMISSIVE; INSERT INTO t VALUES (7, 'x')",
    );
    db.sql("SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = ON; INSERT INTO t VALUES (8, 'x')");
    assert_stops(&mut rowtide, &["anonymous transaction", "gtid_mode=ON_PERMISSIVE"]);
    db.sql("SET GLOBAL gtid_mode = ON_PERMISSIVE");
    assert_eq!(story(&rowtide.catch_up()), "c7 c8");
    db.sql("SET GLOBAL gtid_mode = ON");
    rowtide.catch_up();
    // Only a position that has taken up GTIDs again outlives its file.
    purge(&db);
    db.sql("INSERT INTO t VALUES (9, 'x')");
    assert_eq!(story(&rowtide.catch_up()), "c9");
}
