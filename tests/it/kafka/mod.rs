//! The sinks and the state, on a real broker and real files.

mod crashes;
mod exactly_once;
mod outage;
mod security;
mod state;
mod topics;

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use crate::support::*;

/// The output of a command that must succeed.
#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A connector into Kafka that has published the one row of `t (id, body)`.
fn one_row_published(kafka: &Kafka, db: &Database, config: Config) -> Rowtide {
    db.sql("CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t VALUES (0, 'first')");
    let rowtide = Rowtide::streaming(db, config.without_schemas());
    kafka.wait_for_records(&rowtide, &kafka.topic(db, "t"), 1);
    rowtide
}

fn ids(records: &[Record]) -> Vec<i64> {
    records.iter().map(|record| record.key["id"].as_i64().unwrap()).collect()
}

/// Runs `script(1)`, `script(2)` and so on while `story` plays, and returns how many ran.
fn while_writing(db: &Database, script: impl Fn(usize) -> String + Sync, story: impl FnOnce()) -> usize {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (stopped, count, mut session) = (AtomicBool::new(false), AtomicUsize::new(0), db.session());
    std::thread::scope(|scope| {
        let _stop = Stop(&stopped);
        scope.spawn(|| {
            while !stopped.load(Ordering::Relaxed) {
                session.sql(&script(count.fetch_add(1, Ordering::Relaxed) + 1));
                // Paces the load.
                std::thread::sleep(Duration::from_millis(4));
            }
        });
        story();
    });
    count.into_inner()
}

/// Waits until the topic has grown by so many records, committed or not.
#[track_caller]
fn wait_for_more(kafka: &Kafka, rowtide: &Rowtide, topic: &str, more: usize) {
    let wanted = kafka.read_uncommitted(topic).len() + more;
    rowtide.wait_until(&format!("{wanted} records on {topic}"), || kafka.read_uncommitted(topic).len() >= wanted);
}
