//! Exponential backoff with jitter. It only computes pauses, so async and blocking callers each sleep in their own way.

use std::time::Duration;

use crate::model::{Error, Result};

/// Up to this share of each pause is left out at random, so that connectors which lost one server do not return in step.
const JITTER: f64 = 0.1;

/// Pauses that double from `first` and never exceed `longest`.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    failures: u32,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, failures: 0 }
    }

    /// Counts a failure, and gives the pause before the next try.
    pub fn next_pause(&mut self) -> Duration {
        let full = self.first.saturating_mul(2u32.saturating_pow(self.failures)).min(self.longest);
        self.failures = self.failures.saturating_add(1);
        full - full.mul_f64(JITTER * fastrand::f64())
    }

    /// The number of failures since the last reset.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

/// Gives the fault back if it is worth another try after so many `retries`, and otherwise fails with it.
/// `max_retries` is the value of `errors.max.retries`.
pub fn admit_retry(fault: Error, retries: u32, max_retries: Option<u32>) -> Result<Error> {
    if !fault.is_transient() {
        return Err(fault);
    }
    if max_retries.is_some_and(|max_retries| retries >= max_retries) {
        let cause = format!("{}; errors.max.retries allows no further try", fault.cause.trim_end_matches('.'));
        return Err(Error::fatal(cause, fault.remedy).with_code(fault.code));
    }
    Ok(fault)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_with_jitter_and_start_again_after_a_reset() {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(1));
        for _ in 0..2 {
            for full in [100, 200, 400, 800].into_iter().chain([1000; 100]) {
                let pause = backoff.next_pause().as_millis();
                assert!((full * 9 / 10..=full).contains(&pause), "{pause} for {full}");
            }
            assert_eq!(backoff.failures(), 104);
            let longest: BTreeSet<_> = (0..10).map(|_| backoff.next_pause()).collect();
            assert!(longest.len() > 1);
            backoff.reset();
        }
    }
}
