//! `rowtide drop`.

use super::config::ConfigArguments;
use super::console::{Failure, confirmed, print_line};
use crate::admin::{self, RemovalPlan};
use crate::model::Error;
use crate::source::with_source;

/// Remove a stopped connector's slot, publication and state, after asking
///
/// The next run starts over with a new snapshot. Tables and their topics are left alone.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigArguments,
    /// Does not ask
    #[arg(long, short)]
    yes: bool,
}

impl Arguments {
    pub async fn execute(self) -> Result<(), Failure> {
        let config = self.config.load()?;
        let name = &config.connector.name;
        if config.connector.ephemeral {
            print_line(&format!("{name}: a run from this URL keeps no slot or state, so there is nothing to remove"));
            return Ok(());
        }
        let mut is_empty = false;
        let confirm = |plan: &RemovalPlan| {
            is_empty = plan.remove.is_empty();
            show(name, plan);
            !is_empty && (self.yes || confirmed("Changes that were not delivered cannot be read afterwards."))
        };
        if with_source!(config, source => admin::remove(&config, &source, confirm).await)? {
            print_line("removed");
        } else if !is_empty {
            return Err(Error::fatal("nothing was removed", "Answer yes, or pass --yes").into());
        }
        Ok(())
    }
}

fn show(name: &str, plan: &RemovalPlan) {
    print_line(&format!(
        "{name}: {}",
        if plan.remove.is_empty() { "there is nothing to remove" } else { "this removes" }
    ));
    for thing in &plan.remove {
        print_line(&format!("  {thing}"));
    }
    for thing in &plan.keep {
        print_line(&format!("It keeps {thing}"));
    }
    if !plan.has_state && !plan.remove.is_empty() {
        print_line(
            "This config finds no state, so these may be another program's. Check its state.dir and bootstrap.servers",
        );
    }
}
