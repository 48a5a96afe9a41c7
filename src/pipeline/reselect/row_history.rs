//! Follows each row of a table through a batch.
//!
//! A value that an earlier change of the batch has is exact, and costs no query. For the rest, the row is looked up
//! once, by the key that it has at the batch's end.

use foldhash::HashMap;

use super::plan::WantedValues;
use crate::model::{Batch, Change, Event, Key, Operation, RowId, Rows, Value};

/// One row's changes.
pub struct RowHistory {
    /// The row after the last of them; `None` once it is deleted.
    pub latest: Option<RowId>,
    /// The events that still lack values.
    pub incomplete: Vec<usize>,
}

/// Fills in what the batch itself knows, and gives the rows that lack more. `events` are the table's, in order.
pub fn follow(batch: &mut Batch, events: &[usize], wanted: &WantedValues, only_moves: bool) -> Vec<RowHistory> {
    let Batch { events: all, rows, .. } = batch;
    let mut histories = Vec::<RowHistory>::new();
    // For each row that exists at this point of the batch, its identity and the index of its history.
    let mut live_rows = HashMap::<String, usize>::default();
    for &index in events {
        let Event::Change(change) = &mut all[index] else {
            // A truncate.
            live_rows.drain().for_each(|(_, history)| histories[history].latest = None);
            continue;
        };
        let identify = |row: Option<RowId>| {
            let key = Key::of(rows.row(row?), &wanted.plan.identity).filter(|key| !key.0.is_empty())?;
            Some(format!("{key:?}"))
        };
        let old = identify(change.before);
        let new = identify(change.after);
        let earlier = old.as_ref().or(new.as_ref()).and_then(|identity| live_rows.remove(identity));
        let previous = earlier.and_then(|history| histories[history].latest.take());
        let Some(mut after) = change.after else { continue };

        let earlier = earlier.filter(|_| change.operation == Operation::Update);
        let is_wanted = !only_moves || changes_identity(change, rows);
        if let Some(previous) = previous.filter(|_| earlier.is_some() && is_wanted) {
            after = carry_over(previous, after, rows, wanted);
            change.after = Some(after);
        }
        let history = earlier.unwrap_or_else(|| {
            histories.push(RowHistory { latest: None, incomplete: Vec::new() });
            histories.len() - 1
        });
        histories[history].latest = Some(after);
        if is_wanted && wanted.wants_any(rows.row(after)) {
            histories[history].incomplete.push(index);
        }
        live_rows.extend(new.map(|identity| (identity, history)));
    }
    histories.retain(|history| !history.incomplete.is_empty());
    histories
}

fn changes_identity(change: &Change, rows: &Rows) -> bool {
    let identity = |row| Key::of(rows.row(row), &change.table.identity);
    change.before.zip(change.after).is_some_and(|(old, new)| identity(old) != identity(new))
}

/// The `updated` row with the values that it left as they were in the `previous` one.
fn carry_over(previous: RowId, updated: RowId, rows: &mut Rows, wanted: &WantedValues) -> RowId {
    if !rows.row(updated).has_unchanged() {
        return updated;
    }
    for column in 0..rows.row(updated).len() {
        let is_carried = rows.row(updated).get(column) == Value::Unchanged
            && wanted.wants(column, Value::Unchanged)
            && !matches!(rows.row(previous).get(column), Value::Null | Value::Absent);
        rows.push_same_as(if is_carried { previous } else { updated }, column);
    }
    rows.finish_row()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::plan::ReselectRules;
    use super::*;
    use crate::config::pipeline::ReselectSettings;
    use crate::model::Value::{Absent, Int, Unchanged};
    use crate::model::{Table, TableName};

    /// An operation, the old key if the log has it, and the new row.
    type Logged<'a> = (Operation, Option<i64>, Option<[Value<'a>; 2]>);
    /// A row's last key and its events.
    type Incomplete = (Option<i64>, Vec<usize>);

    /// Gives each new row's second value, and the rows that lack more.
    fn follow_all(changes: &[Logged]) -> (String, Vec<Incomplete>) {
        let column = |name| serde_json::json!({"name": name, "kind": "int64", "nullable": true, "generated": false, "source_type": {"name": "INT8"}});
        let table = serde_json::json!({"name": TableName::new("s", "t"), "columns": [column("id"), column("big")], "key": [0], "identity": [0]});
        let table: Arc<Table> = serde_json::from_value(table).unwrap();
        let processor = Some(ReselectSettings::for_moves());
        let rules = ReselectRules {
            processor,
            selection: Arc::default(),
            fields: None,
            keeps_placeholders: false,
            tolerates_null: false,
        };
        let mut batch = Batch::default();
        for &(operation, old, new) in changes {
            let before = old.map(|id| batch.rows.push_row([Int(id), Absent]));
            let after = new.map(|row| batch.rows.push_row(row));
            batch.events.push(Event::Change(Change {
                table: table.clone(),
                operation,
                before,
                after,
                offset: 0,
                row: 0,
            }));
        }
        let wanted = WantedValues { plan: rules.plan(&table).into(), is_compacted: false };
        let histories = follow(&mut batch, &Vec::from_iter(0..changes.len()), &wanted, false);
        let big = |event: &Event| {
            if let Event::Change(change) = event { Some(batch.rows.row(change.after?).get(1)) } else { None }
        };
        let id = |row| if let Int(id) = batch.rows.row(row).get(0) { Some(id) } else { None };
        let values = format!("{:?}", batch.events.iter().filter_map(big).collect::<Vec<_>>());
        (values, histories.into_iter().map(|history| (history.latest.and_then(id), history.incomplete)).collect())
    }

    #[test]
    fn a_value_that_the_batch_has_is_carried_through_updates_and_moves() {
        let (values, histories) = follow_all(&[
            (Operation::Insert, None, Some([Int(1), Int(7)])),
            (Operation::Update, Some(1), Some([Int(2), Unchanged])),
            (Operation::Update, None, Some([Int(2), Unchanged])),
            (Operation::Delete, Some(2), None),
        ]);
        assert_eq!((values.as_str(), histories), ("[Int(7), Int(7), Int(7)]", vec![]));
    }

    #[test]
    fn a_row_is_looked_up_by_its_last_key_and_never_taken_for_its_successor() {
        let (values, histories) = follow_all(&[
            (Operation::Update, None, Some([Int(1), Unchanged])),
            (Operation::Update, None, Some([Int(2), Unchanged])),
            (Operation::Update, Some(1), Some([Int(3), Unchanged])),
            (Operation::Delete, Some(2), None),
            (Operation::Insert, None, Some([Int(2), Int(9)])),
        ]);
        assert_eq!(values, "[Unchanged, Unchanged, Unchanged, Int(9)]");
        assert_eq!(histories, [(Some(3), vec![0, 2]), (None, vec![1])]);
    }
}
