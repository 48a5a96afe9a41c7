//! A key's values as SQL, which the server reads as the type of the column that they are compared with.

use super::temporal::{print_date, print_time};
use crate::client::postgres::sql;
use crate::model::calendar::MICROS_PER_DAY;
use crate::model::{Interval, Kind, Scalar};

pub fn literal(value: &Scalar, kind: &Kind) -> String {
    match (value, kind) {
        (Scalar::Null, _) => "NULL".into(),
        // The text of `money` follows the server's locale, and that of `numeric` does not.
        (Scalar::Decimal(digits), Kind::Money) => format!("{}::numeric::money", sql::literal(digits)),
        _ => sql::literal(&text(value, kind)),
    }
}

/// As the server would print the value.
pub fn text(value: &Scalar, kind: &Kind) -> String {
    let quoted = |item: &Scalar, kind| match item {
        Scalar::Null => "NULL".into(),
        _ => format!("\"{}\"", text(item, kind).replace('\\', "\\\\").replace('"', "\\\"")),
    };
    match (value, kind) {
        (Scalar::Bool(value), _) => u8::from(*value).to_string(),
        (Scalar::Bytes(bytes), Kind::Bits { length }) => {
            let bits: String = bytes.iter().rev().map(|byte| format!("{byte:08b}")).collect();
            let bits = bits.trim_start_matches('0');
            "0".repeat((length.unwrap_or(1) as usize).saturating_sub(bits.len())) + bits
        }
        (Scalar::Bytes(bytes), Kind::Geometry | Kind::Geography) => hex::encode(bytes.get(4..).unwrap_or_default()),
        (Scalar::Bytes(bytes), _) => format!("\\x{}", hex::encode(bytes)),
        (Scalar::Date(i32::MAX) | Scalar::Timestamp(i64::MAX), _) => "infinity".into(),
        (Scalar::Date(i32::MIN) | Scalar::Timestamp(i64::MIN), _) => "-infinity".into(),
        (Scalar::Date(days), _) => print_date((*days).into(), ""),
        (Scalar::Time(micros), _) => print_time(*micros),
        (Scalar::Timestamp(micros), _) => print_date(
            micros.div_euclid(MICROS_PER_DAY),
            &format!(" {}", print_time(micros.rem_euclid(MICROS_PER_DAY))),
        ),
        (Scalar::Interval(Interval { micros: i64::MAX, .. }), _) => "infinity".into(),
        (Scalar::Interval(Interval { micros: i64::MIN, .. }), _) => "-infinity".into(),
        (Scalar::Interval(Interval { months, days, micros }), _) => {
            format!("{months} mons {days} days {}{}", if *micros < 0 { '-' } else { '+' }, print_time(micros.abs()))
        }
        (Scalar::Array(items), Kind::Array(item)) => {
            format!("{{{}}}", items.iter().map(|value| quoted(value, item)).collect::<Vec<_>>().join(","))
        }
        (Scalar::Array(items), Kind::Map) => {
            let pair =
                |pair: &[Scalar]| pair.iter().map(|side| quoted(side, &Kind::Text)).collect::<Vec<_>>().join("=>");
            items.chunks(2).map(pair).collect::<Vec<_>>().join(",")
        }
        _ => value.to_string(),
    }
}
