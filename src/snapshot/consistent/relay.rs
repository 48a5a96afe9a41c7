//! Passes one query's rows on to the scheduler, so that DDL on its table never waits for the sink.
//!
//! A query holds its table lock until the server has sent its last row. For half a second it goes at the sink's pace,
//! which is all that a range takes with a healthy sink. After that it goes at the server's, and what the sink cannot
//! take yet is spooled. A query too large for that goes back to the sink's pace, and is given up once DDL waits for it.

use std::io;
use std::pin::pin;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;
use tracing::info;

use super::range_scan::{RangeEvent, RangeId, RowsSeen};
use super::spool::RowSpool;
use crate::model::{Error, Result, Rows};

/// How long a query may go at the sink's pace before its rows are spooled.
const SPOOL_AFTER: Duration = Duration::from_millis(500);

pub struct ReaderMessage<R> {
    pub range: RangeId,
    pub event: RangeEvent,
    /// A scan's last message returns its reader, if that still holds the snapshot point.
    pub freed_reader: Option<R>,
}

pub struct Relay<'a, R> {
    range: &'a RangeId,
    out: &'a mpsc::Sender<ReaderMessage<R>>,
    /// The first in line. The spool's rows come after it, and `unspooled` last.
    next: Option<RangeEvent>,
    spool: RowSpool,
    /// The rows that the spool had no room for.
    unspooled: Option<Rows>,
    /// How many more bytes may be read at the server's pace.
    room: usize,
    overdue_at: Instant,
}

impl<'a, R> Relay<'a, R> {
    /// Call it just before the table is locked.
    pub fn new(range: &'a RangeId, out: &'a mpsc::Sender<ReaderMessage<R>>, room: usize) -> Self {
        let overdue_at = Instant::now() + SPOOL_AFTER;
        Self { range, out, next: None, spool: RowSpool::default(), unspooled: None, room, overdue_at }
    }

    /// Puts an event ahead of the rows.
    pub fn lead_with(&mut self, event: RangeEvent) {
        self.next = Some(event);
    }

    /// Takes the pieces of a query until it ends. After an error the query must be dropped at once.
    /// `ddl_waits` is polled only while the lock depends on the sink.
    pub async fn take(
        &mut self,
        pieces: &mut mpsc::Receiver<Rows>,
        ddl_waits: impl Future<Output = ()>,
    ) -> Result<RowsSeen> {
        let mut ddl_waits = pin!(ddl_waits);
        let mut overdue = pin!(tokio::time::sleep_until(self.overdue_at));
        let mut is_overdue = false;
        let mut seen = RowsSeen::default();
        loop {
            let is_spooling = is_overdue && self.room > 0;
            tokio::select! {
                biased;
                () = &mut overdue, if !is_overdue => is_overdue = true,
                () = &mut ddl_waits, if is_overdue && !is_spooling => {
                    let cause = "DDL waits for the table, so its read is given up";
                    return Err(Error::transient(cause, "It is read anew"));
                }
                permit = self.out.reserve(), if self.next.is_some() => self.pass_on(permit.map_err(|_| stopped())?)?,
                piece = pieces.recv(), if self.next.is_none() || is_spooling => {
                    let Some(rows) = piece else { return Ok(seen) };
                    seen.add(&self.range.table, &rows);
                    self.queue(rows);
                }
            }
        }
    }

    /// Passes on what is left, once the lock has been released.
    pub async fn drain(mut self) -> Result<()> {
        while self.next.is_some() {
            self.pass_on(self.out.reserve().await.map_err(|_| stopped())?)?;
        }
        Ok(())
    }

    fn queue(&mut self, rows: Rows) {
        self.room = self.room.saturating_sub(rows.size());
        if self.next.is_none() {
            self.next = Some(RangeEvent::Rows(rows));
        } else if let Err(error) = self.spool.push(&rows) {
            let table = &self.range.table.name;
            info!("cannot spool rows of {table} in TMPDIR ({error}), so they are read again if DDL waits for them");
            self.unspooled = Some(rows);
            self.room = 0;
        }
    }

    fn pass_on(&mut self, permit: mpsc::Permit<'_, ReaderMessage<R>>) -> Result<()> {
        let after = self.spool.pop().map_err(unreadable)?.or_else(|| self.unspooled.take());
        if let Some(event) = std::mem::replace(&mut self.next, after.map(RangeEvent::Rows)) {
            permit.send(ReaderMessage { range: self.range.clone(), event, freed_reader: None });
        }
        Ok(())
    }
}

fn stopped() -> Error {
    Error::transient("the snapshot was stopped", "Start again")
}

/// Transient, since the range can be read again.
fn unreadable(error: io::Error) -> Error {
    Error::transient(format!("cannot read spooled rows back: {error}"), "Check the disk of TMPDIR").caused_by(error)
}
