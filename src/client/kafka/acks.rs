//! Which records the broker has yet to acknowledge.
//!
//! Acknowledgements come in any order. Each record holds a share of its batch's [`Ticket`] until the client reports on
//! it, and a rejection is noted before its share is given up. So where no ticket up to some number is left and no
//! rejection is noted, all of those batches are durable.

use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use rdkafka::error::RDKafkaErrorCode;

use super::link::TICK;
use super::lock;

#[derive(Default)]
pub struct Acks {
    tally: Mutex<Tally>,
    changed: Condvar,
}

#[derive(Default)]
pub struct Tally {
    issued: u64,
    open: BTreeSet<u64>,
    pub bytes: usize,
    rejection: Option<Rejection>,
    /// How many batches are being handed to the client.
    filling: usize,
    pub is_flushing: bool,
    is_closed: bool,
}

impl Tally {
    pub fn is_settled_up_to(&self, number: u64) -> bool {
        self.open.first().is_none_or(|first| *first > number)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub code: RDKafkaErrorCode,
    pub topic: String,
    /// The record, for a message.
    pub record: String,
}

/// Filled in when a record is acknowledged. It is negative where the broker's answer, to a repeated request, had none.
pub type Offset = Arc<OnceLock<i64>>;

pub struct Ticket {
    acks: Arc<Acks>,
    number: u64,
    bytes: usize,
    /// For a batch of one record whose offset is wanted.
    pub offset: Option<Offset>,
}

/// The sender's share of a ticket, held while it hands the batch to the client.
pub struct Filling(pub Arc<Ticket>);

impl Acks {
    pub fn issue(self: &Arc<Self>, bytes: usize, offset: Option<Offset>) -> Filling {
        let mut tally = lock(&self.tally);
        tally.issued += 1;
        tally.filling += 1;
        tally.bytes += bytes;
        let number = tally.issued;
        tally.open.insert(number);
        Filling(Arc::new(Ticket { acks: self.clone(), number, bytes, offset }))
    }

    /// The number of the latest ticket.
    pub fn issued(&self) -> u64 {
        lock(&self.tally).issued
    }

    /// Keeps the first rejection.
    pub fn reject(&self, rejection: impl FnOnce() -> Rejection) {
        self.change(|tally| _ = tally.rejection.get_or_insert_with(rejection));
    }

    pub fn close(&self) {
        self.change(|tally| tally.is_closed = true);
    }

    /// Waits a tick at most for the condition, and says whether it holds.
    pub fn wait_until(&self, condition: impl Fn(&Tally) -> bool) -> Result<bool, Rejection> {
        let tally = self.wait(TICK, |tally| tally.rejection.is_some() || condition(tally));
        tally.rejection.clone().map_or_else(|| Ok(condition(&tally)), Err)
    }

    /// Says whether the condition came to hold in time, or the tally was closed.
    pub fn watch(&self, time: Duration, condition: impl Fn(&Tally) -> bool) -> bool {
        let is_over = |tally: &Tally| tally.is_closed || condition(tally);
        is_over(&self.wait(time, is_over))
    }

    /// False once the tally is closed.
    pub fn wait_for_records(&self) -> bool {
        !self.wait(Duration::MAX, |tally| tally.is_closed || !tally.open.is_empty()).is_closed
    }

    /// Runs `flush` between batches, unless one takes longer than `patience`. Gives the number of the latest ticket
    /// before it.
    pub fn without_filling(&self, patience: Duration, flush: impl FnOnce()) -> u64 {
        lock(&self.tally).is_flushing = true;
        let issued = self.wait(patience, |tally| tally.filling == 0).issued;
        flush();
        self.change(|tally| tally.is_flushing = false);
        issued
    }

    fn wait(&self, time: Duration, condition: impl Fn(&Tally) -> bool) -> MutexGuard<'_, Tally> {
        let waited = self.changed.wait_timeout_while(lock(&self.tally), time, |tally| !condition(tally));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn change(&self, change: impl FnOnce(&mut Tally)) {
        change(&mut lock(&self.tally));
        self.changed.notify_all();
    }
}

impl Drop for Filling {
    fn drop(&mut self) {
        self.0.acks.change(|tally| tally.filling -= 1);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.acks.change(|tally| {
            tally.open.remove(&self.number);
            tally.bytes -= self.bytes;
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_settled_only_with_all_its_records_and_all_earlier_batches() {
        let acks = Arc::new(Acks::default());
        let (first, second) = (acks.issue(10, None), acks.issue(20, None));
        let straggler = first.0.clone();
        drop((first, second));
        let third = acks.issue(40, None);
        assert_eq!(acks.wait_until(|tally| tally.is_settled_up_to(2)), Ok(false));
        assert_eq!(acks.wait_until(|tally| tally.bytes == 50), Ok(true));
        drop(straggler);
        assert_eq!(acks.wait_until(|tally| tally.is_settled_up_to(2)), Ok(true));

        let rejection = Rejection { code: RDKafkaErrorCode::InvalidRecord, topic: "t".into(), record: "r".into() };
        acks.reject(|| rejection.clone());
        drop(third);
        assert_eq!(acks.wait_until(|tally| tally.is_settled_up_to(3)), Err(rejection));
    }
}
