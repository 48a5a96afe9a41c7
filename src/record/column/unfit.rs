//! The errors for a row that cannot be published truly. They name its key, but never what a mask hides.

use std::sync::Arc;

use super::loss::Loss;
use super::{ColumnPlan, TextForm};
use crate::config::record::ColumnRules;
use crate::model::{Error, Row, Rows, Table, Value};
use crate::record::envelope::Layout;

/// Of one column's value in a message.
const LONGEST: usize = 200;

#[cold]
pub fn error(loss: &Loss, table: &Table, key: &[Arc<ColumnPlan>], row: Option<Row<'_>>, layout: &Layout) -> Error {
    let column = format!("{}.{}", table.name, table.columns[loss.column].name);
    let place = match row.filter(|_| !key.is_empty()) {
        Some(row) => format!("the row with the key {}", spell_key(table, key, row, layout)),
        None => "a row without a key".into(),
    };
    let patterns = layout.settings.columns.text_list.iter().cloned().chain([pattern(&column)]);
    let setting = format!("{}={}", ColumnRules::AS_TEXT, patterns.collect::<Vec<_>>().join(","));
    let mut remedy = format!("Nothing was skipped. To keep the value as a string, set {setting} and start again");
    if loss.in_key || key.iter().any(|plan| plan.index == loss.column) {
        remedy += ", with key.format.change=true for that start. The table's keys are then spelt anew, so empty its \
                   topic and take a snapshot of it";
    }
    if layout.settings.registries().iter().any(Option::is_some) {
        remedy += ". The registry takes a changed type only while the subject's compatibility is NONE";
    }
    let effect = if loss.in_key { "so another row could get the same key" } else { "which its schema cannot hold" };
    Error::fatal(format!("column {column} has {}, {effect}, in {place}", loss.reason), remedy)
}

#[cold]
pub fn missing_key(table: &Table, key: &[Arc<ColumnPlan>], in_snapshot: bool) -> Error {
    let names = table.column_names(&key.iter().map(|plan| plan.index).collect::<Vec<_>>()).join(", ");
    let cause = format!(
        "a row of {} came without the columns of its key ({names}), so its record could not replace or delete \
         another",
        table.name
    );
    let remedy = if in_snapshot {
        "Select them in its snapshot.select.statement.overrides"
    } else {
        "Nothing was skipped. Name columns that the log has in message.key.columns"
    };
    Error::fatal(cause, remedy)
}

/// As in `(tenant=1, id=7)`. A hashed column shows its hash.
fn spell_key(table: &Table, key: &[Arc<ColumnPlan>], row: Row<'_>, layout: &Layout) -> String {
    let spell = |plan: &Arc<ColumnPlan>| {
        let (column, mut scratch) = (&table.columns[plan.index], Rows::default());
        let value = if plan.is_masked() { plan.read(&row, "", false, &mut scratch) } else { row.get(plan.index) };
        let text =
            if value.is_known() { TextForm::of(column, layout.connector.engine).spell(value) } else { "?".into() };
        let text: String = text.chars().take(LONGEST).collect();
        match value {
            Value::Text(_) => format!("{}={text:?}", column.name),
            _ => format!("{}={}", column.name, text.escape_debug()),
        }
    };
    format!("({})", key.iter().map(spell).collect::<Vec<_>>().join(", "))
}

/// A pattern for a name that needs no escape, in any kind of config file or shell.
fn pattern(name: &str) -> String {
    name.chars()
        .map(|character| if character.is_alphanumeric() || character == '_' { character } else { '.' })
        .collect()
}
