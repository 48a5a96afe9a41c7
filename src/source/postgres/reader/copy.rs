//! Rows in the text format of COPY.

use crate::model::{Error, Key, Result, Rows, Scalar, Table, Value};
use crate::source::postgres::{charset, sql, types};

/// Reads lines whose fields are some of a table's columns, in the table's order.
pub struct Lines<'a> {
    table: &'a Table,
    /// For each column, whether the lines have it.
    selected: Vec<bool>,
    unescaped: String,
}

impl<'a> Lines<'a> {
    pub fn new(table: &'a Table, selected: Vec<bool>) -> Self {
        Self { table, selected, unescaped: String::new() }
    }

    pub fn select_list(&self) -> String {
        let columns = self.table.columns.iter().zip(&self.selected).filter(|(_, selected)| **selected);
        columns.map(|(column, _)| sql::identifier(&column.name)).collect::<Vec<_>>().join(", ")
    }

    pub fn push(&mut self, line: &[u8], rows: &mut Rows) -> Result<()> {
        let line = text(self.table, line).map_err(|error| self.blame(line).unwrap_or(error))?;
        let has_escapes = memchr::memchr(b'\\', line.as_bytes()).is_some();
        let mut ends = memchr::memchr_iter(b'\t', line.as_bytes()).chain([line.len()]);
        let mut start = 0;
        for (column, &selected) in self.table.columns.iter().zip(&self.selected) {
            if !selected {
                rows.push(Value::Absent);
                continue;
            }
            let end = ends.next().ok_or_else(|| malformed(self.table))?;
            match &line[start..end] {
                field if !has_escapes => types::push(rows, self.table, column, field)?,
                "\\N" => rows.push(Value::Null),
                field => types::push(rows, self.table, column, unescape(field, &mut self.unescaped))?,
            }
            start = end + 1;
        }
        if start < line.len() {
            return Err(malformed(self.table));
        }
        rows.finish_row();
        Ok(())
    }

    /// Names the column that is not UTF-8, as one under SQL_ASCII may be.
    #[cold]
    fn blame(&self, line: &[u8]) -> Option<Error> {
        let columns = self.table.columns.iter().zip(&self.selected).filter(|(_, selected)| **selected);
        let mut fields = columns.zip(line.split(|&byte| byte == b'\t'));
        let ((column, _), _) = fields.find(|(_, field)| str::from_utf8(field).is_err())?;
        Some(charset::unconvertible(self.table, column))
    }

    /// Some columns of a line, as a key.
    pub fn key(&self, line: &[u8], columns: &[usize]) -> Result<Key> {
        let fields = key(self.table, line)?.0;
        let value = |&column: &usize| {
            fields.get(self.selected.iter().take(column).filter(|selected| **selected).count()).cloned()
        };
        columns.iter().map(value).collect::<Option<_>>().map(Key).ok_or_else(|| malformed(self.table))
    }
}

/// A line's fields as the server printed them, which it reads back exactly.
pub fn key(table: &Table, line: &[u8]) -> Result<Key> {
    let value = |field| match field {
        "\\N" => Scalar::Null,
        field => Scalar::Text(unescape(field, &mut String::new()).into()),
    };
    Ok(Key(text(table, line)?.split('\t').map(value).collect()))
}

fn text<'a>(table: &Table, line: &'a [u8]) -> Result<&'a str> {
    line.strip_suffix(b"\n").and_then(|line| simdutf8::basic::from_utf8(line).ok()).ok_or_else(|| malformed(table))
}

#[cold]
fn malformed(table: &Table) -> Error {
    Error::undecodable(format_args!("a row that COPY gave for {}", table.name))
}

fn unescape<'a>(mut field: &'a str, buffer: &'a mut String) -> &'a str {
    buffer.clear();
    while let Some(at) = memchr::memchr(b'\\', field.as_bytes()) {
        buffer.push_str(&field[..at]);
        let mut rest = field[at + 1..].chars();
        buffer.push(match rest.next() {
            Some('b') => '\x08',
            Some('f') => '\x0c',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('v') => '\x0b',
            other => other.unwrap_or('\\'),
        });
        field = rest.as_str();
    }
    if buffer.is_empty() {
        return field;
    }
    buffer.push_str(field);
    buffer
}
