//! The PostgreSQL source, on real servers.

mod access;
mod catalog;
mod encodings;
mod failover;
mod ownership;
mod plugins;
mod position;
mod publication;
mod random_values;
mod restore;
mod settings;
mod slot;
mod tls;
mod upgrade;
mod values;
mod versions;
mod views;

use crate::support::*;

const PLUGINS: [&str; 3] = ["pgoutput", "decoderbufs", "wal2json"];
const ITEMS: &str = "CREATE TABLE items (id int PRIMARY KEY, note text)";

/// A server that has all three plugins.
fn with_plugins() -> Database {
    Database::on("postgres-15")
}

fn config(db: &Database) -> Config {
    db.config().without_schemas().set("status.update.interval.ms", 200)
}

/// A connector that has taken its snapshot, and is stopped.
#[track_caller]
fn begun(config: Config) -> Rowtide {
    let mut rowtide = Rowtide::new(config);
    rowtide.catch_up();
    rowtide
}

fn ids(records: &[Record]) -> Vec<i64> {
    records.iter().filter_map(|record| record.after()["id"].as_i64()).collect()
}

#[track_caller]
fn refusal(rowtide: &mut Rowtide) -> String {
    rowtide.start_again();
    rowtide.wait_for_failure()
}

#[track_caller]
fn assert_says(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "`{part}` is not in: {message}");
    }
}

#[track_caller]
fn wait_for_true(db: &Database, query: &str) {
    wait_until(query, || db.rows(query) == ["t"]);
}

#[track_caller]
fn wait_for_released_slots(db: &Database) {
    wait_for_true(db, "SELECT NOT EXISTS (SELECT FROM pg_replication_slots WHERE active AND slot_type = 'logical')");
}
