//! One value of one column, the same whether a snapshot or the stream read it.

use serde::{Deserialize, Serialize};

use super::Row;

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
pub struct Inexact<'a>(pub(super) Row<'a>);

impl<'a> Inexact<'a> {
    /// What the value is, in words that follow "has".
    pub fn reason(self) -> &'a str {
        self.text_at(0)
    }

    /// The whole value, as the server prints it.
    pub fn text(self) -> &'a str {
        self.text_at(1)
    }

    /// What the kind's own variant makes of it. Other values may have the same.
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
