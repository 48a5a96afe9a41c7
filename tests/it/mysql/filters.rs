//! Settings that keep changes out of the binlog or take it away, and the services that have their own.

use super::*;
use crate::operate::{command, expect};

/// `check` and a first run refuse in the same words, and the run stores no position.
#[track_caller]
fn assert_refused(config: Config, words: &[&str]) {
    let mut rowtide = Rowtide::new(config);
    expect(command(&rowtide, "check", &[], ""), 1, words);
    assert!(!assert_stops(&mut rowtide, words).contains("taking a snapshot"));
}

#[test]
fn a_captured_table_that_the_binlog_leaves_out_is_refused_and_noticed_later() {
    for (spec, setting) in [
        ("mysql-8.4 binlog-do-db=inventory", "binlog_do_db"),
        ("mariadb-10.11 binlog-ignore-db=lost", "binlog_ignore_db"),
    ] {
        let db = Database::on(spec);
        db.sql(&format!("{TABLE}; CREATE DATABASE lost"));
        assert_refused(config(&db).set("database.include.list", "lost"), &[setting, "of lost out"]);
        let mut rowtide = Rowtide::streaming(&db, config(&db));
        db.sql("INSERT INTO t VALUES (1, 'x')");
        rowtide.wait_for_records(1);
        db.sql("USE lost; CREATE TABLE lost.u (id int PRIMARY KEY); INSERT INTO lost.u VALUES (1); USE inventory");
        assert!(rowtide.wait_for_failure().contains("lost.u"), "{spec}");
        assert_refused(config(&db), &[setting, "lost.u", "database.exclude.list"]);
        rowtide.set("database.exclude.list", "lost");
        db.sql("INSERT INTO t VALUES (2, 'x')");
        assert_eq!(story(&rowtide.catch_up()), "c2", "{spec}");
    }
}

#[test]
fn a_captured_table_that_a_replica_does_not_replicate_is_refused() {
    for spec in ["mysql-8.4", MARIADB] {
        let primary = Database::on(spec);
        primary.sql(&format!("{TABLE}; CREATE TABLE log_1 LIKE t"));
        let replica = primary.replica("");
        let config = reader(&primary).set("database.port", replica.server.port());
        replica.catch_up_with(&primary);
        let mut rowtide = Rowtide::streaming(&replica, config.clone());
        replica.sql(match spec {
            MARIADB => "STOP SLAVE; SET GLOBAL replicate_wild_ignore_table = 'inv%.log__'; START SLAVE",
            _ => "STOP REPLICA; CHANGE REPLICATION FILTER REPLICATE_WILD_IGNORE_TABLE = ('inv%.log__'); START REPLICA",
        });
        assert!(rowtide.wait_for_failure().contains("replicate_wild_ignore_table"), "{spec}");
        assert_refused(config.clone(), &["replicate_wild_ignore_table", "of inventory.log_1 from"]);

        let config = config.set("table.include.list", "inventory.t");
        let mut rowtide = begun(config.clone());
        primary.sql("INSERT INTO t VALUES (1, 'x')");
        replica.catch_up_with(&primary);
        assert_eq!(story(&rowtide.catch_up()), "c1", "{spec}");

        let taken = config.set("database.port", primary.server.port()).set("database.user", "cdc");
        assert_refused(taken.set("database.server.id", replica.server.port()), &["one of the server's replicas"]);
    }
}

#[test]
fn rds_is_told_its_own_remedies_and_asked_for_its_own_retention() {
    let db = Database::on("mysql-8.4 binlog-row-image=MINIMAL");
    db.server.data_dir();
    db.sql(
        "CREATE TABLE mysql.rds_configuration (name varchar(100) PRIMARY KEY, value varchar(100));
         INSERT INTO mysql.rds_configuration VALUES ('binlog retention hours', NULL)",
    );
    let check = |status, words: &[&str]| expect(command(&Rowtide::new(reader(&db)), "check", &[], ""), status, words);
    let report = check(1, &["Set binlog_row_image to FULL in the DB parameter group", "mysql.rds_set_configuration"]);
    assert!(!report.contains("SET GLOBAL"), "{report}");
    db.sql("SET GLOBAL binlog_row_image = FULL; UPDATE mysql.rds_configuration SET value = 24");
    check(0, &["for 24.0 hours", "mysql.rds_set_configuration"]);
    db.sql("SET GLOBAL binlog_expire_logs_seconds = 60; UPDATE mysql.rds_configuration SET value = 168");
    assert!(!check(0, &[]).contains("binlog"));
}

#[test]
fn commits_out_of_order_are_no_cause_for_alarm() {
    let db = Database::on(NO_GTIDS);
    db.sql(&format!("SET GLOBAL binlog_order_commits = OFF; {TABLE}; {}", bulk_insert(0, 3, "'0'")));
    let config = config(&db).set("snapshot.locking.mode", "none").set("incremental.snapshot.chunk.size", 50);
    let rowtide = Rowtide::start(config);
    let update = |n| format!("UPDATE t SET note = '{n}' WHERE id % 50 = {}", n % 50);
    while_writing(&db, update, || rowtide.wait_for_log("inventory.t is done"));
    rowtide.wait_until_folded(&db, "t", &["id", "note"]);
    assert!(!rowtide.stderr().contains("binlog_order_commits"));
    db.sql("SET GLOBAL binlog_order_commits = ON");
}
