//! Decides when partial batches leave, in place of librdkafka's linger timer.
//!
//! Its idempotent producer has one batch in flight for a partition, and its thread spins for as long as the next has
//! outstayed the linger time: a whole core, whenever the broker is slower than that. So the client is told to linger
//! almost for ever. Full batches leave by themselves, and the rest in short flushes from here. A round ends when the
//! records before its first flush are acknowledged, so a lone record leaves at once and batches grow while the broker
//! is busy.
//!
//! Only speed depends on this module. A flush that misses a record is repeated.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rdkafka::producer::Producer as _;

use super::delivery::{Client, DeliveryContext};
use super::native;

const FLUSH: Duration = Duration::from_millis(1);
const MAX_FLUSH: Duration = Duration::from_millis(32);
/// A flush is repeated after a time without reports, which doubles from the first of these to the second.
const MIN_SILENCE: Duration = Duration::from_millis(4);
const MAX_SILENCE: Duration = Duration::from_millis(128);
/// A connection carries five requests. After this many partial batches, more partitions may be waiting their turn.
const MANY_PARTIAL_BATCHES: usize = 4;

/// Runs until the client's `Acks` are closed. Rounds start at least `linger` apart.
pub fn run(client: &Client, linger: Duration) {
    let DeliveryContext { acks, counts, .. } = &**client.context();
    let flush = |time| {
        counts.partial_batches.store(0, Relaxed);
        native::flush_for(client, time);
    };
    while acks.wait_for_records() {
        let started = Instant::now();
        // A record that arrived during the flush would set the client spinning.
        let mark = acks.between_batches(MIN_SILENCE, || flush(FLUSH));
        let mut silence = MIN_SILENCE;
        let mut reports = counts.reports.load(Relaxed);
        let mut flushed_at = started;
        let mut reported_at = started;
        let has_backlog = || counts.partial_batches.load(Relaxed) >= MANY_PARTIAL_BATCHES;
        while !acks.watch(if has_backlog() { Duration::ZERO } else { silence / 4 }, |in_flight| {
            in_flight.is_acknowledged_up_to(mark)
        }) {
            if std::mem::replace(&mut reports, counts.reports.load(Relaxed)) != reports {
                silence = MIN_SILENCE;
                reported_at = Instant::now();
            }
            if has_backlog() {
                // The client does not spin while a request waits for the connection.
                flush((started.elapsed() / 2).clamp(FLUSH, MAX_FLUSH));
            } else if reported_at.elapsed() >= silence || flushed_at.elapsed() >= MAX_SILENCE {
                // On a busy machine the client's thread can miss a short flush altogether.
                flush(FLUSH + silence / 32);
                silence = MAX_SILENCE.min(silence * 2);
                reported_at = Instant::now();
            } else {
                continue;
            }
            flushed_at = Instant::now();
        }
        acks.watch(linger.saturating_sub(started.elapsed()), |_| false);
    }
}
