//! Where `--until` ends a run.

use std::time::Duration;

use super::clock::now;
use crate::model::Result;
use crate::source::{MarkOf, Reader, Source};

/// A commit's time is taken a moment before it is logged, and on another clock than ours.
const CLOCK_MARGIN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Until {
    CaughtUp,
    /// Microseconds since 1970.
    Time(i64),
}

pub struct RunEnd<S: Source> {
    pub until: Option<Until>,
    /// The end of the log as it was at the start, or when the time came. An idle server's log has no other end.
    mark: Option<MarkOf<S>>,
}

impl<S: Source> RunEnd<S> {
    pub fn new(until: Option<Until>) -> Self {
        Self { until, mark: None }
    }

    pub fn time(&self) -> Option<i64> {
        if let Some(Until::Time(time)) = self.until { Some(time) } else { None }
    }

    pub fn mark(&self) -> Option<&MarkOf<S>> {
        self.mark.as_ref()
    }

    /// Has the run end where the log ends now. It may be cancelled.
    pub async fn set_mark(&mut self, source: &S) -> Result<()> {
        self.mark = Some(source.reader().await?.end_of_log().await?);
        Ok(())
    }

    /// Resolves once the time has come and has no mark yet. It may be cancelled.
    pub async fn needs_mark(&self) {
        let Some(time) = self.time().filter(|_| self.mark.is_none()) else { return std::future::pending().await };
        let left = Duration::from_micros(time.saturating_sub(now() / 1000).try_into().unwrap_or(0));
        let past = Duration::from_micros((now() / 1000).saturating_sub(time).try_into().unwrap_or(0));
        tokio::time::sleep(left + CLOCK_MARGIN.saturating_sub(past)).await;
    }
}
