//! Logging to stderr.

use std::io::{IsTerminal, Write, stderr};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Plain,
    Json,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Logging")]
#[group(id = "logging")]
pub struct Arguments {
    /// error, warn, info, debug or trace
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
    /// Lines for people, or one JSON object a line
    #[arg(long, global = true, value_name = "FORMAT", default_value = "plain", ignore_case = true)]
    log_format: Format,
}

impl Arguments {
    pub fn start(&self) {
        // Below warnings the drivers log their queries and parameters, which are the user's data.
        let filter =
            Targets::new().with_default(self.log_level.min(Level::WARN)).with_target("rowtide", self.log_level);
        let registry = tracing_subscriber::registry().with(filter);
        let layer = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false).log_internal_errors(false);
        match self.log_format {
            Format::Plain if stderr().is_terminal() => registry.with(layer).init(),
            Format::Plain => registry.with(layer.with_ansi(false)).init(),
            Format::Json => registry.with(layer.json().flatten_event(true)).init(),
        }
    }

    /// The one message that says why the command failed.
    pub fn report_failure(&self, message: &str) {
        match self.log_format {
            Format::Plain => drop(writeln!(stderr(), "error: {message}")),
            Format::Json => tracing::error!("{message}"),
        }
    }
}
