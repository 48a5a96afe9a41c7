//! A column's [`Value`], the same whether a snapshot or the stream read it, and the [`Rows`] that store values.
//!
//! The values of many rows lie in a few flat buffers, so that a row costs no allocation. Pushing and getting a value
//! are always inlined, so that it stays in registers and its variant is tested once.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Each [`Kind`](super::Kind) says which variant its values take; the first three and the last fit every kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    /// A TOASTed value that the update left alone, and that the log therefore omits.
    Unchanged,
    /// Not logged (outside the replica identity of an old row), or not read (an excluded column).
    Absent,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float(f32),
    Double(f64),
    /// Plain digits with the stored scale (`-12.50`), or `NaN`, `Infinity`, `-Infinity`.
    Decimal(&'a str),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// Days since 1970-01-01, proleptic Gregorian. The type's limits stand for the infinities.
    Date(i32),
    /// Microseconds since midnight; MySQL's may be negative or past a day.
    Time(i64),
    /// Microseconds since 1970-01-01. The type's limits stand for the infinities.
    Timestamp(i64),
    Interval(Interval),
    Array(Row<'a>),
    Inexact(Inexact<'a>),
}

/// A value that its kind's own variant cannot hold, such as an array of two dimensions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Inexact<'a>(Row<'a>);

impl<'a> Inexact<'a> {
    /// Why it is inexact, as words that follow "column x has" in a message.
    pub fn reason(self) -> &'a str {
        self.text_at(0)
    }

    /// The whole value, as the server prints it.
    pub fn text(self) -> &'a str {
        self.text_at(1)
    }

    /// The closest value that the kind's own variant can hold. Different values may share it.
    pub fn nearest(self) -> Value<'a> {
        self.0.get(2)
    }

    fn text_at(self, index: usize) -> &'a str {
        if let Value::Text(text) = self.0.get(index) { text } else { "" }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Interval {
    /// The type's limits stand for the infinities.
    pub fn is_infinite(self) -> bool {
        matches!((self.months, self.days, self.micros), (i32::MAX, i32::MAX, i64::MAX) | (i32::MIN, i32::MIN, i64::MIN))
    }
}

impl Value<'_> {
    /// Whether the source told what the column holds, NULL included.
    pub fn is_known(&self) -> bool {
        !matches!(self, Value::Unchanged | Value::Absent)
    }
}

/// A stored [`Value`]. Text, bytes and arrays are ranges of the buffers of [`Rows`].
#[derive(Clone, Copy, Debug)]
enum Cell {
    Null,
    Unchanged,
    Absent,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float(f32),
    Double(f64),
    Decimal(usize, usize),
    Text(usize, usize),
    Bytes(usize, usize),
    Date(i32),
    Time(i64),
    Timestamp(i64),
    Interval(Interval),
    Array(usize, usize),
    Inexact(usize, usize),
}

/// Push a row's values in column order, then call [`Rows::finish_row`].
#[derive(Clone, Debug, Default)]
pub struct Rows {
    cells: Vec<Cell>,
    /// Where each finished row's cells end.
    ends: Vec<usize>,
    items: Vec<Cell>,
    text: String,
    bytes: Vec<u8>,
    unchanged: usize,
}

/// A row's index in the [`Rows`] that gave it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowId(pub usize);

impl Rows {
    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>) {
        let cell = match value {
            Value::Null => Cell::Null,
            Value::Unchanged => {
                self.unchanged += 1;
                Cell::Unchanged
            }
            Value::Absent => Cell::Absent,
            Value::Bool(value) => Cell::Bool(value),
            Value::Int(value) => Cell::Int(value),
            Value::UInt(value) => Cell::UInt(value),
            Value::Float(value) => Cell::Float(value),
            Value::Double(value) => Cell::Double(value),
            Value::Date(value) => Cell::Date(value),
            Value::Time(value) => Cell::Time(value),
            Value::Timestamp(value) => Cell::Timestamp(value),
            Value::Interval(value) => Cell::Interval(value),
            Value::Decimal(digits) => return self.push_decimal_with(|text| text.push_str(digits)),
            Value::Text(value) => return self.push_text_with(|text| text.push_str(value)),
            Value::Bytes(value) => return self.push_bytes_with(|bytes| bytes.extend_from_slice(value)),
            Value::Array(items) => return self.push_array_copy(items),
            Value::Inexact(value) => return self.push_inexact_copy(value),
        };
        self.cells.push(cell);
    }

    fn push_array_copy(&mut self, items: Row<'_>) {
        self.push_array_with(|rows| items.iter().for_each(|item| rows.push(item)));
    }

    #[cold]
    fn push_inexact_copy(&mut self, value: Inexact<'_>) {
        self.push_inexact_with(value.reason(), value.text(), |rows| rows.push(value.nearest()));
    }

    /// Pushes an [`Inexact`], whose nearest value `write` pushes.
    pub fn push_inexact_with<T>(&mut self, reason: &str, text: &str, write: impl FnOnce(&mut Self) -> T) -> T {
        let outcome = self.push_array_with(|rows| {
            rows.push(Value::Text(reason));
            rows.push(Value::Text(text));
            write(rows)
        });
        if let Some(cell) = self.cells.last_mut()
            && let Cell::Array(start, end) = *cell
        {
            *cell = Cell::Inexact(start, end);
        }
        outcome
    }

    /// Pushes the text that `write` appends.
    #[inline]
    pub fn push_text_with<T>(&mut self, write: impl FnOnce(&mut String) -> T) -> T {
        let start = self.text.len();
        let outcome = write(&mut self.text);
        self.cells.push(Cell::Text(start, self.text.len()));
        outcome
    }

    /// Pushes the decimal whose digits `write` appends.
    #[inline]
    pub fn push_decimal_with<T>(&mut self, write: impl FnOnce(&mut String) -> T) -> T {
        let start = self.text.len();
        let outcome = write(&mut self.text);
        self.cells.push(Cell::Decimal(start, self.text.len()));
        outcome
    }

    /// Pushes the bytes that `write` appends.
    #[inline]
    pub fn push_bytes_with<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let start = self.bytes.len();
        let outcome = write(&mut self.bytes);
        self.cells.push(Cell::Bytes(start, self.bytes.len()));
        outcome
    }

    /// Pushes one array of the values that `write` pushes.
    pub fn push_array_with<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let first = self.cells.len();
        let outcome = write(self);
        let start = self.items.len();
        self.items.extend(self.cells.drain(first..));
        self.cells.push(Cell::Array(start, self.items.len()));
        outcome
    }

    /// Makes a row of the values pushed since the last one.
    #[inline]
    pub fn finish_row(&mut self) -> RowId {
        self.ends.push(self.cells.len());
        RowId(self.ends.len() - 1)
    }

    pub fn push_row<'a>(&mut self, values: impl IntoIterator<Item = Value<'a>>) -> RowId {
        values.into_iter().for_each(|value| self.push(value));
        self.finish_row()
    }

    /// Pushes the value that a finished row has in `column`, without copying its text.
    pub fn push_same_as(&mut self, row: RowId, column: usize) {
        let cell = self.row(row).cells.get(column).copied();
        self.cells.push(cell.unwrap_or(Cell::Absent));
    }

    #[inline]
    pub fn row(&self, RowId(index): RowId) -> Row<'_> {
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        Row { rows: self, cells: &self.cells[start..self.ends[index]] }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> + DoubleEndedIterator {
        (0..self.len()).map(|index| self.row(RowId(index)))
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// How many `Unchanged` values were pushed.
    pub fn unchanged(&self) -> usize {
        self.unchanged
    }

    /// The memory in use, in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        (self.cells.len() + self.items.len()) * size_of::<Cell>() + self.text.len() + self.bytes.len()
    }

    /// Hands the rows over, and keeps room for as many again.
    pub fn take(&mut self) -> Self {
        const MAX_RESERVED: usize = 512 << 10;
        let room = |used: usize| (used + used / 8).min(MAX_RESERVED);
        let empty = Self {
            cells: Vec::with_capacity(room(self.cells.len())),
            ends: Vec::with_capacity(room(self.ends.len())),
            items: Vec::new(),
            text: String::with_capacity(room(self.text.len())),
            bytes: Vec::with_capacity(room(self.bytes.len())),
            unchanged: 0,
        };
        std::mem::replace(self, empty)
    }

    /// Empties the buffers for reuse, giving back what an outsized value made them grow to.
    pub fn clear(&mut self) {
        const KEPT: usize = 4 << 20;
        if self.size() > KEPT {
            *self = Self::default();
        }
        self.cells.clear();
        self.ends.clear();
        self.items.clear();
        self.text.clear();
        self.bytes.clear();
        self.unchanged = 0;
    }
}

/// A row's values in column order, or an array's items.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    rows: &'a Rows,
    cells: &'a [Cell],
}

impl<'a> Row<'a> {
    /// The value in `column`; `Absent` past the row's end.
    #[inline(always)]
    pub fn get(self, column: usize) -> Value<'a> {
        let Some(cell) = self.cells.get(column) else { return Value::Absent };
        self.value(cell)
    }

    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = Value<'a>> {
        self.cells.iter().map(move |cell| self.value(cell))
    }

    pub fn len(self) -> usize {
        self.cells.len()
    }

    pub fn has_unchanged(self) -> bool {
        self.cells.iter().any(|cell| matches!(cell, Cell::Unchanged))
    }

    #[inline(always)]
    fn value(self, cell: &Cell) -> Value<'a> {
        let rows = self.rows;
        match *cell {
            Cell::Null => Value::Null,
            Cell::Unchanged => Value::Unchanged,
            Cell::Absent => Value::Absent,
            Cell::Bool(value) => Value::Bool(value),
            Cell::Int(value) => Value::Int(value),
            Cell::UInt(value) => Value::UInt(value),
            Cell::Float(value) => Value::Float(value),
            Cell::Double(value) => Value::Double(value),
            Cell::Date(value) => Value::Date(value),
            Cell::Time(value) => Value::Time(value),
            Cell::Timestamp(value) => Value::Timestamp(value),
            Cell::Interval(value) => Value::Interval(value),
            Cell::Decimal(start, end) => Value::Decimal(&rows.text[start..end]),
            Cell::Text(start, end) => Value::Text(&rows.text[start..end]),
            Cell::Bytes(start, end) => Value::Bytes(&rows.bytes[start..end]),
            Cell::Array(start, end) => Value::Array(Row { rows, cells: &rows.items[start..end] }),
            Cell::Inexact(start, end) => Value::Inexact(Inexact(Row { rows, cells: &rows.items[start..end] })),
        }
    }
}

impl PartialEq for Row<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
