//! Says when a heartbeat record is due, and runs `heartbeat.action.query` with it.

use std::sync::Arc;

use tokio::task::JoinSet;
use tokio::time::{Interval, MissedTickBehavior};
use tracing::warn;

use crate::config::pipeline::PipelineSettings;
use crate::source::{Reader, Source};

pub struct Heartbeat<S: Source> {
    interval: Option<Interval>,
    query: Option<String>,
    source: Arc<S>,
    /// The query's last run, which leaves its connection for the next.
    running: JoinSet<Option<S::Reader>>,
}

impl<S: Source> Heartbeat<S> {
    pub fn new(settings: &PipelineSettings, source: Arc<S>) -> Self {
        let mut interval = settings.heartbeat.map(tokio::time::interval);
        interval.iter_mut().for_each(|interval| interval.set_missed_tick_behavior(MissedTickBehavior::Delay));
        Self { interval, query: settings.heartbeat_query.clone(), source, running: JoinSet::new() }
    }

    /// It may be cancelled. The query runs beside the stream, so a slow one holds nothing up.
    pub async fn due(&mut self) {
        let Some(interval) = &mut self.interval else { return std::future::pending().await };
        interval.tick().await;
        let idle = self.running.try_join_next().and_then(|ended| ended.ok().flatten());
        let Some(query) = self.query.clone().filter(|_| self.running.is_empty()) else { return };
        let source = self.source.clone();
        self.running.spawn(async move {
            let outcome = async {
                let mut reader = source.reuse_or_open_reader(idle).await?;
                reader.execute(&query).await.map(|()| reader)
            };
            outcome.await.inspect_err(|fault| warn!("heartbeat.action.query failed: {fault}")).ok()
        });
    }
}
