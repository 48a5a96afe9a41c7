//! The writer of canal's and river's flat JSON, which shows rows as the database spells them, with no Connect schema.

use super::json::{self, quoted_if};
use super::{Input, Node, float, iso8601};
use crate::model::calendar::MICROS_PER_DAY;
use crate::model::{Kind, Rows, Value};

/// A column of a row.
pub struct FlatColumn<L> {
    /// Its name as JSON, with the colon.
    label: Vec<u8>,
    kind: Kind,
    leaf: L,
}

impl<L> FlatColumn<L> {
    pub fn new(name: &str, kind: &Kind, leaf: L) -> Self {
        let mut label = Vec::new();
        json::member(0, name, &mut label);
        Self { label, kind: kind.clone(), leaf }
    }
}

enum Gap<L> {
    /// A leaf's value, and the JSON to write for a null.
    Value(L, &'static str),
    /// A text leaf that is looked up in a table of JSON texts, and the JSON for one that is not listed.
    Lookup(L, &'static [(&'static str, &'static str)], &'static str),
    /// An object of the columns. One that equals the leaf beside it is left out, as in canal's `old`.
    Row(Vec<(FlatColumn<L>, Option<L>)>),
}

/// Constant JSON with gaps for a record's values. The builder's methods append to it.
pub struct FlatMessage<L> {
    /// Whether the numbers and booleans of rows are strings too.
    all_text: bool,
    /// Each gap, with the bytes before it.
    gaps: Vec<(Vec<u8>, Gap<L>)>,
    tail: Vec<u8>,
    compared: Rows,
}

impl<L> FlatMessage<L> {
    pub fn new(all_text: bool) -> Self {
        Self { all_text, gaps: Vec::new(), tail: Vec::new(), compared: Rows::default() }
    }

    pub fn json(&mut self, text: &str) -> &mut Self {
        self.tail.extend_from_slice(text.as_bytes());
        self
    }

    pub fn value(&mut self, node: Node<L>, if_null: &'static str) -> &mut Self {
        match node {
            Node::Leaf(leaf) => self.gap(Gap::Value(leaf, if_null)),
            Node::Constant(constant) => {
                write_value(&Kind::Unknown, constant.get(), false, &mut self.tail);
                self
            }
            Node::Null | Node::Struct(_) => self.json(if_null),
        }
    }

    pub fn lookup(
        &mut self,
        leaf: L,
        table: &'static [(&'static str, &'static str)],
        other: &'static str,
    ) -> &mut Self {
        self.gap(Gap::Lookup(leaf, table, other))
    }

    /// A column that the log lacks is left out, and so is one that equals the leaf beside it.
    pub fn row(&mut self, columns: impl IntoIterator<Item = (FlatColumn<L>, Option<L>)>) -> &mut Self {
        self.gap(Gap::Row(columns.into_iter().collect()))
    }

    fn gap(&mut self, gap: Gap<L>) -> &mut Self {
        self.gaps.push((std::mem::take(&mut self.tail), gap));
        self
    }

    pub(super) fn write(&mut self, input: &impl Input<L>, scratch: &mut Rows, out: &mut Vec<u8>) {
        for (before, gap) in &self.gaps {
            out.extend_from_slice(before);
            match gap {
                Gap::Value(leaf, if_null) => match input.read(leaf, scratch) {
                    Value::Null => out.extend_from_slice(if_null.as_bytes()),
                    value => write_value(&Kind::Unknown, value, false, out),
                },
                Gap::Lookup(leaf, table, other) => {
                    let value = input.read(leaf, scratch);
                    let listed = table.iter().find(|(text, _)| value == Value::Text(text));
                    out.extend_from_slice(listed.map_or(*other, |&(_, json)| json).as_bytes());
                }
                Gap::Row(columns) => {
                    out.push(b'{');
                    let start = out.len();
                    for (column, unless) in columns {
                        let value = input.read(&column.leaf, scratch);
                        let is_same = match unless {
                            Some(other) => input.read(other, &mut self.compared) == value,
                            None => false,
                        };
                        if value.is_known() && !is_same {
                            out.extend((out.len() > start).then_some(b','));
                            out.extend_from_slice(&column.label);
                            write_value(&column.kind, value, self.all_text, out);
                        }
                    }
                    out.push(b'}');
                }
            }
        }
        out.extend_from_slice(&self.tail);
    }
}

fn write_value(kind: &Kind, value: Value<'_>, all_text: bool, out: &mut Vec<u8>) {
    let bare = |text: &str, out: &mut Vec<u8>| quoted_if(all_text, out, |out| out.extend_from_slice(text.as_bytes()));
    match (value, kind) {
        (Value::Text(text) | Value::Decimal(text), _) => json::string(text, out),
        (Value::Inexact(value), Kind::Bits { .. }) => write_value(kind, value.nearest(), all_text, out),
        (Value::Inexact(value), _) => json::string(value.text(), out),
        (Value::Int(number), _) => bare(itoa::Buffer::new().format(number), out),
        (Value::UInt(number), _) => bare(itoa::Buffer::new().format(number), out),
        (Value::Bool(flag), _) => bare(if flag { "true" } else { "false" }, out),
        (Value::Float(number), _) => quoted_if(all_text || !number.is_finite(), out, |out| float::single(number, out)),
        (Value::Double(number), _) => quoted_if(all_text || !number.is_finite(), out, |out| float::double(number, out)),
        (Value::Bytes(bytes), Kind::Bits { length: Some(..=64) }) => {
            let number = bytes.iter().rev().fold(0, |number: u64, &byte| (number << 8) | u64::from(byte));
            bare(itoa::Buffer::new().format(number), out);
        }
        (Value::Bytes(bytes), _) => quoted_if(true, out, |out| json::base64(bytes, out)),
        (Value::Date(i32::MAX) | Value::Timestamp(i64::MAX), _) => json::string("infinity", out),
        (Value::Date(i32::MIN) | Value::Timestamp(i64::MIN), _) => json::string("-infinity", out),
        (Value::Date(_) | Value::Time(_) | Value::Timestamp(_), _) => json::string(&temporal_text(kind, value), out),
        (Value::Array(items), _) => {
            let kind = if let Kind::Array(item) = kind { &**item } else { kind };
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                write_value(kind, item, all_text, out);
            }
            out.push(b']');
        }
        (Value::Null | Value::Unchanged | Value::Absent | Value::Interval(_), _) => out.extend_from_slice(b"null"),
    }
}

/// As MySQL prints it, with the column's number of fraction digits.
fn temporal_text(kind: &Kind, value: Value<'_>) -> String {
    let digits = match *kind {
        Kind::Time { precision } | Kind::Timestamp { precision } | Kind::ZonedTimestamp { precision } => precision,
        _ => 0,
    };
    let mut text = String::with_capacity(32);
    match value {
        Value::Date(days) => iso8601::date(days.into(), &mut text),
        Value::Timestamp(micros) => {
            iso8601::date(micros.div_euclid(MICROS_PER_DAY), &mut text);
            text.push(' ');
            iso8601::time(micros, digits, &mut text);
        }
        Value::Time(micros) => {
            let sign = if micros < 0 { "-" } else { "" };
            let size = micros.saturating_abs();
            let seconds = size / 1_000_000;
            text = format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
            iso8601::fraction(size % 1_000_000, digits, &mut text);
        }
        _ => {}
    }
    text
}
