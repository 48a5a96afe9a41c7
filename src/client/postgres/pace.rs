//! How long a socket rests between reads.
//!
//! The server sends each message of the log by itself, and a packet costs it more than decoding the row did. Its kernel
//! joins messages only while it may not send. Across a network the congestion window sees to that, given long rests.
//! On one machine nothing holds a packet back but the receiver's window. There the socket gets a small one, and stays
//! some milliseconds behind the server, so that the window is always full.
//!
//! Only speed depends on this module.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Asked for as the receive buffer, which Linux doubles.
pub const NARROW_WINDOW: usize = 62 << 10;
/// A read of this size shows that the server is ahead of us.
const PLENTY: usize = 64 << 10;
/// Messages of this size fill packets by themselves, and holding them back would fill the server's buffer.
const LARGE_MESSAGE: usize = 4 << 10;

const SHORT_REST: Duration = Duration::from_millis(1);
/// It fills a congestion window, and still fits in the sockets' default buffers.
const LONG_REST: Duration = Duration::from_millis(16);
/// A narrow socket that has come nearer to the server than the first of these falls back to the second, in
/// microseconds.
const NEAREST: i64 = 10_000;
const FARTHEST: i64 = 14_000;

/// How much is known to be coming.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Backlog {
    #[default]
    None,
    Short,
    Long {
        /// The rest that puts the reader far enough behind the server again.
        fall_back: Option<Duration>,
    },
}

impl Backlog {
    /// What it shows that a change was committed, sent and read at these times, in microseconds. The last is by our
    /// clock; where that is not the server's, the distance is merely not kept.
    pub fn of_stream(committed: i64, sent: i64, read: i64, largest_message: usize) -> Self {
        match sent.saturating_sub(committed) {
            ..20_000 => Self::None,
            20_000..1_000_000 => Self::Short,
            _ => {
                let distance = read.saturating_sub(sent);
                let is_near = (0..NEAREST).contains(&distance) && largest_message < LARGE_MESSAGE;
                Self::Long { fall_back: is_near.then(|| Duration::from_micros((FARTHEST - distance).unsigned_abs())) }
            }
        }
    }
}

/// Tells a socket of its backlog.
#[derive(Clone, Default)]
pub struct Pace {
    backlog: Arc<Mutex<Backlog>>,
    /// Whether the socket is for the log, rather than for queries.
    pub is_stream: bool,
}

impl Pace {
    pub fn of_stream() -> Self {
        Self { is_stream: true, ..Self::default() }
    }

    pub fn set(&self, backlog: Backlog) {
        *self.backlog() = backlog;
    }

    pub fn has_backlog(&self) -> bool {
        *self.backlog() != Backlog::None
    }

    /// The rest that a narrow socket takes before it reads. Each is given once.
    pub fn take_distance(&self) -> Option<Duration> {
        let Backlog::Long { fall_back } = &mut *self.backlog() else { return None };
        fall_back.take()
    }

    /// The rest after a read that emptied the socket.
    pub fn rest_after(&self, bytes: usize, is_narrow: bool) -> Option<Duration> {
        match *self.backlog() {
            Backlog::None => None,
            _ if is_narrow => (bytes < NARROW_WINDOW / 2).then_some(SHORT_REST),
            _ if bytes >= PLENTY => None,
            Backlog::Short => Some(SHORT_REST),
            Backlog::Long { .. } => Some(LONG_REST),
        }
    }

    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: i64 = 60_000_000;

    fn distance(committed: i64, sent: i64, read: i64, largest_message: usize) -> [Option<Duration>; 2] {
        let pace = Pace::of_stream();
        pace.set(Backlog::of_stream(committed, sent, read, largest_message));
        [pace.take_distance(), pace.take_distance()]
    }

    #[test]
    fn a_reader_falls_back_once_when_it_is_close_to_a_server_that_is_behind() {
        assert_eq!(distance(0, MINUTE, MINUTE + 1000, 200), [Some(Duration::from_millis(13)), None]);
        assert_eq!(distance(0, MINUTE, MINUTE + NEAREST, 200), [None, None]);
        assert_eq!(distance(0, MINUTE, MINUTE + 100, 100_000), [None, None]);
    }

    #[test]
    fn a_fresh_commit_never_waits_and_nor_does_a_server_with_another_clock() {
        let pace = Pace::of_stream();
        pace.set(Backlog::of_stream(0, 300, 400, 200));
        assert_eq!((pace.take_distance(), pace.rest_after(200, true)), (None, None));
        assert_eq!(distance(0, 2 * MINUTE, MINUTE, 200), [None, None]);
    }
}
