//! The columns that each table's copy has been given, stored with the checkpoint.
//!
//! A new or retyped column has values in the old rows too, and no log has those. Only reading the table again gives them.

use std::collections::HashMap;

use crate::model::{AttachmentChange, Attachments, Column, Error, Kind, Result, Table, TableName};

/// Starts the names of these attachments, and of no source's.
const PREFIX: &str = "rowtide.columns ";

/// Each column's name and type.
type Columns = Vec<(String, String)>;

/// Where a version of a table was seen. The log outranks a snapshot.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum SeenIn {
    Snapshot,
    Log,
}

#[derive(Default)]
pub struct CopiedColumns {
    tables: HashMap<String, Columns>,
    pub changes: Vec<AttachmentChange>,
    /// The tables whose old rows lack values.
    pub stale: Vec<TableName>,
}

impl CopiedColumns {
    /// Takes the stored columns out of `attachments`.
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

    /// Records the table's columns. A snapshot may spell a type otherwise than the log does, so its columns never
    /// replace stored ones: that would make a snapshot ask for another snapshot.
    pub fn note(&mut self, table: &Table, seen_in: SeenIn) {
        let name = format!("{PREFIX}{}", serde_json::json!([table.name.namespace, table.name.name]));
        if seen_in == SeenIn::Snapshot && self.tables.contains_key(&name) {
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
        let mut copied_columns = CopiedColumns::restore(&mut attachments).unwrap();
        assert!(attachments.is_empty());
        for (type_name, stale) in [("INT4", 0), ("INT8", 1)] {
            let source_type = SourceType { name: type_name.into(), ..SourceType::default() };
            let name = "id".into();
            let kind = Kind::Int64;
            let id =
                Column { name, kind, nullable: false, default: None, generated: false, source_type, comment: None };
            let name = TableName::new("public", "t");
            copied_columns.note(
                &Table { name, columns: vec![id], key: vec![0], identity: vec![0], ancestors: Vec::new() },
                SeenIn::Log,
            );
            assert_eq!(copied_columns.stale.len(), stale);
        }
    }
}
