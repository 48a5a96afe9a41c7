//! What a table's records can show of a TOAST value that the log leaves out.

use std::sync::Arc;

use super::column::ColumnPlan;
use super::context::RowContext;
use super::encoder::NOWHERE;
use super::envelope::Layout;
use super::field_map;
use crate::config::Config;
use crate::model::{Table, TableName};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnchangedToast {
    /// The column is not published.
    NotPublished,
    Placeholder,
    /// Its type has no placeholder that consumers of Debezium's records know.
    NoPlaceholder,
}

pub struct ToastFields(Layout);

impl ToastFields {
    pub fn new(config: &Config) -> Self {
        Self(Layout::new(&config.connector, Arc::new(config.record.clone()), &config.pipeline.database))
    }

    /// For each of the table's columns.
    pub fn of(&self, table: &Table) -> Vec<UnchangedToast> {
        let shown = |index: usize| {
            let is_captured = self.0.connector.selection.captures_column(table, &table.columns[index].name);
            match is_captured.then(|| ColumnPlan::in_value(table, index, false, &self.0)).flatten() {
                None => UnchangedToast::NotPublished,
                Some(plan) if plan.placeholder().is_some() => UnchangedToast::Placeholder,
                Some(_) => UnchangedToast::NoPlaceholder,
            }
        };
        (0..table.columns.len()).map(shown).collect()
    }

    /// Where the routers send the table's records.
    pub fn topic(&self, table: &TableName) -> Option<String> {
        field_map::topic(table, &self.0, &RowContext::new(1, &NOWHERE, 0))
    }
}
