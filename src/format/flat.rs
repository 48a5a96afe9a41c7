//! JSON messages that show rows as the database spells them, with no Connect schema between.

use super::json::{self, quoted_if};
use super::{Input, Node, calendar, float};
use crate::model::{Kind, Rows, Value};

/// A column of a row.
pub struct Cell<L> {
    /// Its name as JSON, with the colon.
    label: Vec<u8>,
    kind: Kind,
    leaf: L,
}

impl<L> Cell<L> {
    pub fn new(name: &str, kind: &Kind, leaf: L) -> Self {
        let mut label = Vec::new();
        json::member(0, name, &mut label);
        Self { label, kind: kind.clone(), leaf }
    }
}

enum Gap<L> {
    /// With the JSON that stands for a null.
    Value(L, &'static str),
    /// A text, replaced by the JSON that it is listed with, or else by the last part.
    Word(L, &'static [(&'static str, &'static str)], &'static str),
    /// An object of the cells, without those that equal the leaf beside them.
    Row(Vec<(Cell<L>, Option<L>)>),
}

/// Built from front to back.
pub struct Flat<L> {
    /// Whether the numbers and booleans of rows are strings too.
    all_text: bool,
    /// Each gap, with the bytes before it.
    gaps: Vec<(Vec<u8>, Gap<L>)>,
    tail: Vec<u8>,
    compared: Rows,
}

impl<L> Flat<L> {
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
                spell(&Kind::Unknown, constant.get(), false, &mut self.tail);
                self
            }
            Node::Null | Node::Struct(_) => self.json(if_null),
        }
    }

    pub fn word(&mut self, leaf: L, words: &'static [(&'static str, &'static str)], other: &'static str) -> &mut Self {
        self.gap(Gap::Word(leaf, words, other))
    }

    /// A column that the log lacks is left out, and so is one that equals the leaf beside it.
    pub fn row(&mut self, cells: impl IntoIterator<Item = (Cell<L>, Option<L>)>) -> &mut Self {
        self.gap(Gap::Row(cells.into_iter().collect()))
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
                    value => spell(&Kind::Unknown, value, false, out),
                },
                Gap::Word(leaf, words, other) => {
                    let value = input.read(leaf, scratch);
                    let listed = words.iter().find(|(word, _)| value == Value::Text(word));
                    out.extend_from_slice(listed.map_or(*other, |&(_, json)| json).as_bytes());
                }
                Gap::Row(cells) => {
                    out.push(b'{');
                    let start = out.len();
                    for (cell, unless) in cells {
                        let value = input.read(&cell.leaf, scratch);
                        let is_same = match unless {
                            Some(other) => input.read(other, &mut self.compared) == value,
                            None => false,
                        };
                        if value.is_known() && !is_same {
                            out.extend((out.len() > start).then_some(b','));
                            out.extend_from_slice(&cell.label);
                            spell(&cell.kind, value, self.all_text, out);
                        }
                    }
                    out.push(b'}');
                }
            }
        }
        out.extend_from_slice(&self.tail);
    }
}

fn spell(kind: &Kind, value: Value<'_>, all_text: bool, out: &mut Vec<u8>) {
    let bare = |text: &str, out: &mut Vec<u8>| quoted_if(all_text, out, |out| out.extend_from_slice(text.as_bytes()));
    match (value, kind) {
        (Value::Text(text) | Value::Decimal(text), _) => json::string(text, out),
        (Value::Inexact(value), Kind::Bits { .. }) => spell(kind, value.nearest(), all_text, out),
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
        (Value::Date(_) | Value::Time(_) | Value::Timestamp(_), _) => json::string(&moment(kind, value), out),
        (Value::Array(items), _) => {
            let kind = if let Kind::Array(item) = kind { &**item } else { kind };
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                spell(kind, item, all_text, out);
            }
            out.push(b']');
        }
        (Value::Null | Value::Unchanged | Value::Absent | Value::Interval(_), _) => out.extend_from_slice(b"null"),
    }
}

/// As MySQL prints it, with the column's number of fraction digits.
fn moment(kind: &Kind, value: Value<'_>) -> String {
    let digits = match *kind {
        Kind::Time { precision } | Kind::Timestamp { precision } | Kind::ZonedTimestamp { precision } => precision,
        _ => 0,
    };
    let mut text = String::with_capacity(32);
    match value {
        Value::Date(days) => calendar::date(days.into(), &mut text),
        Value::Timestamp(micros) => {
            calendar::date(micros.div_euclid(calendar::DAY), &mut text);
            text.push(' ');
            calendar::time(micros, digits, &mut text);
        }
        Value::Time(micros) => {
            let (sign, size) = (if micros < 0 { "-" } else { "" }, micros.saturating_abs());
            let seconds = size / 1_000_000;
            text = format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
            calendar::fraction(size % 1_000_000, digits, &mut text);
        }
        _ => {}
    }
    text
}
