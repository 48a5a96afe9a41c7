//! `rowtide offsets`.

use serde_json::json;

use super::config::ConfigArguments;
use super::console::{Failure, print_line};
use crate::migrate::{self, ExportedOffset};
use crate::model::Error;
use crate::source::with_source;

/// Print the connector's position as Debezium's offsets, to hand it back
///
/// The output is the body for Kafka Connect's PATCH /connectors/NAME/offsets. Stop rowtide first.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigArguments,
}

impl Arguments {
    pub fn execute(self) -> Result<(), Failure> {
        let config = self.config.load()?;
        let fault = match with_source!(config, source => migrate::offsets(&config, &source))? {
            Some(ExportedOffset { entry, obstacle: None }) => {
                print_line(&json!({"offsets": [entry]}).to_string());
                return Ok(());
            }
            Some(ExportedOffset { obstacle: Some(obstacle), .. }) => {
                Error::fatal(format!("Debezium would miss rows: {obstacle}"), "Run rowtide until that is over")
            }
            None => Error::fatal("this config finds no stored position", "Check its state.dir and bootstrap.servers"),
        };
        Err(fault.into())
    }
}
