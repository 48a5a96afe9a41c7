//! The post processor that fetches the values which the log leaves out, a batch at a time.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tracing::warn;

use crate::config::pipeline::ReselectSettings;
use crate::config::{Config, Selection};
use crate::model::{Batch, Error, Event, Key, Position, Result, Row, RowId, Rows, Table, TableName, Value};
use crate::source::{Chunk, ChunkRequest, Part, Reader, Source};

/// Re-selected values are large by nature, so few rows are asked for at once.
const KEYS_IN_A_QUERY: usize = 64;

/// What is decided once for a version of a table.
struct Plan {
    table: Arc<Table>,
    key: Vec<usize>,
    covered: Vec<bool>,
}

pub struct Reselector<S: Source> {
    settings: ReselectSettings,
    selection: Arc<Selection>,
    source: Arc<S>,
    reader: Option<S::Reader>,
    plans: HashMap<TableName, Arc<Plan>>,
}

impl<S: Source> Reselector<S> {
    pub fn new(config: &Config, source: Arc<S>) -> Option<Self> {
        let (settings, selection) = (config.pipeline.reselect.clone()?, config.connector.selection.clone());
        Some(Self { settings, selection, source, reader: None, plans: HashMap::default() })
    }

    fn plan(&mut self, table: &Arc<Table>) -> Arc<Plan> {
        if let Some(plan) = self.plans.get(&table.name).filter(|plan| Arc::ptr_eq(&plan.table, table)) {
            return plan.clone();
        }
        let key = if self.settings.by_event_key { self.selection.key_columns(table) } else { table.key.clone() };
        let covers = |column: &str| {
            self.selection.captures_column(&table.name, column) && self.settings.covers(&table.name, column)
        };
        let is_usable = !key.is_empty() && !self.selection.is_signal_table(&table.name);
        let covered = table.columns.iter().map(|column| is_usable && covers(&column.name)).collect();
        let plan = Arc::new(Plan { table: table.clone(), key, covered });
        self.plans.insert(table.name.clone(), plan.clone());
        plan
    }

    fn is_wanted(&self, value: Value<'_>) -> bool {
        (self.settings.unavailable && value == Value::Unchanged) || (self.settings.nulls && value == Value::Null)
    }

    /// Gives the batch's new rows today's values in place of the missing ones. The batch ends at `position`.
    pub async fn complete(&mut self, batch: &mut Batch, position: &S::Position) -> Result<()> {
        let mut wanted = Vec::<(Arc<Plan>, Vec<(&mut RowId, Key)>)>::new();
        for event in &mut batch.events {
            let Event::Change(change) = event else { continue };
            let Some(after) = &mut change.after else { continue };
            let row = batch.rows.row(*after);
            if !row.iter().any(|value| self.is_wanted(value)) {
                continue;
            }
            let identity = |row| Key::of(row, &change.table.identity);
            if self.settings.only_moves
                && change.before.is_none_or(|old| identity(batch.rows.row(old)) == identity(row))
            {
                continue;
            }
            let plan = self.plan(&change.table);
            let lacks_values = row.iter().zip(&plan.covered).any(|(value, &covered)| covered && self.is_wanted(value));
            let Some(key) = Key::of(row, &plan.key).filter(|_| lacks_values) else { continue };
            match wanted.iter_mut().rfind(|(other, _)| Arc::ptr_eq(other, &plan)) {
                Some((_, rows)) if rows.len() < KEYS_IN_A_QUERY => rows.push((after, key)),
                _ => wanted.push((plan, vec![(after, key)])),
            }
        }
        for (plan, rows) in wanted {
            let keys = rows.iter().map(|(_, key)| key.clone()).collect();
            let chunk = match self.fetch(&plan, keys, position).await {
                Err(fault) if fault.is_transient() => return Err(fault),
                Err(fault) => {
                    self.complain(fault.during(format!("cannot re-select from {}", plan.table.name))).map(|()| None)?
                }
                Ok(chunk) => chunk,
            };
            for (after, key) in rows {
                let mut found = chunk.iter().flat_map(|chunk| find(chunk, &plan, &key));
                let fate = match (found.next(), found.next()) {
                    (Some((table, row)), None) => {
                        *after = self.merge(&plan, *after, &mut batch.rows, table, row);
                        continue;
                    }
                    (None, _) => "is gone",
                    _ => "has the same key in its records as another",
                };
                self.complain(Error::fatal(
                    format!("a row of {} {fate}, so its values cannot be re-selected", plan.table.name),
                    "REPLICA IDENTITY FULL logs them; reselect.error.handling.mode=warn publishes the row without",
                ))?;
            }
        }
        Ok(())
    }

    fn complain(&self, fault: Error) -> Result<()> {
        if self.settings.fails {
            return Err(fault);
        }
        warn!("{}", fault.cause);
        Ok(())
    }

    async fn fetch(
        &mut self,
        plan: &Plan,
        keys: Vec<Key>,
        position: &S::Position,
    ) -> Result<Option<Chunk<S::Position>>> {
        let request = ChunkRequest {
            table: plan.table.name.clone(),
            order: plan.table.column_names(&plan.key),
            part: Part::Keys(keys),
            filter: None,
            max_rows: KEYS_IN_A_QUERY,
            max_bytes: usize::MAX,
            find_greatest: false,
            after_watermark: false,
        };
        let mut reader = self.source.reader_unless(self.reader.take()).await?;
        let mut pause = Duration::from_millis(1);
        loop {
            let chunk = reader.chunk(&request).await?;
            // A commit is logged before it is visible, and an earlier read would bring back the value that it replaced.
            if chunk.as_ref().is_none_or(|chunk| position.is_visible_in(&chunk.view)) {
                self.reader = Some(reader);
                return Ok(chunk);
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }

    fn merge(&self, plan: &Plan, logged: RowId, rows: &mut Rows, table: &Table, found: Row<'_>) -> RowId {
        for (index, column) in plan.table.columns.iter().enumerate() {
            let is_missing = plan.covered[index] && self.is_wanted(rows.row(logged).get(index));
            let same = || table.column_index(&column.name).filter(|&other| table.columns[other].kind == column.kind);
            match is_missing.then(same).flatten() {
                Some(other) => rows.push(found.get(other)),
                None => rows.push_same_as(logged, index),
            }
        }
        rows.finish_row()
    }
}

fn find<'a, P: Position>(chunk: &'a Chunk<P>, plan: &Plan, key: &Key) -> impl Iterator<Item = (&'a Table, Row<'a>)> {
    let columns = plan.key.iter().filter_map(|&column| chunk.table.column_index(&plan.table.columns[column].name));
    let columns: Vec<_> = columns.collect();
    chunk.rows.iter().filter(move |&row| Key::of(row, &columns).as_ref() == Some(key)).map(|row| (&*chunk.table, row))
}
