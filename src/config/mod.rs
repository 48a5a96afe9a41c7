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
mod selection;
mod server;
pub mod sink;
pub mod snapshot;
mod unknown;
mod url;

use crate::model::Engine;
pub use connector::Connector;
use findings::Findings;
use load::Environment;
pub use load::load;
pub use options::Options;
pub use patterns::Patterns;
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
        let config = Self {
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
        config
    }
}
