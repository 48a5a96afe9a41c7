//! Tells the monitor how far the checkpoint is from the log's end.
//!
//! It notes the log's end now and then, and keeps each one until a checkpoint has reached it. The oldest one's age
//! is the lag, which therefore needs no clock but ours and is zero on an idle server. It runs apart from the stream,
//! and goes on while that is stuck.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, timeout};

use crate::config::Config;
use crate::model::{Error, Position, Result};
use crate::monitor::{LagSample, Monitor};
use crate::source::{Source, SourceAdmin};

const MEASURE_TIMEOUT: Duration = Duration::from_secs(10);
/// Beyond this many, every other end is forgotten.
const MOST_ENDS: usize = 1024;

#[derive(Clone)]
pub struct LagMonitor<P> {
    pub monitor: Monitor,
    checkpoint: watch::Sender<Option<P>>,
}

impl<P: Position> LagMonitor<P> {
    pub fn new(monitor: Monitor) -> Self {
        Self { monitor, checkpoint: watch::Sender::new(None) }
    }

    /// The position that the store holds.
    pub fn found(&self, position: &Option<P>) {
        self.monitor.set_position(position.as_ref().map(P::to_string));
        self.checkpoint.send_replace(position.clone());
    }

    pub fn checkpointed(&self, position: &Option<P>) {
        self.found(position);
        self.monitor.checkpoint_stored();
    }

    /// Samples the lag until the set is dropped. Without `http.listen` nobody could read it, so nothing is started.
    pub fn start<S: Source<Position = P>>(&self, config: &Config, source: &Arc<S>) -> JoinSet<()> {
        let mut task = JoinSet::new();
        if config.http.listen.is_some() {
            let source = config.snapshot.mode.streams.then(|| source.clone());
            task.spawn(self.clone().watch(config.http.sample_interval, source));
        }
        task
    }

    /// A run that follows no log has no lag, and gives no `source`.
    async fn watch<S: Source<Position = P>>(self, interval: Duration, source: Option<Arc<S>>) {
        let mut checkpoint = self.checkpoint.subscribe();
        let mut ticks = tokio::time::interval(interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut ends = UnreachedEnds::<P>(VecDeque::new());
        let mut idle = None;
        loop {
            tokio::select! {
                _ = ticks.tick() => {
                    if let Some(source) = &source {
                        let measuring = timeout(MEASURE_TIMEOUT, self.measure(&**source, idle, &mut ends));
                        let outcome = measuring.await.unwrap_or_else(|_| Err(timed_out()));
                        idle = outcome.map_err(|fault| self.monitor.lag_unreadable(fault)).ok();
                    }
                    self.monitor.sample_history();
                }
                Ok(()) = checkpoint.changed() => self.monitor.lag_reduced(ends.behind_since(checkpoint.borrow().as_ref())),
            }
        }
    }

    /// Gives the connection back for the next time.
    async fn measure<S: Source<Position = P>>(
        &self,
        source: &S,
        idle: Option<S::Admin>,
        ends: &mut UnreachedEnds<P>,
    ) -> Result<S::Admin> {
        let asked_at = Instant::now();
        let mut admin = match idle {
            Some(admin) => admin,
            None => source.admin().await?,
        };
        let position = self.checkpoint.borrow().clone();
        let measured = admin.measure(position.as_ref()).await?;
        ends.push(measured.end, asked_at);
        let behind_since = ends.behind_since(position.as_ref());
        self.monitor.lag_measured(LagSample {
            behind_since,
            bytes: measured.lag_bytes,
            retained_bytes: measured.retained_bytes,
        });
        Ok(admin)
    }
}

fn timed_out() -> Error {
    Error::transient(format!("no answer in {} s", MEASURE_TIMEOUT.as_secs()), "Check the server and the network")
}

/// The ends of the log that no checkpoint has reached, each with when it was seen.
struct UnreachedEnds<P: Position>(VecDeque<(P::Mark, Instant)>);

impl<P: Position> UnreachedEnds<P> {
    fn push(&mut self, end: P::Mark, seen_at: Instant) {
        if self.0.len() >= MOST_ENDS {
            self.0 = self.0.drain(..).step_by(2).collect();
        }
        self.0.push_back((end, seen_at));
    }

    fn behind_since(&mut self, position: Option<&P>) -> Option<Instant> {
        // An end that a server showed before a failover may never be reached, so a later one stands for it.
        let reached = position.and_then(|position| self.0.iter().rposition(|(end, _)| position.has_reached(end)));
        self.0.drain(..reached.map_or(0, |last| last + 1));
        self.0.front().map(|(_, seen_at)| *seen_at)
    }
}
