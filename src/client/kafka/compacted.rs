//! A compacted topic that holds state: a connector's, or that of a group of workers.
//!
//! State is written only into a topic that was seen to be compacted. No client that writes it lets the broker create
//! topics, and before a write the topic's id shows that it is still the one that was seen.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::admin::{Admin, TopicCreation, WaitLimit, cannot_create, cannot_use};
use super::describe::{self, ResourceConfig, TopicDescription, is_denied, is_missing};
use super::health::TICK;
use super::{Producer, lock};
use crate::client::Halt;
use crate::config::client::ClientSettings;
use crate::config::sink::TopicShape;
use crate::model::{Error, Result};

/// The broker that is asked need not be one that the writes depend on, so they do not wait long for it.
const TIMEOUT: Duration = Duration::from_secs(1);
const POLICY_INTERVAL: Duration = Duration::from_secs(5);

/// How to create such a topic.
#[derive(Clone, Copy)]
pub struct CompactedSpec<'a> {
    pub name: &'a str,
    pub partitions: i32,
    pub replication_factor: Option<i32>,
    /// The option that sets the replication factor.
    pub option: &'static str,
}

/// Tells a topic from a later one of its name.
#[derive(Clone, PartialEq)]
pub struct TopicIdentity {
    pub cluster: Option<String>,
    id: (i64, i64),
}

pub struct CompactedTopic {
    pub name: String,
    pub identity: TopicIdentity,
    /// The most that one batch of records may hold.
    pub batch_bytes: usize,
    /// `None` once the writer has turned out not to be allowed to read it.
    policy_seen_at: Mutex<Option<Instant>>,
}

impl CompactedSpec<'_> {
    /// Creates the topic if it is missing, and refuses one that is not known to be compacted.
    pub fn ensure(self, admin: &mut Admin, producer: &Producer) -> Result<CompactedTopic> {
        let name = self.name;
        self.review(admin)?;
        let mut wait = producer.health().wait("describe the state topic");
        // The settings are this topic's only if it had the same id before they were read.
        let (id, settings) = loop {
            admin.ensure(producer, &[name], |admin, _| self.shape(admin).map(TopicCreation::Shaped))?;
            let before = admin.describe(&[name])?.pop();
            let settings = admin.settings(&[name])?.pop();
            let after = admin.describe(&[name])?.pop();
            match (before, settings, after) {
                (_, Some(Err(code)), _) if is_missing(code) => {}
                (Some(Ok(before)), Some(settings), Some(Ok(after))) if before.id == after.id => {
                    break (after.id, settings.unwrap_or_default());
                }
                (Some(Err(code)), ..) if is_denied(code) => return Err(cannot_use(name, code)),
                _ => {}
            }
            wait.pause()?;
        };
        wait.done();
        check_policy(name, &settings)?;
        Ok(CompactedTopic {
            name: name.into(),
            identity: TopicIdentity { cluster: producer.client().fetch_cluster_id(TIMEOUT), id },
            batch_bytes: describe::batch_limit(&settings).unwrap_or(describe::DEFAULT_BATCH_LIMIT),
            policy_seen_at: Mutex::new(Some(Instant::now())),
        })
    }

    /// Fails as `ensure` would, and changes nothing.
    pub fn review(self, admin: &Admin) -> Result<()> {
        match admin.settings(&[self.name])?.pop() {
            Some(Err(code)) if is_missing(code) => {
                let refusal = admin.validate(&[(self.name, self.shape(admin)?)])?.remove(self.name);
                refusal.map_or(Ok(()), |code| Err(self.refused(code)))
            }
            answer => check_policy(self.name, &answer.and_then(|answer| answer.ok()).unwrap_or_default()),
        }
    }

    fn shape(self, admin: &Admin) -> Result<TopicShape> {
        let replication_factor = self.replication_factor.map_or_else(|| self.replicas(admin), Ok)?;
        Ok(self.replicated(replication_factor))
    }

    fn replicated(self, replication_factor: i32) -> TopicShape {
        // Only closed segments are compacted, and a start reads the whole topic.
        let configs = [("cleanup.policy", "compact"), ("segment.ms", "14400000"), ("segment.bytes", "52428800")];
        let configs = configs.map(|(name, value)| (name.into(), value.into())).into();
        TopicShape { partitions: self.partitions, replication_factor, configs }
    }

    /// Three, or as many as the cluster has brokers, up or down; but never fewer than its default.
    fn replicas(self, admin: &Admin) -> Result<i32> {
        let is_too_many = |count| -> Result<bool> {
            let refusals = admin.validate(&[(self.name, self.replicated(count))])?;
            Ok(refusals.get(self.name) == Some(&Code::InvalidReplicationFactor))
        };
        let default = admin.broker_settings()?.get("default.replication.factor").and_then(|count| count.parse().ok());
        let least = default.unwrap_or(1);
        // This also shows a default that this user may not read.
        if is_too_many(-1)? {
            return Err(self.refused(Code::InvalidReplicationFactor));
        }
        for count in (least + 1..=3).rev() {
            if !is_too_many(count)? {
                return Ok(count);
            }
        }
        Ok(least)
    }

    fn refused(self, code: Code) -> Error {
        let Self { name, option, .. } = self;
        let wanted = match self.replication_factor {
            _ if code != Code::InvalidReplicationFactor => return cannot_create(name, code),
            Some(count) => format!("{option} is {count}"),
            None => "it would get default.replication.factor replicas".into(),
        };
        Error::fatal(
            format!("cannot create the topic {name}: {wanted}, and the cluster has fewer brokers"),
            format!("Start the other brokers, or set {option} to their number"),
        )
        .with_code(code.into())
    }
}

fn check_policy(topic: &str, settings: &ResourceConfig) -> Result<()> {
    match settings.get("cleanup.policy") {
        Some(policy) if policy.split(',').all(|part| part.trim() == "compact") => Ok(()),
        Some(policy) => Err(Error::fatal(
            format!("the state topic {topic} has cleanup.policy={policy}, so the state would expire"),
            "Set its cleanup.policy to compact",
        )),
        None => Err(Error::fatal(
            format!("cannot read the cleanup.policy of the state topic {topic}, so its state might expire"),
            "Grant this user DescribeConfigs on it. Its cleanup.policy must be compact",
        )),
    }
}

impl CompactedTopic {
    /// Fails if the topic was deleted, with a transient error, or is no longer compacted. No answer is no failure.
    pub fn verify<C: ClientContext>(&self, client: &Client<C>) -> Result<()> {
        let is_gone = || {
            let answer = describe::topics(client, &[&self.name]).poll(TIMEOUT).and_then(|answers| answers.ok()?.pop());
            answer.is_some_and(|answer| self.identity.differs_from(answer))
        };
        // A broker hears of a new topic a moment after the others.
        if is_gone() && {
            std::thread::sleep(TICK);
            is_gone()
        } {
            return Err(self.deleted());
        }
        let mut seen_at = lock(&self.policy_seen_at);
        if seen_at.is_none_or(|at| at.elapsed() < POLICY_INTERVAL) {
            return Ok(());
        }
        *seen_at = Some(Instant::now());
        match describe::topic_settings(client, &[&self.name]).poll(TIMEOUT).and_then(|answers| answers.ok()?.pop()) {
            Some(Ok(settings)) => check_policy(&self.name, &settings)?,
            Some(Err(code)) if is_denied(code) => *seen_at = None,
            _ => {}
        }
        Ok(())
    }

    pub fn deleted(&self) -> Error {
        Error::transient(
            format!("the state topic {} was deleted while it was in use", self.name),
            "The work goes on from the last checkpoint, which is stored again",
        )
    }
}

impl TopicIdentity {
    fn differs_from(&self, found: std::result::Result<TopicDescription, Code>) -> bool {
        found.map_or_else(is_missing, |found| found.id != self.id)
    }

    /// Whether a broker says soon that this topic is gone, or that another has its name. It blocks.
    pub fn is_deleted(&self, name: &str, client: &ClientSettings) -> bool {
        let answers = Admin::new(client, WaitLimit::AtMost(3 * TIMEOUT), &Halt::default())
            .and_then(|admin| admin.describe(&[name]).inspect(|_| admin.close()));
        answers.is_ok_and(|answers| answers.into_iter().any(|answer| self.differs_from(answer)))
    }
}
