//! From a user's config to typed settings, one set for each part of the program.

mod connector;
mod file;
mod findings;
pub mod http;
mod load;
pub mod mysql;
mod options;
mod patterns;
pub mod pipeline;
mod plumbing;
pub mod postgres;
pub mod predecessor;
mod providers;
pub mod record;
#[cfg(test)]
mod reference;
mod renames;
mod rocketmq_connect;
pub mod secrets;
mod selection;
mod server;
pub mod sink;
pub mod snapshot;
mod unknown;
mod url;
pub mod worker;

use crate::model::Engine;
pub use connector::{CLASSES, Connector, class_named};
pub use file::posted as read_posted;
pub use findings::Findings;
use load::Environment;
pub use load::{environment, load};
pub use options::{Declaration, Options, Support, Values};
pub use patterns::{PatternBudget, Patterns};
pub use selection::Selection;

#[derive(Debug)]
pub enum SourceSettings {
    Postgres(postgres::PostgresSettings),
    Mysql(mysql::MysqlSettings),
}

#[derive(Debug)]
pub struct Config {
    pub connector: Connector,
    pub source: SourceSettings,
    pub snapshot: snapshot::SnapshotSettings,
    pub record: record::RecordSettings,
    pub sink: sink::SinkSettings,
    pub pipeline: pipeline::PipelineSettings,
    pub http: http::HttpSettings,
    pub predecessor: predecessor::Predecessor,
}

impl Config {
    pub fn read(options: &mut Options, ephemeral: bool) -> Self {
        let connector = Connector::read(options, ephemeral);
        let source = match connector.engine {
            Engine::Postgres => SourceSettings::Postgres(postgres::PostgresSettings::read(options, &connector)),
            Engine::Mysql | Engine::Mariadb => SourceSettings::Mysql(mysql::MysqlSettings::read(options, &connector)),
        };
        let snapshot = snapshot::SnapshotSettings::read(options, &connector);
        let record = record::RecordSettings::read(options, &connector);
        let mut config = Self {
            source,
            snapshot,
            sink: sink::SinkSettings::read(options, &connector, &record),
            record,
            pipeline: pipeline::PipelineSettings::read(options, &connector),
            http: http::HttpSettings::read(options),
            predecessor: predecessor::Predecessor::read(options),
            connector,
        };
        plumbing::read(options);
        if let SourceSettings::Postgres(source) = &mut config.source {
            source.transaction_records = config.record.transactions;
        }
        if config.sink.row_rules().is_some() {
            // A copy that skipped truncates would not be one.
            config.record.skipped.truncate &= options.peek("skipped.operations").is_some();
            if let SourceSettings::Postgres(source) = &mut config.source {
                source.verbatim = true;
            }
        }
        if matches!(config.sink.target, sink::Target::OpenSearch(_))
            && config.pipeline.reselect.replace(pipeline::ReselectSettings::for_moves()).is_some()
        {
            options.warn("post.processors", "has no effect, since this sink keeps unchanged values by itself");
        }
        if config.sink.is_undo() {
            config.only_look();
        }
        config
    }

    /// Makes the run start in the past, and keep no state.
    pub fn rewind(&mut self, since: pipeline::Since) {
        self.only_look();
        (self.pipeline.since, self.sink.state) = (Some(since), sink::StateLocation::Nowhere);
    }

    /// For a run that reads the log and nothing else, and leaves no trace on the server or on a connector that runs.
    fn only_look(&mut self) {
        let rows = snapshot::When::Never;
        self.snapshot.mode = snapshot::Mode { rows, streams: true, starts_over: false, recovers_catalog: false };
        let (pipeline, signal_topic) = (&mut self.pipeline, &mut self.sink.signal_topic);
        (pipeline.signals.table, pipeline.signals.file, *signal_topic) = (None, None, None);
        (pipeline.heartbeat_query, pipeline.reselect, self.sink.signal_queues) = (None, None, None);
        match &mut self.source {
            SourceSettings::Postgres(source) => (source.slot.confirm, source.slot.drop_on_stop) = (false, false),
            SourceSettings::Mysql(source) => source.replica_id = None,
        }
    }
}
