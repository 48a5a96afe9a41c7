//! What a column's records cannot show. It stops the run, or under `warn` is counted and logged.
//!
//! A value is read where nothing can fail, so the first loss is only noted there. Whoever makes the record takes it
//! before going on, and knows the row.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

/// By column and message, for the whole process however many encoders see them.
static COUNTS: Mutex<BTreeMap<String, BTreeMap<String, u64>>> = Mutex::new(BTreeMap::new());

/// A value that its schema cannot hold.
#[derive(Debug)]
pub struct Loss {
    pub column: usize,
    /// Words that follow "has", and that do not show the value.
    pub reason: String,
    pub in_key: bool,
}

/// One encoder's losses.
#[derive(Debug, Default)]
pub struct Losses {
    /// Whether a loss outside a key is published.
    are_tolerated: bool,
    count: AtomicU64,
    is_noted: AtomicBool,
    first: Mutex<Option<Loss>>,
}

impl Losses {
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
        first.get_or_insert_with(|| Loss { column, reason: reason.into(), in_key });
        self.is_noted.store(true, Ordering::Relaxed);
    }

    /// The first loss since the last call that must not be published.
    #[inline]
    pub fn take(&self) -> Option<Loss> {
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

fn count(column: &str, message: &str) -> u64 {
    let mut counts = COUNTS.lock().unwrap_or_else(PoisonError::into_inner);
    let count = counts.entry(column.into()).or_default().entry(message.into()).or_default();
    *count += 1;
    *count
}

pub fn mention(column: &str, message: &'static str) {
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
