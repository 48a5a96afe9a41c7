//! A version of a table as a sink of rows may see it.

use std::sync::Arc;

use crate::config::Selection;
use crate::config::record::Mask;
use crate::config::sink::RowRules;
use crate::model::{Column, Engine, Error, Kind, Result, Row, RowId, Rows, SourceType, Table};
use crate::record::column::{Masking, mention};

/// What decides a view.
pub struct Rules {
    pub engine: Engine,
    pub selection: Arc<Selection>,
    pub masks: Vec<(crate::config::Patterns, Mask)>,
    pub sink: RowRules,
}

pub struct View {
    pub table: Arc<Table>,
    /// For each column, its place in the source's rows.
    sources: Vec<(usize, Option<Masking>)>,
}

impl View {
    /// Fails where the config asks for what the sink cannot honour.
    pub fn of(table: &Table, rules: &Rules) -> Result<Self> {
        let key = key(table, rules)?;
        let (mut columns, mut sources) = (Vec::new(), Vec::new());
        for (index, column) in table.columns.iter().enumerate() {
            let label = format!("{}.{}", table.name, column.name);
            if column.generated && rules.engine == Engine::Postgres && !key.contains(&index) {
                mention(&label, "is generated, so PostgreSQL's log lacks it, and it is left out");
                continue;
            }
            let is_published = rules.selection.captures_column(&table.name, &column.name);
            let mask = rules.masks.iter().find(|(columns, _)| is_published && columns.matches(&label));
            let masked = mask.map(|(_, mask)| masked(column, mask, &label)).transpose()?.flatten();
            if !is_published || masked.is_some() {
                check_hidden(&label, key.contains(&index), rules.sink.needs_whole_rows && !column.generated)?;
            }
            if is_published {
                let (column, masking) = masked.map_or_else(|| (column.clone(), None), |(it, how)| (it, Some(how)));
                columns.push(column);
                sources.push((index, masking));
            }
        }
        let place = |wanted: &usize| sources.iter().position(|(index, _)| index == wanted);
        let key: Vec<_> = key.iter().filter_map(place).collect();
        let table = Arc::new(Table { name: table.name.clone(), columns, identity: key.clone(), key });
        Ok(Self { table, sources })
    }

    pub fn copy(&self, row: Row<'_>, out: &mut Rows) -> RowId {
        for (index, masking) in &self.sources {
            match masking {
                Some(masking) => masking.push(row.get(*index), out),
                None => out.push(row.get(*index)),
            }
        }
        out.finish_row()
    }

    /// Copies a row that the sink must be able to find again.
    pub fn copy_with_key(&self, row: Option<Row<'_>>, out: &mut Rows) -> Result<RowId> {
        let copy = row.map(|row| self.copy(row, out));
        copy.filter(|&copy| self.table.key.iter().all(|&column| out.row(copy).get(column).is_known())).ok_or_else(
            || {
                Error::fatal(
                    format!("the log has a change of {} without the row's key", self.table.name),
                    "Have it carry old rows (REPLICA IDENTITY FULL), or leave the table out with table.exclude.list",
                )
            },
        )
    }
}

/// The log shows a change of these columns, which it may not for any others.
fn key(table: &Table, rules: &Rules) -> Result<Vec<usize>> {
    if !table.identity.is_empty() || !rules.sink.keeps_copies {
        return Ok(table.identity.clone());
    }
    Some(rules.selection.key_columns(table)).filter(|key| !key.is_empty()).ok_or_else(|| {
        Error::fatal(
            format!("{} has no key, so its rows cannot be told apart in a copy", table.name),
            "Give it a primary key, name unique columns in message.key.columns, or leave it out with table.exclude.list",
        )
    })
}

fn check_hidden(label: &str, is_key: bool, is_needed: bool) -> Result<()> {
    let cause = match (is_key, is_needed) {
        (true, _) => "the sink finds rows by it",
        (_, true) => "an undo would not give its values back",
        _ => return Ok(()),
    };
    Err(Error::fatal(
        format!("the column {label} is masked or left out, and {cause}"),
        "Publish it as it is, or leave the table out with table.exclude.list",
    ))
}

/// The column as its mask leaves it; `None` for a truncation that has nothing to cut.
fn masked(column: &Column, mask: &Mask, label: &str) -> Result<Option<(Column, Masking)>> {
    let is_text = matches!(column.kind, Kind::Text | Kind::Enum { .. } | Kind::Set { .. });
    let is_document = matches!(column.kind, Kind::Json | Kind::Xml | Kind::Ltree | Kind::Uuid | Kind::Unknown);
    let (kind, name) = match mask {
        Mask::Truncate(_) if column.kind == Kind::Bytes => (Kind::Bytes, column.source_type.name.clone()),
        _ if is_text || is_document => (Kind::Text, "TEXT".into()),
        _ if Masking::new(mask, column).is_none() => return Ok(None),
        _ => {
            return Err(Error::fatal(
                format!("the column {label} is not text, so its mask cannot hide it"),
                "Put it in column.exclude.list instead",
            ));
        }
    };
    let source_type = SourceType { name, ..SourceType::default() };
    Ok(Masking::new(mask, column)
        .map(|masking| (Column { kind, source_type, default: None, ..column.clone() }, masking)))
}
