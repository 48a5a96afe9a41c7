//! Column selection and masks: the one stage between a source's table and both kinds of sink.
//!
//! A record's field and a row sink's column are each built from a [`PublishedColumn`], and only [`ColumnPolicy::apply`]
//! makes those. It gives none for an excluded column, and each carries its mask, so neither kind of sink can show what
//! the other hides. The patterns are matched once for a version of a table; a row only runs the compiled [`Masking`].

mod mask;

use std::sync::Arc;

use super::text_form::TextForm;
use crate::config::record::{ColumnRules, Mask};
use crate::config::{Connector, Selection};
use crate::model::{Column, ColumnDefinition, Engine, Table, TableName};
pub use mask::{Masking, truncate};

/// The column lists, the masks, `column.publish.as.text` and `message.key.columns` of a config.
pub struct ColumnPolicy {
    engine: Engine,
    selection: Arc<Selection>,
    rules: ColumnRules,
}

/// A version of a table under the policy.
pub struct PublishedTable<'a> {
    /// All of the table's columns, excluded ones too.
    columns: Vec<PublishedColumn<'a>>,
    key: Vec<usize>,
}

/// A column, and what must be done to its values before they leave.
pub struct PublishedColumn<'a> {
    pub table: &'a TableName,
    pub column: &'a Column,
    /// Its index in the source's rows.
    pub index: usize,
    /// `schema.table.column`.
    pub label: String,
    /// Its position in a record's key.
    pub key_position: Option<usize>,
    /// Set for a column of `column.publish.as.text`. A value becomes text first, and is masked then.
    pub text_form: Option<TextForm>,
    is_selected: bool,
    mask: Option<&'a Mask>,
}

impl ColumnPolicy {
    pub fn new(connector: &Connector, rules: &ColumnRules) -> Self {
        Self { engine: connector.engine, selection: connector.selection.clone(), rules: rules.clone() }
    }

    pub fn apply<'a>(&'a self, table: &'a Table) -> PublishedTable<'a> {
        let key = self.selection.key_columns(table);
        let publish = |(index, column): (usize, &'a Column)| {
            let label = format!("{}.{}", table.name, column.name);
            PublishedColumn {
                table: &table.name,
                column,
                index,
                key_position: key.iter().position(|&other| other == index),
                text_form: self.rules.text_columns.matches(&label).then(|| TextForm::of(column, self.engine)),
                is_selected: self.selection.captures_column(table, &column.name),
                mask: self.rules.mask_of(table.labels(&column.name)),
                label,
            }
        };
        PublishedTable { columns: table.columns.iter().enumerate().map(publish).collect(), key }
    }

    /// Whether the config has any mask or column exclude list.
    pub fn hides_columns(&self) -> bool {
        !self.rules.masks.is_empty() || self.selection.excludes_columns()
    }

    /// Whether a mask or the column exclude list names the column under this table's own name.
    pub fn hides_by_name(&self, table: &TableName, column: &str) -> bool {
        (self.selection.excludes_columns() && !self.selection.lists_column(table, column))
            || self.rules.mask_of([format!("{table}.{column}")]).is_some()
    }

    /// Whether a schema change record must leave out the column's default. Most rows hold it, so a mask hides it too.
    pub fn hides_default(&self, table: &TableName, column: &ColumnDefinition) -> bool {
        let hides = |default: &String| match self.rules.mask_of([format!("{table}.{}", column.name)]) {
            Some(&Mask::Truncate(limit)) => default.len() > limit,
            mask => mask.is_some(),
        };
        column.default_expression.as_ref().is_some_and(hides)
    }

    /// Whether records must leave out `source.query`. A statement on any table can show what a mask hides.
    pub fn hides_queries(&self) -> bool {
        !self.rules.masks.is_empty()
    }
}

impl<'a> PublishedTable<'a> {
    /// The columns that pass the column lists, in the table's order.
    pub fn columns(&self) -> impl Iterator<Item = &PublishedColumn<'a>> {
        self.columns.iter().filter(|column| column.is_selected)
    }

    /// `None` for a column that the column lists leave out.
    pub fn column(&self, index: usize) -> Option<&PublishedColumn<'a>> {
        self.columns.get(index).filter(|column| column.is_selected)
    }

    /// The columns of a record's key. As in Debezium the column lists do not apply to it, but the masks do.
    pub fn key(&self) -> impl Iterator<Item = &PublishedColumn<'a>> {
        self.key.iter().map(|&index| &self.columns[index])
    }
}

impl PublishedColumn<'_> {
    /// Whether a mask names the column, even a truncation that has nothing to cut.
    pub fn has_mask(&self) -> bool {
        self.mask.is_some()
    }

    /// The mask under the column's declared length, which cuts a hash and may leave a truncation nothing to cut.
    pub fn masking(&self) -> Option<Masking> {
        Masking::for_column(self.mask?, self.column)
    }

    /// The mask for a target column of unlimited length.
    pub fn unbounded_masking(&self) -> Option<Masking> {
        self.mask.map(Masking::unbounded)
    }

    /// The parameter by which a Connect schema shows the mask.
    pub fn mask_parameter(&self) -> Option<(&'static str, String)> {
        mask::parameter(self.mask?, self.column)
    }
}
