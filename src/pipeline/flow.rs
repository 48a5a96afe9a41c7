//! The ways out of a run, and the pauses before trying again.

use std::time::{Duration, Instant};

use tokio::sync::watch;
use tracing::warn;

use crate::client::Backoff;
use crate::config::pipeline::PipelineSettings;
use crate::model::{Error, Result};
use crate::monitor::Monitor;

pub enum Break {
    /// Somebody has asked the run to end.
    Stopped,
    Fault(Error),
}

impl From<Error> for Break {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

pub type Flow<T = ()> = std::result::Result<T, Break>;

#[derive(Clone)]
pub struct Stop(watch::Receiver<bool>);

impl Stop {
    pub fn new(asked: watch::Receiver<bool>) -> Self {
        Self(asked)
    }

    pub fn is_asked(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn asked(&mut self) {
        if self.0.wait_for(|&asked| asked).await.is_err() {
            std::future::pending().await
        }
    }

    /// Runs `work`, which must be safe to cancel, unless a stop is asked for first.
    pub async fn unless<T>(&mut self, work: impl Future<Output = Result<T>>) -> Flow<T> {
        tokio::select! {
            biased;
            () = self.asked() => Err(Break::Stopped),
            outcome = work => Ok(outcome?),
        }
    }

    pub async fn sleep(&mut self, time: Duration) -> Flow {
        if time.is_zero() {
            return Ok(());
        }
        tokio::time::timeout(time, self.asked()).await.map_or(Ok(()), |()| Err(Break::Stopped))
    }
}

/// A connection that is made and lost again and again is tried no more often than this.
const BETWEEN_RECOVERIES: Duration = Duration::from_secs(1);

const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// Decides whether a fault gets another try, and waits before it.
pub struct Retries {
    most: Option<u32>,
    longest: Duration,
    backoff: Backoff,
    /// When the count was last reset by a connection that got nowhere, and the least pause that follows from it.
    recovered_at: Option<Instant>,
    least: Duration,
    monitor: Monitor,
}

impl Retries {
    pub fn new(settings: &PipelineSettings, monitor: &Monitor) -> Self {
        Self {
            most: settings.max_retries,
            longest: settings.longest_pause,
            backoff: Backoff::new(FIRST_PAUSE, settings.longest_pause),
            recovered_at: None,
            least: Duration::ZERO,
            monitor: monitor.clone(),
        }
    }

    pub fn reset(&mut self) {
        self.backoff.reset();
    }

    /// Says that the last try had its connection, although the source was idle. So its fault is the first of a new row.
    pub fn note_recovery(&mut self) {
        self.backoff.reset();
        let last = self.recovered_at.replace(Instant::now());
        self.least = last.map_or(Duration::ZERO, |last| BETWEEN_RECOVERIES.saturating_sub(last.elapsed()));
    }

    /// Waits if the fault is worth another try, and otherwise gives it back.
    pub async fn pause(&mut self, fault: Error, stop: &mut Stop) -> Flow {
        if !fault.is_transient() {
            return Err(fault.into());
        }
        if self.most.is_some_and(|most| self.backoff.failures() >= most) {
            let cause = format!("{}; errors.max.retries allows no further try", fault.cause.trim_end_matches('.'));
            return Err(Error::fatal(cause, fault.remedy).into());
        }
        let pause = self.backoff.next_pause().max(std::mem::take(&mut self.least)).min(self.longest);
        self.monitor.retry(&fault);
        warn!("{fault}. Trying again in {:.1} s", pause.as_secs_f64());
        stop.sleep(pause).await
    }
}
