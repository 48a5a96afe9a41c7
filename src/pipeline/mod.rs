//! The only place that knows all the parts: queues, retries, shutdown.

mod delivery;

use tokio::sync::watch;

use crate::config::Config;
use crate::model::{Error, Result};
use crate::snapshot::Request;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Until {
    CaughtUp,
    /// Microseconds since 1970.
    Time(i64),
}

fn unfinished() -> Error {
    Error::fatal("this build has no pipeline yet", "Use a later one")
}

pub async fn run(_config: Config, _until: Option<Until>, _stop: watch::Receiver<bool>) -> Result<()> {
    Err(unfinished())
}

pub async fn inspect(_config: &Config) -> Result<()> {
    Err(unfinished())
}

pub async fn send_signal(_config: &Config, _signal: Request) -> Result<String> {
    Err(unfinished())
}
