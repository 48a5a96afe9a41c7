//! Status updates, from a task of their own: the server hangs up on a client that is silent, and the log may go
//! unread for as long as a sink stalls. Nothing but a checkpointed position is ever reported.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use bytes::BufMut;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::model::Result;
use crate::source::postgres::connection::Outgoing;
use crate::source::postgres::plugin::SERVER_EPOCH;
use crate::source::postgres::position::{Lsn, WalPosition};

/// The least time between two updates. A server that is shutting down answers each with a request for another.
const GAP: Duration = Duration::from_millis(20);

#[derive(Default)]
struct Shared {
    read: AtomicU64,
    wants_reply: AtomicBool,
    closing: AtomicBool,
    wake: Notify,
}

pub struct Status {
    shared: Arc<Shared>,
    task: JoinSet<Result<()>>,
}

impl Status {
    /// Without `confirm`, positions are reported as written but not as flushed, which leaves the slot where it is.
    pub fn start(
        mut outgoing: Outgoing,
        from: &WalPosition,
        mut checkpointed: watch::Receiver<Option<WalPosition>>,
        interval: Duration,
        confirm: bool,
    ) -> Self {
        let shared = Arc::new(Shared { read: from.lsn.0.into(), ..Shared::default() });
        let (mut task, state, system) = (JoinSet::new(), shared.clone(), from.system.clone());
        task.spawn(async move {
            let (mut durable, mut next_ping) = (Lsn(0), Instant::now());
            loop {
                let closing = state.closing.load(Ordering::Acquire);
                // A checkpoint from before a new start may name a history that this log has not read.
                let is_ours = |position: &&WalPosition| {
                    position.system == system && position.lsn.0 <= state.read.load(Ordering::Acquire)
                };
                durable = checkpointed.borrow_and_update().as_ref().filter(is_ours).map_or(durable, |ours| ours.lsn);
                let ping = state.wants_reply.swap(false, Ordering::AcqRel) || Instant::now() >= next_ping;
                if ping {
                    next_ping = Instant::now() + interval;
                }
                outgoing.send_copy_data(&update(durable, if confirm { durable } else { Lsn(0) }, ping)).await?;
                if closing {
                    return outgoing.terminate().await;
                }
                sleep(GAP).await;
                tokio::select! {
                    Ok(()) = checkpointed.changed() => {}
                    () = state.wake.notified() => {}
                    () = sleep_until(next_ping) => {}
                }
            }
        });
        Self { shared, task }
    }

    pub fn note_read(&self, lsn: Lsn) {
        self.shared.read.store(lsn.0, Ordering::Release);
    }

    pub fn reply(&self) {
        self.shared.wake.notify_one();
    }

    pub fn ask_how_far(&self) {
        self.shared.wants_reply.store(true, Ordering::Release);
        self.reply();
    }

    /// Sends the last update, and says goodbye.
    pub async fn close(&mut self) {
        self.shared.closing.store(true, Ordering::Release);
        self.reply();
        self.task.join_next().await;
    }
}

fn update(written: Lsn, flushed: Lsn, wants_reply: bool) -> Vec<u8> {
    let mut message = vec![b'r'];
    [written, flushed, flushed].into_iter().for_each(|lsn| message.put_u64(lsn.0));
    message.put_i64(jiff::Timestamp::now().as_microsecond() - SERVER_EPOCH);
    message.put_u8(wants_reply.into());
    message
}
