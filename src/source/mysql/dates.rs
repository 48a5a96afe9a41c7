//! Dates and timestamps as the model's values. The server also stores some that are on no calendar.

use super::catalog::datetime::Civil;
use crate::model::calendar::{MICROS_PER_DAY, days_in_month};
use crate::model::{Rows, Value};

/// A timestamp has a `precision`, and a date has none.
#[inline]
pub fn push(civil: Civil, precision: Option<u8>, rows: &mut Rows) {
    let Some(days) = civil.days() else { return rows.push_text_with(|text| civil.spell(precision, text)) };
    let value = match precision {
        Some(_) => Value::Timestamp(i64::from(days) * MICROS_PER_DAY + civil.micros),
        None => Value::Date(days),
    };
    if civil.day <= 28 || civil.day <= days_in_month(civil.year.into(), civil.month) {
        rows.push(value)
    } else {
        push_overrunning(civil, precision, value, rows)
    }
}

/// As `ALLOW_INVALID_DATES` lets in.
#[cold]
fn push_overrunning(civil: Civil, precision: Option<u8>, nearest: Value<'_>, rows: &mut Rows) {
    let mut text = String::new();
    civil.spell(precision, &mut text);
    rows.push_inexact_with("a day past its month's end", &text, |rows| rows.push(nearest));
}
