//! A compacted topic that several processes write to, and that each of them reads whole.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

use super::admin::{Admin, Patience};
use super::compacted::CompactedSpec;
use super::link::{self, Link, TICK};
use super::reader::is_final;
use super::{CompactedTopic, Producer};
use crate::client::Halt;
use crate::config::sink::ProducerSettings;
use crate::config::worker::ControlSettings;
use crate::model::{Error, Result};

/// Somebody waits for an answer, so unlike a connector's records these are given up.
const PATIENCE: Duration = Duration::from_secs(15);

/// Its calls block.
pub struct ControlTopic {
    topic: CompactedTopic,
    pub partitions: i32,
    producer: ThreadedProducer<Receipts>,
    /// The feed's connections are busy waiting for records.
    asker: BaseConsumer<Link>,
}

pub struct Feed {
    consumer: BaseConsumer<Link>,
    topic: String,
    first_ends: Vec<(i32, i64)>,
}

pub enum Notice {
    Record {
        partition: i32,
        offset: i64,
        key: Vec<u8>,
        value: Option<Vec<u8>>,
    },
    /// All before `offset` has been read. The last offsets may hold no record.
    End {
        partition: i32,
        offset: i64,
    },
}

struct Receipts(Link);

impl ClientContext for Receipts {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.0.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.0.error(error, reason);
    }
}

impl ProducerContext for Receipts {
    type DeliveryOpaque = Box<mpsc::Sender<KafkaResult<i64>>>;

    fn delivery(&self, result: &DeliveryResult<'_>, receipt: Self::DeliveryOpaque) {
        let _ = receipt.send(result.as_ref().map(Message::offset).map_err(|(error, _)| error.clone()));
    }
}

pub(super) fn consumer_config(settings: &ControlSettings) -> Result<ClientConfig> {
    let mut config = link::configure(&settings.client)?;
    config.set("group.id", &settings.name).set("enable.auto.commit", "false").set("auto.offset.reset", "earliest");
    Ok(config)
}

impl ControlTopic {
    /// Waits for a broker, and creates the topic if it is missing.
    pub fn open(settings: &ControlSettings, halt: &Halt) -> Result<(Self, Feed)> {
        let (topic, link) = (&settings.name, || Link::new(&settings.client, halt));
        let founder = Arc::new(Producer::new(&ProducerSettings::plain(settings.client.clone()), None, halt)?);
        founder.connect(None)?;
        let spec = CompactedSpec {
            name: topic,
            partitions: settings.partitions,
            replication_factor: settings.replication_factor,
            option: "config.storage.replication.factor",
        };
        let mut admin = Admin::new(&settings.client, Patience::Of(founder.clone()), halt)?;
        let compacted = spec.ensure(&mut admin, &founder)?;

        let mut config = link::configure(&settings.client)?;
        config.set("max.in.flight", "1").set("message.timeout.ms", PATIENCE.as_millis().to_string());
        let producer = link::create(&config, Receipts(link()))?;
        let mut config = consumer_config(settings)?;
        config.set("enable.partition.eof", "true").set("check.crcs", "true").set("isolation.level", "read_uncommitted");
        let (asker, consumer) = (link::create(&config, link())?, link::create(&config, link())?);
        let mut control_topic = Self { topic: compacted, partitions: 0, producer, asker };

        // A new topic's partitions get their leaders one by one.
        let mut wait = founder.link().wait("make the control topic available");
        let first_ends = loop {
            let metadata = control_topic.asker.fetch_metadata(Some(topic), PATIENCE).ok();
            control_topic.partitions =
                metadata.and_then(|it| Some(it.topics().first()?.partitions().len() as i32)).unwrap_or(0);
            match control_topic.ends(0..control_topic.partitions) {
                Ok(ends) if !ends.is_empty() => break ends,
                _ => wait.pause()?,
            };
        };
        wait.done();
        let feed = Feed { consumer, topic: topic.clone(), first_ends };
        let all = list(topic, 0..control_topic.partitions, Offset::Beginning);
        all.and_then(|all| feed.consumer.assign(&all)).map_err(|error| feed.unreadable(&error))?;
        Ok((control_topic, feed))
    }

    /// Writes the records in order, and gives the offset after them. After an error some may be written all the same.
    pub fn post(&self, partition: i32, records: impl Iterator<Item = (String, Option<String>)>) -> Result<i64> {
        self.verify()?;
        let (receipt, receipts) = mpsc::channel();
        for (key, value) in records {
            let record = BaseRecord::with_opaque_to(&self.topic.name, Box::new(receipt.clone())).partition(partition);
            let record = BaseRecord { payload: value.as_ref(), ..record.key(&key) };
            self.producer.send(record).map_err(|(error, _)| self.failure("write to", &error))?;
        }
        drop(receipt);
        let end = receipts.iter().try_fold(0, |end: i64, offset| offset.map(|offset| end.max(offset + 1)));
        end.map_err(|error| self.failure("write to", &error))
    }

    /// Fails once the topic was deleted, or is no longer compacted.
    pub fn verify(&self) -> Result<()> {
        self.topic.verify(self.asker.client()).map_err(|fault| match fault.is_transient() {
            true => Error::fatal(
                format!("the control topic {} was deleted, and the connectors' configs with it", self.topic.name),
                "Start the workers again, and post the connectors anew. Each goes on from its own state",
            ),
            false => fault,
        })
    }

    /// The offset that each partition's next record will get.
    pub fn ends(&self, partitions: impl Iterator<Item = i32>) -> Result<Vec<(i32, i64)>> {
        // Its events would pile up.
        while self.asker.poll(Duration::ZERO).is_some() {}
        let ask = || {
            let answer = self.asker.offsets_for_times(list(&self.topic.name, partitions, Offset::End)?, PATIENCE)?;
            let ends = answer.elements().into_iter().map(|element| match (element.error()?, element.offset()) {
                ((), Offset::Offset(end)) => Ok((element.partition(), end)),
                _ => Err(KafkaError::OffsetFetch(Code::LeaderNotAvailable)),
            });
            ends.collect::<KafkaResult<_>>()
        };
        ask().map_err(|error| self.failure("read", &error))
    }

    pub fn cluster_id(&self) -> Option<String> {
        self.asker.client().fetch_cluster_id(TICK)
    }

    fn failure(&self, task: &str, error: &KafkaError) -> Error {
        let cause = format!("cannot {task} the topic {}: {error}", self.topic.name);
        Error::transient(cause, "Check that the brokers are up, and that this user has Read and Write on it")
    }
}

pub(super) fn list(topic: &str, partitions: impl Iterator<Item = i32>, at: Offset) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for partition in partitions {
        list.add_partition_offset(topic, partition, at)?;
    }
    Ok(list)
}

impl Feed {
    /// Waits a tick at most.
    pub fn poll(&self) -> Result<Option<Notice>> {
        match self.consumer.poll(TICK) {
            None => Ok(None),
            Some(Ok(message)) => Ok(Some(Notice::Record {
                partition: message.partition(),
                offset: message.offset(),
                key: message.key().unwrap_or_default().into(),
                value: message.payload().map(Vec::from),
            })),
            Some(Err(KafkaError::PartitionEOF(partition))) => {
                let positions = self.consumer.position().map_err(|error| self.unreadable(&error))?;
                let position = positions.find_partition(&self.topic, partition).and_then(|it| it.offset().to_raw());
                let first_end = self.first_ends.iter().find(|(other, _)| *other == partition).map(|(_, end)| *end);
                Ok(Some(Notice::End { partition, offset: position.max(first_end).unwrap_or(0) }))
            }
            Some(Err(error)) if is_final(&error) => Err(self.unreadable(&error)),
            Some(Err(_)) => Ok(None),
        }
    }

    fn unreadable(&self, error: &KafkaError) -> Error {
        Error::fatal(format!("cannot read the topic {}: {error}", self.topic), "Check that this user has Read on it")
    }
}
