//! What the control topic says of every connector.
//!
//! Every worker reads all of it and may write to it. One that first catches up with the topic's end knows all that any
//! worker has acknowledged, so none is a leader and no request is forwarded.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::record::{Fact, Status, Target, partition_of};
use crate::client::Halt;
use crate::client::kafka::{ControlTopic, Feed, Notice};
use crate::config::Values;
use crate::config::worker::ControlSettings;
use crate::model::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(30);

/// One connector's facts. It exists while it has a config.
#[derive(Clone, Default, PartialEq)]
pub struct Entry {
    pub config: Option<Arc<Values>>,
    pub target: Target,
    pub status: Option<Status>,
    pub topics: Arc<BTreeSet<String>>,
    /// The offsets of those records.
    pub configured_at: Option<i64>,
    pub restarted_at: Option<i64>,
}

impl Entry {
    /// A run of another revision is out of date.
    pub fn revision(&self) -> i64 {
        self.configured_at.max(self.restarted_at).unwrap_or(-1)
    }

    fn apply(&mut self, fact: Fact, offset: i64) {
        match fact {
            Fact::Config(config) => {
                self.configured_at = config.as_ref().map(|_| offset);
                self.config = config.map(Arc::new);
            }
            Fact::Target(target) => self.target = target.unwrap_or_default(),
            Fact::Restart(holds) => self.restarted_at = holds.then_some(offset),
            Fact::Status(status) => self.status = status,
            Fact::Topic(topic, true) => _ = Arc::make_mut(&mut self.topics).insert(topic),
            Fact::Topic(topic, false) => _ = Arc::make_mut(&mut self.topics).remove(&topic),
        }
    }

    pub fn topics_taken_back(&self) -> impl Iterator<Item = Fact> {
        self.topics.iter().map(|topic| Fact::Topic(topic.clone(), false))
    }
}

#[derive(Default)]
struct Roster {
    entries: BTreeMap<String, Entry>,
    /// For each partition, the offset before which all has been read.
    read: BTreeMap<i32, i64>,
    failure: Option<Error>,
}

/// Its calls block.
pub struct Control {
    control_topic: ControlTopic,
    roster: Mutex<Roster>,
    changed: Condvar,
}

impl Control {
    /// Returns once it has read the topic, and follows it from then on.
    pub fn open(settings: &ControlSettings, halt: &Halt) -> Result<Arc<Self>> {
        let (control_topic, feed) = ControlTopic::open(settings, halt)?;
        let control = Arc::new(Self { control_topic, roster: Mutex::default(), changed: Condvar::new() });
        let follower = control.clone();
        std::thread::spawn(move || {
            let Err(fault) = follower.follow(&feed);
            follower.roster().failure = Some(fault);
            follower.changed.notify_all();
        });
        while let Err(fault) = control.catch_up(None) {
            halt.check().and(control.check()).and_then(|()| control.verify())?;
            tracing::warn!("{fault}");
            std::thread::sleep(Duration::from_secs(1));
        }
        Ok(control)
    }

    fn follow(&self, feed: &Feed) -> Result<std::convert::Infallible> {
        loop {
            let (partition, end) = match feed.poll()? {
                None => continue,
                Some(Notice::End { partition, offset }) => (partition, offset),
                Some(Notice::Record { partition, offset, key, value }) => {
                    match Fact::decode(&key, value.as_deref())? {
                        Some((name, fact)) => self.learn(name, fact, partition, offset)?,
                        None => {
                            tracing::warn!("the control topic's record {offset} in partition {partition} is not ours")
                        }
                    }
                    (partition, offset + 1)
                }
            };
            self.roster().read.entry(partition).and_modify(|read| *read = end.max(*read)).or_insert(end);
            self.changed.notify_all();
        }
    }

    fn learn(&self, name: String, fact: Fact, partition: i32, offset: i64) -> Result<()> {
        if partition != self.partition_of(&name) {
            return Err(Error::fatal(
                "the control topic's number of partitions has changed, so workers would not agree on who runs what",
                "Stop the workers, delete that topic, and post the connectors again. Each goes on from its own state",
            ));
        }
        let mut roster = self.roster();
        let entry = roster.entries.entry(name.clone()).or_default();
        entry.apply(fact, offset);
        if *entry == Entry::default() {
            roster.entries.remove(&name);
        }
        Ok(())
    }

    fn roster(&self) -> MutexGuard<'_, Roster> {
        self.roster.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails once the topic is no longer followed.
    pub fn check(&self) -> Result<()> {
        self.roster().failure.clone().map_or(Ok(()), Err)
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
        self.roster().read.get(&partition).copied().unwrap_or(0)
    }

    pub fn entry(&self, name: &str) -> Entry {
        self.roster().entries.get(name).cloned().unwrap_or_default()
    }

    pub fn entries(&self) -> BTreeMap<String, Entry> {
        self.roster().entries.clone()
    }

    /// Reads all that has been written so far about one connector, or about all.
    pub fn catch_up(&self, name: Option<&str>) -> Result<()> {
        let one = name.map(|name| self.partition_of(name));
        self.wait_for_offsets(
            &self.control_topic.ends(one.map_or(0..self.control_topic.partitions, |one| one..one + 1))?,
        )
    }

    /// Returns once the facts are durable, and have been read back.
    pub fn write(&self, name: &str, facts: impl IntoIterator<Item = Fact>) -> Result<()> {
        let partition = self.partition_of(name);
        let end = self.control_topic.post(partition, facts.into_iter().map(|fact| fact.encode(name)))?;
        self.wait_for_offsets(&[(partition, end)])
    }

    /// Tells whether the condition came to hold in time.
    pub fn wait_for(&self, name: &str, holds: impl Fn(&Entry) -> bool) -> bool {
        self.wait(|roster| roster.entries.get(name).is_some_and(&holds))
    }

    fn wait_for_offsets(&self, ends: &[(i32, i64)]) -> Result<()> {
        if self.wait(|roster| ends.iter().all(|(partition, end)| roster.read.get(partition).unwrap_or(&0) >= end)) {
            return Ok(());
        }
        self.check()?;
        let cause = format!("the control topic could not be read to its end in {} s", PATIENCE.as_secs());
        Err(Error::transient(cause, "Check that the brokers are up"))
    }

    fn wait(&self, holds: impl Fn(&Roster) -> bool) -> bool {
        let waits = |roster: &mut Roster| roster.failure.is_none() && !holds(roster);
        holds(
            &self.changed.wait_timeout_while(self.roster(), PATIENCE, waits).unwrap_or_else(PoisonError::into_inner).0,
        )
    }
}
