//! A connector without a state never takes a slot that another has read.

use super::*;
use crate::operate::{command, expect};

/// Sees a second connector refused by `check` and `run` alike, and the first still get the row that it is owed.
#[track_caller]
fn keeps_its_slot(db: &Database, owner: &mut Rowtide) {
    wait_for_released_slots(db);
    db.sql("INSERT INTO items VALUES (100)");
    let plugin = owner.config.get("plugin.name").unwrap();
    let mut second = Rowtide::new(config(db).set("plugin.name", plugin).set("sink.type", "stdout"));
    let texts = ["the slot `debezium` may be another reader's", "slot.name", "slot.takeover=true"];
    expect(command(&second, "check", &[], ""), 1, &texts);
    assert_says(&refusal(&mut second), &texts);
    expect(command(&second, "drop", &["--yes"], ""), 1, &[texts[0], texts[2]]);
    // The refusal has left no state that would make the slot its own.
    assert_says(&refusal(&mut second), &texts);
    assert_eq!(ids(&owner.catch_up()), [100]);
}

#[test]
fn a_slot_whose_connector_has_streamed_no_row_yet_is_not_taken() {
    for plugin in PLUGINS {
        let db = with_plugins();
        db.sql(ITEMS);
        keeps_its_slot(&db, &mut begun(config(&db).set("plugin.name", plugin)));
    }
}

#[test]
fn a_slot_is_not_taken_where_the_server_has_no_count_of_its_reads() {
    for (server, crashes) in [("postgres-13", false), ("postgres-17", true)] {
        let db = Database::on(server);
        db.sql(ITEMS);
        let mut owner = begun(config(&db));
        db.sql("INSERT INTO items VALUES (1)");
        owner.catch_up();
        if crashes {
            db.sql("SELECT pg_replication_slot_advance('debezium', confirmed_flush_lsn) FROM pg_replication_slots");
            db.sql("CHECKPOINT");
            db.server.kill();
            db.server.start_again();
        }
        keeps_its_slot(&db, &mut owner);
    }
}

#[test]
fn a_slot_that_another_program_has_read_is_taken_only_when_the_config_says_so() {
    let db = with_plugins();
    db.sql(ITEMS);
    db.sql("SELECT pg_create_logical_replication_slot('debezium', 'wal2json')");
    db.sql("INSERT INTO items VALUES (1)");
    db.sql("SELECT count(*) FROM pg_logical_slot_get_changes('debezium', NULL, NULL)");
    db.sql("INSERT INTO items VALUES (2)");
    let options = [("plugin.name", "wal2json"), ("sink.type", "stdout"), ("snapshot.mode", "no_data")];
    let mut rowtide = Rowtide::new(config(&db).set_all(&options));
    assert_says(&refusal(&mut rowtide), &["may be another reader's"]);
    rowtide.set("slot.takeover", true);
    assert_eq!(ids(&rowtide.catch_up()), [2]);
}

#[test]
fn an_unused_slot_is_taken_although_it_was_made_beside_open_transactions() {
    let db = Database::postgres();
    db.sql(&format!("{ITEMS}; CREATE PUBLICATION dbz_publication FOR TABLE items"));
    let mut writer = db.session();
    writer.sql("BEGIN; INSERT INTO items VALUES (1)");
    std::thread::scope(|scope| {
        scope.spawn(|| db.sql("SELECT pg_create_logical_replication_slot('debezium', 'pgoutput')"));
        wait_for_true(&db, "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)");
        writer.sql("COMMIT");
    });
    db.sql("INSERT INTO items VALUES (2)");
    let mut rowtide = Rowtide::new(config(&db).set("sink.type", "stdout").set("snapshot.mode", "no_data"));
    assert_eq!(ids(&rowtide.catch_up()), [2]);
}
