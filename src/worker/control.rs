//! The connectors' configs, target states and statuses, as the control topic holds them.
//!
//! Every worker reads the whole topic and may write to it. A worker that first catches up with the topic's end knows
//! all that any worker has acknowledged, so there is no leader and no request is forwarded.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::control_record::{ControlRecord, ReportedStatus, TargetState, partition_of};
use crate::client::Halt;
use crate::client::kafka::{ControlEvent, ControlReader, ControlTopic};
use crate::config::Values;
use crate::config::worker::ControlSettings;
use crate::model::{Error, Result};

const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// The latest control records of one connector. The connector exists while it has a config.
#[derive(Clone, Default, PartialEq)]
pub struct ConnectorEntry {
    pub config: Option<Arc<Values>>,
    pub target: TargetState,
    pub status: Option<ReportedStatus>,
    pub topics: Arc<BTreeSet<String>>,
    /// The offsets of the last config record and the last restart record.
    pub configured_at: Option<i64>,
    pub restarted_at: Option<i64>,
}

impl ConnectorEntry {
    /// A run of another revision is out of date.
    pub fn revision(&self) -> i64 {
        self.configured_at.max(self.restarted_at).unwrap_or(-1)
    }

    fn apply(&mut self, record: ControlRecord, offset: i64) {
        match record {
            ControlRecord::Config(config) => {
                self.configured_at = config.as_ref().map(|_| offset);
                self.config = config.map(Arc::new);
            }
            ControlRecord::Target(target) => self.target = target.unwrap_or_default(),
            ControlRecord::Restart(is_requested) => self.restarted_at = is_requested.then_some(offset),
            ControlRecord::Status(status) => self.status = status,
            ControlRecord::Topic(topic, true) => _ = Arc::make_mut(&mut self.topics).insert(topic),
            ControlRecord::Topic(topic, false) => _ = Arc::make_mut(&mut self.topics).remove(&topic),
        }
    }

    pub fn topic_tombstones(&self) -> impl Iterator<Item = ControlRecord> {
        self.topics.iter().map(|topic| ControlRecord::Topic(topic.clone(), false))
    }
}

#[derive(Default)]
struct ControlView {
    entries: BTreeMap<String, ConnectorEntry>,
    /// For each partition, the offset before which all has been read.
    read: BTreeMap<i32, i64>,
    failure: Option<Error>,
}

/// Follows the control topic on a thread of its own. Its methods block.
pub struct ControlStore {
    control_topic: ControlTopic,
    view: Mutex<ControlView>,
    changed: Condvar,
}

impl ControlStore {
    /// Returns once it has read the topic, and follows it from then on.
    pub fn open(settings: &ControlSettings, halt: &Halt) -> Result<Arc<Self>> {
        let (control_topic, reader) = ControlTopic::open(settings, halt)?;
        let control = Arc::new(Self { control_topic, view: Mutex::default(), changed: Condvar::new() });
        let follower = control.clone();
        std::thread::spawn(move || {
            let Err(fault) = follower.follow(&reader);
            follower.view().failure = Some(fault);
            follower.changed.notify_all();
        });
        while let Err(fault) = control.catch_up(None) {
            halt.check().and(control.check()).and_then(|()| control.verify())?;
            tracing::warn!("{fault}");
            std::thread::sleep(Duration::from_secs(1));
        }
        Ok(control)
    }

    fn follow(&self, reader: &ControlReader) -> Result<std::convert::Infallible> {
        loop {
            let (partition, end) = match reader.poll()? {
                None => continue,
                Some(ControlEvent::End { partition, offset }) => (partition, offset),
                Some(ControlEvent::Record { partition, offset, key, value }) => {
                    match ControlRecord::decode(&key, value.as_deref())? {
                        Some((name, record)) => self.apply(name, record, partition, offset)?,
                        None => {
                            tracing::warn!("the control topic's record {offset} in partition {partition} is not ours")
                        }
                    }
                    (partition, offset + 1)
                }
            };
            self.view().read.entry(partition).and_modify(|read| *read = end.max(*read)).or_insert(end);
            self.changed.notify_all();
        }
    }

    fn apply(&self, name: String, record: ControlRecord, partition: i32, offset: i64) -> Result<()> {
        if partition != self.partition_of(&name) {
            return Err(Error::fatal(
                "the control topic's number of partitions has changed, so workers would not agree on who runs what",
                "Stop the workers, delete that topic, and post the connectors again. Each goes on from its own state",
            ));
        }
        let mut view = self.view();
        let entry = view.entries.entry(name.clone()).or_default();
        entry.apply(record, offset);
        if *entry == ConnectorEntry::default() {
            view.entries.remove(&name);
        }
        Ok(())
    }

    fn view(&self) -> MutexGuard<'_, ControlView> {
        self.view.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails once the topic is no longer followed.
    pub fn check(&self) -> Result<()> {
        self.view().failure.clone().map_or(Ok(()), Err)
    }

    /// Fails once the topic was deleted, or is no longer compacted. It asks a broker.
    pub fn verify(&self) -> Result<()> {
        self.control_topic.verify()
    }

    pub fn cluster_id(&self) -> Option<String> {
        self.control_topic.cluster_id()
    }

    pub fn partition_of(&self, name: &str) -> i32 {
        partition_of(name, self.control_topic.partitions)
    }

    pub fn read_up_to(&self, partition: i32) -> i64 {
        self.view().read.get(&partition).copied().unwrap_or(0)
    }

    pub fn entry(&self, name: &str) -> ConnectorEntry {
        self.view().entries.get(name).cloned().unwrap_or_default()
    }

    pub fn entries(&self) -> BTreeMap<String, ConnectorEntry> {
        self.view().entries.clone()
    }

    /// Reads all that has been written so far about one connector, or about all.
    pub fn catch_up(&self, name: Option<&str>) -> Result<()> {
        let one = name.map(|name| self.partition_of(name));
        self.wait_for_offsets(
            &self.control_topic.ends(one.map_or(0..self.control_topic.partitions, |one| one..one + 1))?,
        )
    }

    /// Returns once the records are durable, and have been read back.
    pub fn write(&self, name: &str, records: impl IntoIterator<Item = ControlRecord>) -> Result<()> {
        let partition = self.partition_of(name);
        let end = self.control_topic.post(partition, records.into_iter().map(|record| record.encode(name)))?;
        self.wait_for_offsets(&[(partition, end)])
    }

    /// Tells whether the condition came to hold in time.
    pub fn wait_for(&self, name: &str, condition: impl Fn(&ConnectorEntry) -> bool) -> bool {
        self.wait(|view| view.entries.get(name).is_some_and(&condition))
    }

    fn wait_for_offsets(&self, ends: &[(i32, i64)]) -> Result<()> {
        if self.wait(|view| ends.iter().all(|(partition, end)| view.read.get(partition).unwrap_or(&0) >= end)) {
            return Ok(());
        }
        self.check()?;
        let cause = format!("the control topic could not be read to its end in {} s", READ_TIMEOUT.as_secs());
        Err(Error::transient(cause, "Check that the brokers are up"))
    }

    fn wait(&self, condition: impl Fn(&ControlView) -> bool) -> bool {
        let waits = |view: &mut ControlView| view.failure.is_none() && !condition(view);
        condition(
            &self
                .changed
                .wait_timeout_while(self.view(), READ_TIMEOUT, waits)
                .unwrap_or_else(PoisonError::into_inner)
                .0,
        )
    }
}
