//! State in the first partition of a compacted Kafka topic.
//!
//! An instance starts by writing a claim, and reads the topic up to it. The claim's offset is its epoch. Its
//! checkpoints go under a key with that epoch and the highest epoch counts, so an earlier instance that still runs
//! cannot replace them. That one finds a gap before the offset of its next write, reads the claim in it, and stops
//! without confirming anything. Under exactly-once the broker has fenced it already.
//!
//! | key | value |
//! |---|---|
//! | `claim` | the connector's name |
//! | `checkpoint/EPOCH` | the checkpoint, or `@NAME` where that is large and kept as a segment |
//! | `segment/NAME/INDEX` | one part of a segment |
//! | `probe` | none; written to learn an offset |

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use rdkafka::Message;

use super::Store;
use crate::config::sink::ClientSettings;
use crate::model::{Error, Result};
use crate::sink::Halt;
use crate::sink::kafka::{Offset, Producer, Reader};

const CLAIM: &str = "claim";
const CHECKPOINT: &str = "checkpoint/";
const SEGMENT: &str = "segment/";
const PART_BYTES: usize = 256 << 10;

pub struct StateTopic {
    name: String,
    producer: Arc<Producer>,
    consumer: ClientSettings,
    halt: Halt,
    epoch: i64,
    /// The offset of this instance's last acknowledged write, and those of the writes since.
    last_offset: i64,
    unsettled: Vec<Offset>,
    /// The live keys. A value is kept from the start until it is read.
    keys: BTreeMap<String, Vec<u8>>,
    /// The segment that holds the current checkpoint.
    spill: Option<String>,
}

impl StateTopic {
    pub fn claim(
        name: &str,
        connector: &str,
        producer: Arc<Producer>,
        consumer: &ClientSettings,
        halt: &Halt,
    ) -> Result<Self> {
        let epoch = loop {
            let claim = producer.send_one(name, Some(0), CLAIM.as_bytes(), Some(connector.as_bytes()))?;
            if let Some(offset) = producer.settle_one(&claim)? {
                break offset;
            }
        };
        producer.commit()?;
        let (name, consumer, halt, unsettled) = (name.into(), consumer.clone(), halt.clone(), Vec::new());
        let mut topic = Self {
            name,
            producer,
            consumer,
            halt,
            epoch,
            last_offset: epoch,
            unsettled,
            keys: BTreeMap::new(),
            spill: None,
        };
        let mut keys = BTreeMap::new();
        topic.read(None, epoch, |key, value| match value {
            Some(value) => _ = keys.insert(key.into(), value.into()),
            None => _ = keys.remove(key),
        })?;
        topic.keys = keys;
        Ok(topic)
    }

    /// Visits the records after `last` up to `end`, and fails at a later claim than ours.
    fn read(&self, last: Option<i64>, end: i64, mut visit: impl FnMut(&str, Option<&[u8]>)) -> Result<()> {
        let reader = Reader::new(&self.consumer, &self.name, &self.name, &self.halt)?;
        // Without the leader at hand, the client would wait half a second before it asks.
        reader.partition_count()?;
        reader.follow(0, last)?;
        loop {
            let message = reader.next()?;
            let key = String::from_utf8_lossy(message.key().unwrap_or_default());
            if key == CLAIM && message.offset() > self.epoch {
                return Err(Error::fenced(
                    format!("this instance was fenced: another has taken over the state in {self}"),
                    "Run one instance for each connector name, and give each connector its own state.topic",
                ));
            }
            visit(&key, message.payload());
            if message.offset() >= end {
                break;
            }
        }
        // Closing a consumer takes a while.
        std::thread::spawn(move || drop(reader));
        Ok(())
    }

    fn put(&mut self, key: String, value: Option<&[u8]>) -> Result<()> {
        let offset = self.producer.send_one(&self.name, Some(0), key.as_bytes(), value)?;
        if !self.producer.is_transactional() {
            self.unsettled.push(offset);
        }
        match value {
            Some(_) => self.keys.insert(key, Vec::new()),
            None => self.keys.remove(&key),
        };
        Ok(())
    }

    /// Waits for the writes so far, and makes sure that no claim came before any of them.
    fn settle(&mut self) -> Result<()> {
        while let Some(last) = self.unsettled.last() {
            let Some(offset) = self.producer.settle_one(last)? else {
                self.put("probe".into(), None)?;
                continue;
            };
            if offset != self.last_offset + self.unsettled.len() as i64 {
                self.read(Some(self.last_offset), offset, |_, _| {})?;
            }
            self.last_offset = offset;
            self.unsettled.clear();
        }
        Ok(())
    }

    fn remove(&mut self, is_stale: impl Fn(&str) -> bool) -> Result<()> {
        let stale: Vec<_> = self.keys.keys().filter(|key| is_stale(key)).cloned().collect();
        stale.into_iter().try_for_each(|key| self.put(key, None))
    }
}

fn segment_of(key: &str) -> Option<&str> {
    Some(key.strip_prefix(SEGMENT)?.split_once('/')?.0)
}

/// The checkpoint of the highest epoch. `spill` is set to the segment that holds it, if one does.
fn take_checkpoint(keys: &mut BTreeMap<String, Vec<u8>>, spill: &mut Option<String>) -> Option<Vec<u8>> {
    let checkpoints =
        keys.iter_mut().filter_map(|(key, value)| Some((key.strip_prefix(CHECKPOINT)?.parse::<i64>().ok()?, value)));
    let content = std::mem::take(checkpoints.max_by_key(|(epoch, _)| *epoch)?.1);
    let Some(name) = content.strip_prefix(b"@").map(String::from_utf8_lossy) else { return Some(content) };
    *spill = Some(name.to_string());
    // A missing part shows as a damaged checkpoint.
    Some(take_segment(keys, &name).unwrap_or_default())
}

fn take_segment(keys: &mut BTreeMap<String, Vec<u8>>, name: &str) -> Option<Vec<u8>> {
    let parts = (0..).map_while(|index| keys.get_mut(&format!("{SEGMENT}{name}/{index}")).map(std::mem::take));
    parts.reduce(|mut whole, part| {
        whole.extend(part);
        whole
    })
}

impl Store for StateTopic {
    fn read_checkpoint(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(take_checkpoint(&mut self.keys, &mut self.spill))
    }

    fn write_checkpoint(&mut self, content: &[u8]) -> Result<()> {
        let key = format!("{CHECKPOINT}{}", self.epoch);
        let is_first = !self.keys.contains_key(&key);
        let spill = (content.len() > PART_BYTES).then(|| uuid::Uuid::new_v4().simple().to_string());
        match &spill {
            Some(name) => {
                self.write_segment(name, content)?;
                self.put(key.clone(), Some(format!("@{name}").as_bytes()))?;
            }
            None => self.put(key.clone(), Some(content))?,
        }
        self.settle()?;
        if is_first {
            self.remove(|other| other.starts_with(CHECKPOINT) && other != key)?;
        }
        match std::mem::replace(&mut self.spill, spill) {
            Some(old) => self.remove(|key| segment_of(key) == Some(&old)),
            None => Ok(()),
        }
    }

    fn read_segment(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(take_segment(&mut self.keys, name))
    }

    fn write_segment(&mut self, name: &str, content: &[u8]) -> Result<()> {
        // An empty segment still has one part.
        let parts = content.chunks(PART_BYTES).chain(content.is_empty().then_some(content));
        for (index, part) in parts.enumerate() {
            self.put(format!("{SEGMENT}{name}/{index}"), Some(part))?;
        }
        self.settle()
    }

    fn retain_segments(&mut self, names: &[&str]) -> Result<()> {
        let spill = self.spill.clone();
        self.remove(|key| segment_of(key).is_some_and(|name| !names.contains(&name) && Some(name) != spill.as_deref()))
    }
}

impl fmt::Display for StateTopic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the topic {}", self.name)
    }
}

/// A state topic's keys as somebody has read them without a claim.
pub struct StateCopy {
    name: String,
    keys: BTreeMap<String, Vec<u8>>,
}

impl StateCopy {
    pub fn new(name: &str, keys: BTreeMap<String, Vec<u8>>) -> Self {
        Self { name: name.into(), keys }
    }

    fn refuse(&self) -> Result<()> {
        Err(Error::fatal(format!("{self} was not claimed for writing"), "Report this message"))
    }
}

impl Store for StateCopy {
    fn read_checkpoint(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(take_checkpoint(&mut self.keys, &mut None))
    }

    fn write_checkpoint(&mut self, _: &[u8]) -> Result<()> {
        self.refuse()
    }

    fn read_segment(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(take_segment(&mut self.keys, name))
    }

    fn write_segment(&mut self, _: &str, _: &[u8]) -> Result<()> {
        self.refuse()
    }

    fn retain_segments(&mut self, _: &[&str]) -> Result<()> {
        self.refuse()
    }
}

impl fmt::Display for StateCopy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the topic {}", self.name)
    }
}
