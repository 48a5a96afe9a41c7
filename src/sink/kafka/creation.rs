//! How the topics that the sink needs are created.

use crate::client::kafka::admin::TopicCreation;
use crate::client::kafka::compacted::CompactedSpec;
use crate::config::sink::{KafkaSettings, StateTopicSettings};

pub fn creation(settings: &KafkaSettings, topic: &str) -> TopicCreation {
    match &settings.creation {
        Some(rules) => TopicCreation::Shaped(rules.shape(topic).clone()),
        None if settings.creates_topics => TopicCreation::BrokerDefaults,
        None => TopicCreation::LeftToBroker,
    }
}

pub fn state_spec(topic: &StateTopicSettings) -> CompactedSpec<'_> {
    let option =
        if topic.group.is_some() { "offset.storage.replication.factor" } else { "state.topic.replication.factor" };
    CompactedSpec { name: &topic.name, partitions: 1, replication_factor: topic.replication_factor, option }
}
