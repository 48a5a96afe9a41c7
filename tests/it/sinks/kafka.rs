//! Kafka in the shared suite.

use super::suite::{Destination, suite};
use crate::support::*;

suite!(Kafka);

impl Destination for Kafka {
    const REJECTION: &str = "a record of 2000";

    fn new() -> Self {
        Kafka::shared()
    }

    fn that_may_go_away() -> Self {
        Kafka::private("")
    }

    fn config(&self, db: &Database) -> Config {
        Kafka::config(self, db).set("topic.creation.default.partitions", 3).without_schemas()
    }

    fn rows(&self, db: &Database, _: &Rowtide) -> Vec<String> {
        let topic = self.topic(db, "t");
        fold(&self.read(&topic), &topic, &["id", "n"])
    }

    fn go_away(&mut self, _: &Rowtide) {
        self.server.stop();
    }

    fn is_missed(&self, rowtide: &Rowtide) -> bool {
        rowtide.stderr().contains("waiting for Kafka")
    }

    fn come_back(&mut self, _: &Rowtide) {
        self.server.start_again();
    }

    fn reject_next(&mut self, _: &Database, _: &mut Rowtide) -> String {
        "INSERT INTO t VALUES (1, 1, repeat('x', 2000000))".into()
    }

    fn accept_again(&mut self, _: &Database, rowtide: &mut Rowtide) {
        rowtide.set("column.truncate.to.10.chars", "public.t.body");
    }
}
