//! Tells the log what a column's records cannot show, once for the whole process however many encoders see it.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

/// By column and message.
static COUNTS: Mutex<BTreeMap<String, BTreeMap<&'static str, u64>>> = Mutex::new(BTreeMap::new());

fn count(column: &str, message: &'static str) -> u64 {
    let mut counts = COUNTS.lock().unwrap_or_else(PoisonError::into_inner);
    let count = counts.entry(column.into()).or_default().entry(message).or_default();
    *count += 1;
    *count
}

pub fn mention(column: &str, message: &'static str) {
    if count(column, message) == 1 {
        tracing::warn!("column {column} {message}");
    }
}

/// Counts a value that its schema cannot hold. The count is logged when it has grown a thousandfold.
#[cold]
pub fn report(column: &str, message: &'static str) {
    match count(column, message) {
        1 => tracing::warn!("column {column} {message}"),
        count @ (1000 | 1_000_000 | 1_000_000_000) => {
            tracing::warn!("column {column} has had {count} values that its schema cannot hold");
        }
        _ => {}
    }
}
