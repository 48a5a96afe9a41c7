//! Where records and state go.

mod client;
mod creation;
mod database;
mod endpoint;
pub(super) mod jaas;
mod kafka;
mod keys;
mod names;
mod opensearch;
mod rabbitmq;
mod rocketmq;
mod state;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use super::record::RecordSettings;
use super::{Connector, Options};
use crate::model::{Records, Result};
use client::JavaProperties;
pub use client::{ClientSettings, ProducerSettings, TlsMaterial, TlsSource};
pub use creation::{TopicCreation, TopicShape};
pub use database::{DatabaseSettings, SqlSettings};
use endpoint::Address;
pub use endpoint::Endpoint;
pub use kafka::{KafkaSettings, SignalTopicSettings, Transactions};
pub use keys::{KeyFormat, KeySettings};
pub(super) use names::escape;
pub use names::{TOPIC_NAME_RULE, is_topic_name};
pub use opensearch::OpenSearchSettings;
pub use rabbitmq::RabbitMqSettings;
pub use rocketmq::{RocketMqSettings, RocketMqSignals};
pub use state::{StateLocation, StateTopicSettings};

#[derive(Clone, Debug)]
pub struct SinkSettings {
    pub target: Target,
    pub state: StateLocation,
    /// Set where `signal.enabled.channels` has `kafka`.
    pub signal_topic: Option<SignalTopicSettings>,
    /// Set where the `rocketmq` channel has a topic.
    pub signal_queues: Option<RocketMqSignals>,
    pub keys: KeySettings,
    is_implied: bool,
}

#[derive(Clone, Debug)]
pub enum Target {
    Stdout(StdoutSettings),
    Kafka(Box<KafkaSettings>),
    Database(DatabaseSettings),
    Sql(SqlSettings),
    OpenSearch(Box<OpenSearchSettings>),
    RabbitMq(Box<RabbitMqSettings>),
    RocketMq(RocketMqSettings),
    /// No option chooses this one: an embedding program puts it in place.
    Program(Handler),
}

/// Returns once the records are safe.
#[derive(Clone)]
pub struct Handler(pub Arc<Handle>);

type Handle = dyn Fn(&Records) -> Result<()> + Send + Sync;

impl fmt::Debug for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Handler")
    }
}

/// The values of `sink.type`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum SinkType {
    Stdout,
    Kafka,
    Database,
    Sql,
    OpenSearch,
    RabbitMq,
    RocketMq,
}

const SINK_TYPES: &[(&str, SinkType)] = &[
    ("stdout", SinkType::Stdout),
    ("kafka", SinkType::Kafka),
    ("database", SinkType::Database),
    ("sql", SinkType::Sql),
    ("opensearch", SinkType::OpenSearch),
    ("elasticsearch", SinkType::OpenSearch),
    ("rabbitmq", SinkType::RabbitMq),
    ("rocketmq", SinkType::RocketMq),
];

/// What a sink that takes typed rows needs of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct RowRules {
    /// Every table needs a key, and is read again when it gains a column.
    pub keeps_copies: bool,
    /// No column may be masked or left out.
    pub needs_whole_rows: bool,
    /// DDL that can change rows stops the run.
    pub refuses_ddl: bool,
}

/// Where the `database` sink keeps its state. No sink of rows copies a table of this name.
pub const STATE_TABLE: &str = "rowtide_state";

#[derive(Clone, Copy, Debug)]
pub struct StdoutSettings {
    pub keys_are_json: bool,
    pub values_are_json: bool,
}

impl SinkSettings {
    pub fn read(options: &mut Options, connector: &Connector, record: &RecordSettings) -> Self {
        options.section("Sink and state");
        let has_broker = ["", "producer.", "producer.override."]
            .iter()
            .any(|prefix| options.peek(&format!("{prefix}bootstrap.servers")).is_some());
        let sink_type = options.choice(
            "sink.type",
            if has_broker { "kafka" } else { "stdout" },
            SINK_TYPES,
            "Where records go. The default is `kafka` where `bootstrap.servers` is set.",
        );
        let is_kafka = sink_type == SinkType::Kafka;
        if is_kafka && !has_broker {
            options
                .fault("bootstrap.servers", "is missing, and sink.type=kafka needs it; set it to a broker's host:port");
        }
        let address = Address::read(options);
        let database =
            DatabaseSettings::read(options, connector, Some(&address).filter(|_| sink_type == SinkType::Database));
        let sql = SqlSettings::read(options, connector, sink_type == SinkType::Sql);
        let opensearch =
            OpenSearchSettings::read(options, Some(&address).filter(|_| sink_type == SinkType::OpenSearch));
        let rabbitmq = RabbitMqSettings::read(options, Some(&address).filter(|_| sink_type == SinkType::RabbitMq));
        let rocketmq = RocketMqSettings::read(options, Some(&address).filter(|_| sink_type == SinkType::RocketMq));
        if address.has_tls() && !matches!(sink_type, SinkType::OpenSearch | SinkType::RabbitMq) {
            options.fault("sink.ssl.*", "is not read by this sink; remove it");
        }
        if matches!(sink_type, SinkType::Database | SinkType::Sql | SinkType::OpenSearch) {
            database::refuse_record_options(options);
        }
        let state = StateLocation::read(options, connector, sink_type);

        let name = SINK_TYPES.iter().find(|(_, known)| *known == sink_type).map_or("", |(name, _)| name);
        let keys = KeySettings::read(options, connector, name);

        options.section("Kafka");
        let producer = JavaProperties::read_producer(options);
        let kafka = KafkaSettings::read(options, connector, &producer, is_kafka);
        if kafka.transactions.is_some() && options.peek("state.dir").is_some() {
            options.fault(
                "state.dir",
                "cannot be used with exactly-once, whose state commits in Kafka with the records; remove it",
            );
        }
        let stdout = StdoutSettings {
            keys_are_json: record.key_converter.is_json(),
            values_are_json: record.value_converter.is_json(),
        };
        if matches!(sink_type, SinkType::Stdout | SinkType::Kafka | SinkType::Sql) {
            address.refuse(options);
        }
        Self {
            signal_queues: RocketMqSignals::read(options, rocketmq.as_ref()),
            target: match sink_type {
                SinkType::Stdout => Target::Stdout(stdout),
                SinkType::Kafka => Target::Kafka(Box::new(kafka)),
                // Without its settings the config is refused.
                SinkType::Database => database.map_or(Target::Stdout(stdout), Target::Database),
                SinkType::Sql => Target::Sql(sql),
                SinkType::OpenSearch => opensearch.map(Box::new).map_or(Target::Stdout(stdout), Target::OpenSearch),
                SinkType::RabbitMq => rabbitmq.map(Box::new).map_or(Target::Stdout(stdout), Target::RabbitMq),
                SinkType::RocketMq => rocketmq.map_or(Target::Stdout(stdout), Target::RocketMq),
            },
            state,
            keys,
            signal_topic: SignalTopicSettings::read(options, connector, &producer),
            is_implied: options.peek("sink.type").is_none(),
        }
    }

    /// The sink's name in `sink.type`.
    pub fn name(&self) -> &'static str {
        match self.target {
            Target::Stdout(_) => "stdout",
            Target::Kafka(_) => "kafka",
            Target::Database(_) => "database",
            Target::Sql(_) => "sql",
            Target::OpenSearch(_) => "opensearch",
            Target::RabbitMq(_) => "rabbitmq",
            Target::RocketMq(_) => "rocketmq",
            Target::Program(_) => "program",
        }
    }

    /// Set for a sink that takes typed rows in place of records.
    pub fn row_rules(&self) -> Option<RowRules> {
        match &self.target {
            Target::Database(_) | Target::OpenSearch(_) => Some(RowRules { keeps_copies: true, ..RowRules::default() }),
            Target::Sql(sql) => Some(RowRules {
                keeps_copies: false,
                needs_whole_rows: self.is_undo(),
                refuses_ddl: self.is_undo() && !sql.allows_inexact,
            }),
            Target::Stdout(_) | Target::Kafka(_) | Target::RabbitMq(_) | Target::RocketMq(_) | Target::Program(_) => {
                None
            }
        }
    }

    pub fn has_signal_topic(&self) -> bool {
        self.signal_topic.is_some() || self.signal_queues.is_some()
    }

    pub fn is_undo(&self) -> bool {
        matches!(self.target, Target::Sql(SqlSettings { undo: Some(_), .. }))
    }

    /// Records go to stdout only because the config names no sink.
    pub fn is_implicit_stdout(&self) -> bool {
        self.is_implied && matches!(self.target, Target::Stdout(_))
    }

    /// Whether records commit together with their checkpoint.
    pub fn is_exactly_once(&self) -> bool {
        matches!(&self.target, Target::Kafka(kafka) if kafka.transactions.is_some())
            || matches!(self.target, Target::Database(_))
    }

    /// One line for people.
    pub fn describe(&self) -> String {
        let sink = match &self.target {
            Target::Stdout(_) => "stdout".into(),
            Target::Database(database) => database.place().into(),
            Target::Sql(_) if self.is_undo() => return "stdout as the SQL that undoes them, storing no state".into(),
            Target::Sql(_) => "stdout as SQL".into(),
            Target::OpenSearch(it) => format!("OpenSearch at {}", it.endpoint.url),
            Target::RabbitMq(it) => format!("the exchange {} of RabbitMQ at {}", it.exchange, it.endpoint.url),
            Target::RocketMq(it) => format!("RocketMQ at {}", it.name_servers.join(";")),
            Target::Program(_) => "this program".into(),
            Target::Kafka(kafka) => {
                let guarantee = if self.is_exactly_once() { "exactly once" } else { "at least once" };
                format!("Kafka at {}, {guarantee}", kafka.producer.client.servers)
            }
        };
        match &self.state {
            StateLocation::Nowhere => format!("{sink}, keeping no state"),
            StateLocation::Directory(path) => format!("{sink}, with state in {}", path.display()),
            StateLocation::Table => format!("{sink}, with state in its table {STATE_TABLE}"),
            StateLocation::Topic(topic) => format!("{sink}, with state in the topic {}", topic.name),
        }
    }
}
