//! One connector's way through a round: an initial snapshot, an incremental one and the stream, with faults in each.
//!
//! After a fault it must publish a later write with no help, but for a new start where it was ended.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::{Value, json};

use super::audit::audit;
use super::fault::{Broker, Fault};
use super::writers::{TABLES, Writers, create_tables};
use super::{Guarantee, Phase};
use crate::support::*;

/// Silence is noticed within seconds, and retries come quickly.
const IMPATIENT: [(&str, &str); 7] = [
    ("database.query.timeout.ms", "5000"),
    ("retriable.restart.connector.wait.ms", "400"),
    ("producer.request.timeout.ms", "4000"),
    ("producer.reconnect.backoff.max.ms", "400"),
    ("admin.request.timeout.ms", "4000"),
    ("consumer.request.timeout.ms", "4000"),
    ("producer.transaction.timeout.ms", "12000"),
];

pub struct Trial<'a> {
    broker: &'a Broker,
    db: &'a Database,
    guarantee: Guarantee,
    seed: u64,
    random: fastrand::Rng,
    rowtide: Rowtide,
    proxy: Proxy,
    /// Follows the ledger's topic.
    tail: BaseConsumer,
    /// Of the runs that have ended.
    log: String,
    /// The version at which the stream was first seen to run.
    streamed_after: Option<i64>,
    /// The phase that each fault met.
    pub struck: Vec<Phase>,
    /// Set while it plays or is audited, so that only the trial that failed shows its log.
    is_at_work: AtomicBool,
}

impl<'a> Trial<'a> {
    pub fn prepare(
        broker: &'a Broker,
        db: &'a Database,
        guarantee: Guarantee,
        seed: u64,
        mut random: fastrand::Rng,
    ) -> Self {
        create_tables(db);
        let (name, proxy) = (format!("{:?}-{guarantee:?}-{seed}", db.engine()), Proxy::to(db.server.port()));
        let config = (db.config().without_schemas().set_all(&IMPATIENT))
            .set_all(&[("name", &name), ("topic.prefix", &name), ("topic.creation.default.partitions", "2")])
            .set_all(&[("column.truncate.to.1.chars", ".*\\.padding"), ("extended.headers.enabled", "false")])
            .set("bootstrap.servers", format!("127.0.0.1:{}", broker.proxy.port()))
            .set("database.port", proxy.port())
            .set("snapshot.include.collection.list", format!("{},{}", db.qualified(TABLES[0]), db.qualified("ledger")))
            .set("signal.data.collection", db.qualified("signals"))
            .set("incremental.snapshot.chunk.size", 25)
            .set("snapshot.max.threads", random.u8(1..3))
            .set("read.only", random.bool());
        let config = match db.engine() {
            Engine::Postgres => config.set("slot.name", format!("round_{seed}")),
            Engine::Mysql => config.set("connect.keep.alive.interval.ms", 3000),
        };
        let config = match guarantee {
            Guarantee::ExactlyOnce => config.set("exactly.once.source.support", "enabled"),
            Guarantee::AtLeastOnce if random.bool() => config.set("state.dir", "state"),
            Guarantee::AtLeastOnce => config,
        };
        let tail = tail(&broker.kafka, &format!("{name}.{}", db.qualified("ledger")));
        let (rowtide, log, struck) = (Rowtide::new(config), String::new(), Vec::new());
        let is_at_work = AtomicBool::new(true);
        Self {
            broker,
            db,
            guarantee,
            seed,
            random,
            rowtide,
            proxy,
            tail,
            log,
            streamed_after: None,
            struck,
            is_at_work,
        }
    }

    pub fn play(mut self, hand: &[Fault]) -> Self {
        let (db, writers) = (self.db, Writers::default());
        writers.write_during(db, self.random.u64(..), || {
            let phases = [Phase::InitialSnapshot, Phase::IncrementalSnapshot, Phase::Stream];
            for (phase, faults) in phases.into_iter().zip(hand.chunks(hand.len() / phases.len())) {
                self.enter(phase);
                for &fault in faults {
                    self.pause(1000);
                    let met = if self.has_finished(phase) { Phase::Stream } else { phase };
                    self.report(json!({"fault": format!("{fault:?}"), "phase": format!("{met:?}")}));
                    self.struck.push(met);
                    self.strike(fault);
                    self.await_recovery(fault, writers.version());
                    self.streamed_after.get_or_insert(writers.version());
                }
                self.proxy.throttle(false);
                let what = format!("the end of {phase:?} in {}", self.name());
                self.rowtide.wait_until(&what, || self.has_finished(phase));
            }
        });
        self.end(Rowtide::stop);
        self.rowtide.catch_up();
        self.proxy.cut();
        if db.engine() == Engine::Postgres {
            let drop = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots";
            wait_until("the slot to be free", || db.try_sql(drop).is_ok());
        }
        self.is_at_work.store(false, Ordering::Relaxed);
        self
    }

    pub fn audit(&self) {
        self.is_at_work.store(true, Ordering::Relaxed);
        let read = |table: &str| self.broker.kafka.read(&format!("{}.{}", self.name(), self.db.qualified(table)));
        // The last transaction becomes visible a moment after its commit is acknowledged.
        let deadline = Instant::now() + PATIENCE / 6;
        loop {
            match audit(self.db, read, self.guarantee, self.streamed_after.unwrap()) {
                Ok(tally) => break self.report(json!({ "audit": tally })),
                Err(fault) => assert!(Instant::now() < deadline, "{}: {fault}", self.name()),
            }
        }
        self.is_at_work.store(false, Ordering::Relaxed);
    }

    fn name(&self) -> &str {
        self.rowtide.config.get("name").unwrap()
    }

    /// A line for `scripts/chaos`.
    fn report(&self, mut line: Value) {
        line["seed"] = self.seed.into();
        line["database"] = format!("{:?}", self.db.engine()).into();
        line["guarantee"] = format!("{:?}", self.guarantee).into();
        println!("chaos {line}");
    }

    /// A snapshot is read through a slow connection, so that it lasts until its faults come.
    fn enter(&mut self, phase: Phase) {
        match phase {
            Phase::InitialSnapshot => {
                self.proxy.throttle(true);
                self.rowtide.start_again();
                self.rowtide.wait_for_log("taking a snapshot");
            }
            Phase::IncrementalSnapshot => {
                self.proxy.throttle(true);
                let data = json!({"data-collections": [self.db.qualified(TABLES[1])]});
                self.db.sql(&format!("INSERT INTO signals VALUES ('annex', 'execute-snapshot', '{data}')"));
                self.rowtide.wait_for_log("starts a snapshot");
            }
            Phase::Stream => {}
        }
    }

    fn has_finished(&self, phase: Phase) -> bool {
        let log = self.log.clone() + &self.rowtide.stderr();
        let is_done = |table| log.contains(&format!("snapshot of {} is done", self.db.qualified(table)));
        match phase {
            Phase::InitialSnapshot => is_done(TABLES[0]) && is_done("ledger"),
            Phase::IncrementalSnapshot => is_done(TABLES[1]),
            Phase::Stream => true,
        }
    }

    /// Chooses the moment of what comes next.
    fn pause(&mut self, most_millis: u64) {
        std::thread::sleep(Duration::from_millis(self.random.u64(..most_millis)));
    }

    fn strike(&mut self, fault: Fault) {
        let restart = |server: &Server, end: fn(&Server)| {
            end(server);
            server.start_again();
        };
        match fault {
            Fault::Kill => self.restart(Rowtide::kill),
            Fault::KillTwice => {
                self.restart(Rowtide::kill);
                self.pause(800);
                self.restart(Rowtide::kill);
            }
            Fault::Terminate => self.restart(Rowtide::stop),
            Fault::DatabaseCut => self.proxy.cut(),
            Fault::DatabaseFreeze => self.proxy.freeze(),
            Fault::DatabaseRestart => restart(&self.db.server, Server::stop),
            Fault::DatabaseCrash => restart(&self.db.server, Server::kill),
            Fault::BrokerCut => self.broker.proxy.cut(),
            Fault::BrokerFreeze => self.broker.proxy.freeze(),
            Fault::BrokerRestart => restart(&self.broker.kafka.server, Server::stop),
            Fault::BrokerCrash => restart(&self.broker.kafka.server, Server::kill),
        }
    }

    fn end(&mut self, how: fn(&mut Rowtide)) {
        how(&mut self.rowtide);
        self.log += &self.rowtide.stderr();
    }

    fn restart(&mut self, how: fn(&mut Rowtide)) {
        self.end(how);
        self.pause(300);
        self.rowtide.start_again();
    }

    fn await_recovery(&self, fault: Fault, version: i64) {
        self.rowtide.wait_until(&format!("{} to recover from {fault:?}", self.name()), || {
            let mut keys = std::iter::from_fn(|| self.tail.poll(Duration::from_millis(10)))
                .filter_map(|message| serde_json::from_slice::<Value>(message.ok()?.key()?).ok());
            keys.any(|key| key["version"].as_i64().unwrap() > version)
        });
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() && *self.is_at_work.get_mut() {
            eprintln!("{}\n{}{}", self.rowtide.config.to_json(), self.log, self.rowtide.stderr());
        }
    }
}

fn tail(kafka: &Kafka, topic: &str) -> BaseConsumer {
    kafka.create_topic(topic, 1, &[]);
    let mut config = kafka.client_config();
    config.set("group.id", "tests").set("enable.auto.commit", "false").set("auto.offset.reset", "earliest");
    config.set("socket.timeout.ms", "3000").set("reconnect.backoff.max.ms", "400").set("fetch.wait.max.ms", "200");
    let (consumer, mut assignment) = (config.create::<BaseConsumer>().unwrap(), TopicPartitionList::new());
    assignment.add_partition_offset(topic, 0, Offset::Beginning).unwrap();
    consumer.assign(&assignment).unwrap();
    consumer
}
