//! What every stage of a run is given, and none changes.

use std::sync::Arc;

use super::stop::Stop;
use crate::config::Config;
use crate::monitor::Monitor;

pub struct RunContext<S> {
    pub config: Arc<Config>,
    pub source: Arc<S>,
    pub stop: Stop,
    pub monitor: Monitor,
}
