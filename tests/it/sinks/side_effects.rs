//! The `sql` sink among triggers and foreign keys: the script gives the exact rows, or there is none.

use super::sql::{UNDO, play, printed, refused, try_play};
use super::{assert_equal, copy_of};
use crate::support::*;

const FAMILY: &str = "CREATE TABLE parent (id int PRIMARY KEY, n int);
    CREATE TABLE child (id int PRIMARY KEY, parent int,
                        FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE)";
const ROWS: &str =
    "INSERT INTO parent VALUES (1, 0), (2, 0), (3, 0); INSERT INTO child VALUES (10, 1), (20, 2), (30, 3)";

fn state(db: &Database) -> [Vec<String>; 2] {
    ["SELECT * FROM parent", "SELECT * FROM child"].map(|select| copy_of(db, select))
}

/// A connector whose state stands after the rows.
fn family(db: &Database) -> Rowtide {
    db.sql(&format!("{FAMILY}; {ROWS}"));
    if db.engine() == Engine::Postgres {
        db.sql("ALTER TABLE parent REPLICA IDENTITY FULL; ALTER TABLE child REPLICA IDENTITY FULL");
    }
    let mut rowtide = Rowtide::new(db.config().set("sink.type", "sql"));
    printed(&mut rowtide, &[]);
    rowtide
}

#[track_caller]
fn assert_undone(db: &Database, rowtide: &mut Rowtide, change: &str) {
    let old = state(db);
    db.session().sql(change);
    play(db, &printed(rowtide, &UNDO));
    assert_eq!(state(db), old, "{change}");
    printed(rowtide, &[]);
}

#[track_caller]
fn assert_refused(db: &Database, rowtide: &mut Rowtide, change: &str, cause: &str) {
    db.session().sql(change);
    let message = refused(rowtide, &UNDO);
    assert!(message.contains(cause), "{message}");
    printed(rowtide, &[]);
}

on_both!(a_snapshot_and_its_changes_play_on_a_schema_with_foreign_keys);

fn a_snapshot_and_its_changes_play_on_a_schema_with_foreign_keys(db: &Database) {
    let copy = if db.engine() == Engine::Postgres { Database::postgres() } else { Database::mysql() };
    copy.sql(FAMILY);
    let mut rowtide = family(db);
    play(&copy, &rowtide.lines());
    assert_eq!(state(&copy), state(db));

    db.sql("DELETE FROM parent WHERE id = 1; UPDATE parent SET id = 4 WHERE id = 2");
    if db.engine() == Engine::Mysql {
        db.session().sql(
            "SET foreign_key_checks = 0; DELETE FROM parent WHERE id = 3; INSERT INTO child VALUES (50, 5);
             TRUNCATE parent",
        );
    }
    play(&copy, &printed(&mut rowtide, &[]));
    assert_eq!(state(&copy), state(db));
}

#[test]
fn mysqls_cascades_are_refused_and_none_runs_in_an_undo() {
    let db = &Database::mysql();
    let rowtide = &mut family(db);
    let replace = "SET foreign_key_checks = 0; DELETE FROM parent WHERE id = 1; INSERT INTO parent VALUES (1, 9)";
    assert_undone(db, rowtide, replace);
    assert_undone(db, rowtide, "UPDATE parent SET n = 1; INSERT INTO parent VALUES (5, 0); DELETE FROM child");
    for change in ["DELETE FROM parent WHERE id = 1", "UPDATE parent SET id = 4 WHERE id = 2"] {
        assert_refused(db, rowtide, change, "may have changed rows of inventory.child");
    }
    assert_refused(db, rowtide, "ALTER TABLE parent DROP n", "the range has DDL on inventory.parent");

    db.sql("DELETE FROM parent WHERE id = 3");
    let alone = [UNDO, ["--set", "table.include.list=inventory.child"]].concat();
    assert!(refused(rowtide, &alone).contains("Capture inventory.parent too"));
    let inexact = printed(rowtide, &[UNDO, ["--set", "sql.allow.inexact=true"]].concat()).join("\n");
    assert!(inexact.contains("INSERT INTO `inventory`.`parent` (`id`) VALUES (3)"), "{inexact}");
}

#[test]
fn the_cascades_that_mysql_9_logs_are_played_and_undone() {
    let db = &Database::on("mysql-9.6");
    let copy = Database::mysql();
    copy.sql(FAMILY);
    let rowtide = &mut family(db);
    play(&copy, &rowtide.lines());
    let change = "DELETE FROM parent WHERE id = 1; UPDATE parent SET id = 4 WHERE id = 2";
    let old = state(db);
    db.sql(change);
    let undo = printed(rowtide, &UNDO);
    play(&copy, &printed(rowtide, &[]));
    assert_eq!(state(&copy), state(db));
    play(db, &undo);
    assert_eq!(state(db), old);
}

#[test]
fn no_trigger_of_mysql_runs_a_second_time() {
    for server in ["mysql-8.4", "mariadb-10.11"] {
        let db = &Database::on(server);
        let rowtide = &mut family(db);
        db.sql("CREATE TRIGGER stamp BEFORE UPDATE ON parent FOR EACH ROW SET NEW.n = OLD.n + 1");
        assert_undone(db, rowtide, "INSERT INTO parent VALUES (5, 0); UPDATE child SET parent = 5");
        assert_refused(db, rowtide, "UPDATE parent SET n = 7", "would run the trigger stamp");

        db.sql("UPDATE parent SET n = 7");
        let rows = state(db);
        let complaint = try_play(db, &printed(rowtide, &[])).unwrap_err();
        assert!(complaint.contains("the triggers of inventory.parent would run a second time"), "{complaint}");
        assert_eq!(state(db), rows);

        db.sql("CREATE USER narrow IDENTIFIED BY 'secret'");
        db.sql("GRANT SELECT, RELOAD, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO narrow");
        rowtide.set("database.user", "narrow");
        assert_refused(db, rowtide, "UPDATE parent SET n = 7", "the TRIGGER privilege");
        db.sql("GRANT TRIGGER ON inventory.* TO narrow");
        assert_undone(db, rowtide, "UPDATE child SET parent = 1");
    }
}

#[test]
fn postgresqls_triggers_are_turned_off_and_those_that_cannot_be_are_refused() {
    let db = &Database::postgres();
    let rowtide = &mut family(db);
    db.sql(
        "CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n = OLD.n + 1; RETURN NEW; END';
         CREATE TRIGGER stamp BEFORE UPDATE ON parent FOR EACH ROW EXECUTE FUNCTION stamp()",
    );
    assert_undone(db, rowtide, "UPDATE parent SET id = 4 WHERE id = 2; DELETE FROM parent WHERE id = 1");

    // A role that may not turn them off changes nothing, though psql goes on after the error.
    db.sql("CREATE ROLE clerk; GRANT ALL ON parent, child TO clerk; UPDATE parent SET n = 0");
    let rows = state(db);
    let undo = printed(rowtide, &UNDO);
    let complaint = try_play(db, &[vec!["SET ROLE clerk;".into()], undo].concat()).unwrap_err();
    assert!(complaint.contains("session_replication_role"), "{complaint}");
    assert_eq!(state(db), rows);

    assert_refused(db, rowtide, "ALTER TABLE parent ENABLE ALWAYS TRIGGER stamp", "would run the trigger stamp");
    db.sql("DELETE FROM parent WHERE id = 3");
    let alone = [UNDO, ["--set", "table.include.list=public.parent"]].concat();
    assert!(refused(rowtide, &alone).contains("rows of public.child, which is not captured"));
}

#[test]
fn keys_that_pass_each_other_under_a_deferrable_constraint_are_undone() {
    let db = &Database::postgres();
    let copy = Database::postgres();
    let schema = "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, word text); ALTER TABLE t REPLICA IDENTITY FULL;
                  INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')";
    [db, &copy].iter().for_each(|db| db.sql(schema));
    let mut rowtide = Rowtide::new(db.config().set("sink.type", "sql"));
    printed(&mut rowtide, &[]);
    db.sql("UPDATE t SET id = id + 1");
    play(db, &printed(&mut rowtide, &UNDO));
    assert_equal(db, &copy, "SELECT * FROM t");
}
