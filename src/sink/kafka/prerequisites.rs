//! What the cluster would refuse later: topics that cannot be created or written to, and records that they do not take.

use std::collections::BTreeMap;

use rdkafka::error::RDKafkaErrorCode as Code;

use super::cleanup::{Cleanup, keyless};
use super::{creation, state_spec};
use crate::client::Halt;
use crate::client::kafka::admin::{Admin, Creation, Patience, absent, cannot_create, cannot_use, check_name};
use crate::client::kafka::describe::{Settings, is_denied, is_missing};
use crate::client::kafka::inspector::PATIENCE;
use crate::config::sink::{KafkaSettings, StateTopicSettings, TopicShape};
use crate::model::{Error, Result};

/// The topics that records will go to, each with a description of those among them that have no key.
pub type Destinations = BTreeMap<String, Option<String>>;

#[derive(Default)]
pub struct Refusals {
    pub lasting: Vec<Error>,
    /// These may hold only while a broker is down.
    pub passing: Vec<Error>,
}

/// Changes nothing. It blocks, and gives up on a broker that does not answer.
pub fn review(
    kafka: &KafkaSettings,
    state: Option<&StateTopicSettings>,
    destinations: &Destinations,
    halt: &Halt,
) -> Result<Refusals> {
    let connect = |client| Admin::new(client, Patience::Limited(PATIENCE), halt);
    let (writer, admin) = (connect(&kafka.producer.client)?, connect(&kafka.admin)?);
    let mut refusals = Refusals::default();
    match state.map_or(Ok(()), |state| state_spec(state).review(&admin)) {
        Err(fault) if fault.is_transient() => return Err(fault),
        outcome => refusals.lasting.extend(outcome.err()),
    }
    let mut names = Vec::from_iter(destinations.keys().map(String::as_str));
    names.extend(state.map(|state| &*state.name).filter(|name| !destinations.contains_key(*name)));
    names.retain(|name| check_name(name).map_err(|fault| refusals.lasting.push(fault)).is_ok());

    let (mut missing, mut without_keys) = (Vec::new(), Vec::new());
    for (&name, found) in names.iter().zip(writer.describe(&names)?) {
        match found {
            Ok(found) if found.denies_writes => refusals.lasting.push(cannot_use(name, Code::TopicAuthorizationFailed)),
            Ok(_) => without_keys.extend(destinations.get(name).and_then(|whose| Some((name, whose.as_ref()?)))),
            Err(code) if is_missing(code) => missing.extend(destinations.contains_key(name).then_some(name)),
            Err(code) if is_denied(code) => refusals.lasting.push(cannot_use(name, code)),
            Err(_) => {}
        }
    }
    let settings = admin.settings(&Vec::from_iter(without_keys.iter().map(|(name, _)| *name)))?;
    for ((name, whose), settings) in without_keys.into_iter().zip(settings) {
        if settings.is_ok_and(|settings| Cleanup::of(&settings) == Cleanup::Compact) {
            refusals.lasting.push(keyless(name, whose));
        }
    }
    if !missing.is_empty() {
        let broker = admin.broker_settings()?;
        review_creation(kafka, &missing, &admin, &broker, &mut refusals)?;
        let compacted = missing.iter().filter(|name| Cleanup::forecast(name, kafka, &broker) == Cleanup::Compact);
        refusals.lasting.extend(compacted.filter_map(|name| Some(keyless(name, destinations[*name].as_ref()?))));
    }
    [writer, admin].into_iter().for_each(Admin::close);
    Ok(refusals)
}

fn review_creation(
    kafka: &KafkaSettings,
    missing: &[&str],
    admin: &Admin,
    broker: &Settings,
    refusals: &mut Refusals,
) -> Result<()> {
    let broker_refuses = broker.get("auto.create.topics.enable").is_some_and(|creates| creates == "false");
    let mut wanted = Vec::new();
    for &name in missing {
        match creation(kafka, name) {
            Creation::Shaped(shape) => wanted.push((name, shape)),
            Creation::LeftToBroker if broker_refuses => refusals.lasting.push(absent(name)),
            // A broker that creates a topic by itself asks for the same ACL, and applies the same policy.
            Creation::BrokerDefaults | Creation::LeftToBroker => wanted.push((name, TopicShape::of_broker())),
        }
    }
    for (name, code) in admin.validate(&wanted)? {
        match code {
            Code::InvalidReplicationFactor => refusals.passing.push(cannot_create(name, code)),
            // Such a broker may still create topics by itself.
            Code::UnsupportedFeature if kafka.creation.is_none() => {}
            _ => refusals.lasting.push(cannot_create(name, code)),
        }
    }
    Ok(())
}
