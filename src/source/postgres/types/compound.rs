//! Values made of other values: arrays, `hstore` and vectors.

use std::borrow::Cow;

use crate::model::{Kind, Rows, SourceType, Value};

/// Pushes one item, from its text.
type ParseItem = fn(&mut Rows, &Kind, &SourceType, &str) -> Option<()>;

/// The model's arrays have one dimension, counted from 1.
pub fn push_array(rows: &mut Rows, item: &Kind, source: &SourceType, text: &str, parse: ParseItem) -> Option<()> {
    let reason = match text.as_bytes() {
        [b'[', ..] => "an array that does not start at 1",
        [b'{', b'{', ..] => "an array of several dimensions",
        _ => return push_items(rows, item, source, text, parse),
    };
    rows.push_inexact_with(reason, text, |rows| push_items(rows, item, source, text, parse))
}

/// Pushes the items of all dimensions in one run. Braces are only counted, so nesting costs no stack.
fn push_items(rows: &mut Rows, item: &Kind, source: &SourceType, text: &str, parse: ParseItem) -> Option<()> {
    let delimiter = match item {
        Kind::Geometry | Kind::Geography => ':',
        Kind::Unknown if source.name == "_BOX" => ';',
        _ => ',',
    };
    let without_bounds = if text.starts_with('[') { text.split_once('=')?.1 } else { text };
    let mut rest = without_bounds.strip_prefix('{')?;
    rows.push_array_with(|rows| {
        let mut depth = 1_usize;
        while depth > 0 {
            match rest.chars().next()? {
                '{' => {
                    depth += 1;
                    rest = &rest[1..];
                }
                '}' => {
                    depth -= 1;
                    rest = &rest[1..];
                }
                '"' => parse(rows, item, source, &take_quoted(&mut rest)?)?,
                next if next == delimiter => rest = &rest[1..],
                _ => {
                    let word;
                    (word, rest) = rest.split_at(rest.find([delimiter, '}'])?);
                    match word {
                        "NULL" => rows.push(Value::Null),
                        _ => parse(rows, item, source, word)?,
                    }
                }
            }
        }
        rest.is_empty().then_some(())
    })
}

pub fn push_hstore(rows: &mut Rows, mut rest: &str) -> Option<()> {
    rows.push_array_with(|rows| {
        while !rest.is_empty() {
            rows.push(Value::Text(&take_quoted(&mut rest)?));
            rest = rest.strip_prefix("=>")?;
            match rest.strip_prefix("NULL") {
                Some(after) => {
                    rows.push(Value::Null);
                    rest = after;
                }
                None => rows.push(Value::Text(&take_quoted(&mut rest)?)),
            }
            rest = rest.strip_prefix(", ").unwrap_or(rest);
        }
        Some(())
    })
}

pub fn push_vector(rows: &mut Rows, item: &Kind, source: &SourceType, text: &str, parse: ParseItem) -> Option<()> {
    let mut numbers = text.strip_prefix('[')?.strip_suffix(']')?.split_terminator(',');
    rows.push_array_with(|rows| numbers.try_for_each(|number| parse(rows, item, source, number)))
}

/// Takes a string in double quotes, within which a backslash protects the next character.
fn take_quoted<'a>(rest: &mut &'a str) -> Option<Cow<'a, str>> {
    let mut text = rest.strip_prefix('"')?;
    let mut unescaped = String::new();
    loop {
        let (plain, tail) = text.split_at(memchr::memchr2(b'"', b'\\', text.as_bytes())?);
        if let Some(after) = tail.strip_prefix('"') {
            *rest = after;
            return Some(if unescaped.is_empty() { plain.into() } else { (unescaped + plain).into() });
        }
        let mut characters = tail[1..].chars();
        unescaped.push_str(plain);
        unescaped.push(characters.next()?);
        text = characters.as_str();
    }
}
