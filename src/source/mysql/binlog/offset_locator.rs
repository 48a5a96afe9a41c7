//! Finds a Debezium offset among the binlog's transactions, and collects the statements logged after it.
//!
//! The offset's `gtids` leave out the current transaction. Inside one, `pos` is its BEGIN, which follows its GTID
//! event, and `event` counts the events done from there. After a statement that stands alone, `pos` is its end.

use std::sync::Arc;

use super::assembler::Assembler;
use super::events::LoggedStatement;
use crate::model::Result;
use crate::source::mysql::catalog::Query;
use crate::source::mysql::gtid::Gtid;

pub struct OffsetLocator {
    file: Arc<str>,
    pos: u64,
    events_done: u64,
    /// Whether the dump leaves out the offset's GTIDs. If not, it starts at the head of the offset's file.
    by_gtid: bool,
    /// Whether an event was seen to end at `pos`.
    pub is_on_an_event: bool,
    /// The GTIDs of dumped transactions that the offset lies behind.
    pub passed: Vec<Gtid>,
    /// The first transaction that was not published whole.
    pub next: Option<NextTransaction>,
    /// Where the current transaction starts, and how many of its events have come from its BEGIN on.
    open: Option<(u64, u64)>,
    reached: Option<u64>,
    statements: Vec<LoggedStatement>,
}

pub struct NextTransaction {
    pub file: Arc<str>,
    pub start: u64,
    pub gtid: Option<Gtid>,
    /// Where the event starts that Debezium was at, if it is in this transaction and can be told.
    pub reached: Option<u64>,
}

impl OffsetLocator {
    pub fn new(file: &str, pos: u64, events_done: u64, by_gtid: bool) -> Self {
        Self {
            file: file.into(),
            pos,
            events_done,
            by_gtid,
            is_on_an_event: false,
            passed: Vec::new(),
            next: None,
            open: None,
            reached: None,
            statements: Vec::new(),
        }
    }

    /// Call it after each step of the assembler, with the size of the event.
    pub fn note(&mut self, assembler: &mut Assembler, size: usize) -> Result<()> {
        let in_file = assembler.frames.file == self.file;
        let end = assembler.frames.offset;
        self.is_on_an_event |= in_file && end == self.pos;
        let Some(transaction) = &assembler.transaction else {
            self.open = None;
            self.reached = None;
            return Ok(());
        };
        let event = end.saturating_sub(size as u64);
        let (start, events) = self.open.get_or_insert((event, 0));
        // Events in a compressed transaction have no place of their own, and MariaDB sends each reader other events.
        let countable = !assembler.is_inflating() && !assembler.frames.version.mariadb;
        if countable && in_file && transaction.begin.is_some_and(|begin| begin.offset == self.pos) {
            self.reached = self.reached.or((*events == self.events_done && transaction.end.is_none()).then_some(event));
            *events += 1;
        }
        if !assembler.has_ended_transaction() {
            return Ok(());
        }

        // Another server may have a file of the same name, so beside GTIDs only an exact match counts.
        let is_published =
            self.next.is_none() && in_file && if self.by_gtid { end == self.pos } else { end <= self.pos };
        if is_published {
            self.passed.extend(transaction.gtid.clone());
        } else {
            let file = assembler.frames.file.clone();
            let gtid = transaction.gtid.clone();
            self.next.get_or_insert(NextTransaction { file, start: *start, gtid, reached: self.reached });
            while let Some(entry) = assembler.spool.next()? {
                self.statements.extend(LoggedStatement::of(entry, assembler.frames.version));
            }
        }
        assembler.take_transaction();
        self.open = None;
        self.reached = None;
        Ok(())
    }

    /// Visits the statements after the offset, in order.
    pub fn statements(&self, visit: &mut dyn FnMut(&Query) -> Result<()>) -> Result<()> {
        self.statements.iter().try_for_each(|statement| statement.visit(&mut *visit))
    }
}
