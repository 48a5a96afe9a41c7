//! What one reader does with a range that it is dealt: it cuts a piece of fixed size off it, and sends the rows.
//!
//! The cut comes first where other readers can take the rest, and costs a walk through the keys. A reader that is alone
//! learns it from the last row instead, and goes straight on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::mpsc;

use super::progress::Task;
use crate::model::{Error, Key, Kind, Result, Rows, Table};
use crate::source::{KeyRange, Reader, Scan};

/// With the rows between two checkpoints, this keeps what a crash repeats under 100,000 rows a reader.
const RANGE_ROWS: u64 = 35_000;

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
    Ended(Result<R>),
}

pub struct Message<R>(pub Claim, pub News<R>);

pub struct Errand<R> {
    pub claim: Claim,
    pub task: Task,
    pub is_alone: bool,
    pub is_winding_down: Arc<AtomicBool>,
    pub out: mpsc::Sender<Message<R>>,
}

impl<R: Reader> Errand<R> {
    pub async fn run(mut self, mut reader: R, range: KeyRange) {
        // A table's first range is never a page, since a small table comes in the server's own order.
        let is_rest = range.after.is_some() && range.through.is_none();
        let outcome = match is_rest && self.is_alone && is_stored_in_order(&self.claim.table) {
            true => self.read_pages(&mut reader).await,
            false => self.read_range(&mut reader, range).await,
        };
        self.tell(News::Ended(outcome.map(|()| reader))).await;
    }

    async fn read_range(&self, reader: &mut R, mut range: KeyRange) -> Result<()> {
        if !self.task.whole
            && range.through.is_none()
            && let Some(key) = reader.boundary(&self.claim.table, range.after.as_ref(), RANGE_ROWS).await?
        {
            range.through = Some(key.clone());
            self.tell(News::Cut(key)).await;
        }
        self.scan(reader, self.task.select.as_deref().map_or(Scan::Range(&range), Scan::Query), |_| {}).await
    }

    async fn read_pages(&mut self, reader: &mut R) -> Result<()> {
        loop {
            let (table, rest) = (&self.claim.table, KeyRange { after: self.claim.after.clone(), through: None });
            let (mut count, mut last) = (0, None);
            let note = |rows: &Rows| {
                count += rows.len() as u64;
                last = rows.iter().next_back().and_then(|row| Key::of(row, &table.key));
            };
            self.scan(reader, Scan::Page(&rest, RANGE_ROWS), note).await?;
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

    async fn scan(&self, reader: &mut R, scan: Scan<'_>, mut note: impl FnMut(&Rows) + Send) -> Result<()> {
        let (sender, mut pieces) = mpsc::channel(1);
        let scanning = async move { reader.scan(&self.claim.table, scan, &sender).await };
        let forwarding = async {
            while let Some(rows) = pieces.recv().await {
                note(&rows);
                self.tell(News::Rows(rows)).await;
            }
        };
        tokio::join!(scanning, forwarding).0
    }

    /// A send fails only once the pass is gone, and this task is ended with it.
    async fn tell(&self, news: News<R>) {
        drop(self.out.send(Message(self.claim.clone(), news)).await);
    }
}

/// An index always gives one integer column in order, and such rows mostly lie in that order too. Other keys can make
/// the server sort whole rows, or fetch them from all over the disk.
fn is_stored_in_order(table: &Table) -> bool {
    let [column] = table.key[..] else { return false };
    matches!(table.columns[column].kind, Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::UInt64)
}
