//! The topic that carries signals to a connector.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::Message;
use tokio::sync::{mpsc, oneshot};

use super::admin::{Admin, TopicCreation, WaitLimit};
use super::{Isolation, PartitionReader, Producer};
use crate::client::{Halt, HaltGuard, SignalRecord};
use crate::config::client::ProducerSettings;
use crate::config::sink::{SignalTopicSettings, TopicShape};
use crate::model::{Error, Result};

/// How often to look for new partitions.
const REFRESH: Duration = Duration::from_secs(30);
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(15);

pub struct SignalTopic {
    records: mpsc::Receiver<Result<SignalRecord>>,
    _halt: HaltGuard,
}

impl SignalTopic {
    /// Reads each partition after its last handled offset, or from its beginning. It does not wait for the broker.
    pub async fn open(settings: &SignalTopicSettings, handled: &BTreeMap<i32, i64>) -> Result<Self> {
        let halt = Halt::default();
        let reader =
            PartitionReader::new(&settings.client, &settings.topic, &settings.group, Isolation::Committed, &halt)?;
        let (sender, records) = mpsc::channel(1);
        let settings = settings.clone();
        let handled = handled.clone();
        let guard = halt.on_drop();
        std::thread::spawn(move || {
            if let Err(error) = forward(&reader, &handled, &sender, || create(&settings, &halt)) {
                let _ = sender.blocking_send(Err(error.during("reading signals")));
            }
        });
        Ok(Self { records, _halt: guard })
    }

    /// May be cancelled without losing a record.
    pub async fn next(&mut self) -> Result<SignalRecord> {
        self.records.recv().await.unwrap_or_else(|| Err(ended()))
    }

    pub async fn publish(settings: &SignalTopicSettings, key: &[u8], value: &[u8]) -> Result<()> {
        let settings = settings.clone();
        let key = key.to_vec();
        let value = value.to_vec();
        let halt = Halt::default();
        let _halt = halt.on_drop();
        let publish = move || {
            let producer = Producer::new(&ProducerSettings::plain(settings.client.clone()), None, &halt)?;
            producer.connect(Some(PUBLISH_TIMEOUT))?;
            let mut admin = Admin::new(&settings.client, WaitLimit::AtMost(PUBLISH_TIMEOUT), &halt)?;
            admin.ensure(&producer, &[&settings.topic], |_, _| Ok(TopicCreation::BrokerDefaults))?;
            producer.send_one(&settings.topic, None, &key, Some(&value))?;
            producer.commit()
        };
        let (done, outcome) = oneshot::channel();
        std::thread::spawn(move || done.send(publish()));
        outcome.await.unwrap_or_else(|_| Err(ended()))
    }
}

fn ended() -> Error {
    Error::fatal("the signal topic's thread has ended", "Report the messages above")
}

/// Where that is not allowed, the reader waits for somebody else to do it.
fn create(settings: &SignalTopicSettings, halt: &Halt) -> Result<()> {
    let admin = Admin::new(&settings.client, WaitLimit::AtMost(PUBLISH_TIMEOUT), halt)?;
    if admin.describe(&[&settings.topic])?.iter().any(|found| found.is_err()) {
        admin.create([(&*settings.topic, TopicShape::of_broker())].into())?;
    }
    admin.close();
    Ok(())
}

fn forward(
    reader: &PartitionReader,
    handled: &BTreeMap<i32, i64>,
    sender: &mpsc::Sender<Result<SignalRecord>>,
    create: impl Fn() -> Result<()>,
) -> Result<()> {
    let mut wait = reader.health().wait("provide the signal topic");
    let mut has_tried = false;
    let mut count = loop {
        if let Some(count) = reader.partition_count()? {
            break count;
        }
        // Only polling brings the connection's errors to light.
        reader.poll()?;
        reader.health().check_handshake()?;
        has_tried = has_tried || create().is_ok();
        wait.pause()?;
    };
    wait.done();
    let mut followed = 0;
    let mut refreshed_at = Instant::now();
    while !sender.is_closed() {
        if refreshed_at.elapsed() > REFRESH {
            count = count.max(reader.partition_count()?.unwrap_or(0));
            refreshed_at = Instant::now();
        }
        for partition in std::mem::replace(&mut followed, count)..count {
            reader.follow(partition, handled.get(&partition).copied())?;
        }
        if let Some(message) = reader.poll()? {
            let key = message.key().map(Vec::from);
            let value = message.payload().map(Vec::from);
            let _ = sender.blocking_send(Ok((message.partition(), message.offset(), key, value)));
        }
    }
    Ok(())
}
