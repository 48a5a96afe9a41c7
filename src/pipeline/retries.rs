//! Whether an error gets another try, and the pause before it.

use std::time::{Duration, Instant};

use tracing::warn;

use super::stop::{Interruptible, Stop};
use crate::client::{Backoff, admit_retry};
use crate::config::pipeline::PipelineSettings;
use crate::model::Error;
use crate::monitor::Monitor;

/// A connection that is made and lost again and again is tried no more often than this.
const BETWEEN_RECOVERIES: Duration = Duration::from_secs(1);

const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// Decides whether a fault gets another try, and waits before it.
pub struct Retries {
    max_retries: Option<u32>,
    longest_pause: Duration,
    backoff: Backoff,
    /// When the count was last reset by a connection that got nowhere, and the least pause that follows from it.
    recovered_at: Option<Instant>,
    least_pause: Duration,
    monitor: Monitor,
}

impl Retries {
    pub fn new(settings: &PipelineSettings, monitor: &Monitor) -> Self {
        Self {
            max_retries: settings.max_retries,
            longest_pause: settings.longest_pause,
            backoff: Backoff::new(FIRST_PAUSE, settings.longest_pause),
            recovered_at: None,
            least_pause: Duration::ZERO,
            monitor: monitor.clone(),
        }
    }

    pub fn reset(&mut self) {
        self.backoff.reset();
    }

    /// Says that the last try did connect, although the source was idle. So its error begins a new series of failures.
    pub fn note_recovery(&mut self) {
        self.backoff.reset();
        let last = self.recovered_at.replace(Instant::now());
        self.least_pause = last.map_or(Duration::ZERO, |last| BETWEEN_RECOVERIES.saturating_sub(last.elapsed()));
    }

    /// Waits if the fault is worth another try, and otherwise gives it back.
    pub async fn pause(&mut self, fault: Error, stop: &Stop) -> Interruptible {
        let fault = admit_retry(fault, self.backoff.failures(), self.max_retries)?;
        let pause = self.backoff.next_pause().max(std::mem::take(&mut self.least_pause)).min(self.longest_pause);
        self.monitor.retry(&fault);
        warn!("{fault}. Trying again in {:.1} s", pause.as_secs_f64());
        stop.sleep(pause).await
    }
}
