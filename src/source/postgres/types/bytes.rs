//! Hex and bit strings as bytes.

use crate::model::{Rows, SourceType};

pub fn append_hex(out: &mut Vec<u8>, digits: &str) -> Option<()> {
    let start = out.len();
    out.resize(start + digits.len() / 2, 0);
    hex::decode_to_slice(digits, &mut out[start..]).ok()
}

/// The model's bit strings are numbers, as long as their column or else without leading zeros.
pub fn push_bits(rows: &mut Rows, length: Option<u32>, source: &SourceType, digits: &str) -> Option<()> {
    let push = |rows: &mut Rows| rows.push_bytes_with(|out| append_bits(out, digits));
    let is_exact = match length.filter(|_| !source.name.ends_with("VARBIT")) {
        Some(length) => digits.len() == length as usize,
        None => !digits.starts_with('0'),
    };
    if is_exact { push(rows) } else { rows.push_inexact_with("a bit string whose length would be lost", digits, push) }
}

fn append_bits(out: &mut Vec<u8>, digits: &str) -> Option<()> {
    for byte in digits.trim_start_matches('0').as_bytes().rchunks(8) {
        out.push(byte.iter().try_fold(0, |bits, digit| matches!(digit, b'0' | b'1').then(|| bits << 1 | digit & 1))?);
    }
    Some(())
}
