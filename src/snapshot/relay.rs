//! Passes one read's rows on, so that its table's lock never waits for the sink.
//!
//! A read holds its lock until the server has sent its last row. For a moment it goes at the sink's pace, which is
//! all that a range takes with a healthy sink. After that it goes at the server's, and what the sink cannot take yet
//! is spooled. A read too large for that goes back to the sink's pace, and is given up once DDL waits for it.

use std::io;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;
use tracing::info;

use super::range_scan::{Claim, Message, News};
use super::spool::Spool;
use crate::model::{Error, Result, Rows, TableName};
use crate::source::{Reader, Source};

const MOMENT: Duration = Duration::from_millis(500);
const BETWEEN_LOOKS: Duration = Duration::from_millis(250);

pub struct Relay<'a, S: Source> {
    source: &'a S,
    claim: &'a Claim,
    out: &'a mpsc::Sender<Message<S::Reader>>,
    /// The first in line. Those in the spool come after it, and `unspooled` last.
    next: Option<News<S::Reader>>,
    spool: Spool,
    unspooled: Option<Rows>,
    /// How many more bytes may be read at the server's pace.
    room: usize,
    overdue_at: Instant,
}

impl<'a, S: Source> Relay<'a, S> {
    /// Call it just before the table is locked.
    pub fn new(source: &'a S, claim: &'a Claim, out: &'a mpsc::Sender<Message<S::Reader>>, room: usize) -> Self {
        let overdue_at = Instant::now() + MOMENT;
        Self { source, claim, out, next: None, spool: Spool::default(), unspooled: None, room, overdue_at }
    }

    /// Puts news ahead of the rows.
    pub fn lead_with(&mut self, news: News<S::Reader>) {
        self.next = Some(news);
    }

    /// Takes the pieces of a read until it ends. After an error the read must be dropped at once.
    pub async fn take(&mut self, pieces: &mut mpsc::Receiver<Rows>, mut note: impl FnMut(&Rows)) -> Result<()> {
        let (mut moment, mut is_overdue) = (std::pin::pin!(tokio::time::sleep_until(self.overdue_at)), false);
        let mut awaited = std::pin::pin!(until_awaited(self.source, &self.claim.table.name));
        loop {
            let is_spooling = is_overdue && self.room > 0;
            tokio::select! {
                biased;
                () = &mut moment, if !is_overdue => is_overdue = true,
                () = &mut awaited, if is_overdue && !is_spooling => {
                    let cause = "DDL waits for the table, so its read is given up";
                    return Err(Error::transient(cause, "It is read anew"));
                }
                permit = self.out.reserve(), if self.next.is_some() => self.pass_on(permit.map_err(|_| abandoned())?)?,
                piece = pieces.recv(), if self.next.is_none() || is_spooling => {
                    let Some(rows) = piece else { return Ok(()) };
                    note(&rows);
                    self.queue(rows);
                }
            }
        }
    }

    /// Passes on what is left, once the lock has been given back.
    pub async fn drain(mut self) -> Result<()> {
        while self.next.is_some() {
            self.pass_on(self.out.reserve().await.map_err(|_| abandoned())?)?;
        }
        Ok(())
    }

    fn queue(&mut self, rows: Rows) {
        self.room = self.room.saturating_sub(rows.size());
        if self.next.is_none() {
            self.next = Some(News::Rows(rows));
        } else if let Err(error) = self.spool.push(&rows) {
            let table = &self.claim.table.name;
            info!("cannot spool rows of {table} in TMPDIR ({error}), so they are read again if DDL waits for them");
            (self.unspooled, self.room) = (Some(rows), 0);
        }
    }

    fn pass_on(&mut self, permit: mpsc::Permit<'_, Message<S::Reader>>) -> Result<()> {
        let after = self.spool.pop().map_err(unreadable)?.or_else(|| self.unspooled.take());
        if let Some(news) = std::mem::replace(&mut self.next, after.map(News::Rows)) {
            permit.send(Message(self.claim.clone(), news));
        }
        Ok(())
    }
}

/// Resolves when another session waits to lock the table. A look that fails is tried again on a new connection.
async fn until_awaited<S: Source>(source: &S, table: &TableName) {
    let mut idle = None;
    loop {
        if let Ok(mut reader) = source.reuse_or_open_reader(idle.take()).await {
            match reader.has_lock_waiter(table).await {
                Ok(true) => return,
                Ok(false) => idle = Some(reader),
                Err(_) => {}
            }
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
}

fn abandoned() -> Error {
    Error::transient("the snapshot was stopped", "Start again")
}

fn unreadable(error: io::Error) -> Error {
    Error::transient(format!("cannot read spooled rows back: {error}"), "Check the disk of TMPDIR")
}
