//! Carries out one [`RangeScan`] on a reader's connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::mpsc;

use super::range_scan::{RangeEvent, RangeId, RangeScan, RowsSeen};
use super::relay::{ReaderMessage, Relay};
use crate::model::{Result, TableName};
use crate::source::{Reader, Source};

/// Disconnecting ends a read that is still under way sooner than waiting for it does.
const RELEASE_TIMEOUT: Duration = Duration::from_millis(500);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct ReaderTask<S: Source> {
    pub source: Arc<S>,
    pub out: mpsc::Sender<ReaderMessage<S::Reader>>,
    /// The most bytes of one query that may be spooled.
    pub spool_bytes: usize,
    /// Tells a reader that pages to stop after its page.
    pub is_winding_down: Arc<AtomicBool>,
}

impl<S: Source> Clone for ReaderTask<S> {
    fn clone(&self) -> Self {
        Self {
            source: self.source.clone(),
            out: self.out.clone(),
            spool_bytes: self.spool_bytes,
            is_winding_down: self.is_winding_down.clone(),
        }
    }
}

impl<S: Source> ReaderTask<S> {
    pub async fn run(self, mut reader: S::Reader, mut scan: RangeScan) {
        loop {
            let range = scan.range();
            let event = match self.query(&mut reader, &mut scan, &range).await {
                Ok(seen) => scan.end_query(seen, self.is_winding_down.load(Ordering::Relaxed)),
                Err(fault) => RangeEvent::Failed(fault),
            };
            match event {
                RangeEvent::Continued(_) => self.send(range, event, None).await,
                // The message may have to wait for the sink, so the lock goes first.
                RangeEvent::Failed(_) => return self.send(range, event, release(reader).await).await,
                _ => return self.send(range, event, Some(reader)).await,
            }
        }
    }

    async fn query(&self, reader: &mut S::Reader, scan: &mut RangeScan, range: &RangeId) -> Result<RowsSeen> {
        let table = &range.table;
        let mut relay = Relay::new(range, &self.out, self.spool_bytes);
        if let Some(rows) = scan.rows_before_cut()
            && let Some(key) = reader.boundary(table, range.after.as_ref(), rows).await?
        {
            relay.lead_with(scan.cut(key));
        }
        let (sender, mut pieces) = mpsc::channel(1);
        let scanning = async move { reader.scan(table, scan.query(), &sender).await };
        let relaying = relay.take(&mut pieces, lock_waiter(&*self.source, &table.name));
        let ((), seen) = tokio::try_join!(scanning, relaying)?;
        relay.drain().await?;
        Ok(seen)
    }

    /// A send fails only once the snapshot has been dropped, which ends this task too.
    async fn send(&self, range: RangeId, event: RangeEvent, freed_reader: Option<S::Reader>) {
        drop(self.out.send(ReaderMessage { range, event, freed_reader }).await);
    }
}

/// A reader whose query has failed, if it could give up its table lock and keep the point for the other tables.
async fn release<R: Reader>(mut reader: R) -> Option<R> {
    tokio::time::timeout(RELEASE_TIMEOUT, reader.release()).await.ok()?.ok().map(|()| reader)
}

/// Resolves when another session waits to lock the table. A poll that fails is tried again on a new connection.
async fn lock_waiter<S: Source>(source: &S, table: &TableName) {
    let mut idle = None;
    loop {
        if let Ok(mut reader) = source.reuse_or_open_reader(idle.take()).await {
            match reader.has_lock_waiter(table).await {
                Ok(true) => return,
                Ok(false) => idle = Some(reader),
                Err(_) => {}
            }
        }
        tokio::time::sleep(LOCK_POLL_INTERVAL).await;
    }
}
