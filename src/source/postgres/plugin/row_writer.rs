//! NULLs, unchanged values and text in a change's rows, by the rules that all plugins share.

use crate::model::{Column, Result, RowId, Rows, Table, Value};
use crate::source::postgres::charset::Charset;
use crate::source::postgres::types;

/// Which of a change's rows is being written.
#[derive(Clone, Copy)]
pub enum Image {
    /// `whole` says that the log has more than the replica identity.
    Old {
        whole: bool,
    },
    New {
        old: Option<RowId>,
    },
}

pub struct RowWriter<'a> {
    pub rows: &'a mut Rows,
    pub table: &'a Table,
    pub charset: &'a Charset,
    /// The columns that no record needs.
    pub unread: &'a [String],
    /// Set by a NULL where the table allows none, which shows that the table was otherwise then.
    pub contradicted: bool,
}

impl RowWriter<'_> {
    #[inline]
    pub(super) fn null(&mut self, column: &Column, image: Image) {
        match image {
            // The log has NULL for what it leaves out of an old row, even from a partition of a table that logs all.
            Image::Old { whole } if !whole || !column.nullable => self.rows.push(Value::Absent),
            _ => {
                self.contradicted |= !column.nullable;
                self.rows.push(Value::Null);
            }
        }
    }

    pub(super) fn unchanged(&mut self, index: usize, image: Image) {
        let has_value = |old| !matches!(self.rows.row(old).get(index), Value::Null | Value::Absent);
        match image {
            Image::New { old: Some(old) } if has_value(old) => self.rows.push_same_as(old, index),
            Image::New { .. } => self.rows.push(Value::Unchanged),
            Image::Old { .. } => self.rows.push(Value::Absent),
        }
    }

    #[inline]
    pub(super) fn text(&mut self, column: &Column, text: &[u8]) -> Result<()> {
        match self.charset.decode(text) {
            Some(text) => return types::push(self.rows, self.table, column, &text),
            None => self.charset.push_unconvertible(self.rows, text),
        }
        Ok(())
    }
}
