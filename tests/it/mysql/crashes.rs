//! What a server's crash or restart leaves in its binlog.

use std::path::{Path, PathBuf};

use super::*;

const WIDE: &str = "CREATE TABLE t (id int PRIMARY KEY, note longtext)";

fn narrow(db: &Database) -> Config {
    config(db).set("column.exclude.list", "inventory.t.note")
}

fn newest_file(db: &Database) -> PathBuf {
    db.server.data_dir().join(db.query("SHOW BINARY LOGS").pop().unwrap().remove(0).unwrap())
}

fn size(file: &Path) -> u64 {
    std::fs::metadata(file).unwrap().len()
}

fn cut(file: &Path, size: u64) {
    std::fs::File::options().write(true).open(file).unwrap().set_len(size).unwrap();
}

/// Where each event of a file starts, and its type.
fn events(bytes: &[u8]) -> Vec<(usize, u8)> {
    let next = |&at: &usize| Some(at + u32::from_le_bytes(bytes.get(at + 9..at + 13)?.try_into().unwrap()) as usize);
    std::iter::successors(Some(4), next).map_while(|at| Some((at, *bytes.get(at + 4)?))).collect()
}

/// Crashes the server before it has committed a transaction of 20 MB, with the binlog written as far as `end` says.
fn crash_in_a_commit(db: &Database, end: impl Fn(&[u8]) -> usize) {
    let (file, mut session) = (newest_file(db), db.session());
    let before = size(&file) as usize;
    // The commit then waits, between the binlog and the engine, for a replica that never answers.
    db.sql("SET GLOBAL rpl_semi_sync_master_timeout = 600000, GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC");
    db.sql("SET GLOBAL rpl_semi_sync_master_enabled = ON");
    let waiting = "SELECT id FROM information_schema.processlist WHERE state LIKE 'Waiting for semi-sync ACK%'";
    std::thread::scope(|scope| {
        scope.spawn(|| session.try_sql(&bulk_insert(1000, 2, "REPEAT('x', 200000)")));
        wait_until("the commit to wait", || !db.rows(waiting).is_empty());
        db.server.kill();
    });
    cut(&file, end(&std::fs::read(&file).unwrap()[..before + (15 << 20)]) as u64);
    db.server.start_again();
}

#[test]
fn nothing_is_published_of_a_transaction_that_a_crash_has_torn() {
    let inside_an_event = |bytes: &[u8]| events(bytes).last().unwrap().0 - 7;
    let between_events = |bytes: &[u8]| events(bytes).last().unwrap().0;
    for spec in [MARIADB, "mysql-8.4 plugin-load-add=semisync_master.so"] {
        let db = Database::on(&format!("{spec} innodb-flush-log-at-trx-commit=2"));
        db.sql(WIDE);
        let mut rowtide = begun(narrow(&db));
        // It has never read the binlog, so it asks for it by GTID.
        let mut unaligned = begun(narrow(&db).set("snapshot.mode", "initial_only"));
        unaligned.set("snapshot.mode", "initial");
        db.sql("INSERT INTO t VALUES (1, 'x')");
        rowtide.catch_up();
        crash_in_a_commit(&db, inside_an_event);
        db.sql("INSERT INTO t VALUES (2, 'x')");
        crash_in_a_commit(&db, between_events);
        db.sql("INSERT INTO t VALUES (3, 'x')");
        assert_eq!(db.rows("SELECT id FROM t"), ["1", "2", "3"], "{spec}");
        rowtide.catch_up();
        db.sql("INSERT INTO t VALUES (4, 'x')");
        for rowtide in [&mut rowtide, &mut unaligned] {
            rowtide.catch_up();
            assert_eq!(story(&rowtide.records()), "c1 c2 c3 c4", "{spec}");
        }
    }
}

#[test]
fn a_file_that_has_lost_what_committed_stops_the_run_before_any_of_it() {
    for spec in [MARIADB, "mysql-8.4", NO_GTIDS] {
        let db = Database::on(spec);
        db.sql(WIDE);
        let mut rowtide = begun(narrow(&db));
        let file = newest_file(&db);
        db.sql(&format!(
            "{}; FLUSH BINARY LOGS; INSERT INTO t VALUES (0, 'x')",
            bulk_insert(0, 2, "REPEAT('x', 200000)")
        ));
        let last = events(&std::fs::read(&file).unwrap()[..15 << 20]).last().unwrap().0 as u64;
        for size in [last, last - 7] {
            cut(&file, size);
            assert_stops(&mut rowtide, &["ends in the middle", "when_needed"]);
        }
    }
}

#[test]
fn a_memory_table_that_a_restart_has_emptied_is_truncated() {
    for spec in ["mysql-5.7", MARIADB] {
        let db = Database::on(spec);
        db.sql(&format!("{TABLE} ENGINE = MEMORY; CREATE TABLE other LIKE t; INSERT INTO t VALUES (1, 'x')"));
        let mut rowtide = begun(reader(&db).set("table.include.list", "inventory.t"));
        db.server.stop();
        db.server.start_again();
        db.sql("SELECT * FROM other; INSERT INTO t VALUES (2, 'x')");
        let records = rowtide.catch_up();
        assert_eq!(records.iter().map(Record::op).collect::<Vec<_>>(), ["t", "c"], "{spec}");

        db.session().sql("SET binlog_format = STATEMENT; DELETE FROM `inventory`.`t`");
        assert_stops(&mut rowtide, &["inventory.t was logged as a statement"]);
    }
}

#[test]
fn rows_keep_their_offsets_where_mariadb_logs_none() {
    let db = Database::on("mariadb-10.11 version=11.4.5-MariaDB");
    db.sql(TABLE);
    let mut rowtide = begun(config(&db));
    let file = newest_file(&db);
    db.sql("BEGIN; INSERT INTO t VALUES (1, 'x'); INSERT INTO t VALUES (2, 'x'); COMMIT; FLUSH BINARY LOGS");
    // From 11.4 on a statement's text, its table map and its rows are logged so.
    let (mut bytes, mut expected) = (std::fs::read(&file).unwrap(), Vec::new());
    for pair in events(&bytes).windows(2).filter(|pair| [160, 19, 23].contains(&pair[0].1)) {
        let ((start, kind), (end, _)) = (pair[0], pair[1]);
        bytes[start + 13..start + 17].fill(0);
        let checksum = crc32fast::hash(&bytes[start..end - 4]);
        bytes[end - 4..end].copy_from_slice(&checksum.to_le_bytes());
        expected.extend((kind == 23).then_some(start as u64));
    }
    std::fs::write(&file, bytes).unwrap();
    let offsets = rowtide.catch_up().into_iter().map(|record| record.source()["pos"].as_u64().unwrap());
    assert_eq!(offsets.collect::<Vec<_>>(), expected);
}
