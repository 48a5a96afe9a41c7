//! The queries with which one reader reads one key range, and the events that it reports.
//!
//! A table starts as one unbounded range, from which pieces of a fixed number of rows are cut. Where other readers can
//! take the rest, the cut comes first, and costs a walk through the index. A lone reader pages instead: it learns the
//! cut from the last row, and goes straight on.

use std::sync::Arc;

use crate::model::{Error, Key, Kind, Rows, Table};
use crate::snapshot::progress::Task;
use crate::source::{KeyRange, Scan};

/// Names a range by its table and its start, neither of which a cut changes.
#[derive(Clone)]
pub struct RangeId {
    pub table: Arc<Table>,
    pub after: Option<Key>,
}

impl PartialEq for RangeId {
    fn eq(&self, other: &Self) -> bool {
        self.table.name == other.table.name && self.after == other.after
    }
}

/// What a reader reports of its range. One reader's events must arrive in order.
pub enum RangeEvent {
    /// The range ends at this key, and the keys beyond are free for another reader.
    Cut(Key),
    Rows(Rows),
    /// All rows up to this key have been sent, and the reader goes on with the range that starts there.
    Continued(Key),
    /// All rows have been sent: up to `cut`, if there is one, and the keys beyond it are free.
    Done {
        cut: Option<Key>,
    },
    Failed(Error),
}

/// How tables are split into ranges.
#[derive(Clone, Copy)]
pub struct Splitting {
    pub readers: usize,
    pub range_rows: u64,
}

enum Method {
    /// A user's SELECT.
    Select(String),
    /// One query: for a range that has its end, or a table that cannot be read by key.
    AsItIs,
    CutFirst,
    Pages,
}

pub struct RangeScan {
    table: Arc<Table>,
    keys: KeyRange,
    method: Method,
    range_rows: u64,
}

impl RangeScan {
    pub fn new(table: Arc<Table>, keys: KeyRange, task: &Task, splitting: Splitting) -> Self {
        // A table's first range is never a page, since a small table comes in the server's own order.
        let can_page = splitting.readers == 1 && keys.after.is_some() && is_stored_in_order(&table);
        let method = match &task.select {
            Some(select) => Method::Select(select.clone()),
            None if task.whole || keys.through.is_some() => Method::AsItIs,
            None if can_page => Method::Pages,
            None => Method::CutFirst,
        };
        Self { table, keys, method, range_rows: splitting.range_rows }
    }

    /// The range of the next query.
    pub fn range(&self) -> RangeId {
        RangeId { table: self.table.clone(), after: self.keys.after.clone() }
    }

    /// Whether to look up the key so many rows into the range before the query, and [`cut`](Self::cut) there.
    pub fn rows_before_cut(&self) -> Option<u64> {
        matches!(self.method, Method::CutFirst).then_some(self.range_rows)
    }

    pub fn cut(&mut self, key: Key) -> RangeEvent {
        self.keys.through = Some(key.clone());
        RangeEvent::Cut(key)
    }

    pub fn query(&self) -> Scan<'_> {
        match &self.method {
            Method::Select(select) => Scan::Query(select),
            Method::AsItIs | Method::CutFirst => Scan::Range(&self.keys),
            Method::Pages => Scan::Page(&self.keys, self.range_rows),
        }
    }

    /// The event that follows the query's rows. Another query is due only after [`RangeEvent::Continued`].
    pub fn end_query(&mut self, seen: RowsSeen, is_winding_down: bool) -> RangeEvent {
        if !matches!(self.method, Method::Pages) || seen.count < self.range_rows {
            return RangeEvent::Done { cut: None };
        }
        let Some(last) = seen.last_key else {
            let what = format_args!("a row of {} without its key", self.table.name);
            return RangeEvent::Failed(Error::undecodable(what));
        };
        if is_winding_down {
            return RangeEvent::Done { cut: Some(last) };
        }
        self.keys.after = Some(last.clone());
        RangeEvent::Continued(last)
    }
}

/// What one query has returned so far.
#[derive(Default)]
pub struct RowsSeen {
    count: u64,
    last_key: Option<Key>,
}

impl RowsSeen {
    pub fn add(&mut self, table: &Table, rows: &Rows) {
        self.count += rows.len() as u64;
        self.last_key = rows.iter().next_back().and_then(|row| Key::of(row, &table.key));
    }
}

/// An index always gives one integer column in order, and such rows mostly lie in that order too. Other keys can make
/// the server sort whole rows, or fetch them from all over the disk.
fn is_stored_in_order(table: &Table) -> bool {
    let [column] = table.key[..] else { return false };
    matches!(table.columns[column].kind, Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::UInt64)
}
