//! Unfit values: those that a field's schema cannot hold. One stops the run, or under `warn` is counted and logged.
//!
//! Reading a value cannot fail, so it only notes the first unfit one. `TablePlan::publish`, which knows the row, takes
//! that note after each record and returns the error.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::model::{Rows, Value};

/// How often each warning has occurred, by column and message, in the whole process.
static COUNTS: Mutex<BTreeMap<String, BTreeMap<String, u64>>> = Mutex::new(BTreeMap::new());

/// A value that its schema cannot hold.
#[derive(Debug)]
pub struct UnfitValue {
    pub column: usize,
    /// Words that follow "column x has" in a message. They do not show the value.
    pub reason: String,
    pub in_key: bool,
}

/// The unfit values that one encoder has met.
#[derive(Debug, Default)]
pub struct UnfitLog {
    /// Whether an unfit value outside a key is published.
    are_tolerated: bool,
    count: AtomicU64,
    is_noted: AtomicBool,
    first: Mutex<Option<UnfitValue>>,
}

impl UnfitLog {
    pub fn new(are_tolerated: bool) -> Self {
        Self { are_tolerated, ..Self::default() }
    }

    pub(super) fn are_tolerated(&self) -> bool {
        self.are_tolerated
    }

    #[cold]
    pub(super) fn report(&self, table: &str, field: &str, column: usize, reason: &str, in_key: bool) {
        self.count.fetch_add(1, Ordering::Relaxed);
        if self.are_tolerated && !in_key {
            return warn(&format!("{table}.{field}"), reason);
        }
        let mut first = self.first.lock().unwrap_or_else(PoisonError::into_inner);
        first.get_or_insert_with(|| UnfitValue { column, reason: reason.into(), in_key });
        self.is_noted.store(true, Ordering::Relaxed);
    }

    /// The first unfit value since the last call that must stop the run.
    #[inline]
    pub fn take(&self) -> Option<UnfitValue> {
        if !self.is_noted.load(Ordering::Relaxed) {
            return None;
        }
        self.is_noted.store(false, Ordering::Relaxed);
        self.first.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// How many there have been since the last call.
    pub fn take_count(&self) -> u64 {
        self.count.swap(0, Ordering::Relaxed)
    }
}

/// The value that is being converted, as far as its spelling and the report of an unfit value need it.
#[derive(Clone, Copy)]
pub struct ValueContext<'a> {
    pub table: &'a str,
    pub field: &'a str,
    pub column: usize,
    pub in_snapshot: bool,
    pub in_key: bool,
    pub unfit_log: &'a UnfitLog,
}

impl ValueContext<'_> {
    /// Says that the schema cannot hold a value. `reason` follows "has", and does not show the value.
    pub fn report(self, reason: &str) {
        self.unfit_log.report(self.table, self.field, self.column, reason, self.in_key);
    }

    /// Pushes a null for a value that the schema cannot hold, and says so.
    pub fn push_null_for_unfit(self, reason: &str, rows: &mut Rows) {
        self.report(reason);
        rows.push(Value::Null);
    }

    pub fn push_null_for_unexpected(self, rows: &mut Rows) {
        self.push_null_for_unfit("a value that is not of its type", rows);
    }
}

fn count(column: &str, message: &str) -> u64 {
    let mut counts = COUNTS.lock().unwrap_or_else(PoisonError::into_inner);
    let count = counts.entry(column.into()).or_default().entry(message.into()).or_default();
    *count += 1;
    *count
}

pub fn warn_once(column: &str, message: &'static str) {
    if count(column, message) == 1 {
        tracing::warn!("column {column} {message}");
    }
}

/// The count is logged when it has grown a thousandfold.
fn warn(column: &str, reason: &str) {
    match count(column, reason) {
        1 => tracing::warn!(
            "column {column} has {reason}, which its records show falsely. List it in column.publish.as.text to keep \
             such values"
        ),
        count @ (1000 | 1_000_000 | 1_000_000_000) => {
            tracing::warn!("column {column} has had {count} values that its schema cannot hold");
        }
        _ => {}
    }
}
