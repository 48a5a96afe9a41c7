//! Rows in the text format of COPY.

use crate::client::postgres::sql;
use crate::model::{Error, Key, Result, Rows, Scalar, Table, Value};
use crate::source::postgres::charset::Charset;
use crate::source::postgres::types;

/// Reads lines whose fields are some of a table's columns, in the table's order.
pub struct CopyParser<'a> {
    table: &'a Table,
    /// For each column, whether the lines have it.
    selected: Vec<bool>,
    unescaped: String,
}

impl<'a> CopyParser<'a> {
    pub fn new(table: &'a Table, selected: Vec<bool>) -> Self {
        Self { table, selected, unescaped: String::new() }
    }

    pub fn select_list(&self) -> String {
        let columns = self.table.columns.iter().zip(&self.selected).filter(|(_, selected)| **selected);
        columns.map(|(column, _)| sql::identifier(&column.name)).collect::<Vec<_>>().join(", ")
    }

    pub fn push(&mut self, line: &[u8], rows: &mut Rows) -> Result<()> {
        let Some(line) = line.strip_suffix(b"\n").and_then(|line| simdutf8::basic::from_utf8(line).ok()) else {
            return self.push_bytes(line, rows);
        };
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

    /// A line that is not UTF-8, as one under SQL_ASCII may be.
    #[cold]
    fn push_bytes(&mut self, line: &[u8], rows: &mut Rows) -> Result<()> {
        let mut fields = fields(self.table, line)?;
        for (column, &selected) in self.table.columns.iter().zip(&self.selected) {
            if !selected {
                rows.push(Value::Absent);
                continue;
            }
            let field = fields.next().ok_or_else(|| malformed(self.table))?;
            match str::from_utf8(field) {
                Ok("\\N") => rows.push(Value::Null),
                Ok(field) => types::push(rows, self.table, column, unescape(field, &mut self.unescaped))?,
                Err(_) => {
                    let widened: String = field.iter().copied().map(char::from).collect();
                    let bytes: Vec<u8> =
                        unescape(&widened, &mut self.unescaped).chars().map(|byte| byte as u8).collect();
                    Charset::default().push_unconvertible(rows, &bytes);
                }
            }
        }
        rows.finish_row();
        Ok(())
    }

    /// Some columns of a line, as a key.
    pub fn key(&self, line: &[u8], columns: &[usize]) -> Result<Key> {
        let fields: Vec<_> = fields(self.table, line)?.collect();
        let value = |&column: &usize| {
            let field = fields.get(self.selected.iter().take(column).filter(|selected| **selected).count());
            scalar(self.table, field.ok_or_else(|| malformed(self.table))?)
        };
        columns.iter().map(value).collect::<Result<_>>().map(Key)
    }
}

/// A line's fields as the server printed them, which it reads back exactly.
pub fn key(table: &Table, line: &[u8]) -> Result<Key> {
    fields(table, line)?.map(|field| scalar(table, field)).collect::<Result<_>>().map(Key)
}

fn scalar(table: &Table, field: &[u8]) -> Result<Scalar> {
    match str::from_utf8(field) {
        Ok("\\N") => Ok(Scalar::Null),
        Ok(field) => Ok(Scalar::Text(unescape(field, &mut String::new()).into())),
        Err(_) => Err(Error::fatal(
            format!("a key of {} has bytes that stand for no Unicode text", table.name),
            "Correct that key, or leave the table out with table.exclude.list",
        )),
    }
}

fn fields<'a>(table: &Table, line: &'a [u8]) -> Result<impl Iterator<Item = &'a [u8]> + use<'a>> {
    Ok(line.strip_suffix(b"\n").ok_or_else(|| malformed(table))?.split(|&byte| byte == b'\t'))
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
