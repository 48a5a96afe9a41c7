//! Status updates, from a task of their own: the server hangs up on a client that is silent, and the log may go
//! unread for as long as a sink stalls. Nothing but a checkpointed position is ever reported.
//!
//! The same report makes a synchronous standby of us if the server's setting has changed. So a position is reported as
//! flushed only after that setting has been checked, and the connection is closed once it matches.
//!
//! A server that shuts down ends its sessions, and then waits until all that it has streamed is confirmed. That must not
//! depend on the sink, so the connection is also closed soon after the session beside it has ended.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::client::postgres::{Lsn, Outgoing, Session};
use crate::model::Result;
use crate::source::postgres::database::Database;
use crate::source::postgres::plugin::status_update;
use crate::source::postgres::position::WalPosition;
use crate::source::postgres::synchronous;

/// The least time between two updates. A server that is shutting down answers each with a request for another.
const GAP: Duration = Duration::from_millis(20);
/// How often the setting is checked while the position stands still.
const RECHECK: Duration = Duration::from_secs(1);
/// How long an update waits for that check. Without an answer it goes out all the same, and confirms nothing.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the stream outlives its session, so that a healthy sink can have the log's end confirmed before a shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Shared {
    read: AtomicU64,
    wants_reply: AtomicBool,
    closing: AtomicBool,
    wake: Notify,
}

pub struct StatusSender {
    shared: Arc<Shared>,
    task: JoinSet<Result<()>>,
}

impl StatusSender {
    /// A position that is reported as written but not as flushed neither moves the slot nor makes us a standby.
    pub fn start(
        mut outgoing: Outgoing,
        from: &WalPosition,
        mut checkpointed: watch::Receiver<Option<WalPosition>>,
        interval: Duration,
        database: Arc<Database>,
        session: Arc<Session>,
    ) -> Self {
        let shared = Arc::new(Shared { read: from.lsn.0.into(), ..Shared::default() });
        let mut task = JoinSet::new();
        let state = shared.clone();
        let system = from.system.clone();
        task.spawn(async move {
            let mut durable = Lsn(0);
            let mut next_ping = Instant::now();
            let mut flushed = Lsn(0);
            let mut next_check = Instant::now();
            let mut session_ended_at = None;
            loop {
                let closing = state.closing.load(Ordering::Acquire);
                // A checkpoint from before a new start may name a history that this log has not read.
                let is_ours = |position: &&WalPosition| {
                    position.system == system && position.lsn.0 <= state.read.load(Ordering::Acquire)
                };
                durable = checkpointed.borrow_and_update().as_ref().filter(is_ours).map_or(durable, |ours| ours.lsn);
                if !database.settings.slot.confirm {
                    next_check = Instant::now() + interval;
                } else if flushed != durable || Instant::now() >= next_check {
                    let limit = if closing { CHECK_TIMEOUT } else { interval.clamp(CHECK_TIMEOUT / 8, CHECK_TIMEOUT) };
                    flushed = match timeout(limit, synchronous::conflict(&database, &session)).await {
                        Ok(Ok(None)) => durable,
                        Ok(Ok(Some(conflict))) => {
                            tracing::error!("leaving the replication stream: {conflict}");
                            return outgoing.terminate().await;
                        }
                        Ok(Err(_)) | Err(_) => Lsn(0),
                    };
                    next_check = Instant::now() + RECHECK;
                }
                let ping = state.wants_reply.swap(false, Ordering::AcqRel) || Instant::now() >= next_ping;
                if ping {
                    next_ping = Instant::now() + interval;
                }
                outgoing.send_copy_data(&status_update(durable, flushed, ping)).await?;
                if session.is_closed() {
                    session_ended_at.get_or_insert_with(Instant::now);
                }
                if closing || session_ended_at.is_some_and(|at| at.elapsed() >= SHUTDOWN_GRACE) {
                    return outgoing.terminate().await;
                }
                sleep(GAP).await;
                tokio::select! {
                    Ok(()) = checkpointed.changed() => {}
                    () = state.wake.notified() => {}
                    () = sleep_until(next_ping.min(next_check)) => {}
                }
            }
        });
        Self { shared, task }
    }

    /// A checkpoint past `lsn` is not of this stream, and is not confirmed.
    pub fn note_read(&self, lsn: Lsn) {
        self.shared.read.store(lsn.0, Ordering::Release);
    }

    pub fn reply(&self) {
        self.shared.wake.notify_one();
    }

    /// Has the server say how far it has sent.
    pub fn request_keepalive(&self) {
        self.shared.wants_reply.store(true, Ordering::Release);
        self.reply();
    }

    /// Sends the last update and the Terminate message.
    pub async fn close(&mut self) {
        self.shared.closing.store(true, Ordering::Release);
        self.reply();
        self.task.join_next().await;
    }
}
