//! Making sure that topics exist, and learning their settings.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use rdkafka::admin::{
    AdminClient, AdminOptions, NewTopic, OwnedResourceSpecifier, ResourceSpecifier, TopicReplication,
};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use tokio::runtime::{Builder, Runtime};

use super::Producer;
use super::link::{self, Link, TICK};
use crate::config::sink::{ClientSettings, TOPIC_NAME_RULE, TopicShape, is_topic_name};
use crate::model::{Error, Result};
use crate::sink::Halt;

const TIMEOUT: Duration = Duration::from_secs(20);
/// How long the brokers may go on saying that a topic does not exist, before it is believed.
const CREATION_TIME: Duration = Duration::from_secs(15);
const TOPICS_PER_REQUEST: usize = 200;

/// A topic's settings. It is empty where this user may not read them.
pub type TopicConfig = BTreeMap<String, String>;

pub struct Admin {
    client: AdminClient<Link>,
    runtime: Runtime,
}

impl Admin {
    pub fn new(settings: &ClientSettings) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_time().build();
        Ok(Self {
            client: link::create(&link::configure(settings)?, Link::new(settings, &Halt::default()))?,
            runtime: runtime
                .map_err(|error| Error::fatal(format!("cannot start a timer: {error}"), "Report this message"))?,
        })
    }

    /// Returns once the producer can write to the topics. Missing ones get their `shape`, or else are left to the
    /// broker.
    pub fn ensure(
        &self,
        producer: &Producer,
        topics: &[&str],
        shape: impl Fn(&str) -> Result<Option<TopicShape>>,
    ) -> Result<Vec<TopicConfig>> {
        if let Some(name) = topics.iter().find(|name| !is_topic_name(name)) {
            return Err(Error::fatal(
                format!("Kafka does not allow the topic {name:?}"),
                format!("Route its records to another name; {TOPIC_NAME_RULE}"),
            ));
        }
        let mut all = Vec::new();
        for topics in topics.chunks(TOPICS_PER_REQUEST) {
            let mut configs = self.describe(producer, topics)?;
            let missing: Vec<_> = topics.iter().copied().filter(|topic| !configs.contains_key(*topic)).collect();
            let shapes =
                missing.iter().filter_map(|topic| Some(shape(topic).transpose()?.map(|shape| (*topic, shape))));
            self.create(producer, shapes.collect::<Result<_>>()?)?;
            await_topics(producer, topics)?;
            configs.append(&mut self.describe(producer, &missing)?);
            all.extend(topics.iter().map(|topic| configs.remove(*topic).unwrap_or_default()));
        }
        Ok(all)
    }

    /// For a topic that holds state. Without a `replication_factor` it gets three replicas, or one on each broker.
    pub fn ensure_compacted(
        &self,
        producer: &Producer,
        topic: &str,
        partitions: i32,
        replication_factor: Option<i32>,
    ) -> Result<()> {
        let shape = |_: &str| {
            let replication_factor = match replication_factor {
                Some(factor) => factor,
                None => producer.broker_count()?.clamp(1, 3) as i32,
            };
            // Only closed segments are compacted, and a start reads the whole topic.
            let configs = [("cleanup.policy", "compact"), ("segment.ms", "14400000"), ("segment.bytes", "52428800")];
            let configs = configs.map(|(name, value)| (name.into(), value.into())).into();
            Ok(Some(TopicShape { partitions, replication_factor, configs }))
        };
        match self.ensure(producer, &[topic], shape)?.first().and_then(|config| config.get("cleanup.policy")) {
            Some(policy) if policy != "compact" => Err(Error::fatal(
                format!("the state topic {topic} has cleanup.policy={policy}, so the state would expire"),
                "Set its cleanup.policy to compact",
            )),
            _ => Ok(()),
        }
    }

    /// Leaves out the topics that do not exist or may not be described.
    fn describe(&self, producer: &Producer, topics: &[&str]) -> Result<BTreeMap<String, TopicConfig>> {
        if topics.is_empty() {
            return Ok(BTreeMap::new());
        }
        let resources: Vec<_> = topics.iter().map(|topic| ResourceSpecifier::Topic(topic)).collect();
        let answer =
            self.ask(producer, "describe topics", |options| self.client.describe_configs(&resources, options))?;
        let described = answer.into_iter().flatten().flatten().filter_map(|resource| {
            let OwnedResourceSpecifier::Topic(topic) = resource.specifier else { return None };
            let config: TopicConfig =
                resource.entries.into_iter().filter_map(|entry| Some((entry.name, entry.value?))).collect();
            (!config.is_empty()).then_some((topic, config))
        });
        Ok(described.collect())
    }

    fn create(&self, producer: &Producer, mut wanted: BTreeMap<&str, TopicShape>) -> Result<()> {
        let mut wait = producer.link().wait("create topics");
        while !wanted.is_empty() {
            let new_topics: Vec<_> = wanted.iter().map(|(name, shape)| new_topic(name, shape)).collect();
            let answer =
                self.ask(producer, "create topics", |options| self.client.create_topics(&new_topics, options))?;
            let results = answer
                .map_err(|error| Error::fatal(format!("cannot create topics: {error}"), "Check topic.creation.*"))?;
            for result in results {
                let topic = match result {
                    Ok(topic) => {
                        tracing::info!("created the topic {topic}");
                        topic
                    }
                    // Such a topic may be there already, and `await_topics` finds out.
                    Err((
                        topic,
                        Code::TopicAlreadyExists | Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed,
                    )) => topic,
                    Err((_, Code::RequestTimedOut | Code::NotController | Code::ThrottlingQuotaExceeded)) => continue,
                    Err((topic, code)) => {
                        return Err(Error::fatal(
                            format!("cannot create the topic {topic}: {code}"),
                            "Create it yourself, or check its partitions, replication factor and settings against the cluster",
                        ));
                    }
                };
                wanted.remove(&*topic);
            }
            if !wanted.is_empty() {
                wait.pause()?;
            }
        }
        wait.done();
        Ok(())
    }

    /// Repeats a request until a broker answers it.
    fn ask<T, F: Future<Output = KafkaResult<T>>>(
        &self,
        producer: &Producer,
        purpose: &'static str,
        request: impl Fn(&AdminOptions) -> F,
    ) -> Result<KafkaResult<T>> {
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT / 2));
        let mut wait = producer.link().wait(purpose);
        loop {
            let mut pending = pin!(request(&options));
            let answer = loop {
                match self.runtime.block_on(async { tokio::time::timeout(TICK, &mut pending).await }) {
                    Ok(answer) => break answer,
                    Err(_) => producer.tick(&mut wait)?,
                }
            };
            match answer {
                Err(KafkaError::AdminOp(code)) if code != Code::UnsupportedFeature && code != Code::InvalidArgument => {
                    producer.link().note_if_silent(code);
                    wait.pause()?;
                }
                answer => {
                    wait.done();
                    return Ok(answer);
                }
            }
        }
    }
}

fn new_topic<'a>(name: &'a str, shape: &'a TopicShape) -> NewTopic<'a> {
    let topic = NewTopic::new(name, shape.partitions, TopicReplication::Fixed(shape.replication_factor));
    shape.configs.iter().fold(topic, |topic, (name, value)| topic.set(name, value))
}

pub fn await_topics(producer: &Producer, topics: &[&str]) -> Result<()> {
    let mut pending = topics.to_vec();
    let mut wait = producer.link().wait("make a topic available");
    // Counted in answers, so that a broker's absence does not count.
    let mut denials = 0;
    loop {
        let mut unready = Vec::new();
        for topic in pending {
            match producer.probe(topic)? {
                None => {}
                Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) if TICK * denials > CREATION_TIME => {
                    return Err(Error::fatal(
                        format!("the topic {topic} does not exist, and was not created"),
                        "Create it, or set topic.creation.default.partitions and grant this user Create on it",
                    ));
                }
                Some(code @ (Code::TopicAuthorizationFailed | Code::InvalidTopic)) => {
                    return Err(Error::fatal(
                        format!("cannot use the topic {topic}: {code}"),
                        "Grant this user Write and Describe on it, and check that no topic differs from it only in dots and underscores",
                    ));
                }
                Some(_) => unready.push(topic),
            }
        }
        if unready.is_empty() {
            wait.done();
            return Ok(());
        }
        (pending, denials) = (unready, denials + 1);
        wait.pause()?;
    }
}
