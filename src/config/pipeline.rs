//! Retries, heartbeats, signal and notification channels, and the re-select post processor.

use std::path::PathBuf;
use std::time::Duration;

use super::{Connector, Options, Patterns};
use crate::model::TableName;

#[derive(Clone, Debug)]
pub struct PipelineSettings {
    /// PostgreSQL's database, which its records name.
    pub database: String,
    /// `None` retries for ever.
    pub max_retries: Option<u32>,
    pub longest_pause: Duration,
    pub streaming_delay: Duration,
    pub heartbeat: Option<Duration>,
    pub heartbeat_query: Option<String>,
    pub signals: SignalChannels,
    pub notifications: NotificationChannels,
    pub reselect: Option<ReselectSettings>,
    /// `unavailable.value.placeholder` is set explicitly, so a compacted topic gets the placeholder too.
    pub keeps_placeholders: bool,
    /// The command line's `--from`.
    pub since: Option<Since>,
}

/// Where `--from` starts a run.
#[derive(Clone, Debug, PartialEq)]
pub enum Since {
    /// Microseconds since 1970.
    Time(i64),
    /// A binlog file, and an offset in it.
    Binlog(String, u64),
}

#[derive(Clone, Debug)]
pub struct SignalChannels {
    pub table: Option<TableName>,
    pub file: Option<PathBuf>,
    pub file_poll: Duration,
    /// The user has said that rowtide may not write to the database.
    pub read_only: bool,
}

#[derive(Clone, Debug)]
pub struct NotificationChannels {
    pub topic: Option<String>,
    pub log: bool,
}

#[derive(Clone, Debug)]
pub struct ReselectSettings {
    include: Patterns,
    exclude: Patterns,
    /// Re-selects unchanged TOAST values.
    pub unavailable: bool,
    pub nulls: bool,
    pub by_event_key: bool,
    /// A row that is gone or unreadable stops the run.
    pub fails: bool,
    /// Re-selects only for updates that change the row's key.
    pub only_moves: bool,
}

impl ReselectSettings {
    /// For a sink that keeps unchanged values by itself, but cannot carry them to another key.
    pub fn for_moves() -> Self {
        Self {
            include: Patterns::default(),
            exclude: Patterns::default(),
            unavailable: true,
            nulls: false,
            by_event_key: false,
            fails: false,
            only_moves: true,
        }
    }

    pub fn covers(&self, table: &TableName, column: &str) -> bool {
        let name = format!("{table}:{column}");
        (self.include.is_empty() || self.include.matches(&name)) && !self.exclude.matches(&name)
    }

    /// Whether the config explicitly turns off re-selecting the column's unchanged TOAST values.
    pub fn declines(&self, table: &TableName, column: &str) -> bool {
        !self.unavailable || self.exclude.matches(&format!("{table}:{column}"))
    }
}

impl PipelineSettings {
    pub fn read(options: &mut Options, connector: &Connector) -> Self {
        options.section("Retries and heartbeats");
        let retries = options.number(
            "errors.max.retries",
            -1_i32,
            -1..=i32::MAX,
            "The most consecutive retries; -1 is no limit.",
        );
        let heartbeat = options.millis("heartbeat.interval.ms", 0, "How often a heartbeat record is sent; 0 never.");
        Self {
            database: options.peek("database.dbname").unwrap_or_default().into(),
            max_retries: retries.try_into().ok(),
            longest_pause: options.millis(
                "retriable.restart.connector.wait.ms",
                10_000,
                "The longest pause between retries. Pauses start at 100 ms and double.",
            ),
            streaming_delay: options.millis("streaming.delay.ms", 0, "How long to wait after an initial snapshot."),
            heartbeat: Some(heartbeat).filter(|interval| !interval.is_zero()),
            heartbeat_query: options
                .optional("heartbeat.action.query", "A statement to run on the database with each heartbeat."),
            signals: read_signals(options, connector),
            notifications: read_notifications(options),
            reselect: read_reselect(options),
            keeps_placeholders: options.peek("unavailable.value.placeholder").is_some(),
            since: None,
        }
    }
}

/// The lower-case names in a list of channels. JMX needs a JVM, so it gets a warning.
fn read_channels(options: &mut Options, name: &str, default: &str, known: &[&str], doc: &'static str) -> Vec<String> {
    let channels: Vec<_> = options.list(name, default, doc).iter().map(|name| name.to_lowercase()).collect();
    for channel in channels.iter().filter(|channel| !known.contains(&channel.as_str())) {
        match channel.as_str() {
            "jmx" | "in-process" => options.warn(name, format!("`{channel}` needs a JVM, and has no effect here")),
            _ => options.fault(name, format!("`{channel}` is not supported; use {}", known.join(", "))),
        }
    }
    channels
}

fn read_signals(options: &mut Options, connector: &Connector) -> SignalChannels {
    options.section("Signals and notifications");
    let channels = read_channels(
        options,
        "signal.enabled.channels",
        "source",
        &["source", "kafka", "file"],
        "Where signals come from: `source` (the signal table), `kafka`, `file`.",
    );
    let has = |wanted: &str| channels.iter().any(|channel| channel == wanted);
    let file =
        options.text("signal.file", "file-signals.txt", "The `file` channel's file, with one JSON signal a line.");
    let poll = options.millis("signal.poll.interval.ms", 5000, "How often that file is read.");
    SignalChannels {
        table: connector.selection.signal_table.clone().filter(|_| has("source")),
        file: has("file").then(|| file.into()),
        file_poll: poll.max(Duration::from_millis(10)),
        read_only: options.peek("read.only").is_some_and(|on| on.eq_ignore_ascii_case("true")),
    }
}

fn read_notifications(options: &mut Options) -> NotificationChannels {
    const TOPIC: &str = "notification.sink.topic.name";
    let channels = read_channels(
        options,
        "notification.enabled.channels",
        "",
        &["sink", "log"],
        "Where snapshots report their progress: `sink` (a topic), `log`.",
    );
    let has = |wanted: &str| channels.iter().any(|channel| channel == wanted);
    let topic = options.optional(TOPIC, "The `sink` channel's topic.");
    if has("sink") && topic.is_none() {
        options.fault(TOPIC, "is missing; set it, or take `sink` out of notification.enabled.channels");
    }
    NotificationChannels { topic: topic.filter(|_| has("sink")), log: has("log") }
}

fn read_reselect(options: &mut Options) -> Option<ReselectSettings> {
    const LIST: &str = "post.processors";
    const CLASS: &str = "io.debezium.processors.reselect.ReselectColumnsPostProcessor";
    options.section("Re-selecting columns");
    let names =
        options.list(LIST, "", "The name of the one post processor. Its options may also start with `NAME.` alone.");
    if names.len() > 1 {
        options.fault(LIST, "lists several post processors; keep one, with all the columns in its include list");
    }
    let name = names.first().map_or("NAME", String::as_str);
    let short = options.peek(&format!("{name}.type")).is_some();
    let option = |rest: &str| if short { format!("{name}.{rest}") } else { format!("{LIST}.{name}.{rest}") };
    let class = options.optional(&option("type"), "`io.debezium.processors.reselect.ReselectColumnsPostProcessor`.");
    if !names.is_empty() && class.as_deref() != Some(CLASS) {
        let given = class.unwrap_or_default();
        options.fault(&option("type"), format!("`{given}` is not supported; the only post processor is {CLASS}"));
    }
    options.inert(&option("reselect.cache.*"), "Rows are re-selected in batches, with no cache.");
    let settings = ReselectSettings {
        include: options.patterns(
            &option("reselect.columns.include.list"),
            "Patterns of the `schema.table:column` names to re-select.",
        ),
        exclude: options.patterns(&option("reselect.columns.exclude.list"), "Patterns of the columns to leave alone."),
        unavailable: options.flag(&option("reselect.unavailable.values"), true, "Re-selects unchanged TOAST values."),
        nulls: options.flag(&option("reselect.null.values"), true, "Re-selects NULLs."),
        by_event_key: options.flag(
            &option("reselect.use.event.key"),
            false,
            "Finds the row by `message.key.columns` instead of the primary key.",
        ),
        fails: options.choice(
            &option("reselect.error.handling.mode"),
            "warn",
            &[("warn", false), ("fail", true)],
            "What happens when the row is gone or cannot be read.",
        ),
        only_moves: false,
    };
    (!names.is_empty()).then_some(settings)
}
