//! A column's default as a record's schema shows it.

use super::describe::Type;
use super::parse::{is_decimal, parse};
use crate::model::{Column, Kind, Rows, Scalar};

/// `expression` is as `pg_get_expr` prints it. Like Debezium, this gives a constant its value and a function call the
/// type's zero. Unlike it, it makes up no text for a column that may hold NULL, which would be printed in NULL's place.
pub fn default_of(expression: &str, of_type: &Type, column: &Column) -> Option<Scalar> {
    if of_type.is_domain || of_type.dimensions > 0 || column.generated {
        return None;
    }
    let zero = match of_type.base.as_str() {
        _ if of_type.labels.is_some() => None,
        "text" | "varchar" | "bpchar" | "xml" => (!column.nullable).then_some(""),
        "json" | "jsonb" => (!column.nullable).then_some("{}"),
        "bool" | "bit" | "varbit" | "int2" | "int4" | "int8" | "float4" | "float8" => Some("0"),
        "numeric" => Some(if matches!(column.kind, Kind::Decimal { scale: None, .. }) { "0.0" } else { "0" }),
        "uuid" => Some("00000000-0000-0000-0000-000000000000"),
        "date" | "timestamp" | "timestamptz" => Some("1970-01-01"),
        "time" | "interval" => Some("00:00:00"),
        _ => return None,
    };
    let mut text = match expression {
        "CURRENT_USER" | "SESSION_USER" | "CURRENT_ROLE" | "USER" if zero == Some("") => expression.into(),
        _ if is_call(expression) => zero?.to_owned(),
        _ => constant(expression)?,
    };
    if of_type.base == "timestamptz" && text.ends_with("infinity") {
        return None;
    }
    if let Kind::Decimal { scale: Some(scale @ 0..), .. } = column.kind {
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        // Debezium drops a default that would have to be rounded.
        let fraction = Some(fraction.trim_end_matches('0')).filter(|digits| digits.len() <= scale as usize)?;
        let point = if scale > 0 { "." } else { "" };
        text = format!("{whole}{point}{fraction:0<width$}", width = scale as usize);
    }
    let mut rows = Rows::default();
    parse(&mut rows, &column.kind, &column.source_type, &text)?;
    let row = rows.finish_row();
    Scalar::of(rows.row(row).get(0))
}

fn is_call(expression: &str) -> bool {
    let is_name = |name: &str| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'))
    };
    expression.strip_prefix('(').unwrap_or(expression).split_once('(').is_some_and(|(name, _)| is_name(name))
        || matches!(expression, "CURRENT_TIMESTAMP" | "CURRENT_TIME" | "CURRENT_DATE" | "LOCALTIME" | "LOCALTIMESTAMP")
}

/// The text of `12.5`, `true` or `'it''s'::text`. The server puts any expression with an operator in parentheses.
fn constant(expression: &str) -> Option<String> {
    let Some(quoted) = expression.strip_prefix('\'') else {
        let is_bare = matches!(expression, "true" | "false") || is_decimal(expression);
        return is_bare.then(|| expression.into());
    };
    let mut text = String::new();
    let mut characters = quoted.chars().peekable();
    loop {
        match characters.next()? {
            '\'' if characters.next_if_eq(&'\'').is_none() => return Some(text),
            character => text.push(character),
        }
    }
}
