//! The only place that knows all the parts: queues, retries, shutdown.

mod delivery;
pub mod dispatcher;
mod encoders;
mod flow;
mod frozen;
mod heartbeat;
pub mod lag_monitor;
mod newcomers;
pub mod prerequisites;
mod reselect;
mod runner;
mod runtime;
mod schema_ids;
pub mod signals;
mod stream;

use std::sync::Arc;

use tokio::sync::watch;

use crate::config::Config;
use crate::model::Result;
use crate::monitor::Monitor;
use crate::source::with_source;
pub use runtime::ConnectorRuntime;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Until {
    CaughtUp,
    /// Microseconds since 1970.
    Time(i64),
}

/// Runs a connector until it fails, comes to its end, or `stop` turns true.
pub async fn run(config: Config, until: Option<Until>, stop: watch::Receiver<bool>, monitor: Monitor) -> Result<()> {
    let (config, stop) = (Arc::new(config), flow::Stop::new(stop));
    // As a task it runs on the thread that sees its socket become ready, which saves a wake-up for each batch.
    let task: tokio::task::JoinHandle<Result<()>> =
        with_source!(config, source => tokio::spawn(runner::run(config.clone(), source, until, stop, monitor)));
    task.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
}
