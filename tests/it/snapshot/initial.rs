//! Initial snapshots: in parallel, under writes, and after failures.

use std::collections::{BTreeMap, BTreeSet};

use super::scene::*;
use crate::support::*;

on_both! {
    parallel_readers_hand_over_to_the_stream_with_no_gap,
    a_crashed_snapshot_resumes_and_rows_deleted_meanwhile_go,
    a_stopped_snapshot_repeats_nothing,
    a_lone_reader_stops_at_the_end_of_a_later_range,
    a_failed_range_is_read_later_while_the_others_go_on,
    a_table_without_a_key_is_read_again_whole,
}

/// Starts a snapshot and stops reading its output after `rows` rows, which holds it in the middle.
fn held_after(config: Config, rows: usize) -> Rowtide {
    let rt = Rowtide::start(config);
    rt.pause_output_after(rows);
    rt.wait_until("the first rows", || rt.line_count() >= rows);
    rt
}

/// Of a record of `stock`. An unoptimised JSON parser would take minutes over these tests' rows.
struct Glance {
    id: u32,
    /// `None` for a delete.
    qty: Option<i32>,
    marker: String,
}

fn glances(rt: &Rowtide) -> Vec<Glance> {
    let glance = |line: &String| {
        let field = |name| line.split_once(name)?.1.split([',', '}', '"']).next();
        let qty = field(r#""after":{"id":"#)
            .and(line.rsplit_once(r#""qty":"#))
            .and_then(|(_, rest)| rest.split([',', '}']).next());
        Glance {
            id: field(r#""key":{"id":"#).unwrap().parse().unwrap(),
            qty: qty.map(|qty| qty.parse().unwrap()),
            marker: field(r#""snapshot":""#).unwrap_or("false").into(),
        }
    };
    rt.lines().iter().map(glance).collect()
}

/// Expects the records to fold into `stock`. Gives the ids that were read, and their markers without repetitions.
fn folded_reads(rt: &Rowtide, db: &Database) -> (Vec<u32>, Vec<String>) {
    let mut glances = glances(rt);
    let rows: BTreeMap<_, _> = glances.iter().map(|glance| (glance.id, glance.qty)).collect();
    let rows: Vec<_> = rows.iter().filter_map(|(id, qty)| Some(format!("{id}|{}", (*qty)?))).collect();
    let table = db.rows("SELECT id, qty FROM stock ORDER BY id");
    assert_eq!(rows.iter().zip(&table).find(|(folded, row)| folded != row), None);
    assert_eq!(rows.len(), table.len());
    glances.retain(|glance| glance.marker != "false");
    let (ids, mut markers): (_, Vec<_>) = glances.into_iter().map(|glance| (glance.id, glance.marker)).unzip();
    markers.dedup();
    (ids, markers)
}

fn run_until_caught_up(rt: &mut Rowtide) {
    rt.spawn(&["run", &rt.config_file(), "--until", "caught-up"]);
    assert!(rt.wait_for_exit().success(), "{}", rt.stderr());
}

fn parallel_readers_hand_over_to_the_stream_with_no_gap(db: &Database) {
    stock(db, 80_000);
    let mut rt = Rowtide::new(plain(db).set("snapshot.max.threads", 3));
    under_writes(db, 80_000, || {
        rt.pause_output_after(100);
        rt.start_again();
        rt.wait_until("the first rows", || rt.line_count() >= 100);
        // Writers are not held up, however long the readers are.
        db.sql("UPDATE stock SET qty = -1 WHERE id IN (10, 400000, 800000)");
        rt.pause_output(false);
        rt.wait_for_log("streaming from");
    });
    rt.stop();
    run_until_caught_up(&mut rt);
    let (ids, markers) = folded_reads(&rt, db);
    assert_eq!(markers, ["first", "true", "last"]);
    assert!(!ids.is_sorted(), "one reader did it all");
    assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), ids.len());
}

fn a_crashed_snapshot_resumes_and_rows_deleted_meanwhile_go(db: &Database) {
    stock(db, 140_000);
    let mut rt = held_after(plain(db), 110_000);
    rt.kill();
    db.sql("DELETE FROM stock WHERE id IN (10, 1050000, 1400000); UPDATE stock SET qty = 1 WHERE id IN (20, 1300000)");
    run_until_caught_up(&mut rt);
    let read = folded_reads(&rt, db).0.len();
    assert!(read <= 140_000 + 100_000, "{read} rows were read");
}

fn a_stopped_snapshot_repeats_nothing(db: &Database) {
    stock(db, 50_000);
    let mut rt = held_after(plain(db), 100);
    rt.stop();
    assert!(rt.line_count() < 50_000);
    run_until_caught_up(&mut rt);
    assert_eq!(folded_reads(&rt, db).0.len(), 50_000);
}

fn a_lone_reader_stops_at_the_end_of_a_later_range(db: &Database) {
    stock(db, 110_000);
    // Narrower rows would let the rest of the range fit in the queues, and the reader get past it before the stop.
    db.sql(&format!("ALTER TABLE stock ADD note varchar(80) NOT NULL DEFAULT '{}'", "n".repeat(80)));
    let mut rt = held_after(plain(db), 36_000);
    rt.stop();
    assert_eq!(rt.line_count(), 70_000);
    run_until_caught_up(&mut rt);
    let (ids, markers) = folded_reads(&rt, db);
    assert_eq!(markers, ["first", "true", "incremental"]);
    assert!(ids.len() == 110_000 && ids.is_sorted());
}

fn a_failed_range_is_read_later_while_the_others_go_on(db: &Database) {
    stock(db, 110_000);
    let mut rt = held_after(plain(db).set("snapshot.max.threads", 2), 100);
    let find_readers = pick(
        db,
        "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND query LIKE '%stock%'
         AND xact_start IS NOT NULL AND pid <> pg_backend_pid()",
        "SELECT trx_mysql_thread_id FROM information_schema.innodb_trx WHERE trx_mysql_thread_id > 0",
    );
    let mut readers = Vec::new();
    rt.wait_until("both readers to begin", || {
        readers = db.rows(find_readers);
        readers.len() == 2
    });
    db.sql(&pick(db, format!("SELECT pg_terminate_backend({})", readers[0]), format!("KILL {}", readers[0])));
    rt.pause_output(false);
    wait_until_done(&mut rt, db, "stock");
    assert!(rt.stderr().contains("will be read later"));
    assert_eq!(folded_reads(&rt, db).1, ["first", "true", "incremental"]);
}

fn a_table_without_a_key_is_read_again_whole(db: &Database) {
    db.sql(&format!("CREATE TABLE clicks (n int); INSERT INTO clicks SELECT n FROM {}", numbers(db, 60_000)));
    stock(db, 5);
    db.sql(pick(db, "ALTER TABLE clicks REPLICA IDENTITY FULL; ALTER TABLE stock REPLICA IDENTITY FULL", "DO 1"));
    let mut rt = held_after(plain(db), 100);
    rt.kill();
    db.sql("INSERT INTO clicks VALUES (0)");
    db.sql(pick(db, "ALTER TABLE stock DROP CONSTRAINT stock_pkey", "ALTER TABLE stock DROP PRIMARY KEY"));
    let before = rt.line_count();
    run_until_caught_up(&mut rt);
    assert!(rt.stderr().contains("clicks cannot be read by key") && rt.stderr().contains("may see rows twice"));
    assert!(rt.stderr().contains("stock has lost its key"));
    assert_eq!((Record::from_line(&rt.lines()[before]).op(), rt.line_count() - before), ("c", 60_007));
}

#[test]
fn a_table_rewritten_before_its_turn_is_not_taken_for_empty() {
    a_table_altered_before_its_turn_is_read("ALTER qty TYPE bigint");
}

#[test]
fn a_column_dropped_before_its_tables_turn_does_not_end_the_run() {
    a_table_altered_before_its_turn_is_read("DROP qty");
}

fn a_table_altered_before_its_turn_is_read(alteration: &str) {
    let db = &Database::postgres();
    db.sql("CREATE TABLE early AS SELECT n FROM generate_series(1, 60000) n; ALTER TABLE early REPLICA IDENTITY FULL");
    stock(db, 5);
    let mut rt = held_after(plain(db), 100);
    db.sql(&format!("ALTER TABLE stock {alteration}"));
    rt.pause_output(false);
    wait_until_done(&mut rt, db, "stock");
    assert_eq!(rt.line_count(), 60_005);
}

#[test]
fn mysql_needs_no_privilege_to_lock() {
    let db = &Database::mysql();
    stock(db, 3000);
    db.sql(
        "CREATE TABLE clicks (n int); INSERT INTO clicks VALUES (1), (1);
         DROP USER IF EXISTS modest; CREATE USER modest IDENTIFIED BY 'secret';
         GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO modest",
    );
    let mut rt = Rowtide::new(plain(db).set("database.user", "modest").set("incremental.snapshot.chunk.size", 100));
    under_writes(db, 3000, || {
        rt.start_again();
        rt.wait_for_log("inventory.stock is done");
    });
    rt.wait_until_folded(db, "stock", &STOCK);
    rt.wait_until_folded(db, "clicks", &["n"]);
    assert!(!rt.stderr().contains("is read at no fixed point"));
    rt.stop();

    let mut rt = Rowtide::new(plain(db).set("snapshot.locking.mode", "none"));
    rt.catch_up();
    assert!(rt.stderr().contains("inventory.clicks is read at no fixed point"));
}

#[test]
fn another_accounts_long_query_does_not_make_mysql_writers_wait() {
    let db = &Database::mysql();
    stock(db, 3);
    db.sql(
        "DROP USER IF EXISTS usual; CREATE USER usual IDENTIFIED BY 'secret';
         GRANT SELECT, RELOAD, SHOW DATABASES, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO usual",
    );
    let mut rt = Rowtide::new(plain(db).set("database.user", "usual").set("snapshot.lock.timeout.ms", 100));
    let find_report = "SELECT id FROM information_schema.processlist WHERE state = 'User sleep' AND time > 1";
    std::thread::scope(|threads| {
        threads.spawn(|| db.session().try_sql("SELECT SLEEP(60) FROM stock LIMIT 1"));
        wait_until("the query to be a long one", || !db.rows(find_report).is_empty());
        rt.start_again();
        rt.wait_for_log("streaming from");
        db.sql("UPDATE stock SET qty = 1");
        let report = db.rows(find_report).pop().expect("the update waited for the query's end");
        db.sql(&format!("KILL QUERY {report}"));
    });
    rt.wait_until_folded(db, "stock", &STOCK);
    rt.stop();
}

#[test]
fn a_slot_made_beforehand_is_streamed_up_to_the_snapshot_and_kept() {
    let db = &Database::postgres();
    stock(db, 2);
    db.sql("CREATE PUBLICATION dbz_publication FOR ALL TABLES");
    db.sql("SELECT pg_create_logical_replication_slot('debezium', 'pgoutput')");
    db.sql("DELETE FROM stock WHERE id = 10");
    let mut rt = Rowtide::start(plain(db));
    assert!(rt.wait_for_failure().contains("the slot `debezium` exists already"));

    rt.set("sink.type", "stdout");
    let operations: Vec<_> = rt.catch_up().iter().map(|record| record.op().to_owned()).collect();
    assert_eq!(operations, ["d", "", "r"]);
    wait_until("only that slot to be left", || db.rows("SELECT slot_name FROM pg_replication_slots") == ["debezium"]);
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    let db = &Database::postgres();
    stock(db, 60_000);
    db.sql("ANALYZE stock");
    let rt = Rowtide::new(plain(db).set("snapshot.mode", "initial_only"));
    // The records wait in a pipe for a second, so the snapshot lasts long enough to be given a bar.
    let on_a_terminal = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let shell = r#"stty cols 160 rows 24; "$0" run "$1" | (head -c 1; sleep 1; cat) >/dev/null"#;
    let mut command = std::process::Command::new("python3");
    command.args(["-c", on_a_terminal, "sh", "-c", shell, env!("CARGO_BIN_EXE_rowtide"), &rt.config_file()]);
    let screen = String::from_utf8(command.env("TERM", "xterm").output().unwrap().stdout).unwrap();
    let bar =
        regex::Regex::new(r"snapshot █+░+ [\d,]+ rows, [\d,]+ a second, about \d+ seconds? left, now public.stock");
    assert!(bar.unwrap().is_match(&screen), "{screen}");
}

#[test]
fn several_encoders_keep_the_order_of_a_range() {
    let db = &Database::postgres();
    stock(db, 30_000);
    let mut rt = Rowtide::new(plain(db).set("snapshot.max.threads", 4));
    run_until_caught_up(&mut rt);
    let (ids, markers) = folded_reads(&rt, db);
    assert_eq!(markers, ["first", "true", "last"]);
    assert!(ids.len() == 30_000 && ids.is_sorted());
}
