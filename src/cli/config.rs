//! The arguments that every command takes to find its config.

use super::Failure;
use crate::config::{self, Config};

#[derive(clap::Args)]
pub struct ConfigArguments {
    /// A Debezium config (JSON or .properties), or a postgres://, mysql:// or mariadb:// URL
    config: String,
    /// Overrides one option of the config; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl ConfigArguments {
    /// Logs the config's warnings.
    pub fn load(&self) -> Result<Config, Failure> {
        let overrides = self.set.iter().enumerate().map(|(index, pair)| match pair.split_once('=') {
            Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().into(), value.into())),
            _ => Err(Failure::Config(vec![format!("--set number {} is not KEY=VALUE; write it so", index + 1)])),
        });
        let overrides = overrides.collect::<Result<_, _>>()?;
        let (config, findings) = config::load(&self.config, overrides, &|name| std::env::var(name).ok());
        for warning in &findings.warnings {
            tracing::warn!("{warning}");
        }
        config.ok_or(Failure::Config(findings.faults))
    }
}
