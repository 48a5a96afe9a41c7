//! A key whose order changes during its snapshot, which PostgreSQL does not log.

use std::collections::BTreeSet;

use super::scene::*;
use crate::support::*;

/// In this collation each capital comes before all small letters, and in the other among them.
fn words(db: &Database, rows: usize) {
    db.sql(&format!(
        r#"CREATE TABLE words (word text COLLATE "C" PRIMARY KEY);
           INSERT INTO words SELECT CASE WHEN n > {rows} - 10 THEN 'a' ELSE 'B' END || n FROM generate_series(1, {rows}) n"#
    ));
}

const REORDER: &str = r#"ALTER TABLE words ALTER word TYPE text COLLATE "und-x-icu""#;

fn distinct_words(rt: &Rowtide) -> usize {
    let word = |line: &String| Some(line.split_once(r#""after":{"word":"#)?.1.split_once('}')?.0.to_owned());
    rt.lines().iter().filter_map(word).collect::<BTreeSet<_>>().len()
}

#[test]
fn an_incremental_snapshot_skips_no_row() {
    let db = &Database::postgres();
    words(db, 20);
    let (config, gate) = (with_signal_table(db).set("incremental.snapshot.chunk.size", 5), Gate::shut(db));
    let mut rt = Rowtide::streaming(db, config);
    snapshot(db, "words");
    gate.wait_for_a_chunk(&rt);
    db.sql(REORDER);
    gate.open();
    wait_until_done(&mut rt, db, "words");
    assert_eq!(distinct_words(&rt), 20);
}

#[test]
fn an_initial_snapshot_skips_no_row() {
    let db = &Database::postgres();
    words(db, 36_000);
    let mut rt = Rowtide::new(plain(db));
    rt.pause_output_after(100);
    rt.start_again();
    rt.wait_until("the first rows", || rt.line_count() >= 100);
    db.sql(REORDER);
    rt.pause_output(false);
    wait_until_done(&mut rt, db, "words");
    assert_eq!(distinct_words(&rt), 36_000);
}
