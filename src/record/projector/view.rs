//! A version of a table as a sink of rows may see it.

use std::sync::Arc;

use crate::config::Selection;
use crate::config::record::{ColumnRules, Mask};
use crate::config::sink::RowRules;
use crate::model::{Column, Engine, Error, Kind, Result, Row, RowId, Rows, SourceType, Table, Value};
use crate::record::column::{Masking, TextForm, mention, unfit};

/// What decides a view.
pub struct Rules {
    pub engine: Engine,
    pub selection: Arc<Selection>,
    pub columns: ColumnRules,
    pub sink: RowRules,
}

pub struct View {
    pub table: Arc<Table>,
    sources: Vec<Source>,
    engine: Engine,
    /// The columns of `column.publish.as.text`, as the config gives them.
    text_list: Option<String>,
}

/// Where a column's values come from.
struct Source {
    /// Its place in the source's rows.
    index: usize,
    text: Option<TextForm>,
    masking: Option<Masking>,
}

impl Source {
    fn push(&self, value: Value<'_>, out: &mut Rows) {
        let form = self.text.as_ref().filter(|_| value.is_known() && value != Value::Null);
        match (form, &self.masking) {
            (None, None) => out.push(value),
            (None, Some(masking)) => masking.push(value, out),
            (Some(form), None) => out.push_text_with(|text| form.write(value, text)),
            (Some(form), Some(masking)) => masking.push(Value::Text(&form.spell(value)), out),
        }
    }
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
            let is_published = rules.selection.captures_column(table, &column.name);
            let text = rules.columns.text_columns.matches(&label).then(|| TextForm::of(column, rules.engine));
            let column = &if text.is_some() { retyped(column, Kind::Text, "TEXT") } else { column.clone() };
            let mask = rules.columns.mask_of(table.labels(&column.name)).filter(|_| is_published);
            let masked = mask.map(|mask| masked(column, mask, &label)).transpose()?.flatten();
            if !is_published || masked.is_some() {
                check_hidden(&label, key.contains(&index), rules.sink.needs_whole_rows && !column.generated)?;
            }
            if is_published {
                let (column, masking) = masked.map_or_else(|| (column.clone(), None), |(it, how)| (it, Some(how)));
                columns.push(column);
                sources.push(Source { index, text, masking });
            }
        }
        let place = |wanted: &usize| sources.iter().position(|source| source.index == *wanted);
        let key: Vec<_> = key.iter().filter_map(place).collect();
        let table = Arc::new(Table {
            name: table.name.clone(),
            columns,
            identity: key.clone(),
            key,
            ancestors: table.ancestors.clone(),
        });
        Ok(Self { table, sources, engine: rules.engine, text_list: rules.columns.text_list.clone() })
    }

    pub fn copy(&self, row: Row<'_>, out: &mut Rows) -> RowId {
        self.sources.iter().for_each(|source| source.push(row.get(source.index), out));
        out.finish_row()
    }

    /// Copies a row that the sink must be able to find again.
    pub fn copy_with_key(&self, row: Option<Row<'_>>, out: &mut Rows) -> Result<RowId> {
        let copy = row.map(|row| self.copy(row, out));
        copy.map_or(Ok(()), |copy| {
            unfit::check_copy(&self.table, out.row(copy), self.engine, self.text_list.as_deref())
        })?;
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
        Mask::Truncate(_) if column.kind == Kind::Bytes => (Kind::Bytes, column.source_type.name.as_str()),
        _ if is_text || is_document => (Kind::Text, "TEXT"),
        _ if Masking::new(mask, column).is_none() => return Ok(None),
        _ => {
            return Err(Error::fatal(
                format!("the column {label} is not text, so its mask cannot hide it"),
                "List it in column.publish.as.text too, or put it in column.exclude.list instead",
            ));
        }
    };
    Ok(Masking::new(mask, column).map(|masking| (retyped(column, kind, name), masking)))
}

fn retyped(column: &Column, kind: Kind, type_name: &str) -> Column {
    let source_type = SourceType { name: type_name.into(), ..SourceType::default() };
    Column { kind, source_type, default: None, ..column.clone() }
}
