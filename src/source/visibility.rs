//! The wait for a commit to become visible.
//!
//! Both databases write a commit to the log before other sessions can see it, and a synchronous standby can stretch
//! that moment without bound. A read in between returns the rows, or the catalog, as they were before a change that
//! has been streamed already. So whoever reads beside the stream checks the read's view, and reads again if need be.
//!
//! A read that is to be published has no deadline, since it would undo the change downstream: see
//! [`VisibilityWait::pause`]. A caller that has a safe answer without the read sets one: see
//! [`VisibilityWait::pause_within`].

use std::fmt::Display;
use std::time::{Duration, Instant};

use tracing::warn;

use crate::client::Backoff;

/// A commit is usually visible after the first pause.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The pauses before it add up to half a second.
const WARN_AT_MISS: u32 = 9;

/// Paces the reads of one wait. Each of its methods is called after a read that missed a streamed commit.
pub struct VisibilityWait(Backoff);

impl VisibilityWait {
    pub const REMEDY: &str = "Check whether commits wait for a synchronous standby";

    pub const fn new() -> Self {
        Self(Backoff::new(FIRST_PAUSE, LONGEST_PAUSE))
    }

    /// Sleeps until the next read is due. A long wait is logged once, in the name of `waiter`.
    pub async fn pause(&mut self, waiter: impl Display) {
        tokio::time::sleep(self.next_pause(waiter)).await;
    }

    /// As [`Self::pause`], for a state machine that leaves the sleeping to its driver.
    pub fn next_pause(&mut self, waiter: impl Display) -> Duration {
        let pause = self.0.next_pause();
        if self.0.failures() == WARN_AT_MISS {
            warn!("{waiter} waits for a transaction that is in the log but not yet visible. {}", Self::REMEDY);
        }
        pause
    }

    /// Sleeps until the next read is due, which is when `limit` has passed since `began` at the latest.
    /// False once it has passed. Nothing is logged.
    pub async fn pause_within(&mut self, began: Instant, limit: Duration) -> bool {
        let left = limit.saturating_sub(began.elapsed());
        if left.is_zero() {
            return false;
        }
        tokio::time::sleep(self.0.next_pause().min(left)).await;
        true
    }
}
