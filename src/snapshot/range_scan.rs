//! What one reader does with a range that it is dealt: it cuts a piece of fixed size off it, and sends the rows.
//!
//! The cut comes first where other readers can take the rest, and costs a walk through the keys. A reader that is alone
//! learns it from the last row instead, and goes straight on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::mpsc;

use super::progress::Task;
use super::relay::Relay;
use crate::model::{Error, Key, Kind, Result, Rows, Table};
use crate::source::{KeyRange, Reader, Scan, Source};

/// With the rows between two checkpoints, this keeps what a crash repeats under 100,000 rows a reader.
const RANGE_ROWS: u64 = 35_000;
/// Hanging up ends a read that is still under way sooner than waiting for it does.
const RELEASE_TIMEOUT: Duration = Duration::from_millis(500);

/// A range, named by its table and its start.
#[derive(Clone)]
pub struct Claim {
    pub table: Arc<Table>,
    pub after: Option<Key>,
}

pub enum News<R> {
    /// The range ends at this key, and what lies beyond is free for another reader.
    Cut(Key),
    Rows(Rows),
    /// The range has ended at this key, and its reader goes on with what lies beyond.
    Passed(Key),
    Done(R),
    /// With the reader, if it can go on.
    Failed(Error, Option<R>),
}

pub struct Message<R>(pub Claim, pub News<R>);

pub struct RangeScan<S: Source> {
    pub source: Arc<S>,
    pub claim: Claim,
    pub task: Task,
    pub is_alone: bool,
    /// The most bytes of one read that may be spooled.
    pub spool_room: usize,
    pub is_winding_down: Arc<AtomicBool>,
    pub out: mpsc::Sender<Message<S::Reader>>,
}

impl<S: Source> RangeScan<S> {
    pub async fn run(mut self, mut reader: S::Reader, range: KeyRange) {
        // A table's first range is never a page, since a small table comes in the server's own order.
        let is_rest = range.after.is_some() && range.through.is_none();
        let outcome = match is_rest && self.is_alone && is_stored_in_order(&self.claim.table) {
            true => self.read_pages(&mut reader).await,
            false => self.read_range(&mut reader, range).await,
        };
        // The news may have to wait for the sink, so the lock goes first.
        let news = match outcome {
            Ok(()) => News::Done(reader),
            Err(fault) => News::Failed(fault, salvage(reader).await),
        };
        self.tell(news).await;
    }

    async fn read_range(&self, reader: &mut S::Reader, mut range: KeyRange) -> Result<()> {
        let mut relay = self.relay();
        if !self.task.whole
            && range.through.is_none()
            && let Some(key) = reader.boundary(&self.claim.table, range.after.as_ref(), RANGE_ROWS).await?
        {
            range.through = Some(key.clone());
            relay.lead_with(News::Cut(key));
        }
        self.scan(reader, self.task.select.as_deref().map_or(Scan::Range(&range), Scan::Query), relay, |_| {}).await
    }

    async fn read_pages(&mut self, reader: &mut S::Reader) -> Result<()> {
        loop {
            let (table, rest) = (&self.claim.table, KeyRange { after: self.claim.after.clone(), through: None });
            let (mut count, mut last) = (0, None);
            let note = |rows: &Rows| {
                count += rows.len() as u64;
                last = rows.iter().next_back().and_then(|row| Key::of(row, &table.key));
            };
            self.scan(reader, Scan::Page(&rest, RANGE_ROWS), self.relay(), note).await?;
            if count < RANGE_ROWS {
                return Ok(());
            }
            let last =
                last.ok_or_else(|| Error::undecodable(format_args!("a row of {} without its key", table.name)))?;
            if self.is_winding_down.load(Ordering::Relaxed) {
                self.tell(News::Cut(last)).await;
                return Ok(());
            }
            self.tell(News::Passed(last.clone())).await;
            self.claim.after = Some(last);
        }
    }

    fn relay(&self) -> Relay<'_, S> {
        Relay::new(&self.source, &self.claim, &self.out, self.spool_room)
    }

    async fn scan(
        &self,
        reader: &mut S::Reader,
        scan: Scan<'_>,
        mut relay: Relay<'_, S>,
        note: impl FnMut(&Rows) + Send,
    ) -> Result<()> {
        let (sender, mut pieces) = mpsc::channel(1);
        let scanning = async move { reader.scan(&self.claim.table, scan, &sender).await };
        tokio::try_join!(scanning, relay.take(&mut pieces, note))?;
        relay.drain().await
    }

    /// A send fails only once the pass is gone, and this task is ended with it.
    async fn tell(&self, news: News<S::Reader>) {
        drop(self.out.send(Message(self.claim.clone(), news)).await);
    }
}

/// A reader whose read has failed, if it still holds its point and no longer its lock. The other tables then keep the point.
async fn salvage<R: Reader>(mut reader: R) -> Option<R> {
    tokio::time::timeout(RELEASE_TIMEOUT, reader.release()).await.ok()?.ok().map(|()| reader)
}

/// An index always gives one integer column in order, and such rows mostly lie in that order too. Other keys can make
/// the server sort whole rows, or fetch them from all over the disk.
fn is_stored_in_order(table: &Table) -> bool {
    let [column] = table.key[..] else { return false };
    matches!(table.columns[column].kind, Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::UInt64)
}
