//! `rowtide serve`.

use std::path::PathBuf;

use super::config::{accept, overrides};
use super::console::Failure;
use super::run::stop_on_signal;
use crate::{config, worker};

/// Run many connectors behind Kafka Connect's REST API
///
/// Workers with the same group.id share their connectors, and keep configs and state in Kafka. The API is at
/// http://127.0.0.1:8083 unless `listeners` says otherwise. SIGTERM or Ctrl-C hands the connectors over cleanly.
#[derive(clap::Args)]
pub struct Arguments {
    /// A Kafka Connect worker's .properties, such as connect-distributed.properties
    worker_config: PathBuf,
    /// Overrides one option of the config; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl Arguments {
    pub async fn execute(self) -> Result<(), Failure> {
        let stop = stop_on_signal()?;
        let settings = accept(config::worker::load(&self.worker_config, overrides(&self.set)?, &config::environment))?;
        Ok(worker::serve(settings, stop).await?)
    }
}
