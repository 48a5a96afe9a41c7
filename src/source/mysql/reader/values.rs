//! From the rows of a prepared statement to the model's values.
//!
//! The binary protocol is the only one that gives a FLOAT all its digits. Text arrives in its column's own character
//! set and goes through the decoder that the binlog's text does, so the two cannot differ.

use crate::client::mysql::{BinaryRow, Column, Datum};
use crate::model::{Error, Kind, Result, Rows, Scalar, Value};
use crate::source::mysql::catalog::datetime::{Civil, spell_time};
use crate::source::mysql::catalog::{BaseType, Charset, ColumnStorage, TableSchema};
use crate::source::mysql::dates;

#[derive(Clone, Copy)]
struct ColumnDecoder {
    /// The index in the result.
    at: usize,
    base: BaseType,
    unsigned: bool,
    charset: Charset,
    /// The fraction digits of a time, the length of a BIT.
    size: u8,
}

/// Makes a table's rows from those of one result.
pub struct RowDecoder<'a> {
    schema: &'a TableSchema,
    /// For each of the table's columns.
    columns: Vec<Option<ColumnDecoder>>,
}

impl<'a> RowDecoder<'a> {
    /// Columns are matched by name.
    pub fn new(schema: &'a TableSchema, result: &[Column]) -> Self {
        let names: Vec<_> = result.iter().map(|column| column.name.to_lowercase()).collect();
        let find = |column: usize| {
            let name = schema.table.columns[column].name.to_lowercase();
            let at = names.iter().position(|candidate| *candidate == name)?;
            let charset = Charset::of_collation(result[at].collation);
            let own = column_decoder(schema, column, at);
            Some(ColumnDecoder { charset: charset.unwrap_or(own.charset), ..own })
        };
        Self { schema, columns: (0..schema.fields.len()).map(find).collect() }
    }

    #[inline]
    pub fn push(&self, row: &BinaryRow, rows: &mut Rows) -> Result<()> {
        for (column, decoder) in self.columns.iter().enumerate() {
            if let Some(decoder) = decoder
                && let Some(value) = row.get(decoder.at)
            {
                let Some(()) = push(decoder, value, rows) else { return Err(type_mismatch(self.schema, column)) };
            } else {
                rows.push(Value::Absent);
            }
        }
        rows.finish_row();
        Ok(())
    }
}

fn column_decoder(schema: &TableSchema, column: usize, at: usize) -> ColumnDecoder {
    let ColumnStorage { base, unsigned, charset, length, .. } = schema.fields[column];
    let size = match schema.table.columns[column].kind {
        Kind::Timestamp { precision } | Kind::ZonedTimestamp { precision } => precision,
        _ => length.min(64) as u8,
    };
    ColumnDecoder { at, base, unsigned, charset, size }
}

#[cold]
fn type_mismatch(schema: &TableSchema, column: usize) -> Error {
    let table = &schema.table.name;
    let column = &schema.table.columns[column];
    Error::fatal(
        format!("a value read for {table}.{} is not a valid {}", column.name, column.source_type.name),
        "If a select override computes the column, CAST it to the column's type; otherwise fix the value",
    )
}

/// `None` if the value is not of the column's type.
#[inline(always)]
fn push(decoder: &ColumnDecoder, value: Datum, rows: &mut Rows) -> Option<()> {
    use BaseType::{BigInt, Int, MediumInt, SmallInt, TinyInt, Year};
    let value = match (value, decoder.base) {
        (Datum::Null, _) => Value::Null,
        (Datum::Int(number), BigInt) if decoder.unsigned => Value::UInt(number.try_into().ok()?),
        (Datum::UInt(number), BigInt) if decoder.unsigned => Value::UInt(number),
        (Datum::Int(number), TinyInt | SmallInt | MediumInt | Int | BigInt | Year) => Value::Int(number),
        (Datum::Bytes(bytes), _) => return push_bytes(decoder, bytes, rows),
        (Datum::Float(number), BaseType::Float) => Value::Float(number),
        (Datum::Double(number), BaseType::Double) => Value::Double(number),
        (Datum::Time { micros, .. }, BaseType::Time) => Value::Time(micros),
        (Datum::Date { .. }, BaseType::Date | BaseType::DateTime | BaseType::Timestamp) => {
            dates::push(civil(value)?, (decoder.base != BaseType::Date).then_some(decoder.size), rows);
            return Some(());
        }
        _ => return push_as_text(decoder, value, rows),
    };
    rows.push(value);
    Some(())
}

/// A select override may compute a column, and give a value of another type.
#[cold]
fn push_as_text(decoder: &ColumnDecoder, value: Datum, rows: &mut Rows) -> Option<()> {
    let mut text = String::new();
    match value {
        Datum::Int(number) => text = number.to_string(),
        Datum::UInt(number) => text = number.to_string(),
        Datum::Float(number) => text = number.to_string(),
        Datum::Double(number) => text = number.to_string(),
        Datum::Date { precision, .. } => civil(value)?.spell(precision, &mut text),
        Datum::Time { micros, precision } => spell_time(micros, precision, &mut text),
        Datum::Null | Datum::Bytes(_) => return None,
    }
    push_bytes(decoder, text.as_bytes(), rows)
}

#[inline]
fn push_bytes(decoder: &ColumnDecoder, bytes: &[u8], rows: &mut Rows) -> Option<()> {
    let text = || simdutf8::basic::from_utf8(bytes).ok();
    match decoder.base {
        BaseType::Char | BaseType::VarChar | BaseType::Text | BaseType::Enum | BaseType::Set => match decoder.charset {
            Charset::BINARY => rows.push(Value::Text(&String::from_utf8_lossy(bytes))),
            charset => rows.push_text_with(|text| charset.decode(bytes, text)).ok()?,
        },
        BaseType::Json | BaseType::Uuid | BaseType::Inet4 | BaseType::Inet6 => rows.push(Value::Text(text()?)),
        BaseType::Decimal => {
            // ZEROFILL pads on the left.
            let padding = bytes.windows(2).take_while(|pair| pair[0] == b'0' && pair[1] != b'.').count();
            let is_plain = bytes.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'.')) && !bytes.is_empty();
            rows.push(Value::Decimal(text().filter(|_| is_plain)?.get(padding..)?));
        }
        BaseType::Binary | BaseType::VarBinary | BaseType::Blob | BaseType::Geometry => rows.push(Value::Bytes(bytes)),
        BaseType::Bit if decoder.size == 1 => rows.push(Value::Bool(bytes.iter().any(|&byte| byte & 1 != 0))),
        BaseType::Bit => rows.push_bytes_with(|bits| bits.extend(bytes.iter().rev())),
        BaseType::Vector => rows.push_array_with(|rows| {
            bytes.as_chunks().0.iter().for_each(|&item| rows.push(Value::Float(f32::from_le_bytes(item))));
        }),
        BaseType::BigInt if decoder.unsigned => rows.push(Value::UInt(text()?.parse().ok()?)),
        BaseType::TinyInt
        | BaseType::SmallInt
        | BaseType::MediumInt
        | BaseType::Int
        | BaseType::BigInt
        | BaseType::Year => {
            rows.push(Value::Int(text()?.parse().ok()?));
        }
        BaseType::Float => rows.push(Value::Float(text()?.parse().ok()?)),
        BaseType::Double => rows.push(Value::Double(text()?.parse().ok()?)),
        BaseType::Date | BaseType::Time | BaseType::DateTime | BaseType::Timestamp => return None,
    }
    Some(())
}

#[inline]
fn civil(value: Datum) -> Option<Civil> {
    let Datum::Date { year: year @ ..=9999, month, day, micros, .. } = value else { return None };
    Some(Civil { year: year.into(), month: month.into(), day: day.into(), micros })
}

/// A key column's value in a form that names its position in the server's order exactly. That is the row's own value,
/// but for text whose conversion loses something, a date that is on no calendar, and a label, which comes as a number.
pub fn cursor(schema: &TableSchema, column: usize, value: Datum) -> Result<Scalar> {
    let decoder = column_decoder(schema, column, 0);
    match (value, decoder.base) {
        (Datum::Int(index), BaseType::Enum | BaseType::Set) => return Ok(Scalar::UInt(index.cast_unsigned())),
        (Datum::UInt(index), BaseType::Enum | BaseType::Set) => return Ok(Scalar::UInt(index)),
        (Datum::Bytes(bytes), BaseType::Char | BaseType::VarChar | BaseType::Text)
            if !decoder.charset.round_trips(bytes) =>
        {
            return Ok(Scalar::Bytes(bytes.to_vec()));
        }
        _ => {}
    }
    if let Some(civil) = civil(value).filter(|civil| civil.timestamp().and_then(Civil::at) != Some(*civil)) {
        let mut text = String::new();
        civil.spell((decoder.base != BaseType::Date).then_some(decoder.size), &mut text);
        return Ok(Scalar::Text(text));
    }
    let mut rows = Rows::default();
    let pushed = push(&decoder, value, &mut rows).map(|()| rows.finish_row());
    pushed.and_then(|row| Scalar::of(rows.row(row).get(0))).ok_or_else(|| type_mismatch(schema, column))
}
