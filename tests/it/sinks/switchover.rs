//! A target of the `database` sink that takes no writes for a while.

use super::{copy_of, copying};
use crate::operate::{command, expect};
use crate::support::*;

on_both!(a_read_only_target_is_waited_for);

fn a_read_only_target_is_waited_for(target: &Database) {
    let (close, open) = match target.engine() {
        Engine::Postgres => (
            &["ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()"][..],
            &["ALTER SYSTEM RESET default_transaction_read_only", "SELECT pg_reload_conf()"][..],
        ),
        Engine::Mysql => (&["SET GLOBAL super_read_only = ON"][..], &["SET GLOBAL read_only = OFF"][..]),
    };
    let run = |statements: &[&str]| statements.iter().for_each(|statement| target.sql(statement));
    let db = Database::postgres();
    db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");

    // First the state table cannot be made, and later a row cannot be written.
    run(close);
    let rowtide = Rowtide::start(copying(&db, target));
    rowtide.wait_for_log("Unless this is a switchover");
    run(open);
    rowtide.wait_until("the snapshot", || copy_of(target, "SELECT id FROM t") == ["1"]);
    let tries = || rowtide.stderr().matches("Unless this is a switchover").count();
    let earlier = tries();
    let mut last = 1;
    run(close);
    rowtide.wait_until("a write to be refused", || {
        last += 1;
        db.sql(&format!("INSERT INTO t VALUES ({last})"));
        tries() > earlier
    });
    run(open);
    rowtide.wait_until("all rows", || copy_of(target, "SELECT id FROM t") == copy_of(&db, "SELECT id FROM t"));
}

#[test]
fn a_standby_is_waited_for_until_it_is_promoted() {
    let db = Database::postgres();
    let standby = db.replica("");
    db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let rowtide = Rowtide::start(copying(&db, &standby).set("sink.table.format", "copy_${table}"));
    rowtide.wait_for_log("Unless this is a switchover");
    standby.server.promote();
    rowtide.wait_until("the row", || copy_of(&standby, "SELECT id FROM copy_t") == ["1"]);
}

#[test]
fn an_unlogged_copy_is_refused() {
    let db = Database::postgres();
    let target = Database::postgres();
    db.sql("CREATE TABLE t (id int PRIMARY KEY)");
    target.sql("CREATE UNLOGGED TABLE t (id int PRIMARY KEY)");
    let rowtide = Rowtide::new(copying(&db, &target));
    expect(command(&rowtide, "check", &[], ""), 1, &["ALTER TABLE t SET LOGGED"]);
    target.sql("ALTER TABLE t SET LOGGED");
    expect(command(&rowtide, "check", &[], ""), 0, &[]);
}
