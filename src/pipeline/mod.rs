//! The only place that knows all the parts: queues, retries, shutdown.

mod apart;
mod delivery;
mod encoders;
mod flow;
mod frozen;
mod heartbeat;
mod lookout;
mod newcomers;
mod outlet;
mod prerequisites;
mod registrar;
mod reselect;
mod runner;
mod signals;
mod stream;
mod succession;
mod upkeep;
mod verify;

use std::sync::Arc;

use tokio::sync::watch;

use crate::config::Config;
use crate::model::Result;
use crate::monitor::Monitor;
use crate::snapshot::Request;
use crate::source::{Review, Source};
pub use apart::Apart;
pub use succession::{Handover, Terms};
pub use upkeep::{Plan, Standing};
pub use verify::{Audit, Coverage, Finding, Verdict};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Until {
    CaughtUp,
    /// Microseconds since 1970.
    Time(i64),
}

/// Evaluates `$body` with the config's source, whichever type that has.
macro_rules! with_source {
    ($config:expr, $source:ident => $body:expr) => {
        match &$config.source {
            $crate::config::SourceSettings::Postgres(settings) => {
                let $source = $crate::source::postgres::PostgresSource::new(&$config.connector, settings);
                $body
            }
            $crate::config::SourceSettings::Mysql(settings) => {
                let $source = $crate::source::mysql::MysqlSource::new(&$config.connector, settings);
                $body
            }
        }
    };
}

/// Runs a connector until it fails, comes to its end, or `stop` turns true.
pub async fn run(config: Config, until: Option<Until>, stop: watch::Receiver<bool>, monitor: Monitor) -> Result<()> {
    let (config, stop) = (Arc::new(config), flow::Stop::new(stop));
    // As a task it runs on the thread that sees its socket become ready, which saves a wake-up for each batch.
    let task: tokio::task::JoinHandle<Result<()>> =
        with_source!(config, source => tokio::spawn(runner::run(config.clone(), source, until, stop, monitor)));
    task.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
}

/// Checks the server, the broker and the state. Like the next two, it blocks its thread while it asks Kafka.
pub async fn check(config: &Arc<Config>) -> Review {
    with_source!(config, source => upkeep::check(config, &source).await)
}

pub async fn survey(config: &Config, standing: &mut Standing) -> Result<()> {
    with_source!(config, source => upkeep::survey(config, &source, standing).await)
}

/// Removes the slot, the publication and the state if `confirm` agrees, and tells whether it did.
pub async fn remove(config: &Config, confirm: impl FnOnce(&Plan) -> bool) -> Result<bool> {
    with_source!(config, source => upkeep::remove(config, &source, confirm).await)
}

/// Stores a Debezium connector's position as this one's if `confirm` agrees to the plan, and tells whether it did.
pub async fn adopt(config: &Arc<Config>, terms: &Terms, confirm: impl FnOnce(&[String]) -> bool) -> Result<bool> {
    with_source!(config, source => succession::adopt(config, &source, terms, confirm).await)
}

/// The stored position in Debezium's terms, read without fencing.
pub fn offsets(config: &Config) -> Result<Option<Handover>> {
    with_source!(config, source => succession::offsets(config, &source))
}

/// Moves a stopped connector to an offset, given as one entry of Connect's `offsets`.
pub async fn set_offset(config: &Config, entry: &serde_json::Value) -> Result<()> {
    with_source!(config, source => succession::set_offset(config, &source, entry).await)
}

/// Connects to the database and logs in.
pub async fn reach(config: &Config) -> Result<()> {
    with_source!(config, source => source.steward().await.map(drop))
}

/// Fences the connector and drops its position, so that its next run begins as a first one does.
pub async fn forget(config: &Config) -> Result<()> {
    with_source!(config, source => succession::forget(config, &source).await)
}

/// Sends a signal to the running connector, and says how.
pub async fn send_signal(config: &Config, request: Request) -> Result<String> {
    let id = uuid::Uuid::new_v4().to_string();
    with_source!(config, source => signals::send(config, &source, &id, &request).await)
}

/// Compares topics with their tables, and fails if they differ. It blocks its thread while it reads Kafka.
pub async fn verify(config: &Config, audit: &Audit, tell: impl FnMut(&Verdict)) -> Result<()> {
    with_source!(config, source => verify::run(config, &source, audit, tell).await)
}
