//! From a user's config to typed settings, one set for each part of the program.

pub mod mysql;
mod options;
mod patterns;
pub mod pipeline;
pub mod postgres;
pub mod record;
mod selection;
pub mod sink;
pub mod snapshot;

use std::sync::Arc;

use crate::model::Engine;
pub use options::Options;
pub use patterns::Patterns;
pub use selection::Selection;

/// What every part's settings may depend on.
#[derive(Clone, Debug)]
pub struct Connector {
    /// The connector's `name`, else its topic prefix. State is stored under it.
    pub name: String,
    pub engine: Engine,
    pub topic_prefix: String,
    /// The config is a URL and asks for no state, so the run leaves nothing behind.
    pub ephemeral: bool,
    pub selection: Arc<Selection>,
}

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
}

impl Config {
    pub fn read(options: &mut Options, connector: Connector) -> Self {
        Self {
            source: match connector.engine {
                Engine::Postgres => SourceSettings::Postgres(postgres::PostgresSettings::read(options, &connector)),
                Engine::Mysql | Engine::Mariadb => {
                    SourceSettings::Mysql(mysql::MysqlSettings::read(options, &connector))
                }
            },
            snapshot: snapshot::SnapshotSettings::read(options, &connector),
            record: record::RecordSettings::read(options, &connector),
            sink: sink::SinkSettings::read(options, &connector),
            pipeline: pipeline::PipelineSettings::read(options, &connector),
            connector,
        }
    }
}
