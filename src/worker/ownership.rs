//! Keeps the workers of two groups from running connectors on one state.
//!
//! A run writes its group into the state topic. That group owns the state for as long as its control topic has a config
//! that leads there, whether or not a worker is up. So deleting a connector frees its state for another group.

use std::collections::BTreeMap;
use std::time::Duration;

use super::record::Fact;
use crate::checkpoint::Claimants;
use crate::client::kafka::ClusterInspector;
use crate::config::sink::{ClientSettings, StateLocation, StateTopicSettings, Target};
use crate::config::worker::{CONTROL_PREFIX, ControlSettings};
use crate::config::{Config, Values};
use crate::model::{Error, Result};

const RETRY: Duration = Duration::from_secs(1);

/// Where a posted config keeps its state, as far as that shows without resolving its references.
#[derive(Clone, PartialEq)]
struct Place {
    servers: Option<String>,
    topic: String,
}

impl Place {
    fn of(name: &str, posted: &Values) -> Self {
        let get = |option: &str| posted.get(option).map(|value| value.trim().to_owned()).filter(|it| !it.is_empty());
        let topic = get("state.topic").unwrap_or_else(|| StateTopicSettings::default_name(name));
        Self { servers: get("producer.override.bootstrap.servers"), topic }
    }
}

/// What it takes to ask whose a connector's state is.
#[derive(Clone)]
pub struct Ownership {
    home: ControlSettings,
    place: Place,
    topic: String,
    consumer: ClientSettings,
}

impl Ownership {
    pub fn of(home: &ControlSettings, posted: &Values, config: &Config) -> Option<Self> {
        let (StateLocation::Topic(state), Target::Kafka(kafka)) = (&config.sink.state, &config.sink.target) else {
            return None;
        };
        let place = Place::of(&config.connector.name, posted);
        Some(Self { home: home.clone(), place, topic: state.name.clone(), consumer: kafka.consumer.clone() })
    }

    /// Fails if another group owns the state. It comes before anything that fences, and it blocks.
    pub fn check(&self) -> Result<()> {
        let Self { home, place, topic, consumer } = self;
        let Some(owner) = Claimants::of(topic, consumer)?.group.filter(|owner| *owner != home.name) else {
            return Ok(());
        };
        let places = places(&ClusterInspector::connect(&home.client, &home.name)?, &owner).map_err(|fault| {
            fault.during(format_args!("asking whether another group of workers still uses the topic {topic}"))
        })?;
        let rival = places.into_iter().find(|(_, other)| other == place || other.topic == *topic);
        rival.map_or(Ok(()), |(name, _)| Err(taken(topic, &name, &owner)))
    }

    /// The same, for as long as Kafka takes to answer.
    pub async fn require(self) -> Result<()> {
        loop {
            let this = self.clone();
            match super::blocking(move || this.check()).await {
                Err(fault) if fault.is_transient() => tracing::warn!("{fault}"),
                outcome => return outcome,
            }
            tokio::time::sleep(RETRY).await;
        }
    }
}

/// For a config that is being posted. It also finds a rival that has not run yet, or only in a release that wrote no
/// group into the state. What cannot be read now is left to [`Ownership::check`]. It blocks.
pub fn find_rival(home: &ControlSettings, name: &str, posted: &Values, earlier: Option<&Values>) -> Option<Error> {
    let place = Place::of(name, posted);
    if earlier.is_some_and(|earlier| Place::of(name, earlier) == place) {
        return None;
    }
    let survey = ClusterInspector::connect(&home.client, &home.name).ok()?;
    let mut groups = survey.topics().ok()?;
    groups.retain(|topic| topic.starts_with(CONTROL_PREFIX) && *topic != home.name);
    groups.iter().find_map(|group| {
        let (rival, _) = places(&survey, group).ok()?.into_iter().find(|(_, other)| *other == place)?;
        Some(taken(&place.topic, &rival, group))
    })
}

/// Those of a group's connectors, by their names.
fn places(survey: &ClusterInspector, control_topic: &str) -> Result<BTreeMap<String, Place>> {
    let mut places = BTreeMap::new();
    survey.scan(control_topic, |key, value| {
        match Fact::decode(key, value)? {
            Some((name, Fact::Config(Some(posted)))) => _ = places.insert(name.clone(), Place::of(&name, &posted)),
            Some((name, Fact::Config(None))) => _ = places.remove(&name),
            _ => {}
        }
        Ok(())
    })?;
    Ok(places)
}

fn taken(state_topic: &str, connector: &str, control_topic: &str) -> Error {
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
