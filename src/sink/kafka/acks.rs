//! Which records the broker has yet to acknowledge.
//!
//! Acknowledgements come in any order. Each record holds a share of its batch's [`Ticket`] until the client reports on it,
//! and a rejection is noted before its share is given up. So where no ticket up to some number is left and no rejection is
//! noted, all of those batches are durable.

use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};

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
}

impl Tally {
    pub fn is_settled_up_to(&self, number: u64) -> bool {
        self.open.first().is_none_or(|first| *first > number)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub code: RDKafkaErrorCode,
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

impl Acks {
    pub fn issue(self: &Arc<Self>, bytes: usize, offset: Option<Offset>) -> Arc<Ticket> {
        let mut tally = lock(&self.tally);
        tally.issued += 1;
        tally.bytes += bytes;
        let number = tally.issued;
        tally.open.insert(number);
        Arc::new(Ticket { acks: self.clone(), number, bytes, offset })
    }

    /// The number of the latest ticket.
    pub fn issued(&self) -> u64 {
        lock(&self.tally).issued
    }

    /// Keeps the first rejection.
    pub fn reject(&self, rejection: impl FnOnce() -> Rejection) {
        lock(&self.tally).rejection.get_or_insert_with(rejection);
        self.changed.notify_all();
    }

    /// Waits a tick at most for the condition, and says whether it holds.
    pub fn wait_until(&self, condition: impl Fn(&Tally) -> bool) -> Result<bool, Rejection> {
        let is_waiting = |tally: &mut Tally| tally.rejection.is_none() && !condition(tally);
        let (tally, _) = self
            .changed
            .wait_timeout_while(lock(&self.tally), TICK, is_waiting)
            .unwrap_or_else(PoisonError::into_inner);
        tally.rejection.clone().map_or_else(|| Ok(condition(&tally)), Err)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut tally = lock(&self.acks.tally);
        tally.open.remove(&self.number);
        tally.bytes -= self.bytes;
        drop(tally);
        self.acks.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_settled_only_with_all_its_records_and_all_earlier_batches() {
        let acks = Arc::new(Acks::default());
        let (first, second) = (acks.issue(10, None), acks.issue(20, None));
        let straggler = first.clone();
        drop((first, second));
        let third = acks.issue(40, None);
        assert_eq!(acks.wait_until(|tally| tally.is_settled_up_to(2)), Ok(false));
        assert_eq!(acks.wait_until(|tally| tally.bytes == 50), Ok(true));
        drop(straggler);
        assert_eq!(acks.wait_until(|tally| tally.is_settled_up_to(2)), Ok(true));

        let rejection = Rejection { code: RDKafkaErrorCode::InvalidRecord, record: "r".into() };
        acks.reject(|| rejection.clone());
        drop(third);
        assert_eq!(acks.wait_until(|tally| tally.is_settled_up_to(3)), Err(rejection));
    }
}
