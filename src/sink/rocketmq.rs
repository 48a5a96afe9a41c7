//! Sends records to RocketMQ.
//!
//! A key always goes to the same queue of its topic, and a batch is sent only once the one before it is stored. While a
//! queue's broker is down the sink waits, since another queue would break the order.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;

use super::shared::retry::{Progress, Retrying, Sent, SynchronousSink};
use super::{ExpectedOutput, OpenSink, Refusals, SinkContext, SinkFactory, SinkInspector};
use crate::client::Halt;
use crate::client::rocketmq::route::Queue;
use crate::client::rocketmq::{Client, message_id, wire};
use crate::config::sink::RocketMqSettings;
use crate::model::{Error, Record, Records, Result};

/// The most that a message grows by in the broker's log, which is where the broker's limit applies.
const STORED_OVERHEAD: usize = 512;
/// With room for the header in a frame of 16 MiB.
const MAX_BATCH_BYTES: usize = 15 << 20;

impl SinkFactory for RocketMqSettings {
    fn open(&self, context: &SinkContext<'_>) -> Result<OpenSink> {
        Ok(OpenSink::messages(Retrying::new(RocketMq::open(self, context.halt)?, context)))
    }

    fn inspect(&self, halt: &Halt) -> Result<Box<dyn SinkInspector>> {
        Ok(Box::new(RocketMq::open(self, halt)?))
    }
}

struct RocketMq {
    settings: RocketMqSettings,
    client: Client,
    /// By the records' own topic names, which RocketMQ may spell otherwise.
    topics: HashMap<Arc<str>, Arc<Topic>>,
    /// The largest batch of each broker that has been inspected, by its address.
    limits: HashMap<String, usize>,
    /// The last send failed, so the next asks the name servers for the routes again.
    is_broken: bool,
    halt: Halt,
}

struct Topic {
    name: String,
    queues: Vec<Queue>,
}

/// The messages for one queue.
struct Batch {
    topic: Arc<Topic>,
    bytes: Vec<u8>,
    stored_size: usize,
}

impl RocketMq {
    /// Sees that a name server knows a broker, and inspects those that it can tell will be used.
    fn open(settings: &RocketMqSettings, halt: &Halt) -> Result<Self> {
        let mut sink = Self {
            settings: settings.clone(),
            client: Client::new(&settings.name_servers),
            topics: HashMap::default(),
            limits: HashMap::default(),
            is_broken: false,
            halt: halt.clone(),
        };
        halt.wait(async {
            for queue in sink.client.usable_queues(settings.topic.as_deref()).await? {
                sink.limit(&queue).await?;
            }
            Ok::<_, Error>(())
        })??;
        Ok(sink)
    }

    /// Fails where the records of this topic could not be stored safely, and changes nothing.
    fn check(&mut self, own: &str) -> Result<()> {
        let name = self.name(own)?;
        self.halt.clone().wait(async {
            for queue in self.client.usable_queues(Some(&name)).await? {
                self.limit(&queue).await?;
            }
            Ok(())
        })?
    }

    fn name(&self, own: &str) -> Result<String> {
        self.settings.topic_for(own).ok_or_else(|| {
            Error::fatal(
                format!("the topic {own} is too long for RocketMQ"),
                "Route it to one of at most 127 characters",
            )
        })
    }

    /// Fails for a broker whose answer does not mean that a message is safe.
    async fn limit(&mut self, queue: &Queue) -> Result<usize> {
        let address = queue.address()?;
        if let Some(&limit) = self.limits.get(address) {
            return Ok(limit);
        }
        let config = self.client.broker_config(address).await?;
        if let Some(lacking) = config.missing_durability().filter(|_| !self.settings.trusts_async_flush) {
            return Err(Error::fatal(
                format!("the RocketMQ broker {} answers before a message is durable", queue.broker),
                format!("Give it {lacking}. Or take the risk with sink.rocketmq.allow.async.flush=true"),
            ));
        }
        let limit = config.get("maxMessageSize").and_then(|size| size.parse::<usize>().ok());
        let limit = limit.ok_or_else(|| Error::undecodable("RocketMQ's maxMessageSize"))?.min(MAX_BATCH_BYTES);
        self.limits.insert(address.into(), limit);
        Ok(limit)
    }

    async fn topic(&mut self, own: &Arc<str>) -> Result<Arc<Topic>> {
        if let Some(topic) = self.topics.get(own) {
            return Ok(topic.clone());
        }
        let name = self.name(own)?;
        let topic = match self.topics.values().find(|topic| topic.name == name) {
            Some(shared) => shared.clone(),
            None => Arc::new(Topic { queues: self.client.ensure_topic(&name).await?, name }),
        };
        self.topics.insert(own.clone(), topic.clone());
        Ok(topic)
    }

    async fn deliver(&mut self, records: &Records) -> Result<()> {
        let mut batches = BTreeMap::new();
        for record in records.iter() {
            let topic = self.topic(record.topic).await?;
            // Records without a key stay in order among their table's.
            let place = crc32fast::hash(record.key.unwrap_or(record.topic.as_bytes())) as usize % topic.queues.len();
            let queue = &topic.queues[place];
            let message = message(record)?;
            let limit = self.limit(queue).await?;
            let size = message.len() + STORED_OVERHEAD;
            if size > limit {
                return Err(Error::fatal(
                    format!("a record of {} takes {size} bytes, and RocketMQ allows {limit}", record.topic),
                    "Nothing was skipped. Raise the broker's maxMessageSize, or leave the large column out",
                ));
            }
            let empty = || Batch { topic: topic.clone(), bytes: Vec::new(), stored_size: 0 };
            let batch = batches.entry((Arc::as_ptr(&topic).addr(), place)).or_insert_with(empty);
            if batch.stored_size + size > limit {
                self.client.send(&topic.name, queue, &std::mem::replace(batch, empty()).bytes).await?;
            }
            batch.bytes.extend(message);
            batch.stored_size += size;
        }
        for ((_, place), Batch { topic, bytes, .. }) in batches {
            self.client.send(&topic.name, &topic.queues[place], &bytes).await?;
        }
        Ok(())
    }
}

impl SynchronousSink for RocketMq {
    type Batch = Records;

    /// The queues' shares of a batch are interleaved, so a retry repeats all of it.
    fn send(&mut self, records: &Records, _: &mut Progress) -> Result<Sent> {
        if self.is_broken {
            *self = Self::open(&self.settings, &self.halt)?;
        }
        let sent = self.halt.clone().wait(self.deliver(records))?;
        self.is_broken = sent.is_err();
        sent.map(|()| Sent::All)
    }
}

impl SinkInspector for RocketMq {
    fn review(&mut self, output: &ExpectedOutput<'_>, refusals: &mut Refusals) -> Result<()> {
        (output.table_topics)().iter().try_for_each(|topic| refusals.note(self.check(&topic.name)))
    }
}

/// With the properties that RocketMQ Connect gives a record.
fn message(record: Record<'_>) -> Result<Vec<u8>> {
    let id = message_id();
    let key = record.key.map(key_text);
    let headers = record.headers().filter_map(|it| Some(([b"connect-ext-", it.name].concat(), it.value?)));
    let headers: Vec<_> = headers.collect();
    let mut properties = vec![(&b"UNIQ_KEY"[..], id.as_bytes()), (b"connect-ext-topic", record.topic.as_bytes())];
    properties.extend(key.as_ref().map(|key| (&b"KEYS"[..], &**key)));
    properties.extend(headers.iter().map(|(name, value)| (&name[..], *value)));
    wire::message(&properties, record.value.unwrap_or_default()).ok_or_else(|| {
        Error::fatal(
            format!("the key and headers of a record of {} do not fit in a RocketMQ message", record.topic),
            "Keep them to 30 KiB, and the headers to text without the bytes 1 and 2",
        )
    })
}

/// A property holds only text. Avro, which starts with a zero byte, is never taken for that.
fn key_text(key: &[u8]) -> Cow<'_, [u8]> {
    if wire::is_text(key) && !key.contains(&0) { key.into() } else { BASE64_STANDARD.encode(key).into_bytes().into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_in_base64_only_where_it_is_not_text() {
        for (key, text) in
            [(&b"{\"id\":\"a b\"}"[..], "{\"id\":\"a b\"}"), (b"\0\0\0\0\x07A", "AAAAAAdB"), (b"\x01", "AQ==")]
        {
            assert_eq!(key_text(key), text.as_bytes());
        }
    }
}
