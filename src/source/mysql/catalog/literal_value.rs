//! Converts a literal, such as a column's default, to the value that the server would store.

use super::datetime::{self, Civil};
use super::parser::syntax::Literal;
use super::spec::{BaseType, ColumnDefault, ColumnSpec, same_name};
use super::{Charset, address};
use crate::model::Scalar;
use crate::model::calendar::MICROS_PER_DAY;

/// The session's `time_zone`, in which a TIMESTAMP literal is meant.
#[derive(Clone, Copy, Debug, Default)]
pub struct Zone<'a> {
    pub name: Option<&'a str>,
    /// The offset of `SYSTEM`, in seconds.
    pub system: i64,
}

/// The session's settings that change what a literal means.
#[derive(Clone, Copy, Debug, Default)]
pub struct LiteralRules<'a> {
    pub zone: Zone<'a>,
    /// Fractions of a second that a column has no room for are cut off, and not rounded.
    pub truncates: bool,
    /// A FLOAT has the six digits that MariaDB prints, and keeps from the table's next ALTER on.
    pub shortens_floats: bool,
}

impl LiteralRules<'_> {
    fn fit(&self, micros: i64, column: &ColumnSpec) -> i64 {
        (if self.truncates { datetime::truncate } else { datetime::round })(micros, column.precision())
    }

    /// Without the digits beyond a microsecond, if they do not count.
    fn shorten(&self, literal: &str) -> String {
        let Some((whole, rest)) = literal.rsplit_once('.').filter(|_| self.truncates) else { return literal.into() };
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        format!("{whole}.{}{}", &rest[..digits.min(6)], &rest[digits..])
    }
}

impl Zone<'_> {
    fn offset(&self, local: i64) -> i64 {
        let named = |name| {
            let local = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::from_microsecond(local).ok()?);
            Some(i64::from(local.in_tz(name).ok()?.offset().seconds()))
        };
        self.name.and_then(|name| datetime::parse_offset(name).or_else(|| named(name))).unwrap_or(self.system)
    }
}

/// `None` for NULL, for an expression, and for a constant that is not understood: none of them is a default in a record.
pub fn default(literal: &Literal, column: &ColumnSpec, rules: LiteralRules) -> Option<ColumnDefault> {
    if *literal == Literal::Now {
        return matches!(column.base, BaseType::DateTime | BaseType::Timestamp).then_some(ColumnDefault::Now);
    }
    let value = constant(literal, column, rules)?;
    let text = match (literal, &value) {
        (Literal::Number(text) | Literal::Truth(text), _) => text.clone(),
        (Literal::Binary(bytes), _) if column.base == BaseType::Bit => format!("{:b}", number_of(bytes)?),
        (Literal::Binary(bytes), Scalar::Bytes(_)) => format!("0x{}", hex::encode_upper(bytes)),
        (Literal::Text(bytes, Charset::BINARY), Scalar::Bytes(_)) if column.base != BaseType::Bit => {
            format!("0x{}", hex::encode_upper(bytes))
        }
        (Literal::Binary(_) | Literal::Text(_, Charset::BINARY), Scalar::Text(text)) => text.clone(),
        _ => text(literal, column)?,
    };
    Some(ColumnDefault::Constant { value, text })
}

/// The literal as the characters that the column would take it for.
pub fn text(literal: &Literal, column: &ColumnSpec) -> Option<String> {
    let own = column.charset.unwrap_or(Charset::BINARY);
    Some(match literal {
        Literal::Null | Literal::Now | Literal::Expression => return None,
        Literal::Truth(word) => u8::from(word.eq_ignore_ascii_case("TRUE")).to_string(),
        Literal::Number(digits) if digits.contains(['e', 'E']) => match digits.parse::<f64>().ok()? {
            number if number == 0.0 || (1e-15..1e15).contains(&number.abs()) => number.to_string(),
            number => format!("{number:e}"),
        },
        Literal::Number(digits) => rescale(digits, digits.split_once('.').map_or(0, |(_, fraction)| fraction.len()))?,
        Literal::Binary(bytes) if column.charset.is_none() && !takes_bytes(column.base) => {
            number_of(bytes)?.to_string()
        }
        Literal::Binary(bytes) | Literal::Text(bytes, Charset::BINARY) => own.lossy(bytes),
        Literal::Text(bytes, charset) => own.store(bytes, *charset),
    })
}

fn takes_bytes(base: BaseType) -> bool {
    use BaseType::{Binary, Blob, Inet4, Inet6, Uuid, VarBinary};
    matches!(base, Binary | VarBinary | Blob | Uuid | Inet4 | Inet6)
}

fn number_of(bytes: &[u8]) -> Option<u64> {
    bytes.iter().try_fold(0_u64, |number, &byte| Some(number.checked_mul(256)? + u64::from(byte)))
}

fn constant(literal: &Literal, column: &ColumnSpec, rules: LiteralRules) -> Option<Scalar> {
    let text = text(literal, column)?;
    let is_number = matches!(literal, Literal::Number(_) | Literal::Truth(_));
    // A number with an exponent is a double, whose halves go to the even side.
    let is_double = matches!(literal, Literal::Number(digits) if digits.contains(['e', 'E']));
    let whole = || match is_double {
        true => rescale(&text.parse::<f64>().ok()?.round_ties_even().to_string(), 0),
        false => rescale(&text, 0),
    };
    Some(match column.base {
        BaseType::BigInt if column.unsigned => Scalar::UInt(whole()?.parse().ok()?),
        BaseType::TinyInt | BaseType::SmallInt | BaseType::MediumInt | BaseType::Int | BaseType::BigInt => {
            Scalar::Int(whole()?.parse().ok()?)
        }
        BaseType::Decimal => Scalar::Decimal(rescale(&text, column.scale? as usize)?),
        BaseType::Float if column.scale.is_none() => {
            let number = text.trim().parse::<f32>().ok()?;
            Scalar::Float(if rules.shortens_floats { format!("{number:.5e}").parse().ok()? } else { number }.to_bits())
        }
        BaseType::Float | BaseType::Double => {
            let mut number = text.trim().parse::<f64>().ok()?;
            if let Some(scale) = column.scale.filter(|&scale| scale <= 30) {
                let unit = 10_f64.powi(scale as i32);
                let rounded = number.floor() + ((number - number.floor()) * unit).round_ties_even() / unit;
                number = format!("{rounded:.*}", scale as usize).parse().ok()?;
            }
            Scalar::Double(number.to_bits())
        }
        BaseType::Bit => {
            let number =
                if let Literal::Text(bytes, _) = literal { number_of(bytes)? } else { whole()?.parse().ok()? };
            match column.length? {
                1 => Scalar::Bool(number != 0),
                bits => Scalar::Bytes(number.to_le_bytes().into_iter().take(bits.div_ceil(8) as usize).collect()),
            }
        }
        BaseType::Year => Scalar::Int(match whole()?.parse().ok()? {
            0 if is_number || text.len() == 4 => 0,
            year @ 0..70 => year + 2000,
            year @ 70..100 => year + 1900,
            year => year,
        }),
        BaseType::Time => Scalar::Time(rules.fit(time(&rules.shorten(&text), rules.zone)?, column)),
        BaseType::Date | BaseType::DateTime | BaseType::Timestamp => moment(&rules.shorten(&text), column, rules)?,
        BaseType::Char => Scalar::Text(text.trim_end_matches(' ').into()),
        BaseType::Binary | BaseType::VarBinary | BaseType::Blob => {
            let mut bytes = match literal {
                Literal::Text(bytes, _) | Literal::Binary(bytes) => bytes.clone(),
                _ => text.into_bytes(),
            };
            if column.base == BaseType::Binary {
                bytes.resize(column.length.unwrap_or(1).min(255) as usize, 0);
            }
            Scalar::Bytes(bytes)
        }
        BaseType::Enum => {
            let by_number = || whole()?.parse::<usize>().ok()?.checked_sub(1);
            let index = label(&text, column).filter(|_| !is_number).or_else(by_number);
            // SHOW CREATE TABLE gives a default in full where it has only `?` for the label.
            Scalar::Text(index.and_then(|index| column.labels.get(index)).cloned().unwrap_or(text))
        }
        // As for an ENUM.
        BaseType::Set if !is_number && !text.is_empty() && text.split(',').any(|one| label(one, column).is_none()) => {
            Scalar::Text(text)
        }
        BaseType::Set => {
            let members = text.split(',').filter_map(|member| label(member, column));
            let mask =
                if is_number { text.parse().ok()? } else { members.fold(0, |mask, bit| mask | 1_u64 << (bit % 64)) };
            let chosen = column.labels.iter().take(64).enumerate().filter(|(bit, _)| mask >> bit & 1 == 1);
            Scalar::Text(chosen.map(|(_, label)| label.as_str()).collect::<Vec<_>>().join(","))
        }
        // Only spaces may be left over.
        BaseType::VarChar => Scalar::Text(text.chars().take(column.length? as usize).collect()),
        BaseType::Text | BaseType::Json => Scalar::Text(text),
        BaseType::Uuid | BaseType::Inet4 | BaseType::Inet6 => {
            let stored = match literal {
                Literal::Binary(bytes) | Literal::Text(bytes, Charset::BINARY) => bytes.clone(),
                _ => address::parse(column.base, &text)?,
            };
            Scalar::Text(address::spell(column.base, &stored)?)
        }
        BaseType::Geometry | BaseType::Vector => return None,
    })
}

fn label(text: &str, column: &ColumnSpec) -> Option<usize> {
    let text = text.trim_end_matches(' ');
    let labels = &column.labels;
    labels.iter().position(|label| label == text).or_else(|| labels.iter().position(|label| same_name(label, text)))
}

/// A date in front is dropped, unless it has only days.
fn time(text: &str, zone: Zone) -> Option<i64> {
    if !datetime::has_date_and_time(text) {
        return datetime::parse_time(text);
    }
    Some(match Civil::parse(text)? {
        (Civil { year: 0, month: 0, day, micros }, _) => i64::from(day) * MICROS_PER_DAY + micros,
        (civil, Some(given)) => {
            (civil.micros + (zone.offset(civil.timestamp()?) - given) * 1_000_000).rem_euclid(MICROS_PER_DAY)
        }
        (civil, None) => civil.micros,
    })
}

fn moment(text: &str, column: &ColumnSpec, rules: LiteralRules) -> Option<Scalar> {
    let zone = rules.zone;
    let (mut civil, given_offset) = Civil::parse(text)?;
    civil.micros = rules.fit(civil.micros, column);
    let Some(local) = civil.timestamp() else {
        let mut spelt = String::new();
        civil.spell((column.base != BaseType::Date).then(|| column.precision()), &mut spelt);
        return Some(Scalar::Text(spelt));
    };
    Some(match (column.base, given_offset) {
        (BaseType::Date, _) => Scalar::Date(local.div_euclid(MICROS_PER_DAY).try_into().ok()?),
        (BaseType::Timestamp, given) => {
            Scalar::Timestamp(local - given.unwrap_or_else(|| zone.offset(local)) * 1_000_000)
        }
        (_, Some(given)) => Scalar::Timestamp(local + (zone.offset(local) - given) * 1_000_000),
        (_, None) => Scalar::Timestamp(local),
    })
}

/// A number in plain digits with `scale` of them after the point, halves rounded away from zero.
fn rescale(number: &str, scale: usize) -> Option<String> {
    const MAX_DIGITS: usize = 400;
    let number = number.trim();
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let exponent: i16 = exponent.parse().ok()?;
    if number.len().max(scale).max(exponent.unsigned_abs().into()) > MAX_DIGITS {
        return None;
    }
    let digits: num_bigint::BigUint = format!("{whole}{fraction}").parse().ok()?;
    let shift = i32::from(exponent) + scale as i32 - fraction.len() as i32;
    let power = num_bigint::BigUint::from(10_u8).pow(shift.unsigned_abs());
    let scaled = if shift >= 0 { digits * power } else { (digits + &power / 2_u8) / power }.to_string();
    let sign = if mantissa.starts_with('-') && scaled != "0" { "-" } else { "" };
    let padded = format!("{scaled:0>width$}", width = scale + 1);
    let (whole, fraction) = padded.split_at(padded.len() - scale);
    Some(format!("{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" }))
}
