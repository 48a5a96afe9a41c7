//! The sinks and the state, on a real broker and real files.

mod crashes;
mod exactly_once;
mod outage;
mod security;
mod state;
mod topics;

use std::process::Command;

use crate::support::*;

/// A connector into Kafka that has published the one row of `t (id, body)`.
fn one_row_published(kafka: &Kafka, db: &Database, config: Config) -> Rowtide {
    db.sql("CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t VALUES (0, 'first')");
    let rowtide = Rowtide::streaming(db, config.without_schemas());
    kafka.wait_for_records(&rowtide, &kafka.topic(db, "t"), 1);
    rowtide
}

pub fn ids(records: &[Record]) -> Vec<i64> {
    records.iter().map(|record| record.key["id"].as_i64().unwrap()).collect()
}

/// Waits until the topic has grown by so many records, committed or not.
#[track_caller]
fn wait_for_more(kafka: &Kafka, rowtide: &Rowtide, topic: &str, more: usize) {
    let wanted = kafka.read_uncommitted(topic).len() + more;
    rowtide.wait_until(&format!("{wanted} records on {topic}"), || kafka.read_uncommitted(topic).len() >= wanted);
}
