//! Decides when partial batches leave, in place of librdkafka's linger timer.
//!
//! Its idempotent producer has one batch in flight for a partition, and its thread spins for as long as the next has
//! outstayed the linger time: a whole core, whenever the broker is slower than that. So the client is told to linger
//! almost for ever. Full batches leave by themselves, and the rest in short flushes from here. A round ends when the
//! records before its first flush are acknowledged, so a lone record leaves at once and batches grow while the broker
//! is busy.
//!
//! Only speed depends on this module. A flush that misses a record is repeated.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::message::BorrowedMessage;

use super::acks::Acks;
use super::native;
use super::producer::Client;

const FLUSH: Duration = Duration::from_millis(1);
const MAX_FLUSH: Duration = Duration::from_millis(32);
/// A flush is repeated when no report has come for a while, which doubles from the first of these to the second.
const MIN_PATIENCE: Duration = Duration::from_millis(4);
const MAX_PATIENCE: Duration = Duration::from_millis(128);
/// A connection carries five requests. After this many partial batches, more partitions may be waiting their turn.
const CROWD: usize = 4;

/// What the delivery reports show. Only the thread that takes them writes to it.
#[derive(Default)]
pub struct Progress {
    reports: AtomicUsize,
    partial_batches: AtomicUsize,
    /// The partition of the latest reports, and their bytes.
    partition: AtomicUsize,
    bytes: AtomicUsize,
}

impl Progress {
    #[inline]
    pub fn note(&self, message: &BorrowedMessage<'_>, batch_bytes: usize) {
        let add = |count: &AtomicUsize, more| count.store(count.load(Relaxed).wrapping_add(more), Relaxed);
        let partition = message.topic_ptr().addr().rotate_left(16) ^ message.partition() as usize;
        if self.partition.load(Relaxed) != partition {
            self.partition.store(partition, Relaxed);
            add(&self.partial_batches, usize::from(self.bytes.swap(0, Relaxed) < batch_bytes / 4));
        }
        add(&self.bytes, message.key_len() + message.payload_len());
        add(&self.reports, 1);
    }
}

/// Runs until `acks` is closed. Rounds start at least `linger` apart.
pub fn run(client: &Client, acks: &Acks, progress: &Progress, linger: Duration) {
    let flush = |time| {
        progress.partial_batches.store(0, Relaxed);
        native::flush_for(client, time);
    };
    while acks.wait_for_records() {
        let started = Instant::now();
        // A record that arrived during the flush would set the client spinning.
        let mark = acks.without_filling(MIN_PATIENCE, || flush(FLUSH));
        let (mut patience, mut reports) = (MIN_PATIENCE, progress.reports.load(Relaxed));
        let (mut flushed_at, mut heard_at) = (started, started);
        let is_crowded = || progress.partial_batches.load(Relaxed) >= CROWD;
        while !acks
            .watch(if is_crowded() { Duration::ZERO } else { patience / 4 }, |tally| tally.is_settled_up_to(mark))
        {
            if std::mem::replace(&mut reports, progress.reports.load(Relaxed)) != reports {
                (patience, heard_at) = (MIN_PATIENCE, Instant::now());
            }
            if is_crowded() {
                // The client does not spin while a request waits for the connection.
                flush((started.elapsed() / 2).clamp(FLUSH, MAX_FLUSH));
            } else if heard_at.elapsed() >= patience || flushed_at.elapsed() >= MAX_PATIENCE {
                // On a busy machine the client's thread can miss a short flush altogether.
                flush(FLUSH + patience / 32);
                (patience, heard_at) = (MAX_PATIENCE.min(patience * 2), Instant::now());
            } else {
                continue;
            }
            flushed_at = Instant::now();
        }
        acks.watch(linger.saturating_sub(started.elapsed()), |_| false);
    }
}
