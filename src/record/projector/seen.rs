//! The columns that each table's copy has been given, stored with the checkpoint.
//!
//! A new or retyped column has values in the old rows too, and no log has those. Only reading the table again gives them.

use std::collections::HashMap;

use crate::model::{AttachmentChange, Attachments, Column, Error, Kind, Result, Table, TableName};

/// No source gives an attachment such a name.
const PREFIX: &str = "rowtide.columns ";

/// The name and the type of each.
type Columns = Vec<(String, String)>;

#[derive(Default)]
pub struct Seen {
    tables: HashMap<String, Columns>,
    pub changes: Vec<AttachmentChange>,
    /// The tables whose old rows lack values.
    pub stale: Vec<TableName>,
}

impl Seen {
    /// Takes its own out of `attachments`.
    pub fn restore(attachments: &mut Attachments) -> Result<Self> {
        let read = |(name, json): (String, bytes::Bytes)| match serde_json::from_slice(&json) {
            Ok(columns) => Ok((name, columns)),
            Err(error) => Err(Error::fatal(
                format!("the stored {name} is unreadable ({error})"),
                "Restore the state from a backup, or remove it to start over",
            )),
        };
        let tables = attachments.extract_if(.., |name, _| name.starts_with(PREFIX)).map(read).collect::<Result<_>>()?;
        Ok(Self { tables, ..Self::default() })
    }

    pub fn note(&mut self, table: &Table, only_if_new: bool) {
        let name = format!("{PREFIX}{}", serde_json::json!([table.name.namespace, table.name.name]));
        if only_if_new && self.tables.contains_key(&name) {
            return;
        }
        let columns: Columns = table.columns.iter().map(|column| (column.name.clone(), type_of(column))).collect();
        let earlier = self.tables.insert(name.clone(), columns.clone());
        if earlier.as_ref() == Some(&columns) {
            return;
        }
        if earlier.is_some_and(|earlier| columns.iter().any(|column| !earlier.contains(column))) {
            self.stale.push(table.name.clone());
        }
        self.changes.push(AttachmentChange { name, content: Some(serde_json::json!(columns).to_string().into()) });
    }
}

/// With its fraction digits, since the source rounds the old rows when they become fewer.
fn type_of(column: &Column) -> String {
    let name = &column.source_type.name;
    match column.kind {
        Kind::Decimal { scale: Some(scale), .. } => format!("{name}({scale})"),
        Kind::Time { precision } | Kind::Timestamp { precision } | Kind::ZonedTimestamp { precision } => {
            format!("{name}({precision})")
        }
        _ => name.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SourceType;

    #[test]
    fn stored_columns_still_open_and_only_a_new_one_makes_a_table_stale() {
        let stored = (r#"rowtide.columns ["public","t"]"#.into(), r#"[["id","INT4"],["gone","TEXT"]]"#.into());
        let mut attachments = Attachments::from([stored]);
        let mut seen = Seen::restore(&mut attachments).unwrap();
        assert!(attachments.is_empty());
        for (type_name, stale) in [("INT4", 0), ("INT8", 1)] {
            let source_type = SourceType { name: type_name.into(), ..SourceType::default() };
            let (name, kind) = ("id".into(), Kind::Int64);
            let id =
                Column { name, kind, nullable: false, default: None, generated: false, source_type, comment: None };
            let name = TableName::new("public", "t");
            seen.note(
                &Table { name, columns: vec![id], key: vec![0], identity: vec![0], ancestors: Vec::new() },
                false,
            );
            assert_eq!(seen.stale.len(), stale);
        }
    }
}
