//! `rowtide check`.

use super::config::ConfigArguments;
use super::{Failure, answer};
use crate::pipeline;

/// Report what is wrong with a config or its database, and how to mend it
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigArguments,
    /// Reads the config only, and connects to nothing
    #[arg(long)]
    offline: bool,
}

impl Arguments {
    pub async fn execute(self) -> Result<(), Failure> {
        let config = self.config.load()?;
        let name = &config.connector.name;
        if self.offline {
            answer(&format!("{name}: the config is valid"));
        } else {
            pipeline::inspect(&config).await?;
            answer(&format!("{name}: the config is valid, and the database is ready"));
        }
        Ok(())
    }
}
