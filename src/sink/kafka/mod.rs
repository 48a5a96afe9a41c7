//! Records into Kafka, each on the partition that Java's client would give it.

mod acks;
mod admin;
mod board;
mod link;
mod member;
mod native;
mod oversize;
mod pacer;
mod producer;
mod reader;
mod replay;
mod signals;
mod survey;
#[cfg(test)]
mod tests;
mod tls;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::{Halt, Receipt, Sink};
use crate::config::sink::{KafkaSettings, StateTopicSettings};
use crate::model::{Record, Records, Result};
pub use acks::Offset;
use admin::{Admin, TopicConfig};
pub use board::{Board, Feed, Notice};
pub use member::{Member, Rebalance};
use native::Handle;
pub use producer::Producer;
pub use reader::Reader;
pub use replay::{Bookmark, Replay};
pub use signals::SignalTopic;
pub use survey::{Survey, delete_topic};

/// What the client keeps for a queued record, beyond its bytes.
const RECORD_OVERHEAD: usize = 256;
/// The admin client is closed when no topic was new for this long.
const ADMIN_IDLE: Duration = Duration::from_secs(10);

pub struct Kafka {
    settings: KafkaSettings,
    producer: Arc<Producer>,
    admin: Option<(Admin, Instant)>,
    topics: HashMap<Arc<str>, Topic>,
    /// Those of the records to come that are yet to be prepared.
    new_topics: BTreeSet<Arc<str>>,
    /// The bytes sent to narrow topics since all records were last acknowledged.
    narrow_bytes: usize,
}

struct Topic {
    handle: Handle,
    limits: Limits,
}

struct Limits {
    record: usize,
    /// Set where the topic takes less than a full batch. The client cannot split one, so it must never gather that
    /// much.
    narrow_batch: Option<usize>,
}

impl Kafka {
    /// Waits for a broker, and under exactly-once fences earlier instances.
    pub fn open(settings: &KafkaSettings, halt: &Halt) -> Result<Self> {
        let producer = Arc::new(Producer::new(&settings.producer, settings.transactions.as_ref(), halt)?);
        producer.connect(None)?;
        producer.fence()?;
        let (topics, new_topics) =
            (HashMap::default(), settings.dead_letter_topic.iter().map(|topic| Arc::from(&**topic)).collect());
        let mut sink = Self { settings: settings.clone(), producer, admin: None, topics, new_topics, narrow_bytes: 0 };
        sink.prepare()?;
        Ok(sink)
    }

    /// The producer, for a state topic that shares its transactions. The topic is created if it is missing.
    pub fn share_with_state(&mut self, topic: &StateTopicSettings) -> Result<Arc<Producer>> {
        let admin = admin(&mut self.admin, &self.settings)?;
        admin.ensure_compacted(&self.producer, &topic.name, 1, topic.replication_factor)?;
        Ok(self.producer.clone())
    }

    /// Prepares the new topics together, since that takes several requests and a wait for the controller.
    fn prepare(&mut self) -> Result<()> {
        if self.new_topics.is_empty() {
            return Ok(());
        }
        let names = std::mem::take(&mut self.new_topics);
        let new = Vec::from_iter(names.iter().map(|name| &**name));
        let shape = |topic: &str| Ok(self.settings.creation.as_ref().map(|creation| creation.shape(topic).clone()));
        let configs = admin(&mut self.admin, &self.settings)?.ensure(&self.producer, &new, shape)?;
        for (name, config) in new.into_iter().zip(configs) {
            let limits = Limits::of(name, &config, &self.settings);
            self.topics.insert(name.into(), Topic { handle: self.producer.handle(name)?, limits });
        }
        Ok(())
    }

    fn dead_letter(&self, record: Record<'_>, limit: usize) -> Result<()> {
        let Some(topic) = &self.settings.dead_letter_topic else { return Err(oversize::error(record, limit)) };
        let described = oversize::describe(record.topic, record.key, record.value, oversize::size(record));
        tracing::warn!("{described} is too large for Kafka, which takes {limit}; a stub goes to {topic} in its place");
        let room = self.topics[&**topic].limits.record;
        let key = record.key.filter(|key| key.len() < room / 2).unwrap_or(record.topic.as_bytes());
        self.producer.send_one(topic, None, key, Some(&oversize::stub(record, limit))).map(drop)
    }
}

impl Sink for Kafka {
    fn foresee(&mut self, records: &Records) {
        self.new_topics.extend(records.topics().iter().filter(|topic| !self.topics.contains_key(*topic)).cloned());
    }

    fn write(&mut self, records: &Records) -> Result<()> {
        let Some(first) = records.iter().next() else { return Ok(()) };
        if records.topics().iter().any(|topic| !self.topics.contains_key(topic)) {
            self.foresee(records);
            self.prepare()?;
        }
        // What the records take in the client's queue.
        let memory = records.iter().map(|record| oversize::size(record) + RECORD_OVERHEAD).sum();
        let (mut name, mut topic) = (first.topic, &self.topics[first.topic]);
        let mut batch = self.producer.admit(memory)?;
        // The client would read the clock for each record.
        let now = jiff::Timestamp::now().as_millisecond();
        for mut record in records.iter() {
            record.timestamp.get_or_insert(now);
            if !Arc::ptr_eq(name, record.topic) {
                (name, topic) = (record.topic, &self.topics[record.topic]);
            }
            let size = oversize::size(record);
            if size > topic.limits.record {
                self.dead_letter(record, topic.limits.record)?;
                continue;
            }
            if let Some(narrow_batch) = topic.limits.narrow_batch {
                self.narrow_bytes += size;
                if self.narrow_bytes > narrow_batch {
                    drop(batch);
                    self.producer.settle(self.producer.mark())?;
                    (batch, self.narrow_bytes) = (self.producer.admit(memory)?, size);
                }
            }
            self.producer.send(&batch, &topic.handle, record)?;
        }
        Ok(())
    }

    fn receipt(&mut self) -> Receipt {
        if let Some(idle) = self.admin.take_if(|(_, used_at)| used_at.elapsed() > ADMIN_IDLE) {
            // Closing a client takes a tenth of a second.
            std::thread::spawn(move || drop(idle));
        }
        let (producer, mark) = (self.producer.clone(), self.producer.mark());
        Box::new(move || if producer.is_transactional() { producer.commit() } else { producer.settle(mark) })
    }
}

impl Limits {
    fn of(topic: &str, config: &TopicConfig, settings: &KafkaSettings) -> Self {
        let producer = &settings.producer;
        let batch = config.get("max.message.bytes").and_then(|bytes| bytes.parse::<usize>().ok());
        let batch = batch.map_or(usize::MAX, |bytes| bytes.saturating_sub(oversize::BATCH_FRAMING));
        let is_narrow = batch < producer.batch_bytes.min(producer.max_record_bytes.max(1 << 20));
        if is_narrow {
            tracing::warn!(
                "the topic {topic} takes less than a full batch, which slows the producer; set producer.batch.size={batch}"
            );
        }
        // The broker measures a record after compression, so its limit then says nothing beforehand.
        let record = if producer.compresses { producer.max_record_bytes } else { producer.max_record_bytes.min(batch) };
        Self { record, narrow_batch: is_narrow.then_some(batch) }
    }
}

fn admin<'a>(slot: &'a mut Option<(Admin, Instant)>, settings: &KafkaSettings) -> Result<&'a Admin> {
    let admin = slot.take().map_or_else(|| Admin::new(&settings.admin), |(admin, _)| Ok(admin))?;
    Ok(&slot.insert((admin, Instant::now())).0)
}

/// No lock here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
