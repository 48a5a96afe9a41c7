//! The text of the queries that page through a table.
//!
//! Only the server compares keys. Names are quoted, and values are written as numbers or hexadecimal digits, which
//! read the same under every `sql_mode`. They are not parameters, because servers before 8.0 compare a DECIMAL with a
//! parameter as two doubles.

use super::values::cursor;
use crate::client::mysql::BinaryRow;
use crate::model::calendar::MICROS_PER_DAY;
use crate::model::{Error, Key, Result, Scalar};
use crate::source::KeyRange;
use crate::source::mysql::catalog::datetime::{Civil, spell_time};
use crate::source::mysql::catalog::{BaseType, ColumnStorage, TableSchema, quote, quote_table};

pub fn text_literal(text: &str) -> String {
    format!("_utf8mb4 x'{}'", hex::encode(text))
}

/// A table, and the columns that its rows are ordered by.
pub struct Paging<'a> {
    pub schema: &'a TableSchema,
    pub order: &'a [usize],
}

impl Paging<'_> {
    pub fn name(&self, column: usize) -> String {
        quote(&self.schema.table.columns[column].name)
    }

    /// The `FROM` and `WHERE` for the rows that pass all `conditions`.
    pub fn table_expression(&self, conditions: &[String]) -> String {
        let history = if self.schema.versioned { " FOR SYSTEM_TIME ALL" } else { "" };
        let filter = if conditions.is_empty() { "" } else { " WHERE " };
        format!("FROM {}{history}{filter}{}", quote_table(&self.schema.table.name), conditions.join(" AND "))
    }

    /// The select list of the `wanted` columns. `*` would leave out the invisible ones.
    pub fn columns(&self, wanted: &[bool]) -> Vec<String> {
        let read = (0..wanted.len()).filter(|column| wanted[*column] || self.order.contains(column));
        read.map(|column| self.name(column)).collect()
    }

    /// What `key` needs in a select list: the columns of the order, with labels as their numbers.
    pub fn cursors(&self) -> Vec<String> {
        let cursor = |&column: &usize| match self.schema.fields[column].base {
            BaseType::Enum | BaseType::Set => format!("CAST({} AS UNSIGNED)", self.name(column)),
            _ => self.name(column),
        };
        self.order.iter().map(cursor).collect()
    }

    /// [`Self::columns`], and what else [`Self::key`] needs.
    pub fn columns_and_cursors(&self, wanted: &[bool]) -> Vec<String> {
        let mut selected = self.columns(wanted);
        selected.extend(self.cursors().into_iter().filter(|cursor| !cursor.starts_with('`')));
        selected
    }

    /// The key of a row whose select list is `selected`.
    pub fn key(&self, selected: &[String], row: &BinaryRow) -> Result<Key> {
        let part = |(&column, expression): (&usize, String)| {
            let value = selected.iter().position(|item| *item == expression).and_then(|at| row.get(at));
            cursor(self.schema, column, value.ok_or_else(|| Error::undecodable("a row without its key"))?)
        };
        self.order.iter().zip(self.cursors()).map(part).collect::<Result<_>>().map(Key)
    }

    pub fn order_by(&self, direction: &str) -> String {
        let parts: Vec<_> = self.order.iter().map(|&column| format!("{} {direction}", self.name(column))).collect();
        format!("ORDER BY {}", parts.join(", "))
    }

    pub fn range(&self, range: &KeyRange) -> Result<Vec<String>> {
        let after = range.after.iter().map(|key| self.bound(key, ">", ">"));
        after.chain(range.through.iter().map(|key| self.bound(key, "<", "<="))).collect()
    }

    /// `(a, b) > (1, 2)` as `a > 1 OR (a = 1 AND b > 2)`, the only form for which MySQL seeks in an index.
    fn bound(&self, key: &Key, operator: &str, last_operator: &str) -> Result<String> {
        let mut equal = String::new();
        let mut alternatives = Vec::new();
        for (index, (column, value)) in self.parts(key)?.enumerate() {
            let operator = if index + 1 == self.order.len() { last_operator } else { operator };
            alternatives.push(format!("({equal}{})", self.compare(column, operator, value)?));
            equal += &format!("{} AND ", self.compare(column, "=", value)?);
        }
        Ok(format!("({})", alternatives.join(" OR ")))
    }

    pub fn parts<'k>(&self, key: &'k Key) -> Result<impl Iterator<Item = (usize, &'k Scalar)>> {
        if key.0.len() != self.order.len() || self.order.is_empty() {
            return Err(self.key_mismatch());
        }
        Ok(self.order.iter().copied().zip(&key.0))
    }

    pub fn compare(&self, column: usize, operator: &str, value: &Scalar) -> Result<String> {
        let name = self.name(column);
        let field = &self.schema.fields[column];
        let literal = literal(field, value).ok_or_else(|| self.key_mismatch())?;
        // An index on an ENUM serves only equality, so the numbers on that side are listed.
        if let (BaseType::Enum, Ok(number), false) = (field.base, literal.parse::<usize>(), operator == "=") {
            let is_wanted = |other: &usize| match operator {
                ">" => *other > number,
                "<" => *other < number,
                _ => *other <= number,
            };
            let numbers: Vec<_> = (0..=field.labels.len()).filter(is_wanted).map(|other| other.to_string()).collect();
            return Ok(if numbers.is_empty() { "FALSE".into() } else { format!("{name} IN ({})", numbers.join(", ")) });
        }
        Ok(format!("{name} {operator} {literal}"))
    }

    fn key_mismatch(&self) -> Error {
        let cause = format!("a key does not fit the key columns that {} has now", self.schema.table.name);
        Error::fatal(cause, "Start the table's snapshot again")
    }
}

fn literal(field: &ColumnStorage, value: &Scalar) -> Option<String> {
    let label = |text: &str| field.labels.iter().position(|label| label == text);
    let quoted = |spell: &dyn Fn(&mut String)| {
        let mut text = String::new();
        spell(&mut text);
        format!("'{text}'")
    };
    Some(match (value, field.base) {
        (Scalar::Text(text), BaseType::Enum) => label(text).map_or(0, |index| index + 1).to_string(),
        (Scalar::Text(text), BaseType::Set) => {
            text.split(',').filter_map(label).fold(0_u64, |mask, bit| mask | 1 << (bit % 64)).to_string()
        }
        (Scalar::Text(text), _) => text_literal(text),
        (Scalar::Bytes(bits), BaseType::Bit) => {
            bits.iter().rev().fold(0_u64, |number, &byte| number << 8 | u64::from(byte)).to_string()
        }
        (Scalar::Bytes(bytes), _) => format!("_{} x'{}'", field.charset.name(), hex::encode(bytes)),
        (Scalar::Bool(value), _) => u8::from(*value).to_string(),
        (Scalar::Int(number), _) => number.to_string(),
        (Scalar::UInt(number), _) => number.to_string(),
        // The server widens a FLOAT to compare it.
        (Scalar::Float(bits), _) => format!("{:e}", f64::from(f32::from_bits(*bits))),
        (Scalar::Double(bits), _) => format!("{:e}", f64::from_bits(*bits)),
        (Scalar::Decimal(digits), _) => {
            let is_plain =
                digits.strip_prefix('-').unwrap_or(digits).bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.'));
            is_plain.then(|| digits.clone())?
        }
        (&Scalar::Date(days), _) => {
            let civil = Civil::at(i64::from(days).checked_mul(MICROS_PER_DAY)?)?;
            quoted(&|text| civil.spell(None, text))
        }
        (&Scalar::Timestamp(micros), _) => {
            let civil = Civil::at(micros)?;
            quoted(&|text| civil.spell(Some(6), text))
        }
        (&Scalar::Time(micros), _) => format!("TIME {}", quoted(&|text| spell_time(micros, 6, text))),
        (Scalar::Null | Scalar::Interval(_) | Scalar::Array(_), _) => return None,
    })
}
