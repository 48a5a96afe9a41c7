//! What the snapshot tests share: tables, signals, writers, and a gate that holds a window open.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::*;

pub const STOCK: [&str; 2] = ["id", "qty"];

pub fn pick<T>(db: &Database, postgres: T, mysql: T) -> T {
    if db.engine() == Engine::Postgres { postgres } else { mysql }
}

/// A FROM item with the numbers 1 to `count`, at most a million, as `n`.
pub fn numbers(db: &Database, count: usize) -> String {
    let upto = "WITH RECURSIVE s(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 999)";
    let product =
        format!("SELECT a.n * 1000 + b.n + 1 n FROM s a, s b WHERE a.n <= {count} / 1000 HAVING n <= {count}");
    pick(db, format!("generate_series(1, {count}) n"), format!("({upto} {product}) numbers"))
}

/// The table `stock` with the ids 10, 20 and so on.
pub fn stock(db: &Database, rows: usize) {
    db.sql("CREATE TABLE stock (id int PRIMARY KEY, qty int NOT NULL)");
    db.sql(&format!("INSERT INTO stock SELECT n * 10, 0 FROM {}", numbers(db, rows)));
}

pub fn plain(db: &Database) -> Config {
    db.config().without_schemas().set("extended.headers.enabled", false)
}

/// Makes the signal table, and gives a config that reads no rows until it is told to.
pub fn with_signal_table(db: &Database) -> Config {
    db.sql("CREATE TABLE signals (id varchar(42) PRIMARY KEY, type varchar(32) NOT NULL, data text)");
    plain(db).set("snapshot.mode", "no_data").set("signal.data.collection", db.qualified("signals"))
}

/// A config whose signals come from the file `signals`, so that nothing is written to the database.
pub fn with_signal_file(db: &Database) -> Config {
    let channel = [("signal.enabled.channels", "file"), ("signal.file", "signals"), ("signal.poll.interval.ms", "20")];
    plain(db).set_all(&channel).set("snapshot.mode", "no_data").set("read.only", true)
}

pub fn write_signal(rt: &Rowtide, db: &Database, table: &str) {
    let signal = json!({"type": "execute-snapshot", "data": {"data-collections": [db.qualified(table)]}});
    std::fs::write(rt.folder().join("signals"), signal.to_string()).unwrap();
}

pub fn signal(db: &Database, kind: &str, data: &str) {
    static SERIAL: AtomicUsize = AtomicUsize::new(0);
    let (id, data) = (SERIAL.fetch_add(1, Ordering::Relaxed), data.replace('\'', "''"));
    db.sql(&format!("INSERT INTO signals VALUES ('s{id}', '{kind}', '{data}')"));
}

pub fn snapshot(db: &Database, table: &str) {
    snapshot_with(db, table, json!({}));
}

pub fn snapshot_with(db: &Database, table: &str, mut data: Value) {
    data["data-collections"] = json!([db.qualified(table)]);
    signal(db, "execute-snapshot", &data.to_string());
}

pub fn reads(rt: &Rowtide) -> Vec<Record> {
    rt.records().into_iter().filter(|record| record.op() == "r").collect()
}

/// One column of the rows that snapshots have published.
pub fn read_column(rt: &Rowtide, column: &str) -> Vec<Value> {
    reads(rt).iter().map(|record| record.after()[column].clone()).collect()
}

/// Waits for the log's word that the table is done, then for all that was published by then.
pub fn wait_until_done(rt: &mut Rowtide, db: &Database, table: &str) {
    rt.wait_for_log(&format!("snapshot of {} is done", db.qualified(table)));
    rt.stop();
}

/// Runs `story` while another connection updates, moves, deletes and inserts the rows of `stock`.
pub fn under_writes(db: &Database, rows: usize, story: impl FnOnce()) {
    struct Ends<'a>(&'a AtomicBool);
    impl Drop for Ends<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let ended = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let (mut session, mut rng) = (db.session(), fastrand::Rng::with_seed(7));
            for step in (0..20_000).take_while(|_| !ended.load(Ordering::Relaxed)) {
                let [id, other] = [rng.usize(1..=rows) * 10, rng.usize(1..=rows * 10)];
                // A move or an insert may meet a key that is taken, which is as good as no write.
                let _ = session.try_sql(&match step % 8 {
                    0 => format!("DELETE FROM stock WHERE id = {id}"),
                    1 => format!("UPDATE stock SET id = {other} WHERE id = {id}"),
                    2 => format!("INSERT INTO stock VALUES ({other}, {step})"),
                    _ => format!("UPDATE stock SET qty = qty + 1 WHERE id BETWEEN {id} AND {id} + 30"),
                });
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
        });
        let _ends = Ends(&ended);
        story();
    });
}

/// While it is shut, a high watermark waits. So the chunk has been read, and its window is still open.
pub struct Gate<'a> {
    db: &'a Database,
    holder: Session,
}

impl<'a> Gate<'a> {
    pub fn shut(db: &'a Database) -> Self {
        db.sql(pick(
            db,
            "CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS
                 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END';
             CREATE TRIGGER gate BEFORE INSERT ON signals FOR EACH ROW
                 WHEN (NEW.type = 'snapshot-window-close') EXECUTE FUNCTION gate()",
            "CREATE TRIGGER gate BEFORE INSERT ON signals FOR EACH ROW
                 SET @passed = IF(NEW.type = 'snapshot-window-close', GET_LOCK('gate', 300) + RELEASE_LOCK('gate'), 0)",
        ));
        Self::shut_again(db)
    }

    pub fn shut_again(db: &'a Database) -> Self {
        let mut holder = db.session();
        holder.sql(pick(db, "SELECT pg_advisory_lock(1)", "SELECT GET_LOCK('gate', 300)"));
        Self { db, holder }
    }

    pub fn wait_for_a_chunk(&self, rt: &Rowtide) {
        let waiting = pick(
            self.db,
            "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted",
            "SELECT 1 FROM information_schema.processlist WHERE state = 'User lock'",
        );
        rt.wait_until("a chunk at the gate", || !self.db.rows(waiting).is_empty());
    }

    pub fn open(mut self) {
        self.holder.sql(pick(self.db, "SELECT pg_advisory_unlock(1)", "SELECT RELEASE_LOCK('gate')"));
    }
}
