//! `rowtide snapshot`.

use clap::ArgGroup;

use super::config::ConfigArguments;
use super::console::{Failure, print_line};
use crate::admin::signal;
use crate::snapshot::Request;
use crate::source::with_source;

/// Have the running connector read tables again, while its stream goes on
///
/// The request travels by a signal channel of the config: its signal table, topic or file.
#[derive(clap::Args)]
#[command(
    group = ArgGroup::new("request").required(true).args(["tables", "pause", "resume", "stop"]),
    override_usage = "rowtide snapshot [OPTIONS] <CONFIG> <TABLE>... [--where <SQL>]\n       \
                      rowtide snapshot [OPTIONS] <CONFIG> --pause | --resume | --stop"
)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigArguments,
    /// schema.table (MySQL: database.table), or a regular expression of such names
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// Reads only the rows that meet this condition
    #[arg(long = "where", value_name = "SQL", conflicts_with_all = ["pause", "resume", "stop"])]
    filter: Option<String>,
    /// Pauses the snapshot that is under way
    #[arg(long)]
    pause: bool,
    /// Resumes a paused snapshot
    #[arg(long)]
    resume: bool,
    /// Gives up the snapshot that is under way
    #[arg(long)]
    stop: bool,
}

impl Arguments {
    pub async fn execute(self) -> Result<(), Failure> {
        let config = self.config.load()?;
        let request = match self {
            Self { pause: true, .. } => Request::Pause,
            Self { resume: true, .. } => Request::Resume,
            Self { stop: true, .. } => Request::Stop,
            Self { tables, filter, .. } => Request::Snapshot { tables, filter },
        };
        let id = uuid::Uuid::new_v4().to_string();
        print_line(&with_source!(config, source => signal::send(&config, &source, &id, &request).await)?);
        Ok(())
    }
}
