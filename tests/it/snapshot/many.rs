//! What one more table costs, counted in requests to the server.

use super::scene::*;
use crate::support::*;

on_both! {
    a_small_table_takes_few_requests_in_a_snapshot_and_in_a_backlog,
}

/// The requests of a snapshot of the tables `t0` to `t{count - 1}`, and of a stream with a change of each.
fn requests(db: &Database, proxy: &Proxy, count: usize) -> [usize; 2] {
    let config = plain(db).set("database.port", proxy.port());
    let mut rt = Rowtide::new(config.set_all(pick(db, &[("slot.name", &*format!("s{count}"))], &[])));
    let mut catch_up = |op| {
        let before = proxy.requests();
        assert_eq!(rt.catch_up().iter().filter(|record| record.op() == op).count(), count);
        proxy.requests() - before
    };
    let snapshot = catch_up("r");
    db.sql(&String::from_iter((0..count).map(|n| format!("UPDATE t{n} SET note = 'of {count}';"))));
    [snapshot, catch_up("u")]
}

fn a_small_table_takes_few_requests_in_a_snapshot_and_in_a_backlog(db: &Database) {
    const MORE: usize = 40;
    let create = |n| format!("CREATE TABLE t{n} (id int PRIMARY KEY, note text); INSERT INTO t{n} VALUES (1, '');");
    let proxy = Proxy::to(db.server.port());
    db.sql(&create(0));
    let one = requests(db, &proxy, 1);
    db.sql(&String::from_iter((1..=MORE).map(create)));
    let many = requests(db, &proxy, 1 + MORE);
    // Rounded down, which leaves room for the requests that a timer makes.
    let [snapshot, stream] = [0, 1].map(|run| many[run].saturating_sub(one[run]) / MORE);
    assert!(snapshot <= pick(db, 6, 9) && stream <= pick(db, 1, 0), "{one:?} for one table, then {many:?}");
}
