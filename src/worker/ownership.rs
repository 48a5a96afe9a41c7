//! Keeps the workers of two groups from running connectors on one state.
//!
//! A run writes its group into the state topic. That group owns the state for as long as its control topic has a config
//! that leads there, whether or not a worker is up. So deleting a connector frees its state for another group.

use std::collections::BTreeMap;
use std::time::Duration;

use super::control_record::ControlRecord;
use super::shared::blocking;
use crate::checkpoint::TopicClaim;
use crate::client::kafka::ClusterInspector;
use crate::config::client::ClientSettings;
use crate::config::sink::{StateStorage, StateTopicSettings};
use crate::config::worker::{CONTROL_PREFIX, ControlSettings};
use crate::config::{Config, Values};
use crate::model::{Error, Result};

const RETRY: Duration = Duration::from_secs(1);

/// Where a posted config keeps its state, as far as that shows without resolving its references.
#[derive(Clone, PartialEq)]
struct StateAddress {
    servers: Option<String>,
    topic: String,
}

impl StateAddress {
    fn of(name: &str, posted: &Values) -> Self {
        let get = |option: &str| posted.get(option).map(|value| value.trim().to_owned()).filter(|it| !it.is_empty());
        let topic = get("state.topic").unwrap_or_else(|| StateTopicSettings::default_name(name));
        Self { servers: get("producer.override.bootstrap.servers"), topic }
    }
}

/// Finds out which group of workers owns a connector's state topic.
#[derive(Clone)]
pub struct Ownership {
    own_group: ControlSettings,
    address: StateAddress,
    topic: String,
    consumer: ClientSettings,
}

impl Ownership {
    pub fn of(own_group: &ControlSettings, posted: &Values, config: &Config) -> Option<Self> {
        let StateStorage::Topic(state, kafka) = config.sink.state_storage() else {
            return None;
        };
        let address = StateAddress::of(&config.connector.name, posted);
        Some(Self {
            own_group: own_group.clone(),
            address,
            topic: state.name.clone(),
            consumer: kafka.consumer.clone(),
        })
    }

    /// Fails if another group owns the state. It comes before anything that fences, and it blocks.
    pub fn check(&self) -> Result<()> {
        let Self { own_group, address, topic, consumer } = self;
        let Some(owner) = TopicClaim::of(topic, consumer)?.group.filter(|owner| *owner != own_group.name) else {
            return Ok(());
        };
        let state_addresses = state_addresses(&ClusterInspector::connect(&own_group.client, &own_group.name)?, &owner)
            .map_err(|fault| {
                fault.during(format_args!("asking whether another group of workers still uses the topic {topic}"))
            })?;
        let connector = state_addresses.into_iter().find(|(_, other)| other == address || other.topic == *topic);
        connector.map_or(Ok(()), |(name, _)| Err(owned_elsewhere(topic, &name, &owner)))
    }

    /// Repeats [`Self::check`] while Kafka is unavailable.
    pub async fn check_until_answered(self) -> Result<()> {
        loop {
            let this = self.clone();
            match blocking(move || this.check()).await {
                Err(fault) if fault.is_transient() => tracing::warn!("{fault}"),
                outcome => return outcome,
            }
            tokio::time::sleep(RETRY).await;
        }
    }
}

/// The ownership check for a config that is being posted. It also finds another group's connector that has not run yet,
/// or only in a release that wrote no group into the state. What cannot be read is left to [`Ownership::check`]. It
/// blocks.
pub fn find_conflict(
    own_group: &ControlSettings,
    name: &str,
    posted: &Values,
    earlier: Option<&Values>,
) -> Option<Error> {
    let address = StateAddress::of(name, posted);
    if earlier.is_some_and(|earlier| StateAddress::of(name, earlier) == address) {
        return None;
    }
    let inspector = ClusterInspector::connect(&own_group.client, &own_group.name).ok()?;
    let mut groups = inspector.topics().ok()?;
    groups.retain(|topic| topic.starts_with(CONTROL_PREFIX) && *topic != own_group.name);
    groups.iter().find_map(|group| {
        let (connector, _) =
            state_addresses(&inspector, group).ok()?.into_iter().find(|(_, other)| *other == address)?;
        Some(owned_elsewhere(&address.topic, &connector, group))
    })
}

/// Where each of a group's connectors keeps its state, by the connector's name.
fn state_addresses(inspector: &ClusterInspector, control_topic: &str) -> Result<BTreeMap<String, StateAddress>> {
    let mut state_addresses = BTreeMap::new();
    inspector.scan(control_topic, |key, value| {
        match ControlRecord::decode(key, value)? {
            Some((name, ControlRecord::Config(Some(posted)))) => {
                _ = state_addresses.insert(name.clone(), StateAddress::of(&name, &posted))
            }
            Some((name, ControlRecord::Config(None))) => _ = state_addresses.remove(&name),
            _ => {}
        }
        Ok(())
    })?;
    Ok(state_addresses)
}

fn owned_elsewhere(state_topic: &str, connector: &str, control_topic: &str) -> Error {
    let group = control_topic.strip_prefix(CONTROL_PREFIX).unwrap_or(control_topic);
    Error::fatal(
        format!(
            "the state topic {state_topic} belongs to the connector {connector} of another group of workers, {group}"
        ),
        format!(
            "Give this connector another name, or a state.topic of its own. To move that one here, delete it there \
             first; if that group is gone for good, delete its topic {control_topic}"
        ),
    )
}
