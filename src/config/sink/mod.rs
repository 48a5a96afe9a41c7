//! Where records and state go.

mod client;
mod creation;
mod database;
mod endpoint;
pub(super) mod jaas;
mod opensearch;
mod rabbitmq;
mod rocketmq;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;

use super::record::RecordSettings;
use super::{Connector, Options};
use crate::model::{Records, Result};
use client::JavaProperties;
pub use client::{ClientSettings, ProducerSettings, TlsMaterial, TlsSource};
pub use creation::{TopicCreation, TopicShape};
pub use database::{DatabaseSettings, SqlSettings};
pub use endpoint::Endpoint;
pub use opensearch::OpenSearchSettings;
pub use rabbitmq::RabbitMqSettings;
pub use rocketmq::{RocketMqSettings, RocketMqSignals};

#[derive(Clone, Debug)]
pub struct SinkSettings {
    pub target: Target,
    pub state: StateLocation,
    /// Set where `signal.enabled.channels` has `kafka`.
    pub signal_topic: Option<SignalTopicSettings>,
    /// Set where the `rocketmq` channel has a topic.
    pub signal_queues: Option<RocketMqSignals>,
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

/// `sink.url` and `sink.password`, for the sinks that take them. No message may quote either.
struct Address {
    url: Option<SecretString>,
    password: Option<SecretString>,
    tls: ClientSettings,
}

impl Address {
    fn read(options: &mut Options) -> Self {
        Self {
            url: options.secret("sink.url", "The address of a sink other than Kafka and stdout."),
            password: options.secret("sink.password", "The password for `sink.url`, in place of one written in it."),
            tls: ClientSettings::read_tls(options, "sink."),
        }
    }

    fn has_tls(&self) -> bool {
        self.tls.trust.is_some() || self.tls.identity.is_some()
    }

    fn refuse(&self, options: &mut Options) {
        if self.url.is_some() || self.password.is_some() {
            options.fault("sink.url", "this sink takes no address or password; set sink.type, or remove them");
        }
    }
}

/// What a sink that takes typed rows needs of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct RowRules {
    /// Every table needs a key, and is read again when it gains a column.
    pub keeps_copies: bool,
    /// No column may be masked or left out.
    pub needs_whole_rows: bool,
}

/// Where the `database` sink keeps its state. No sink of rows copies a table of this name.
pub const STATE_TABLE: &str = "rowtide_state";

#[derive(Clone, Copy, Debug)]
pub struct StdoutSettings {
    pub keys_are_json: bool,
    pub values_are_json: bool,
}

#[derive(Clone, Debug)]
pub struct KafkaSettings {
    pub producer: ProducerSettings,
    pub admin: ClientSettings,
    /// For reading the state topic.
    pub consumer: ClientSettings,
    pub transactions: Option<Transactions>,
    pub creation: Option<TopicCreation>,
    pub dead_letter_topic: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Transactions {
    pub id: String,
    pub interval: Duration,
    /// After this the broker aborts a transaction.
    pub timeout: Duration,
}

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
}

#[derive(Clone, Debug)]
pub struct SignalTopicSettings {
    pub topic: String,
    pub group: String,
    pub client: ClientSettings,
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
        let sql = SqlSettings::read(options, sink_type == SinkType::Sql);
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
        let state = read_state(options, connector, sink_type);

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
            Target::Database(_) | Target::OpenSearch(_) => {
                Some(RowRules { keeps_copies: true, needs_whole_rows: false })
            }
            Target::Sql(sql) => Some(RowRules { keeps_copies: false, needs_whole_rows: sql.undo }),
            Target::Stdout(_) | Target::Kafka(_) | Target::RabbitMq(_) | Target::RocketMq(_) | Target::Program(_) => {
                None
            }
        }
    }

    pub fn has_signal_topic(&self) -> bool {
        self.signal_topic.is_some() || self.signal_queues.is_some()
    }

    pub fn is_undo(&self) -> bool {
        matches!(self.target, Target::Sql(SqlSettings { undo: true }))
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

fn read_state(options: &mut Options, connector: &Connector, sink_type: SinkType) -> StateLocation {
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
        "For creating the state topic. -1 means three, or the number of brokers if that is less.",
    );
    if topic.is_some() && (directory.is_some() || !is_kafka) {
        options.fault("state.topic", "is used only with the Kafka sink and without state.dir; remove one of them");
    }
    if sink_type == SinkType::Database {
        if directory.is_some() {
            options.fault("state.dir", "cannot be used with this sink, whose state commits with the rows; remove it");
        }
        return StateLocation::Table;
    }
    let name = escape(&connector.name);
    match directory {
        Some(directory) => StateLocation::Directory(directory.into()),
        None if connector.ephemeral && topic.is_none() => StateLocation::Nowhere,
        None if is_kafka => StateLocation::Topic(StateTopicSettings {
            name: topic.unwrap_or_else(|| format!("rowtide-state.{name}")),
            replication_factor: (replicas > 0).then_some(replicas),
        }),
        None => StateLocation::Directory(PathBuf::from("rowtide-state").join(name)),
    }
}

/// A connector's name, fit for a topic or a directory.
pub(super) fn escape(name: &str) -> String {
    let only_dots = name.bytes().all(|byte| byte == b'.');
    name.bytes()
        .map(
            |byte| {
                if is_topic_byte(byte) && !only_dots { char::from(byte).to_string() } else { format!("_{byte:02x}") }
            },
        )
        .collect()
}

fn is_topic_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-".contains(&byte)
}

pub const TOPIC_NAME_RULE: &str = "a topic's name has at most 249 letters, digits, dots, hyphens and underscores";

pub fn is_topic_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && name.len() <= 249 && name.bytes().all(is_topic_byte)
}

fn topic_name(options: &mut Options, option: &str, doc: &'static str) -> Option<String> {
    let name = options.optional(option, doc)?;
    if !is_topic_name(&name) {
        options.fault(option, format!("Kafka does not allow `{name}`; {TOPIC_NAME_RULE}"));
    }
    Some(name)
}

impl KafkaSettings {
    fn read(options: &mut Options, connector: &Connector, producer: &JavaProperties, is_kafka: bool) -> Self {
        let admin = producer.connection().overlaid(
            options,
            &["admin.", "admin.override."],
            "Connection properties for creating and describing topics, where they differ from the producer's.",
        );
        let consumer = producer.connection().overlaid(
            options,
            &["consumer.", "consumer.override."],
            "Connection properties for reading the state topic, where they differ from the producer's.",
        );
        let producer = producer.producer(options, &connector.name);
        Self {
            admin: admin.client(options, &connector.name),
            consumer: consumer.client(options, &connector.name),
            transactions: Transactions::read(options, connector, &producer, is_kafka),
            creation: TopicCreation::read(options),
            dead_letter_topic: read_dead_letter_topic(options),
            producer,
        }
    }
}

impl Transactions {
    fn read(options: &mut Options, connector: &Connector, producer: &ProducerSettings, is_kafka: bool) -> Option<Self> {
        const SUPPORT: &str = "exactly.once.source.support";
        let is_enabled = options.choice(
            SUPPORT,
            "disabled",
            &[("disabled", false), ("preparing", false), ("enabled", true)],
            "`enabled` commits records and checkpoint in one Kafka transaction.",
        );
        let is_required = options.choice(
            "exactly.once.support",
            "requested",
            &[("requested", false), ("required", true)],
            "`required` turns exactly-once on, as `exactly.once.source.support=enabled` does.",
        );
        options.inert("transaction.boundary", "Kafka transactions end with source transactions wherever those fit.");
        let interval = options.millis(
            "transaction.boundary.interval.ms",
            500,
            "How long a Kafka transaction gathers source transactions while records keep coming.",
        );
        if is_required && !is_enabled && options.peek(SUPPORT).is_some() {
            options.fault(SUPPORT, "contradicts exactly.once.support=required; set it to `enabled`");
        }
        if is_enabled && !is_kafka {
            options.fault(SUPPORT, "needs the Kafka sink; set bootstrap.servers, or remove this option");
        } else if is_required && !is_kafka && options.peek("sink.type").is_none_or(|it| it != "database") {
            options.warn(
                "exactly.once.support",
                "holds only for the Kafka sink; this one can repeat records after a crash",
            );
        }
        (is_kafka && (is_enabled || is_required)).then(|| Self {
            id: producer.transactional_id.clone().unwrap_or_else(|| format!("rowtide-{}", connector.name)),
            interval,
            timeout: producer.transaction_timeout,
        })
    }
}

fn read_dead_letter_topic(options: &mut Options) -> Option<String> {
    const TOPIC: &str = "errors.deadletterqueue.topic.name";
    let is_tolerant = options.choice(
        "errors.tolerance",
        "none",
        &[("none", false), ("all", true)],
        "With `all`, a record too large for Kafka goes to the dead-letter topic as a stub. Nothing else is ever skipped.",
    );
    let topic =
        topic_name(options, TOPIC, "The topic for stubs of records that are too large. Needs `errors.tolerance=all`.");
    options
        .inert("errors.deadletterqueue.topic.replication.factor", "The dead-letter topic is created like any other.");
    options.inert("errors.deadletterqueue.context.headers.enable", "A stub has its context in its value.");
    match (is_tolerant, &topic) {
        (true, None) => options.warn(
            "errors.tolerance",
            format!("no record is dropped in silence; to go on past one that is too large, set {TOPIC}"),
        ),
        (false, Some(_)) => options.warn(TOPIC, "has no effect without errors.tolerance=all"),
        _ => {}
    }
    topic.filter(|_| is_tolerant)
}

impl SignalTopicSettings {
    fn read(options: &mut Options, connector: &Connector, producer: &JavaProperties) -> Option<Self> {
        const SERVERS: &str = "signal.kafka.bootstrap.servers";
        options.section("Signals from Kafka");
        let topic = topic_name(
            options,
            "signal.kafka.topic",
            "The topic of the `kafka` signal channel; `PREFIX-signal` if unset.",
        );
        let servers =
            options.optional(SERVERS, "The signal topic's brokers. If unset, the sink's, with its credentials.");
        let group = options.text(
            "signal.kafka.groupId",
            "kafka-signal",
            "The reader's group. Its offsets are kept in the checkpoint.",
        );
        options.inert("signal.kafka.poll.timeout.ms", "Signals are read as they arrive.");
        options.inert(
            "signal.kafka.consumer.offset.commit.enabled",
            "The signal topic's offsets are kept in the checkpoint.",
        );
        // The sink's credentials must not go to another cluster.
        let base = match servers {
            Some(servers) if producer.get("bootstrap.servers") != Some(&servers) => {
                JavaProperties::at(SERVERS, servers)
            }
            _ => producer.connection(),
        };
        let properties = base.overlaid(
            options,
            &["signal.consumer."],
            "Connection properties for the signal topic, by Java's names.",
        );
        let channels = options.peek("signal.enabled.channels")?;
        channels.split(',').find(|channel| channel.trim().eq_ignore_ascii_case("kafka"))?;
        let client = properties.client(options, &connector.name);
        if client.servers.is_empty() {
            options
                .fault(SERVERS, "is missing, and the `kafka` signal channel needs it; set it to a broker's host:port");
        }
        Some(Self { topic: topic.unwrap_or_else(|| format!("{}-signal", connector.topic_prefix)), group, client })
    }
}
