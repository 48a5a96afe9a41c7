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
pub const NARROW_WINDOW: usize = 64 << 10;
/// A read of this size shows that the server is ahead of us.
const PLENTY: usize = 64 << 10;
/// Messages of this size fill packets by themselves, and holding them back would fill the server's buffer.
const LARGE_MESSAGE: usize = 4 << 10;

const SHORT_REST: Duration = Duration::from_millis(1);
/// It fills a congestion window, and still fits in the sockets' default buffers.
const LONG_REST: Duration = Duration::from_millis(16);
/// How far a narrow socket stays behind, in microseconds, and the rest that restores that distance.
const DISTANCE: i64 = 8_000;
const DISTANCE_REST: Duration = Duration::from_millis(3);

/// How much is known to be coming.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Backlog {
    #[default]
    None,
    Short,
    Long {
        /// Whether the server sent the last message only just now.
        is_close: bool,
    },
}

impl Backlog {
    /// What it shows that a change was committed, sent and read at these times, in microseconds. The last is by our
    /// clock; where that is not the server's, the distance is merely not kept.
    pub fn of_stream(committed: i64, sent: i64, read: i64, largest_message: usize) -> Self {
        match sent.saturating_sub(committed) {
            ..20_000 => Self::None,
            20_000..1_000_000 => Self::Short,
            _ => Self::Long {
                is_close: (0..DISTANCE).contains(&read.saturating_sub(sent)) && largest_message < LARGE_MESSAGE,
            },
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
        let Backlog::Long { is_close } = &mut *self.backlog() else { return None };
        std::mem::take(is_close).then_some(DISTANCE_REST)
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
        assert_eq!(distance(0, MINUTE, MINUTE + 100, 200), [Some(DISTANCE_REST), None]);
        assert_eq!(distance(0, MINUTE, MINUTE + DISTANCE, 200), [None, None]);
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
