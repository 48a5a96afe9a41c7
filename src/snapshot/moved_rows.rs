//! Rows whose key changes while their table is read in windows.
//!
//! An update that leaves values out may carry a row from a range that is still owed into one that has been read. No
//! record would then ever hold those values. So the row's new key is added to the progress, to be read by itself.

use std::sync::Arc;

use super::progress::StartedTask;
use crate::model::{Change, Key, Rows};

/// Past this many rows to read again by key, the table is read from its start instead.
const MOST_KEYS: usize = 2000;

/// Notes the row of such an update, if it may have moved out of reach. False if the table must start over instead.
pub fn follow_move(started: &mut Arc<StartedTask>, change: &Change, rows: &Rows) -> bool {
    let Some(paging) = &started.paging else { return true };
    let Some(columns) = paging.identity_in(&change.table) else { return false };
    let identify = |row| Key::of(rows.row(row), &columns);
    let Some(new) = change.after.and_then(identify) else { return false };
    let Some(old) = change.before.map_or(Some(new.clone()), identify) else { return false };
    let may_be_lost = match started.ranges.is_empty() {
        false => old != new || (paging.hides_moves() && !started.keys.contains(&new)),
        true => old != new && started.keys.contains(&old),
    };
    if may_be_lost {
        Arc::make_mut(started).keys.push(new);
    }
    started.keys.len() <= MOST_KEYS
}
