//! Which records the broker has yet to acknowledge.
//!
//! Acknowledgements come in any order. Each record holds a reference to its [`PendingBatch`] until the client reports on it,
//! and a failure is noted before that reference is dropped. So when no batch up to some number is pending and no
//! failure is noted, all of those batches are durable.

use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use rdkafka::error::RDKafkaErrorCode;

use crate::client::kafka::health::TICK;
use crate::client::kafka::lock;

#[derive(Default)]
pub struct Acks {
    in_flight: Mutex<InFlight>,
    changed: Condvar,
}

#[derive(Default)]
pub struct InFlight {
    latest: u64,
    /// The numbers of the pending batches.
    pending: BTreeSet<u64>,
    pub bytes: usize,
    failure: Option<DeliveryFailure>,
    /// How many batches are being handed to the client.
    open_batches: usize,
    pub is_flushing: bool,
    is_closed: bool,
}

impl InFlight {
    pub fn is_acknowledged_up_to(&self, number: u64) -> bool {
        self.pending.first().is_none_or(|first| *first > number)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeliveryFailure {
    pub code: RDKafkaErrorCode,
    pub topic: String,
    /// The record, for a message.
    pub record: String,
}

/// Filled in when a record is acknowledged. It is negative where the broker's answer, to a repeated request, had none.
pub type AckedOffset = Arc<OnceLock<i64>>;

/// A batch with records that have no delivery report yet. Dropping the last reference takes it off the list.
pub struct PendingBatch {
    acks: Arc<Acks>,
    number: u64,
    bytes: usize,
    /// For a batch of one record whose offset is wanted.
    pub offset: Option<AckedOffset>,
}

/// The sender's reference to a batch, held while it hands the records to the client.
pub struct OpenBatch(pub Arc<PendingBatch>);

impl Acks {
    pub fn open_batch(self: &Arc<Self>, bytes: usize, offset: Option<AckedOffset>) -> OpenBatch {
        let mut in_flight = lock(&self.in_flight);
        in_flight.latest += 1;
        in_flight.open_batches += 1;
        in_flight.bytes += bytes;
        let number = in_flight.latest;
        in_flight.pending.insert(number);
        OpenBatch(Arc::new(PendingBatch { acks: self.clone(), number, bytes, offset }))
    }

    /// The number of the latest batch.
    pub fn latest(&self) -> u64 {
        lock(&self.in_flight).latest
    }

    /// Keeps the first failure.
    pub fn fail(&self, failure: impl FnOnce() -> DeliveryFailure) {
        self.change(|in_flight| _ = in_flight.failure.get_or_insert_with(failure));
    }

    pub fn close(&self) {
        self.change(|in_flight| in_flight.is_closed = true);
    }

    /// Waits a tick at most for the condition, and says whether it holds.
    pub fn wait_until(&self, condition: impl Fn(&InFlight) -> bool) -> Result<bool, DeliveryFailure> {
        let in_flight = self.wait(TICK, |in_flight| in_flight.failure.is_some() || condition(in_flight));
        in_flight.failure.clone().map_or_else(|| Ok(condition(&in_flight)), Err)
    }

    /// Says whether the condition came to hold in time, or this was closed.
    pub fn watch(&self, time: Duration, condition: impl Fn(&InFlight) -> bool) -> bool {
        let is_over = |in_flight: &InFlight| in_flight.is_closed || condition(in_flight);
        is_over(&self.wait(time, is_over))
    }

    /// Waits until a batch is pending. False once this is closed.
    pub fn wait_for_records(&self) -> bool {
        !self.wait(Duration::MAX, |in_flight| in_flight.is_closed || !in_flight.pending.is_empty()).is_closed
    }

    /// Runs `flush` between batches, unless one takes longer than `timeout`. Gives the number of the latest batch
    /// before it.
    pub fn between_batches(&self, timeout: Duration, flush: impl FnOnce()) -> u64 {
        lock(&self.in_flight).is_flushing = true;
        let latest = self.wait(timeout, |in_flight| in_flight.open_batches == 0).latest;
        flush();
        self.change(|in_flight| in_flight.is_flushing = false);
        latest
    }

    fn wait(&self, time: Duration, condition: impl Fn(&InFlight) -> bool) -> MutexGuard<'_, InFlight> {
        let waited = self.changed.wait_timeout_while(lock(&self.in_flight), time, |in_flight| !condition(in_flight));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn change(&self, change: impl FnOnce(&mut InFlight)) {
        change(&mut lock(&self.in_flight));
        self.changed.notify_all();
    }
}

impl Drop for OpenBatch {
    fn drop(&mut self) {
        self.0.acks.change(|in_flight| in_flight.open_batches -= 1);
    }
}

impl Drop for PendingBatch {
    fn drop(&mut self) {
        self.acks.change(|in_flight| {
            in_flight.pending.remove(&self.number);
            in_flight.bytes -= self.bytes;
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_acknowledged_only_with_all_its_records_and_all_earlier_batches() {
        let acks = Arc::new(Acks::default());
        let first = acks.open_batch(10, None);
        let second = acks.open_batch(20, None);
        let straggler = first.0.clone();
        drop((first, second));
        let third = acks.open_batch(40, None);
        assert_eq!(acks.wait_until(|in_flight| in_flight.is_acknowledged_up_to(2)), Ok(false));
        assert_eq!(acks.wait_until(|in_flight| in_flight.bytes == 50), Ok(true));
        drop(straggler);
        assert_eq!(acks.wait_until(|in_flight| in_flight.is_acknowledged_up_to(2)), Ok(true));

        let failure = DeliveryFailure { code: RDKafkaErrorCode::InvalidRecord, topic: "t".into(), record: "r".into() };
        acks.fail(|| failure.clone());
        drop(third);
        assert_eq!(acks.wait_until(|in_flight| in_flight.is_acknowledged_up_to(3)), Err(failure));
    }
}
