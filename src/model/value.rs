//! One value of one column, the same whether a snapshot or the stream read it.

use serde::{Deserialize, Serialize};

use super::Row;

/// Each [`Kind`](super::Kind) says which variant its values take; the first three fit every kind.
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Value<'_> {
    /// Whether the source told what the column holds, NULL included.
    pub fn is_known(&self) -> bool {
        !matches!(self, Value::Unchanged | Value::Absent)
    }
}
