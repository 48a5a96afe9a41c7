//! The topic that carries signals to a connector.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::Message;
use tokio::sync::{mpsc, oneshot};

use super::{Producer, Reader, admin};
use crate::config::sink::{ProducerSettings, SignalTopicSettings};
use crate::model::{Error, Result};
use crate::sink::{Halt, HaltGuard, SignalRecord};

/// How often to look for new partitions.
const REFRESH: Duration = Duration::from_secs(30);
const PUBLISH_PATIENCE: Duration = Duration::from_secs(15);

pub struct SignalTopic {
    records: mpsc::Receiver<Result<SignalRecord>>,
    _halt: HaltGuard,
}

impl SignalTopic {
    /// Reads each partition after its last handled offset, or from its beginning. It does not wait for the broker.
    pub async fn open(settings: &SignalTopicSettings, handled: &BTreeMap<i32, i64>) -> Result<Self> {
        let halt = Halt::default();
        let reader = Reader::new(&settings.client, &settings.topic, &settings.group, &halt)?;
        let (sender, records) = mpsc::channel(1);
        let handled = handled.clone();
        std::thread::spawn(move || {
            if let Err(error) = forward(&reader, &handled, &sender) {
                let _ = sender.blocking_send(Err(error.during("reading signals")));
            }
        });
        Ok(Self { records, _halt: halt.on_drop() })
    }

    /// May be cancelled without losing a record.
    pub async fn next(&mut self) -> Result<SignalRecord> {
        self.records.recv().await.unwrap_or_else(|| Err(ended()))
    }

    pub async fn publish(settings: &SignalTopicSettings, key: &[u8], value: &[u8]) -> Result<()> {
        let (settings, key, value) = (settings.clone(), key.to_vec(), value.to_vec());
        let halt = Halt::default();
        let _halt = halt.on_drop();
        let publish = move || {
            let producer = Producer::new(&ProducerSettings::plain(settings.client), None, &halt)?;
            producer.connect(Some(PUBLISH_PATIENCE))?;
            admin::await_topics(&producer, &[&settings.topic])?;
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

fn forward(reader: &Reader, handled: &BTreeMap<i32, i64>, sender: &mpsc::Sender<Result<SignalRecord>>) -> Result<()> {
    let mut wait = reader.link().wait("provide the signal topic");
    let mut count = loop {
        if let Some(count) = reader.partition_count()? {
            break count;
        }
        // Only polling brings the connection's errors to light.
        reader.poll()?;
        reader.link().check_refusal()?;
        wait.pause()?;
    };
    wait.done();
    let (mut followed, mut refreshed_at) = (0, Instant::now());
    while !sender.is_closed() {
        if refreshed_at.elapsed() > REFRESH {
            count = count.max(reader.partition_count()?.unwrap_or(0));
            refreshed_at = Instant::now();
        }
        for partition in std::mem::replace(&mut followed, count)..count {
            reader.follow(partition, handled.get(&partition).copied())?;
        }
        if let Some(message) = reader.poll()? {
            let (key, value) = (message.key().map(Vec::from), message.payload().map(Vec::from));
            let _ = sender.blocking_send(Ok((message.partition(), message.offset(), key, value)));
        }
    }
    Ok(())
}
