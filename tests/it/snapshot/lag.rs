//! Incremental snapshots beside a stream that stays far behind.

use serde_json::json;

use super::scene::*;
use crate::support::*;

/// Snapshots `hot`, while each `update` of 100 rows is let out only 12,000 records after it was made.
fn snapshot_behind(db: &Database, rows: usize, update: impl Fn(usize) -> String) -> Rowtide {
    const STEPS_BEHIND: usize = 120;
    db.sql(&format!(
        "CREATE TABLE hot (id int PRIMARY KEY, hits int, pad text, body text);
         ALTER TABLE hot ALTER pad SET STORAGE PLAIN, ALTER body SET STORAGE EXTERNAL;
         INSERT INTO hot SELECT n, 0, repeat('p', 1200), repeat('b', 2100) FROM generate_series(1, {rows}) n"
    ));
    let rt = Rowtide::streaming(db, with_signal_file(db));
    rt.pause_output_after(1);
    (0..STEPS_BEHIND).for_each(|step| db.sql(&update(step)));
    write_signal(&rt, db, "hot");
    let mut steps = STEPS_BEHIND..5 * STEPS_BEHIND;
    while !rt.lines().iter().rev().take(200).any(|line| line.contains(r#""op":"r""#)) {
        db.sql(&update(steps.next().expect("the snapshot gets nowhere")));
        let count = rt.line_count() + 100;
        rt.pause_output_after(count);
        rt.wait_until("the next records", || rt.line_count() >= count);
    }
    rt.pause_output(false);
    rt
}

#[test]
fn hot_rows_with_untouched_toast_values_are_read_behind_any_backlog() {
    let db = &Database::postgres();
    let mut rt = snapshot_behind(db, 100, |_| "UPDATE hot SET hits = hits + 1".into());
    wait_until_done(&mut rt, db, "hot");
    let lines = rt.lines();
    let reads = lines.iter().filter(|line| line.contains(r#""op":"r""#)).map(|line| Record::from_line(line));
    let bodies: Vec<_> = reads.map(|record| record.after()["body"].clone()).collect();
    assert_eq!(bodies, vec!["b".repeat(2100); 100]);
}

#[test]
fn changes_of_rows_outside_the_chunk_do_not_fill_its_window() {
    let db = &Database::postgres();
    let update =
        |step: usize| format!("UPDATE hot SET hits = hits + 1 WHERE id > {0} AND id <= {0} + 100", step % 120 * 100);
    let mut rt = snapshot_behind(db, 12_000, update);
    wait_until_done(&mut rt, db, "hot");
    let is_whole_read = |line: &&String| line.contains(r#""op":"r""#) && line.contains(r#""body":"bbbb"#);
    assert_eq!(rt.lines().iter().filter(is_whole_read).count(), 12_000);
}

#[test]
fn a_surrogate_key_is_given_up_where_too_many_rows_may_have_moved_in_its_order() {
    let db = &Database::postgres();
    db.sql(
        "CREATE TABLE hot (id int PRIMARY KEY, rank int NOT NULL, hits int, body text);
         ALTER TABLE hot ALTER body SET STORAGE EXTERNAL;
         INSERT INTO hot SELECT n, -n, 0, repeat('b', 2100) FROM generate_series(1, 2100) n",
    );
    let (config, gate) = (with_signal_table(db), Gate::shut(db));
    let mut rt = Rowtide::streaming(db, config);
    snapshot_with(db, "hot", json!({"surrogate-key": "rank"}));
    gate.wait_for_a_chunk(&rt);
    db.sql("UPDATE hot SET hits = 1");
    gate.open();
    wait_until_done(&mut rt, db, "hot");
    assert_eq!(read_column(&rt, "id"), (1..=2100).collect::<Vec<_>>());
}
