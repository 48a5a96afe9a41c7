//! Where a connector's state is kept.

use std::path::PathBuf;

use super::SinkType;
use super::names::{escape, topic_name};
use crate::config::{Connector, Options};

#[derive(Clone, Debug)]
pub enum StateLocation {
    Nowhere,
    Directory(PathBuf),
    /// Only with the Kafka sink.
    Topic(StateTopicSettings),
    /// In the `database` sink's target.
    Table,
}

#[derive(Clone, Debug)]
pub struct StateTopicSettings {
    pub name: String,
    pub replication_factor: Option<i32>,
    /// The control topic of the workers that run the connector, if any do.
    pub group: Option<String>,
}

impl StateTopicSettings {
    pub fn default_name(connector: &str) -> String {
        format!("rowtide-state.{}", escape(connector))
    }
}

impl StateLocation {
    pub(super) fn read(options: &mut Options, connector: &Connector, sink_type: SinkType) -> Self {
        let is_kafka = sink_type == SinkType::Kafka;
        let directory = options.optional(
        "state.dir",
        "Keeps the state in files there. Without it the state goes to `state.topic`, or for other sinks to `./rowtide-state/NAME`.",
    );
        let topic = topic_name(
            options,
            "state.topic",
            "The compacted topic for this connector's state; `rowtide-state.NAME` if unset.",
        );
        let replicas = options.number(
            "state.topic.replication.factor",
            -1,
            1..=i32::from(i16::MAX),
            "For creating the state topic. -1 means three, or all the brokers of a smaller cluster, and never less than the broker's default.",
        );
        if topic.is_some() && (directory.is_some() || !is_kafka) {
            options.fault("state.topic", "is used only with the Kafka sink and without state.dir; remove one of them");
        }
        if sink_type == SinkType::Database {
            if directory.is_some() {
                options
                    .fault("state.dir", "cannot be used with this sink, whose state commits with the rows; remove it");
            }
            return Self::Table;
        }
        let name = escape(&connector.name);
        match directory {
            Some(directory) => Self::Directory(directory.into()),
            None if connector.ephemeral && topic.is_none() => Self::Nowhere,
            None if is_kafka => Self::Topic(StateTopicSettings {
                name: topic.unwrap_or_else(|| StateTopicSettings::default_name(&connector.name)),
                group: None,
                replication_factor: (replicas > 0).then_some(replicas),
            }),
            None => Self::Directory(PathBuf::from("rowtide-state").join(name)),
        }
    }
}
