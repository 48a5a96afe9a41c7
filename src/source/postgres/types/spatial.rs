//! PostGIS values, and the server's own geometric types.

use std::fmt::Write;

use super::bytes::append_hex;
use crate::model::Rows;

pub fn push_point(rows: &mut Rows, x: f64, y: f64) {
    const NO_SRID_LITTLE_ENDIAN_POINT: [u8; 9] = [0, 0, 0, 0, 1, 1, 0, 0, 0];
    rows.push_bytes_with(|out| {
        out.extend(NO_SRID_LITTLE_ENDIAN_POINT.into_iter().chain(x.to_le_bytes()).chain(y.to_le_bytes()));
    });
}

pub fn parse_point(rows: &mut Rows, text: &str) -> Option<()> {
    let (x, y) = text.strip_prefix('(')?.strip_suffix(')')?.split_once(',')?;
    push_point(rows, x.parse().ok()?, y.parse().ok()?);
    Some(())
}

/// PostGIS prints extended well-known binary in hex. Debezium passes that on as it is, the SRID inside it included.
pub fn append_geometry(out: &mut Vec<u8>, text: &str) -> Option<()> {
    const HAS_SRID: u32 = 0x2000_0000;
    let start = out.len();
    out.extend([0; 4]);
    append_hex(out, text)?;
    let (srid, binary) = out[start..].split_first_chunk_mut::<4>()?;
    let word = |at: usize| {
        let bytes = *binary.get(at..)?.first_chunk()?;
        Some(if binary.first()? == &1 { u32::from_le_bytes(bytes) } else { u32::from_be_bytes(bytes) })
    };
    if word(1)? & HAS_SRID != 0 {
        *srid = word(5)?.to_le_bytes();
    }
    Some(())
}

/// Whether Debezium's JDBC driver parses the type and prints it anew.
pub fn is_reformatted(type_name: &str) -> bool {
    matches!(type_name, "BOX" | "CIRCLE" | "LINE" | "LSEG" | "PATH" | "POLYGON")
}

/// Copies `text` with each number as Java prints a double.
pub fn reformat(out: &mut String, text: &str) -> Option<()> {
    const PUNCTUATION: [char; 9] = ['(', ')', '[', ']', '<', '>', '{', '}', ','];
    for piece in text.split_inclusive(PUNCTUATION) {
        let digits = piece.trim_end_matches(PUNCTUATION);
        if !digits.is_empty() {
            let number: f64 = digits.parse().ok()?;
            if !number.is_finite() {
                out.push_str(digits);
            } else if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
                write!(out, "{number:?}").ok()?;
            } else {
                let scientific = format!("{number:E}");
                out.push_str(&if scientific.contains('.') { scientific } else { scientific.replace('E', ".0E") });
            }
        }
        out.push_str(&piece[digits.len()..]);
    }
    Some(())
}
